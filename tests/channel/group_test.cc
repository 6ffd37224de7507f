#include <atomic>
#include <thread>

#include "broker/access.h"
#include "innsq/interceptor.h"
#include "support/rig.h"

namespace innsq::test {
namespace {

// Each body's group is its first letter.
void publish_grouped(Rig& rig, const Bodies& bodies, PublishOptions options = {}) {
  for (const std::string& body : bodies) {
    options.group = body.substr(0, 1);
    rig.publish(body, options);
  }
}

Bodies only(const Bodies& bodies, char group) {
  Bodies found;
  std::ranges::copy_if(bodies, std::back_inserter(found),
                       [&](const std::string& body) { return body.front() == group; });
  return found;
}

TEST_CASE("a group's next message waits until the last is finished, and other groups go on") {
  Rig rig(each_storage());
  Client client = rig.client();
  Client other = rig.client();
  publish_grouped(rig, {"a1", "a2", "b1", "a3", "b2"});
  rig.publish("plain");

  std::vector<Message> first = receive_all(client);
  REQUIRE(sorted(bodies_of(first)) == Bodies{"a1", "b1", "plain"});
  CHECK(receive_all(other).empty());
  CHECK(rig.stats().depth == 3);
  const auto a1 = std::ranges::find(first, "a1", &Message::body);
  CHECK(a1->group() == "a");
  must(a1->finish());
  CHECK(drain(other) == Bodies{"a2", "a3"});
}

TEST_CASE("each channel keeps a group's order by itself, across Producers") {
  Rig rig(each_storage());
  Client stuck = rig.client("", "stuck");
  Client client = rig.client();
  std::array producers{must(rig->producer("t")), must(rig->producer("t"))};
  const Bodies bodies = numbered(300);
  for (std::size_t i = 0; i < bodies.size(); ++i) {
    must(producers.at(i % 3 % 2).publish(bodies[i], {.group = "g"}));
  }
  must(publish_batch(producers[0], {"x", "y"}, {.group = "g"}));
  const std::vector<Message> held = receive_all(stuck);
  CHECK(held.size() == 1);
  Bodies expected = bodies;
  expected.insert(expected.end(), {"x", "y"});
  CHECK(drain(client) == expected);
}

TEST_CASE("a message that comes back keeps its place before the rest of its group") {
  with_each_storage([](Storage storage) {
    Rig rig(storage, {.msg_timeout = 1min});
    Client client = rig.client();
    publish_grouped(rig, {"a1", "a2"});
    std::vector<Message> held = receive_all(client);
    REQUIRE(held.size() == 1);

    SUBCASE("by a requeue") { must(held[0].requeue()); }
    SUBCASE("by a timeout") { rig.advance(1min); }
    SUBCASE("from a client that is replaced") { client = rig.client(); }
    SUBCASE("after hours") {
      must(held[0].requeue(5h));
      rig.advance(5h - 1ns);
      publish_grouped(rig, {"b1"});
      CHECK(drain(client) == Bodies{"b1"});
      rig.advance(1ns);
    }
    CHECK(drain(client) == Bodies{"a1", "a2"});
  });
}

TEST_CASE("a late finish does not let the group go on") {
  Rig rig(Storage::none, {.msg_timeout = 1s});
  Client client = rig.client();
  publish_grouped(rig, {"a1", "a2"});
  Message late = must(client.receive(0s));
  rig.advance(1s);
  const Message again = must(client.receive(0s));
  CHECK(outcome(late.finish()) == kFailedPrecondition);
  CHECK(receive_all(client).empty());
}

TEST_CASE("a group goes on when its first message expires, is given up or is emptied") {
  with_each_storage([](Storage storage) {
    Rig rig(storage);
    must(rig->create_channel("t", "c"));
    publish_grouped(rig, {"a1"}, {.ttl = 1min});
    publish_grouped(rig, {"a2"}, {.ttl = 1min});
    publish_grouped(rig, {"a3"});

    SUBCASE("expired") {
      Client client = rig.client();
      must(receive_all(client).at(0).requeue(1h));
      rig.advance(2min);
      CHECK(drain(client) == Bodies{"a3"});
      CHECK(rig.stats().drops.expired == 2);
    }
    SUBCASE("given up") {
      Bodies handled;
      const auto handler = [&](Message& message) {
        handled.emplace_back(message.body());
        return message.body() == "a1" ? absl::UnknownError("bad") : absl::OkStatus();
      };
      Consumer consumer = must(rig->consume(
          "t", "c", handler, {.concurrency = 0, .max_attempts = 2, .default_requeue_delay = 0s}));
      while (consumer.poll() > 0) {
      }
      CHECK(handled == Bodies{"a1", "a1", "a2", "a3"});
    }
    SUBCASE("emptied") {
      Client client = rig.client();
      const std::vector<Message> held = receive_all(client);
      must(rig->empty_channel("t", "c"));
      publish_grouped(rig, {"a4"});
      CHECK(drain(client) == Bodies{"a4"});
      CHECK(rig.stats().drops.emptied == 3);
    }
    CHECK(rig.stats().group_count == 0);
  });
}

TEST_CASE("a scheduled message joins its group's end when it is due") {
  with_each_restart([](Restart restart) {
    Rig rig(restart.storage, {.durability = Durability::written});
    must(rig->create_channel("t", "c"));
    publish_grouped(rig, {"a-due"}, {.delay = 1s});
    publish_grouped(rig, {"b-due"}, {.delay = 1s});
    publish_grouped(rig, {"a1", "a2", "a3"});
    rig.advance(3s);
    publish_grouped(rig, {"a4"});

    SUBCASE("before the channel has come to its group") {}
    SUBCASE("after that") {
      Client client = rig.client();
      std::ignore = receive_all(client);
      rig.advance(2s);
    }
    rig.reopen(restart.ending);
    Client client = rig.client();
    const Bodies got = drain(client);
    CHECK(only(got, 'a') == Bodies{"a1", "a2", "a3", "a-due", "a4"});
    CHECK(only(got, 'b') == Bodies{"b-due"});
  });
}

TEST_CASE("a restart keeps each group's order, and the delay of its first message") {
  const Restart restart = each_restart();
  Rig rig(restart.storage, {.durability = Durability::written, .mem_queue_size = 40});
  Client client = rig.client();
  const Bodies a = numbered(200, "a");
  const Bodies b = numbered(200, "b");
  for (std::size_t i = 0; i < a.size(); ++i) publish_grouped(rig, {a[i], b[i]});
  std::vector<Message> held = receive_all(client);
  REQUIRE(held.size() == 2);
  must(held[0].requeue(1h));
  rig.advance(2s);

  rig.reopen(restart.ending);
  client = rig.client();
  CHECK(drain(client) == b);
  rig.advance(1h);
  CHECK(drain(client) == a);
}

TEST_CASE("a backlog's groups keep their order, also after a look at them") {
  Rig rig(each_storage());
  const Bodies a = numbered(50, "a");
  publish_grouped(rig, a);
  {
    Client looker = rig.client("", "look#ephemeral");
    CHECK(receive_all(looker).size() == 1);
  }
  publish_grouped(rig, {"a-last"});
  Client client = rig.client();
  Bodies expected = a;
  expected.emplace_back("a-last");
  CHECK(drain(client) == expected);
}

TEST_CASE("a stuck group with a long queue holds up no other, and takes little memory" *
          doctest::test_suite("one thread")) {
  constexpr std::size_t kCount = 20'000;
  Rig rig(Storage::roomy, {.mem_queue_size = 200});
  Client client = rig.client();
  Producer producer = must(rig->producer("t"));
  const Bodies bodies = numbered(kCount, "a");
  for (const std::string& body : bodies) must(producer.publish(body, {.group = "a"}));
  publish_grouped(rig, {"b1"});

  std::vector<Message> held = receive_all(client);
  CHECK(bodies_of(held) == Bodies{"a0", "b1"});
  must(held[1].finish());
  CHECK(rig.stats().depth == kCount - 1);
  CHECK(rig.stats().backend_depth >= kCount - 200);
  CHECK(must(rig->peek_channel("t", "c", {.count = 300})).at(299).body == "a300");
  must(held[0].requeue());
  CHECK(drain(client) == bodies);
  rig.advance(5s);
  CHECK(rig.stats().backend_bytes == 0);
}

TEST_CASE("without a backend, a stuck group fills the queue for groups, and no other") {
  Rig rig(Storage::none, {.mem_queue_size = 3});
  Client client = rig.client();
  publish_grouped(rig, {"a1", "a2", "a3"});
  const std::vector<Message> held = receive_all(client);
  publish_grouped(rig, {"a4"});
  const Outcome refused = outcome(rig->publish("t", "a5", {.group = "a"}));
  CHECK(refused == kResourceExhausted);
  CHECK(refused.mentions("the queue for groups of channel \"c\""));
  rig.publish("plain");
}

TEST_CASE("a channel that drops leaves gaps in a group, and keeps the order of the rest") {
  Rig rig(Storage::none);
  Overflow overflow = Overflow::drop_newest;
  Bodies expected = {"a2", "a3"};
  SUBCASE("the newest") {}
  SUBCASE("the oldest") { overflow = Overflow::drop_oldest, expected = {"a5", "a6"}; }
  must(rig->create_channel("t", "c", {.mem_queue_size = 2, .overflow = overflow}));
  Client client = rig.client();
  publish_grouped(rig, {"a1"});
  Message first = must(client.receive(0s));
  for (const char* const body : {"a2", "a3", "a4", "a5", "a6"}) {
    publish_grouped(rig, {body});
    CHECK(receive_all(client).empty());
  }
  must(first.finish());
  CHECK(drain(client) == expected);
  CHECK(rig.stats().drops.overflowed == 3);
}

TEST_CASE("a group that has messages refuses another lane or priority") {
  with_each_storage([](Storage storage) {
    Rig rig(storage);
    PublishOptions other{.group = "a", .priority = Priority::high};
    SUBCASE("priority") {}
    SUBCASE("lane") { other = {.lane = "canary", .group = "a"}; }
    const auto is_refused = [&] {
      const Outcome result = outcome(rig->publish("t", "a-other", other));
      return result == kFailedPrecondition && result.mentions("priority normal in the baseline");
    };

    publish_grouped(rig, {"a1"});
    CHECK(is_refused());  // In the backlog.
    Client client = rig.client();
    CHECK(is_refused());  // Queued.
    PublishOptions unrelated = other;
    unrelated.group = "b";
    rig.publish("b1", unrelated);
    publish_grouped(rig, {"a2"}, {.delay = 1s});
    CHECK(sorted(drain(client)) == Bodies{"a1", "b1"});
    CHECK(is_refused());  // Scheduled.
    rig.advance(1s);
    Message last = must(client.receive(0s));
    CHECK(is_refused());  // In flight.

    must(last.finish());
    publish_grouped(rig, {"c1"});
    rig.publish("a3", other);
    CHECK(outcome(rig->publish("t", "a4", {.group = "a"})) == kFailedPrecondition);
  });
}

TEST_CASE("a group's lane and priority are known after a restart") {
  const Restart restart = each_restart();
  Rig rig(restart.storage, {.durability = Durability::written});
  must(rig->create_channel("t", "c"));
  publish_grouped(rig, {"a1", "b1"}, {.priority = Priority::low});
  rig.reopen(restart.ending);
  CHECK(outcome(rig->publish("t", "b2", {.group = "b"})) == kFailedPrecondition);
  publish_grouped(rig, {"c1"});
}

TEST_CASE("a group stays in order while clients change lanes") {
  Rig rig(each_storage());
  Client baseline = rig.client();
  Client canary = rig.client("canary");
  publish_grouped(rig, {"a1", "a2"}, {.lane = "canary"});
  Message first = must(canary.receive(0s));
  must(canary.set_lane(""));
  CHECK(receive_all(baseline).empty());
  must(first.finish());
  CHECK(drain(baseline) == Bodies{"a2"});
}

TEST_CASE("a finish calls a client that waits for the group's next message") {
  Rig rig(Storage::none);
  Client client = rig.client();
  Client waiting = rig.client();
  publish_grouped(rig, {"a1", "a2"});
  std::vector<Message> held = receive_all(client);
  int calls = 0;
  waiting.on_ready([&] { ++calls; });
  CHECK(calls == 0);
  must(held.at(0).finish());
  CHECK(calls == 1);
}

TEST_CASE("statistics name the ten groups that have waited longest") {
  Rig rig(each_storage(), {.msg_timeout = 10min});
  Client client = rig.client();
  for (const std::string& name : numbered(15, "g")) {
    publish_all(*rig, "t", {"first", "second"}, {.group = name});
    rig.advance(1s);
  }
  const std::vector<Message> held = receive_all(client);
  const ChannelStats stats = rig.stats();
  CHECK(stats.group_count == 15);
  REQUIRE(stats.longest_waits.size() == 10);
  CHECK(stats.longest_waits[0].name == "g0");
  CHECK(stats.longest_waits[0].wait == 15s);
  CHECK(stats.longest_waits[0].depth == 2);
  CHECK(stats.longest_waits[9].name == "g9");
  CHECK(stats.oldest_age == 15s);
  CHECK(must(rig->peek_channel("t", "c")).at(0).group == "g0");
}

TEST_CASE("a group has at most 1,024 bytes of any kind") {
  Rig rig(Storage::none);
  Client client = rig.client();
  const std::string longest(1024, '\0');
  rig.publish("x", {.headers = {{"h", "v"}}, .group = longest});
  const Message message = must(client.receive(0s));
  CHECK(message.group() == longest);
  CHECK(message.headers() == std::vector<Header>{{"h", "v"}});
  CHECK(!message.header("").has_value());
  CHECK(outcome(rig->publish("t", "x", {.group = longest + "x"})) == kInvalidArgument);
}

TEST_CASE("a pool of workers handles each group in order, through failures and a spill") {
  constexpr int kGroups = 20;
  constexpr int kEach = 300;
  internal::SimulatedFileSystem disk;
  BrokerOptions options{.mem_queue_size = 64, .log = [](LogLevel, std::string_view) {}};
  SUBCASE("in memory") {}
  SUBCASE("stored") { options.backend = must(disk.open_backend()); }
  Broker broker = must(Broker::open(options));

  std::array<int, kGroups> next{};  // Not atomic: ThreadSanitizer checks that a group is exclusive.
  std::atomic<int> out_of_order = 0;
  const auto handler = [&](Message& message) {
    int& expected = next.at(std::stoul(std::string(message.group())));
    if (message.body() != std::to_string(expected)) ++out_of_order;
    if (message.attempts() == 1 && expected % 7 == 0) return absl::UnknownError("try again");
    ++expected;
    return absl::OkStatus();
  };
  const Consumer consumer =
      must(broker.consume("t", "c", handler, {.concurrency = 4, .default_requeue_delay = 10us}));
  const auto publish_from = [&](int first) {
    Producer producer = must(broker.producer("t"));
    for (int i = 0; i < kEach; ++i) {
      for (int group = first; group < kGroups; group += 2) {
        must(
            producer.publish(std::to_string(i), {.wait = forever, .group = std::to_string(group)}));
      }
    }
  };
  std::thread other(publish_from, 1);
  publish_from(0);
  other.join();
  must(broker.wait_until_idle(60s));
  CHECK(out_of_order == 0);
  CHECK(consumer.stats().finish_count == kGroups * kEach);
}

TEST_CASE("a message that comes due in a backlog takes its place in its group then") {
  with_each_storage([](Storage storage) {
    Rig rig(storage);
    SUBCASE("with no channel") {}
    SUBCASE("paused") {
      must(rig->create_channel("t", "c"));
      must(rig->pause_topic("t"));
    }
    rig.publish("created", {.group = "g"});
    rig.publish("paid", {.delay = 1s, .group = "g"});
    rig.advance(1min);
    rig.publish("deleted", {.group = "g"});
    if (storage == Storage::synced) rig.reopen(Ending::power_loss);
    if (storage == Storage::tight) rig.reopen(Ending::close);
    must(rig->unpause_topic("t"));
    Client client = rig.client();
    CHECK(drain(client) == Bodies{"created", "paid", "deleted"});
  });
}

TEST_CASE("a message that comes due past a paused topic's backlog stays ahead of it") {
  with_each_restart([](Restart restart) {
    Rig rig(restart.storage, {.durability = Durability::written});
    must(rig->create_channel("t", "c"));
    publish_grouped(rig, {"a-due"}, {.delay = 10s});
    publish_grouped(rig, {"a1"});
    must(rig->pause_topic("t"));
    publish_grouped(rig, {"a2"});
    SUBCASE("in the run that paused it") {}
    SUBCASE("in a later run") { rig.reopen(restart.ending); }
    rig.advance(12s);

    rig.reopen(restart.ending);
    must(rig->unpause_topic("t"));
    Client client = rig.client();
    CHECK(drain(client) == Bodies{"a1", "a-due", "a2"});
  });
}

TEST_CASE("a LaneSplit keeps each group in one lane, and refuses none when its share changes") {
  const auto split = must(LaneSplit::create("t", "canary", 20));
  Rig rig(Storage::none, {.interceptors = {split}});
  Client baseline = rig.client();
  Client canary = rig.client("canary");
  const auto publish_round = [&] {
    for (const std::string& group : numbered(200)) rig.publish(group, {.group = group});
  };
  publish_round();
  const Bodies chosen = drain(canary);
  CHECK(chosen.size() > 25);
  CHECK(chosen.size() < 55);
  publish_round();
  for (const double percent : {0.0, 100.0}) {
    must(split->set_percent(percent));
    publish_round();
  }
  CHECK(outcome(rig->publish("t", "x", {.lane = "", .group = chosen.front()})) ==
        kFailedPrecondition);
  CHECK(drain(canary).size() == 3 * chosen.size());
  drain(baseline);
  publish_round();
  CHECK(drain(canary).size() == 200);
}

TEST_CASE("a refusal of another priority names the channel that has the group") {
  Rig rig(Storage::none);
  Client client = rig.client();
  const Client onlooker = rig.client("", "tail#ephemeral");
  rig.publish("x", {.group = "g"});
  drain(client);
  CHECK(outcome(rig->publish("t", "x", {.group = "g", .priority = Priority::high}))
            .mentions("tail#ephemeral"));
}

TEST_CASE("a channel that comes or goes makes no grouped publish read a backlog again") {
  Rig rig(Storage::synced);
  must(rig->create_channel("t", "c"));
  publish_all(*rig, "t", Bodies(100, std::string(10'000, '.')), {.group = "slow"});
  const PublishOptions urgent{.group = "vip", .priority = Priority::high};
  rig.publish("x", urgent);
  rig.publish("x", urgent);
  const std::uint64_t before = rig.disk().bytes_read();
  Client onlooker = rig.client("", "tail#ephemeral");
  rig.publish("x", urgent);
  onlooker = {};
  rig.publish("x", urgent);
  CHECK(rig.disk().bytes_read() == before);
  CHECK(outcome(rig->publish("t", "x", {.group = "slow", .priority = Priority::high})) ==
        kFailedPrecondition);
}

TEST_CASE("setting a stuck group's messages aside holds up no other priority") {
  Rig rig(Storage::none);
  Client client = rig.client();
  publish_all(*rig, "t", numbered(3000), {.group = "stuck", .priority = Priority::high});
  rig.publish("normal");
  must(must(client.receive(0s)).requeue(1h));
  CHECK(must(client.receive(0s)).body() == "normal");
  CHECK(rig.stats().longest_waits.at(0).depth < 1100);
}

TEST_CASE("more stuck groups than memory holds share journal entries, and keep their order") {
  constexpr std::size_t kGroups = 100;
  constexpr std::size_t kEach = 60;
  Rig rig(Storage::roomy, {.durability = Durability::written, .mem_queue_size = 32});
  Client client = rig.client();
  for (const std::string& body : numbered(kEach)) {
    for (const std::string& group : numbered(kGroups)) rig.publish(body, {.group = group});
  }
  for (std::size_t i = 0; i < kGroups; ++i) must(must(client.receive(0s)).requeue(1h));
  CHECK(drain(client).empty());
  const auto topic = internal::HandleAccess::registry(*rig).find("t");
  std::size_t entries = 0;
  topic->channels().at(0)->dispatcher().for_each_queue([&](const internal::Queue& queue) {
    if (queue.groups() != nullptr)
      entries = queue.groups()->first_items(internal::Groups::Rows::all, SIZE_MAX).size();
  });
  CHECK(entries < kGroups * kEach / 2);
  SUBCASE("at once") {}
  SUBCASE("after a kill") {
    rig.advance(2s);
    rig.reopen(Ending::kill);
    client = rig.client();
  }
  rig.advance(1h);
  std::map<std::string, Bodies> seen;
  for (std::size_t i = 0; i < kGroups * kEach; ++i) {
    Message message = must(client.receive(0s));
    seen[std::string(message.group())].emplace_back(message.body());
    must(message.finish());
  }
  for (const auto& [group, bodies] : seen) CHECK(bodies == numbered(kEach));
  CHECK(drain(client).empty());
}

}  // namespace
}  // namespace innsq::test
