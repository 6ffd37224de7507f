// Publishing and finishing on the calling thread, with every message checked.
#pragma once

#include <string>

#include "innsq/innsq.h"
#include "support/measure.h"

namespace innsq::bench {

inline const std::string kBody(200, 1);

// The bodies are alike, so only ids tell a loss and a duplicate from a sound run.
class IdSum {
 public:
  void add(MessageId id) { sum_ += static_cast<std::uint64_t>(id); }
  void operator+=(IdSum other) { sum_ += other.sum_; }
  friend bool operator==(IdSum, IdSum) = default;

 private:
  std::uint64_t sum_ = 0;
};

inline void expect_same(IdSum published, IdSum finished) {
  if (published != finished) fail("the messages finished are not those that were published");
}

// Where the publish gives no ids. Those of one Producer rise, so none comes twice.
class RisingIds {
 public:
  void check(MessageId id) {
    if (static_cast<std::uint64_t>(id) < least_) fail("a message came twice, or out of order");
    least_ = static_cast<std::uint64_t>(id) + 1;
  }

 private:
  std::uint64_t least_ = 0;
};

[[nodiscard]] inline IdSum publish_many(Producer& producer, std::uint64_t count) {
  const PublishOptions options;
  IdSum ids;
  for (std::uint64_t i = 0; i < count; ++i) ids.add(must(producer.publish(kBody, options)));
  return ids;
}

[[nodiscard]] inline MessageId finish_checked(Message& message) {
  if (message.body() != kBody) fail("a body is wrong");
  must(message.finish());
  return message.id();
}

// They are there already.
[[nodiscard]] inline IdSum finish_many(Client& client, std::uint64_t count) {
  IdSum ids;
  for (std::uint64_t i = 0; i < count; ++i) {
    Message message = must(client.receive(Duration::zero()));
    ids.add(finish_checked(message));
  }
  return ids;
}

}  // namespace innsq::bench
