// The inside of a Producer: gets each publish through its topic, waiting where it must.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "broker/completions.h"
#include "broker/interception.h"
#include "broker/publish_turns.h"
#include "broker/registry.h"
#include "broker/request.h"
#include "topic/topic.h"

namespace innsq::internal {

// Where a publish goes. Unless the Writer is a Producer's `own`, it is the topic's shared one.
struct Destination {
  Registry& registry;
  const BrokerContext& broker;  // The registry's.
  std::string_view topic;
  const std::shared_ptr<Writer>& writer;  // Null if it has yet to be found.
  bool own;
};

[[nodiscard]] std::uint32_t room_kind_of(const Publication& publication);  // See Room::Wait.

// Goes on from the outcome of a first try. When it is accepted, a sync may still be due.
[[gnu::noinline]] absl::Status send_patiently(const Destination& to, Publication& publication,
                                              Outcome outcome);

// Takes a checked request, and gives the first id.
inline absl::StatusOr<MessageId> send_to(const Destination& to, Request& request) {
  const bool tries =
      to.writer != nullptr && !request.needs_topic() && to.broker.observer == nullptr;
  const Outcome outcome = tries ? to.writer->publish_on_credit(request.parcel()) : Outcome::untried;
  if (outcome == Outcome::accepted) [[likely]] {
    return request.parcel().batch.first_id;
  }
  Publication publication = request.publication(to.broker.clock);
  INNSQ_RETURN_IF_ERROR(send_patiently(Destination(to), publication, outcome));
  if (publication.sync.file != nullptr) {
    INNSQ_RETURN_IF_ERROR(publication.refused(publication.sync.wait()));
  }
  return publication.batch.first_id;
}

// Broker::publish: checks a request, and sends it.
absl::StatusOr<MessageId> publish_by_name(Registry& registry, std::string_view name,
                                          Request& request);

// Thread-safe, in a CallScope.
class Publisher {
 public:
  Publisher(std::shared_ptr<Registry> registry, std::string_view topic);
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

  [[nodiscard]] Registry& registry() const { return *registry_; }
  [[nodiscard]] const BrokerContext& broker() const { return broker_; }
  [[nodiscard]] const std::string& topic() const { return topic_; }

  // To its topic, which it creates if there is none.
  absl::Status attach();

  [[nodiscard]] Destination destination() const {
    return {*registry_, broker_, topic_, writer_, true};
  }
  [[nodiscard]] bool is_intercepted() const { return is_intercepted_; }

  [[nodiscard]] const std::shared_ptr<Completions>& completions();
  // For a PendingPublish.
  [[nodiscard]] Writer& writer() const { return *writer_; }
  [[nodiscard]] PublishTurns& turns() { return turns_; }

 private:
  const std::shared_ptr<Registry> registry_;
  const BrokerContext& broker_ = registry_->context();
  const bool is_intercepted_ = intercepts(*registry_);
  const std::string topic_;
  const std::shared_ptr<Writer> writer_ = std::make_shared<Writer>();
  std::once_flag completions_made_;
  std::shared_ptr<Completions> completions_;
  PublishTurns turns_;
};

}  // namespace innsq::internal
