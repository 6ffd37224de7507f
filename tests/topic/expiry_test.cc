// ttl: an expired message is never delivered, is counted, and gives back its space.
#include "support/rig.h"

namespace innsq::test {
namespace {

TEST_CASE("a message is delivered up to its ttl, and from then on counted as expired") {
  Rig rig(each_storage());
  Client early = rig.client();
  Client late = rig.client("", "d");
  rig.publish("a", {.ttl = 10s});
  rig.publish("forever", {.ttl = forever});
  rig.advance(10s - 1ns);
  CHECK(drain(early) == Bodies{"a", "forever"});
  rig.advance(1ns);
  CHECK(drain(late) == Bodies{"forever"});
  CHECK(rig.stats().drops.expired == 0);
  CHECK(rig.stats("d").drops.expired == 1);
}

TEST_CASE("a short ttl counts from its own call, also in a burst on the real clock") {
  Broker broker;
  Client client = must(broker.subscribe("t", "c"));
  Producer producer = must(broker.producer("t"));
  for (int i = 0; i < 1000; ++i) {
    const Time before = std::chrono::system_clock::now();
    must(producer.publish("a", {.ttl = 9s}));
    Message message = must(client.receive(0s));
    REQUIRE(message.timestamp() >= before);
    must(message.finish());
  }
}

TEST_CASE("a ttl runs from the due time") {
  Rig rig(each_storage());
  Client early = rig.client();
  Client late = rig.client("", "d");
  rig.publish("a", {.delay = 1h, .ttl = 10s});
  rig.publish("b", {.deliver_at = rig.now() + 1h, .ttl = 10s});
  rig.advance(1h + 10s - 1ns);
  CHECK(drain(early) == Bodies{"a", "b"});
  rig.advance(1ns);
  CHECK(drain(late).empty());
}

TEST_CASE("a message in flight can be finished past its ttl, but never comes again") {
  Rig rig(each_storage(), {.msg_timeout = 30s});
  Client client = rig.client();
  publish_all(*rig, "t", {"finished", "requeued", "delayed", "timed out"}, {.ttl = 10s});
  std::vector<Message> held = receive_all(client);
  must(held[2].requeue(15s));
  rig.advance(20s);
  must(held[0].finish());
  must(held[1].requeue());
  rig.advance(1min);
  CHECK(rig.stats().drops.expired == 3);
  CHECK(drain(client).empty());
}

TEST_CASE("expiry gives back a full channel's room with no client, also behind a lasting message") {
  Rig rig(Storage::none, {.mem_queue_size = 3});
  must(rig->create_channel("t", "c"));
  rig.publish("lasting");
  publish_all(*rig, "t", {"a", "b"}, {.ttl = 1s});
  CHECK(outcome(rig->publish("t", "c")) == kResourceExhausted);
  rig.advance(1s);
  publish_all(*rig, "t", {"c", "d"});
  Client client = rig.client();
  CHECK(drain(client) == Bodies{"lasting", "c", "d"});
}

TEST_CASE("messages expire in a paused channel") {
  Rig rig(each_storage());
  must(rig->create_channel("t", "c"));
  must(rig->pause_channel("t", "c"));
  rig.publish("a", {.ttl = 1s});
  rig.publish("b", {.delay = 1s, .ttl = 1s, .lane = "canary"});
  rig.publish("c", {.ttl = 3s});
  rig.advance(4s);
  CHECK(rig.stats().drops.expired == 3);
}

TEST_CASE("messages expire in a topic with no channel, scheduled ones too") {
  Rig rig(each_storage());
  rig.publish("a", {.ttl = 1s});
  rig.publish("b", {.delay = 1s, .key = "k", .ttl = 1s});
  rig.advance(3s);
  CHECK(stats_of(*rig, "t").depth == 0);
  CHECK(stats_of(*rig, "t").drops.expired == 2);
  CHECK(outcome(rig->cancel("t", "k")) == kNotFound);
}

TEST_CASE("in a backlog, a scheduled message expires behind a lasting one too") {
  Rig rig(each_storage());
  rig.publish("lasting", {.delay = 1s});
  rig.publish("expired", {.delay = 2s, .ttl = 1s});
  rig.advance(3s);
  CHECK(stats_of(*rig, "t").drops.expired == 1);
  Client client = rig.client();
  CHECK(drain(client) == Bodies{"lasting"});
}

TEST_CASE("a message that falls due with no ttl starts no sweep") {
  Rig rig(Storage::tight);
  must(rig->create_channel("t", "c"));
  // A sweep reads the front of a channel that has no client, each time.
  publish_all(*rig, "t", numbered(3, std::string(100'000, 'x')));
  must(rig->pause_topic("t"));
  for (int i = 1; i <= 20; ++i) rig.publish("x", {.delay = 1min * i});
  rig.advance(30s);
  const std::uint64_t before = rig.disk().bytes_read();
  rig.advance(1h);
  CHECK(rig.disk().bytes_read() - before < 100'000);
}

TEST_CASE("expiry gives back the disk where nobody consumes" * doctest::test_suite("one thread")) {
  Rig rig(Storage::tight);
  Duration delay{};
  SUBCASE("from a topic's backlog") {}
  SUBCASE("from a channel") { must(rig->create_channel("t", "c")); }
  SUBCASE("from the schedule") {
    must(rig->create_channel("t", "c"));
    delay = 10s;
  }
  publish_all(*rig, "t", numbered(600, std::string(8000, 'x')), {.delay = delay, .ttl = 1min});
  rig.advance(30s);
  const std::uint64_t full = rig.disk().bytes_used();
  CHECK(full > 600 * 8000);
  rig.advance(1min);
  constexpr std::uint64_t kReserve = std::uint64_t{1} << 20U;  // Kept for a full disk.
  CHECK(rig.disk().bytes_used() < kReserve + full / 10);
}

TEST_CASE("on disk, expired messages go from behind lasting ones") {
  Rig rig(Storage::tight);
  Duration delay{};
  SUBCASE("in a backlog") {}
  SUBCASE("in the log") { must(rig->create_channel("t", "c")); }
  SUBCASE("in the journal") {
    must(rig->create_channel("t", "c"));
    delay = 1s;
  }
  for (const std::string& lasting : numbered(2)) {
    rig.publish(lasting, {.delay = delay});
    publish_all(*rig, "t", numbered(5, "expired"), {.delay = delay, .ttl = 1s});
  }
  rig.advance(1min);
  Client client = rig.client();
  CHECK(rig.stats().depth == 2);
  CHECK(stats_of(*rig, "t").drops.expired + rig.stats().drops.expired == 10);
  CHECK(drain(client) == numbered(2));
}

TEST_CASE("a message expires during its requeue delay") {
  Rig rig(each_storage());
  Client client = rig.client();
  rig.publish("expired", {.ttl = 1min});
  publish_all(*rig, "t", {"second", "first"});
  std::vector<Message> held = receive_all(client);
  rig.publish("early", {.ttl = 1s});  // Its sweep passes while the others are in flight.
  rig.advance(1s);
  must(held[0].requeue(10min));
  must(held[1].requeue(30min));
  must(held[2].requeue(20min));
  rig.advance(59s);
  CHECK(rig.stats().deferred_count == 2);
  CHECK(rig.stats().drops.expired == 2);
  rig.advance(20min);
  CHECK(drain(client) == Bodies{"first"});
}

TEST_CASE("a message expires during its requeue delay after a restart") {
  Rig rig(each_backed_storage());
  Client client = rig.client();
  rig.publish("expired", {.ttl = 1min});
  must(must(client.receive(0s)).requeue(10min));
  rig.reopen(Ending::close);
  rig.advance(1min);
  CHECK(rig.stats().drops.expired == 1);
}

TEST_CASE("a ttl follows a step of the wall clock") {
  Rig rig(each_storage());
  Client client = rig.client();
  const Time start = rig.now();
  rig.publish("short", {.ttl = 1h});
  rig.publish("long", {.ttl = 3h});
  rig.clock().set_wall_time(start + 2h);
  CHECK(rig.stats().drops.expired == 1);
  rig.clock().set_wall_time(start - 10h);
  rig.advance(12h);
  CHECK(drain(client) == Bodies{"long"});
}

TEST_CASE("a ttl runs through downtime") {
  const auto [storage, ending] = each_restart();
  Rig rig(storage, {.durability = Durability::written});
  must(rig->create_channel("t", "c"));
  rig.publish("expired", {.ttl = 1h});
  rig.publish("expired too", {.delay = 1min, .ttl = 1h});
  rig.publish("expires later", {.ttl = 3h});
  rig.publish("kept", {.ttl = 5h});
  rig.reopen(ending, 2h);
  CHECK(rig.stats().drops.expired == 2);
  rig.advance(2h);
  CHECK(rig.stats().drops.expired == 3);
  Client client = rig.client();
  CHECK(drain(client) == Bodies{"kept"});
}

}  // namespace
}  // namespace innsq::test
