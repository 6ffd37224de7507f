// Waiting is cheap: a message wakes few of those that wait, and nothing else wakes them.
#include <sys/resource.h>

#include <array>
#include <atomic>
#include <deque>

#include "support/blocked_call.h"
#include "support/manual_broker.h"
#include "support/outcome.h"
#include "support/watchdog.h"

namespace innsq::test {
namespace {

using namespace std::chrono_literals;

long sleeps_of_this_thread() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

TEST_CASE("room for one message wakes few of the 50 publishers that wait for it") {
  constexpr std::size_t kPublishers = 50;
  constexpr int kMessages = 200;
  Broker broker = must(Broker::open({.mem_queue_size = 4}));
  auto client = must(broker.subscribe("t", "c"));
  publish_all(broker, "t", numbered(4));
  std::atomic<long> sleeps = 0;
  std::array<std::atomic<int>, kPublishers> thread_ids{};
  std::deque<Producer> producers;
  std::deque<BlockedCall> publishers;
  for (std::atomic<int>& thread_id : thread_ids) {
    Producer* const producer = &producers.emplace_back(must(broker.producer("t")));
    publishers.emplace_back([producer, &thread_id, &sleeps] {
      thread_id = gettid();
      absl::Status status;
      while (status.ok()) status = producer->publish("body", {.wait = forever}).status();
      sleeps += sleeps_of_this_thread();
      return status;
    });
  }

  int received = 0;
  for (; received < kMessages; ++received) {
    auto message = client.receive(patience());
    if (!message.ok() || !message->finish().ok()) break;
    if (!fall_asleep(thread_ids)) break;  // A slow client: whoever woke goes back to sleep.
  }
  CHECK(broker.close().ok());
  publishers.clear();
  CHECK(received == kMessages);
  // One or two are needed. The rest is for starting, closing and contended locks.
  CHECK(sleeps / kMessages < 8);
}

TEST_CASE("a publisher that waits for one channel sleeps while another is read") {
  constexpr int kMessages = 200;
  Broker broker = must(Broker::open({.mem_queue_size = kMessages}));
  auto full = must(broker.subscribe("t", "full"));
  auto busy = must(broker.subscribe("t", "busy"));
  publish_all(broker, "t", numbered(kMessages));
  must(must(busy.receive(0s)).finish());
  std::array<std::atomic<int>, 1> thread_id{};
  long sleeps = 0;
  BlockedCall publisher([&] {
    thread_id[0] = gettid();
    const absl::Status status = broker.publish("t", "body", {.wait = forever}).status();
    sleeps = sleeps_of_this_thread();
    return status;
  });

  for (int i = 1; i < kMessages && fall_asleep(thread_id); ++i) {
    must(must(busy.receive(0s)).finish());
  }
  must(must(full.receive(0s)).finish());
  CHECK(publisher.result().ok());
  CHECK(sleeps < kMessages / 10);
}

TEST_CASE("wait_until_idle sleeps while a message is left") {
  ManualBroker broker;
  for (const std::string& topic : numbered(100)) must(broker.create_channel(topic, "c"));
  must(broker.publish("50", "body"));

  const long before = sleeps_of_this_thread();
  const absl::Status waited = broker.wait_until_idle(300ms);
  const long sleeps = sleeps_of_this_thread() - before;
  CHECK(outcome(waited) == kDeadlineExceeded);
  CHECK_MESSAGE(sleeps >= 1, "it spins");
  CHECK_MESSAGE(sleeps <= 100, "its naps do not grow");
}

TEST_CASE("one publish calls few of 10,000 idle clients' on_ready") {
  ManualBroker broker;
  int calls = 0;
  std::vector<Client> clients(10'000);
  for (Client& client : clients) {
    client = must(broker.subscribe("t", "c"));
    client.on_ready([&] { ++calls; });
  }
  must(broker.publish("t", "body"));
  CHECK(calls >= 1);
  CHECK(calls <= 8);
  must(broker.close());  // Quicker than closing the clients one by one.
}

}  // namespace
}  // namespace innsq::test
