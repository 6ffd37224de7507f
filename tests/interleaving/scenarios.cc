// Most use a ManualClock that stands still, so that no timer makes up for a lost wake-up.
#include "interleaving/scenarios.h"

#include <array>

#include "interleaving/runtime/run.h"
#include "interleaving/traffic.h"

namespace innsq::interleaving {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kOther = "other";

void repeat(int times, const std::function<void()>& action) {
  for (int i = 0; i < times; ++i) action();
}

// Producers and competing clients, across the ends of segments.
void compete() {
  Traffic traffic;
  const bool fans_out = one_in(3);
  if (fans_out) traffic.start_client({.channel = std::string(kOther)});
  repeat(between(2, 3), [&] { traffic.start_client({.requeues = one_in(3)}); });
  repeat(between(1, 2), [&] { traffic.start_producer(between(2, 6)); });
  traffic.expect_all_finished();
  if (fans_out) traffic.expect_all_finished(kOther);
}

// Enough messages that streams take turns, and that clients spin before they sleep.
void burst() {
  Traffic traffic;
  repeat(2, [&] { traffic.start_client({.batch = between(1, 40)}); });
  repeat(2, [&] {
    traffic.start([&, source = traffic.new_source()] {
      Producer producer = expect_ok(traffic.broker().producer(kTopic));
      repeat(3, [&] {
        std::array<std::string, 24> bodies;
        for (std::string& body : bodies) body = traffic.next_body(source).substr(0, 40);
        const std::vector<std::string_view> views(bodies.begin(), bodies.end());
        traffic.accept(bodies.size(), producer.publish_batch(views));
      });
    });
  });
  traffic.expect_all_finished();
}

// Few messages, since a later publish would make up for a lost wake-up.
void wake_up() {
  Traffic traffic;
  Producer producer = expect_ok(traffic.broker().producer(kTopic));
  const int source = traffic.new_source();
  // One that has had enough must pass its wake-up on, and so must one that closes.
  repeat(between(0, 2), [&] { traffic.start_client({.quota = 1}); });
  if (one_in(3)) traffic.start([&client = traffic.start_client()] { client.close(); });
  Client& shared = traffic.start_client();
  if (one_in(3)) traffic.start_receiver(shared, {.listens = false, .quota = 1});
  repeat(3, [&] {
    if (one_in(4)) traffic.start_producer(1);
    repeat(between(1, 2),
           [&] { traffic.accept(1, producer.publish(traffic.next_body(source)).status()); });
    traffic.expect_all_finished();
  });
}

// A client sleeps on a full window, until another thread answers or widens it.
void full_window() {
  Traffic traffic;
  traffic.start_producer(between(3, 4));
  Client& client = traffic.subscribe({.max_in_flight = 1});
  Message first = expect_ok(client.receive());
  traffic.finish(first);  // A window's first answer is always noticed.
  Message held = expect_ok(client.receive());
  traffic.note_delivery(held);
  traffic.start_receiver(client, {});
  if (one_in(4)) {
    expect_ok(client.set_max_in_flight(2));
    expect(traffic.expect_accounts().depth == 0, "a client sleeps although its window has room");
  }
  if (one_in(3)) {
    expect_ok(held.requeue());
  } else {
    expect(traffic.finish(held), "a finish is refused");
  }
  traffic.expect_all_finished();
}

// Answers against a timeout, an empty and a close.
void settle() {
  Traffic traffic({.msg_timeout = 1s});
  const int count = between(1, 3);
  traffic.start_producer(count);
  Client& client = traffic.subscribe();
  std::vector<Message> held;
  repeat(count, [&] { traffic.note_delivery(held.emplace_back(expect_ok(client.receive()))); });
  if (one_in(2)) traffic.start_producer(1);

  std::uint64_t requeued = 0;
  traffic.start([&] {
    for (Message& message : held) {
      if (one_in(4)) message.touch().IgnoreError();
      if (!one_in(4)) {
        traffic.finish(message);
      } else if (message.requeue(one_in(2) ? 0s : 1s).ok()) {
        ++requeued;
      }
    }
  });
  const int rivals = between(1, 7);
  if (rivals % 2 == 1) traffic.start([&] { traffic.clock().advance(1s); });
  if (rivals / 2 % 2 == 1) traffic.start([&] { client.close(); });
  if (rivals >= 4)
    traffic.start([&] { expect_ok(traffic.broker().empty_channel(kTopic, kChannel)); });
  traffic.start_client();
  expect(traffic.expect_accounts().requeue_count == requeued, "requeue_count is wrong");
  traffic.clock().advance(1s);
  expect(traffic.expect_drained().dropped_count == 0 || rivals >= 4, "a message is dropped");
}

// Messages come back while other clients look for them, or go to sleep.
void requeue() {
  Traffic traffic;
  const int count = between(1, 3);
  traffic.start_producer(count);
  Client& client = traffic.subscribe();
  std::vector<Message> held;
  repeat(count, [&] { held.push_back(expect_ok(client.receive())); });
  repeat(between(1, 2), [&] { traffic.start_client(); });
  if (one_in(2)) traffic.start_producer(1);
  for (Message& message : held) expect_ok(message.requeue());
  traffic.expect_all_finished();
}

// An empty misses no message that is between the queue and a window, either way.
void empty() {
  Traffic traffic;
  traffic.start_producer(between(2, 4));
  await_rest();
  repeat(between(1, 2), [&] {
    traffic.start([&client = traffic.subscribe()] {
      std::vector<Message> held;
      for (auto message = client.receive(); message.ok(); message = client.receive()) {
        if (message->attempts() > 1 || one_in(2)) held.push_back(*std::move(message));
      }
    });
  });
  expect_ok(traffic.broker().empty_channel(kTopic, kChannel));
  traffic.expect_drained();
}

// A channel is idle only once all is finished, wherever a message is at that instant.
void idle() {
  Traffic traffic;
  const int count = between(1, 3);
  traffic.start_producer(count);
  await_rest();
  repeat(between(1, 2), [&] { traffic.start_client({.requeues = true}); });
  expect_ok(traffic.broker().wait_until_idle(forever));
  expect(traffic.stats().finish_count == static_cast<std::uint64_t>(count), "it is idle too soon");
  traffic.expect_all_finished();
}

// Publishers wait for the room that clients make.
void room() {
  const int limit = between(1, 3);
  Traffic traffic({.mem_queue_size = static_cast<std::size_t>(limit)});
  const int producers = between(1, 3);
  repeat(producers, [&] { traffic.start_producer(between(2, 4), {.wait = forever}, limit); });
  if (producers == 1 && one_in(2)) {
    expect(traffic.expect_accounts().depth <= static_cast<std::size_t>(limit), "a limit is passed");
  }
  repeat(between(1, 2), [&] { traffic.start_client(); });
  traffic.expect_all_finished();
}

// A lone publisher sleeps with no deadline, so each message that leaves must wake it.
void lone_publisher() {
  constexpr int kMessages = 4;
  Traffic traffic({.mem_queue_size = 1});
  Client& client = traffic.subscribe();
  traffic.start_producer(kMessages, {.wait = forever}, 1);
  repeat(kMessages, [&] {
    absl::StatusOr<Message> message = client.receive(0s);
    if (!message.ok()) {
      await_rest();
      message = client.receive(0s);
    }
    expect(message.ok(), "a publisher sleeps although there is room");
    traffic.note_delivery(*message);
    traffic.finish(*message);
  });
  traffic.expect_all_finished();
}

// It waits for whichever channel is full, and only what leaves that one wakes it.
void two_bottlenecks() {
  Traffic traffic({.mem_queue_size = 1});
  traffic.start_client();
  traffic.start_client({.channel = "other"});
  repeat(between(1, 2), [&] { traffic.start_producer(between(3, 4), {.wait = forever}, 1); });
  traffic.expect_all_finished();
  traffic.expect_all_finished("other");
}

// A full channel drops while clients claim.
void overflow() {
  Traffic traffic;
  const Overflow policy = one_in(2) ? Overflow::drop_oldest : Overflow::drop_newest;
  expect_ok(traffic.broker().create_channel(kTopic, kChannel,
                                            {.mem_queue_size = between(1, 3), .overflow = policy}));
  repeat(between(1, 2), [&] { traffic.start_client({.requeues = one_in(3)}); });
  repeat(between(1, 2), [&] { traffic.start_producer(between(3, 6)); });
  traffic.expect_drained();
}

void change_something(Broker& broker) {
  switch (between(0, 3)) {
    case 0:
      expect_ok(broker.pause_topic(kTopic));
      return expect_ok(broker.unpause_topic(kTopic));
    case 1:
      expect_ok(broker.pause_channel(kTopic, kChannel));
      return expect_ok(broker.unpause_channel(kTopic, kChannel));
    case 2:
      return expect_ok(broker.create_channel(kTopic, kChannel, {.mem_queue_size = 100}));
    default:
      expect_ok(broker.create_channel(kTopic, "passing"));
      return expect_ok(broker.delete_channel(kTopic, "passing"));
  }
}

// Admin calls freeze the topic during traffic.
void admin() {
  Traffic traffic;
  const int producers = between(1, 2);
  repeat(between(1, 2), [&] { traffic.start_client(); });
  repeat(producers, [&] { traffic.start_producer(between(3, 6)); });
  repeat(between(1, 2), [&] { change_something(traffic.broker()); });
  traffic.start_client({.channel = std::string(kOther)});
  traffic.expect_all_finished();

  expect(traffic.expect_accounts(kOther).depth == 0, "a new channel's client sleeps");
  for (int source = 0; source < producers; ++source) {
    for (int index = 1; index < traffic.sent_by(source); ++index) {
      expect(!traffic.is_finished({source, index - 1}, kOther) ||
                 traffic.is_finished({source, index}, kOther),
             "a new channel has a gap");
    }
  }
}

// What is published after a pause stays, and the unpause wakes the clients.
void pause_and_unpause() {
  Traffic traffic;
  Broker& broker = traffic.broker();
  repeat(between(1, 2), [&] { traffic.start_client(); });
  traffic.start_producer(between(1, 3));
  const bool whole_topic = one_in(2);
  expect_ok(whole_topic ? broker.pause_topic(kTopic) : broker.pause_channel(kTopic, kChannel));
  const std::string body = traffic.next_body(traffic.new_source());
  traffic.accept(1, broker.publish(kTopic, body).status());
  await_rest();
  expect(!traffic.is_finished(label_of(body)), "a message passes a pause");
  if (one_in(2)) traffic.start_producer(1);
  expect_ok(whole_topic ? broker.unpause_topic(kTopic) : broker.unpause_channel(kTopic, kChannel));
  traffic.expect_all_finished();
}

// A lane comes into being, a client moves to it, and it takes over the baseline from another.
void lanes() {
  Traffic traffic;
  expect_ok(traffic.broker().create_channel(kTopic, kChannel, {.lanes_take_baseline = true}));
  Client& leaving = traffic.start_client();
  Client& moving = traffic.start_client();
  traffic.start_producer(between(1, 3), {.lane = "canary"});
  traffic.start_producer(between(1, 3));
  traffic.start([&] { leaving.close(); });
  expect_ok(moving.set_lane("canary"));
  traffic.expect_all_finished();
}

// A sweep takes expired messages from among those that stay, while clients claim.
void sweep() {
  Traffic traffic;
  Producer producer = expect_ok(traffic.broker().producer(kTopic));
  const int source = traffic.new_source();
  std::vector<Label> lasting;
  const auto publish = [&] {
    const std::string body = traffic.next_body(source);
    const Duration ttl = between(0, 2) * 1s;
    if (ttl == 0s) lasting.push_back(label_of(body));
    traffic.accept(1, producer.publish(body, {.ttl = ttl}).status());
  };
  repeat(between(3, 6), publish);
  repeat(between(1, 2), [&] { traffic.start_client(); });
  traffic.start([&] { repeat(2, [&] { traffic.clock().advance(1s); }); });
  repeat(between(0, 2), publish);
  traffic.expect_drained();
  for (const Label label : lasting) expect(traffic.is_finished(label), "a sweep loses a message");
}

// While a sweep moves the backlog's messages, a glance finds it empty.
void unpause_in_sweep() {
  Traffic traffic;
  expect_ok(traffic.broker().pause_topic(kTopic));
  Producer producer = expect_ok(traffic.broker().producer(kTopic));
  const int source = traffic.new_source();
  traffic.accept(1, producer.publish(traffic.next_body(source)).status());
  expect_ok(producer.publish(traffic.next_body(source), {.ttl = 1s}).status());
  traffic.start([&] { traffic.clock().advance(1s); });
  expect_ok(traffic.broker().unpause_topic(kTopic));
  await_rest();
  expect(expect_ok(traffic.broker().peek_topic(kTopic)).empty(),
         "an unpaused topic keeps a backlog");
}

// A peek and the statistics read frames that clients are claiming and freeing.
void peek() {
  Traffic traffic;
  traffic.start_producer(between(4, 8));
  if (one_in(2)) await_rest();
  repeat(between(1, 2), [&] { traffic.start_client(); });
  repeat(2, [&] {
    const MessageState state = one_in(4) ? MessageState::in_flight : MessageState::queued;
    int next = 0;
    for (const PeekedMessage& message :
         expect_ok(traffic.broker().peek_channel(kTopic, kChannel, {.state = state}))) {
      const int index = label_of(message.body).index;
      expect(state == MessageState::in_flight || index >= next, "a peek is out of order");
      next = index + 1;
    }
    if (one_in(2)) expect(traffic.stats().depth <= 8, "depth is more than was published");
  });
  traffic.expect_all_finished();
}

// Producers and clients come and go, and threads share the broker's own Producer.
void turnover() {
  Traffic traffic;
  Broker& broker = traffic.broker();
  traffic.start_client();
  repeat(between(2, 6), [&] { traffic.start_producer(between(1, 2)); });
  repeat(between(0, 2), [&] {
    traffic.start([&, source = traffic.new_source()] {
      repeat(2, [&] {
        traffic.accept(1, broker.publish(kTopic, traffic.next_body(source)).status());
      });
    });
  });
  repeat(between(0, 2), [&] {
    Client client = expect_ok(broker.subscribe(kTopic, kChannel));
    absl::StatusOr<Message> message = client.receive(0s);
    if (!message.ok()) return;
    // Its answer races with the end of its client.
    auto held = std::make_shared<Message>(*std::move(message));
    traffic.start([&traffic, held] { traffic.finish(*held); });
  });
  traffic.expect_all_finished();
}

// A Consumer's threads share one window, and hand back at a stop what they have fetched ahead.
void consumer() {
  Traffic traffic;
  const auto handler = [&](Message& message) {
    traffic.note_delivery(message);
    traffic.finish(message);
    return absl::OkStatus();
  };
  Consumer workers = expect_ok(traffic.broker().consume(
      kTopic, kChannel, handler,
      {.concurrency = static_cast<std::size_t>(between(1, 2)), .max_in_flight = between(1, 6)}));
  repeat(between(1, 2), [&] { traffic.start_producer(between(2, 4)); });
  if (one_in(2)) {
    workers.stop();
    traffic.start_client();
  }
  traffic.expect_all_finished();
}

// Whoever sleeps must wake when the topic or the broker goes, and nothing may dangle or leak.
void shutdown() {
  Traffic traffic({.mem_queue_size = 2});
  traffic.allow_cancelled();
  repeat(between(0, 2), [&] { traffic.start_client({.requeues = true}); });
  repeat(between(1, 2), [&] { traffic.start_producer(between(2, 4), {.wait = forever}, 2); });
  if (one_in(2)) expect_ok(traffic.broker().delete_channel(kTopic, kChannel));
  if (one_in(2)) expect_ok(traffic.broker().delete_topic(kTopic));
}

// The timer thread must wake for each delay and timeout.
void timers() {
  Traffic traffic({.msg_timeout = 50ms}, Traffic::Timers::threaded);
  Client& forgetful = traffic.subscribe();
  traffic.start_producer(between(1, 2));
  if (one_in(2)) traffic.start_producer(1, {.delay = between(1, 100) * 1ms});
  Message held = expect_ok(forgetful.receive());
  traffic.note_delivery(held);
  traffic.start_client();
  if (one_in(2)) held.requeue(between(1, 100) * 1ms).IgnoreError();
  traffic.expect_all_finished();
}

}  // namespace

std::span<const Scenario> scenarios() {
  static constexpr auto kAll = std::to_array<Scenario>({
      {"compete", compete},
      {"burst", burst},
      {"wake-up", wake_up},
      {"full-window", full_window},
      {"settle", settle},
      {"requeue", requeue},
      {"empty", empty},
      {"idle", idle},
      {"room", room},
      {"lone-publisher", lone_publisher},
      {"two-bottlenecks", two_bottlenecks},
      {"overflow", overflow},
      {"admin", admin},
      {"pause", pause_and_unpause},
      {"lanes", lanes},
      {"sweep", sweep},
      {"unpause-in-sweep", unpause_in_sweep},
      {"peek", peek},
      {"turnover", turnover},
      {"consumer", consumer},
      {"shutdown", shutdown},
      {"timers", timers},
  });
  return kAll;
}

}  // namespace innsq::interleaving
