// How costs grow with topics, depth and channels, and what redelivery costs. All on one thread.
#include <algorithm>

#include "support/suite.h"
#include "support/traffic.h"

namespace innsq::bench {
namespace {

using namespace std::chrono_literals;

// Repeats `pass`, which does `each` operations, after one pass that warms the broker up.
Sample in_passes(std::uint64_t count, std::uint64_t each, const std::function<void()>& pass) {
  pass();
  const std::uint64_t passes = count / each + 1;
  return measure(passes * each, [&] {
    for (std::uint64_t i = 0; i < passes; ++i) pass();
  });
}

// Each pass publishes one message to every busy topic by name, then finishes them all.
Sample across_topics(std::size_t topics, std::size_t busy, std::uint64_t count) {
  Broker broker;
  std::vector<std::string> names;
  std::vector<Client> clients;
  std::vector<Client> idle_clients;
  for (std::size_t i = 0; i < topics; ++i) {
    const bool is_busy = i % (topics / busy) == 0;
    (is_busy ? clients : idle_clients).push_back(must(broker.subscribe(std::to_string(i), "c")));
    if (is_busy) names.push_back(std::to_string(i));
  }
  return in_passes(count, busy, [&] {
    IdSum published;
    IdSum finished;
    for (const std::string& name : names) published.add(must(broker.publish(name, kBody)));
    for (Client& client : clients) finished += finish_many(client, 1);
    expect_same(published, finished);
  });
}

Sample at_depth(std::size_t depth, std::uint64_t count) {
  Broker broker = must(Broker::open({.mem_queue_size = SIZE_MAX, .mem_queue_bytes = SIZE_MAX}));
  Client client = must(broker.subscribe("t", "c"));
  Producer producer = must(broker.producer("t"));
  IdSum published = publish_many(producer, depth);
  IdSum finished;
  const Sample sample = in_passes(count, 1'000, [&] {
    published += publish_many(producer, 1'000);
    finished += finish_many(client, 1'000);
  });
  finished += finish_many(client, depth);
  expect_same(published, finished);
  return sample;
}

// The operations are channels reported.
Sample stats_of(std::size_t channels, std::uint64_t count) {
  Broker broker;
  for (std::size_t i = 0; i < channels; ++i) {
    must(broker.create_channel(std::to_string(i / 10), std::to_string(i % 10)));
  }
  return in_passes(count, channels, [&] {
    if (broker.stats().topics.size() != channels / 10) fail("a topic is missing");
  });
}

enum class Answer : std::uint8_t { finish, requeue, time_out };

// Each message gets `first` on its first delivery, and is finished on its second if there is one.
Sample answering(Answer first, std::uint64_t count) {
  constexpr std::size_t kPass = 1'000;
  const auto clock = std::make_shared<ManualClock>();
  Broker broker = must(Broker::open({.clock = clock}));
  Client client = must(broker.subscribe("t", "c"));
  Producer producer = must(broker.producer("t"));
  std::vector<Message> held;
  const Sample sample = in_passes(count, kPass, [&] {
    const IdSum published = publish_many(producer, kPass);
    if (first != Answer::finish) must(client.receive_batch(held, kPass));
    if (first == Answer::time_out) clock->advance(60s);
    if (first == Answer::requeue) {
      for (Message& message : held) must(message.requeue());
    }
    held.clear();
    expect_same(published, finish_many(client, kPass));
  });
  // Dropping a held message requeues it, so it comes again even if it never timed out.
  const Stats stats = broker.stats();
  const ChannelStats& channel = *stats.find("t", "c");
  if (channel.timeout_count != (first == Answer::time_out ? channel.message_count : 0) ||
      channel.requeue_count != (first == Answer::requeue ? channel.message_count : 0)) {
    fail("the messages did not time out, or were not requeued, as the case says");
  }
  return sample;
}

const bool scale_registered = [] {
  using std::bind_front;
  const Contender many_topics{"10,000", bind_front(across_topics, 10'000, 10'000)};
  add_comparison("scale/topics", {many_topics, {"1,000", bind_front(across_topics, 1'000, 1'000)}});
  add_comparison("scale/topics_100_busy", {{"of 10,000", bind_front(across_topics, 10'000, 100)},
                                           {"of 1,000", bind_front(across_topics, 1'000, 100)}});
  add_comparison("scale/topics_past_the_cache",
                 {{"100,000", bind_front(across_topics, 100'000, 100'000)}, many_topics});
  add_comparison("scale/depth", {{"1,000,000", bind_front(at_depth, 1'000'000)},
                                 {"100,000", bind_front(at_depth, 100'000)}});
  add_comparison("scale/stats_per_channel", {{"10,000", bind_front(stats_of, 10'000)},
                                             {"1,000", bind_front(stats_of, 1'000)}});
  add_comparison("scale/stats_past_the_cache", {{"100,000", bind_front(stats_of, 100'000)},
                                                {"10,000", bind_front(stats_of, 10'000)}});
  const Contender once{"finished at once", bind_front(answering, Answer::finish)};
  add_comparison("redelivery/requeue",
                 {{"requeued once", bind_front(answering, Answer::requeue)}, once});
  return add_comparison("redelivery/timeout",
                        {{"timed out once", bind_front(answering, Answer::time_out)}, once});
}();

}  // namespace
}  // namespace innsq::bench
