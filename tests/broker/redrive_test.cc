#include "support/rig.h"

namespace innsq::test {
namespace {

// Makes a dead letter in `to` of all that the channel has.
void fail_all(Rig& rig, std::string_view topic, std::string_view channel, std::string to = "dead") {
  Consumer consumer =
      must(rig->consume(topic, channel, [](Message&) { return absl::UnknownError("down"); },
                        {.concurrency = 0, .max_attempts = 1, .dead_letter_topic = std::move(to)}));
  while (consumer.poll() > 0) {
  }
}

// Where the letters wait. Returns a call that runs once they are there.
std::function<void()> each_place_for_letters(Rig& rig) {
  std::function<void()> after = [] {};
  SUBCASE("in the backlog") {}
  SUBCASE("in two channels") {
    must(rig->create_channel("dead", "one"));
    must(rig->create_channel("dead", "two"));
    must(rig->pause_channel("dead", "two"));
  }
  SUBCASE("after a look") {
    after = [&] { std::ignore = must(rig->subscribe("dead", "look#ephemeral")); };
  }
  return after;
}

TEST_CASE("a redrive returns each letter to the channel that it failed in, and to no other") {
  with_each_storage([](Storage storage) {
    Rig rig(storage);
    const auto after_failures = each_place_for_letters(rig);
    Client other = rig.client("", "other");
    must(rig->create_channel("t", "c"));
    const PublishOptions options{
        .lane = "canary", .headers = {{"h", "v"}}, .priority = Priority::high};
    publish_all(*rig, "t", numbered(30), options);
    drain(other);
    fail_all(rig, "t", "c");
    after_failures();
    CHECK(stats_of(*rig, "dead").takes_dead_letters);
    CHECK(!stats_of(*rig, "t").takes_dead_letters);

    const RedriveResult result = must(rig->redrive("dead"));
    CHECK(result.returned == 30);
    CHECK(result.left == 0);
    CHECK(result.why_left.ok());
    CHECK(must(rig->redrive("dead")).returned == 0);
    Client client = rig.client();
    Message first = must(client.receive(0s));
    CHECK(first.attempts() == 1);
    CHECK(first.headers() == options.headers);
    CHECK(first.lane() == "canary");
    CHECK(first.priority() == Priority::high);
    must(first.finish());
    CHECK(drain(client).size() == 29);
    CHECK(drain(other).empty());
  });
}

TEST_CASE("letters that the filter or max leaves stay, in order") {
  with_each_storage([](Storage storage) {
    Rig rig(storage);
    const auto after_failures = each_place_for_letters(rig);
    must(rig->create_channel("t", "c"));
    publish_all(*rig, "t", numbered(7));
    fail_all(rig, "t", "c");
    after_failures();

    const auto is_odd = [](const Message& letter) { return letter.body().front() % 2 == 1; };
    const RedriveResult result = must(rig->redrive("dead", {.max = 2, .filter = is_odd}));
    CHECK(result.returned == 2);
    CHECK(result.left == 5);
    CHECK(result.why_left.ok());
    Client client = rig.client();
    CHECK(drain(client) == Bodies{"1", "3"});
    Client letters = must(rig->subscribe("dead", "one"));
    CHECK(drain(letters) == Bodies{"0", "2", "4", "5", "6"});
  });
}

TEST_CASE("a letter goes back to where it first failed, however often it has failed since") {
  Rig rig(Storage::none);
  must(rig->create_channel("t", "c"));
  rig.publish("x");
  fail_all(rig, "t", "c");
  fail_all(rig, "dead", "triage", "deader");
  fail_all(rig, "deader", "triage", "deadest");
  CHECK(must(rig->redrive("deadest")).returned == 1);
  fail_all(rig, "t", "c", "deadest");
  CHECK(must(rig->redrive("deadest")).returned == 1);
  Client client = rig.client();
  CHECK(drain(client) == Bodies{"x"});
}

TEST_CASE("a letter that cannot go back stays, with the reason") {
  Rig rig(Storage::none);
  must(rig->create_channel("t", "c"));
  publish_all(*rig, "t", numbered(3));
  fail_all(rig, "t", "c");
  RedriveOptions options;
  std::size_t returned = 0;
  absl::StatusCode code = kNotFound;
  SUBCASE("its channel is gone") { must(rig->delete_channel("t", "c")); }
  SUBCASE("its topic is gone") { must(rig->delete_topic("t")); }
  SUBCASE("its channel is full, even if that drops") {
    must(rig->create_channel("t", "c", {.mem_queue_size = 1, .overflow = Overflow::drop_oldest}));
    returned = 1, code = kResourceExhausted;
  }
  SUBCASE("it is no letter") {
    must(rig->empty_topic("dead"));
    publish_all(*rig, "dead", numbered(3));
    code = kFailedPrecondition;
  }
  SUBCASE("the filter starts a second redrive, and throws") {
    options.filter = [&](const Message&) -> bool {
      CHECK(outcome(rig->redrive("dead")) == absl::StatusCode::kAborted);
      throw std::runtime_error("broken");
    };
    code = absl::StatusCode::kUnknown;
  }
  const RedriveResult result = must(rig->redrive("dead", options));
  CHECK(result.returned == returned);
  CHECK(result.left == 3 - returned);
  CHECK(outcome(result.why_left) == code);
  CHECK(stats_of(*rig, "dead").depth == result.left);
  CHECK(stats_of(*rig, "dead").drops.redriven == returned);
  CHECK(outcome(rig->redrive("missing")) == kNotFound);
}

TEST_CASE("a letter keeps its group, and joins that group's end") {
  Rig rig(each_storage());
  must(rig->create_channel("t", "c"));
  publish_all(*rig, "t", {"old1", "old2"}, {.group = "g"});
  fail_all(rig, "t", "c");
  CHECK(must(rig->peek_topic("dead")).at(0).group == "g");
  publish_all(*rig, "t", {"new1", "new2"}, {.group = "g"});
  CHECK(must(rig->redrive("dead")).returned == 2);
  rig.publish("new3", {.group = "g"});
  Client client = rig.client();
  CHECK(drain(client) == Bodies{"new1", "new2", "old1", "old2", "new3"});
}

TEST_CASE("a letter that returns to a paused topic's channel stays ahead of the backlog") {
  const Restart restart = each_restart();
  Rig rig(restart.storage, {.durability = Durability::written});
  must(rig->create_channel("t", "c"));
  rig.publish("old", {.group = "g"});
  fail_all(rig, "t", "c");
  must(rig->pause_topic("t"));
  rig.publish("new", {.group = "g"});
  CHECK(must(rig->redrive("dead")).returned == 1);
  SUBCASE("in this run") {}
  SUBCASE("in the next") { rig.reopen(restart.ending); }
  must(rig->unpause_topic("t"));
  Client client = rig.client();
  CHECK(drain(client) == Bodies{"old", "new"});
}

TEST_CASE("power loss at any step of a redrive loses no letter") {
  for (std::uint64_t step = 0;; ++step) {
    CAPTURE(step);
    Rig rig(Storage::synced);
    must(rig->create_channel("t", "c"));
    publish_all(*rig, "t", numbered(4));
    fail_all(rig, "t", "c");
    rig.reopen(Ending::close);
    rig.disk().fail_power_at(rig.disk().steps() + step);
    const auto is_odd = [](const Message& letter) { return letter.body().front() % 2 == 1; };
    std::ignore = rig->redrive("dead", {.filter = is_odd});
    const bool is_whole = !rig.disk().power_failed();
    rig.reopen(Ending::power_loss);

    Client client = rig.client();
    Client letters = must(rig->subscribe("dead", "one"));
    Bodies all = drain(client);
    if (is_whole) CHECK(all == Bodies{"1", "3"});
    std::ranges::copy(drain(letters), std::back_inserter(all));
    all = sorted(all);
    if (!is_whole) all.erase(std::ranges::unique(all).begin(), all.end());
    CHECK(all == numbered(4));
    if (is_whole) break;
  }
}

TEST_CASE("a returned letter survives a kill, also in a channel that stores nothing else") {
  Rig rig(Storage::roomy);
  must(rig->create_channel("t", "c", {.spill = false}));
  rig.publish("plain");
  rig.publish("grouped", {.group = "g"});
  fail_all(rig, "t", "c");
  CHECK(must(rig->redrive("dead")).returned == 2);
  rig.reopen(Ending::kill);
  Client client = rig.client();
  CHECK(sorted(drain(client)) == Bodies{"grouped", "plain"});
}

TEST_CASE("with a backend, a letter is not returned to an ephemeral channel or topic") {
  Rig rig(Storage::roomy);
  std::string topic = "t";
  std::string channel = "c";
  SUBCASE("channel") { channel += "#ephemeral"; }
  SUBCASE("topic") { topic += "#ephemeral"; }
  const Client keeps_it = must(rig->subscribe(topic, channel));
  must(rig->publish(topic, "x"));
  fail_all(rig, topic, channel);
  const RedriveResult result = must(rig->redrive("dead"));
  CHECK(result.left == 1);
  CHECK(outcome(result.why_left).mentions("is ephemeral"));
  CHECK(stats_of(*rig, "dead").depth == 1);
}

TEST_CASE("letters return in order of death, whichever consumer gave them up") {
  with_each_storage([](Storage storage) {
    Rig rig(storage);
    const auto after_failures = each_place_for_letters(rig);
    const auto fail = [](Message&) { return absl::UnknownError("down"); };
    const ConsumerOptions options{.concurrency = 0, .max_attempts = 1, .dead_letter_topic = "dead"};
    std::array consumers{must(rig->consume("t", "c", fail, options)),
                         must(rig->consume("t", "c", fail, options))};
    for (std::size_t i = 0; i < 8; ++i) {
      rig.publish(std::to_string(i), {.group = "g"});
      REQUIRE(consumers.at(i % 2).poll() == 1);
    }
    after_failures();
    CHECK(must(rig->redrive("dead")).returned == 8);
    Client client = rig.client();
    CHECK(drain(client) == numbered(8));
  });
}

TEST_CASE("a letter that cannot return holds back the rest of its group, and no other") {
  Rig rig(each_storage());
  must(rig->create_channel("t", "c"));
  const auto add_letter = [&](std::string_view body, const char* group, Priority priority) {
    rig.publish(body, {.group = group, .priority = priority});
    fail_all(rig, "t", "c");
  };
  add_letter("1", "g", Priority::low);
  add_letter("2", "g", Priority::high);
  add_letter("3", "g", Priority::low);
  add_letter("other", "h", Priority::low);

  const RedriveResult result = must(rig->redrive("dead"));
  CHECK(result.left == 2);
  CHECK(outcome(result.why_left) == kFailedPrecondition);
  Client client = rig.client();
  CHECK(drain(client) == Bodies{"1", "other"});
  for (const char* const next : {"2", "3"}) {
    must(rig->redrive("dead"));
    CHECK(drain(client) == Bodies{next});
  }
}

TEST_CASE("a redrive takes the copies of a letter that are in flight or await a retry") {
  with_each_storage([](Storage storage) {
    Rig rig(storage);
    must(rig->create_channel("dead", "keep"));
    Client alerts = must(rig->subscribe("dead", "alert"));
    must(rig->create_channel("t", "c"));
    rig.publish("pay");
    fail_all(rig, "t", "c");
    Message copy = must(alerts.receive(0s));
    SUBCASE("in flight") {}
    SUBCASE("deferred") { must(copy.requeue(5s)); }
    CHECK(must(rig->redrive("dead")).returned == 1);
    copy.requeue().IgnoreError();
    rig.advance(6s);
    CHECK(must(rig->redrive("dead")).returned == 0);
    CHECK(stats_of(*rig, "dead", "alert").drops.redriven == 1);
  });
}

TEST_CASE("a redrive of the first few letters reads little of the rest") {
  Rig rig(Storage::synced);
  SUBCASE("in the backlog") {}
  SUBCASE("in a channel") { must(rig->create_channel("dead", "keep")); }
  must(rig->create_channel("t", "c"));
  const PublishOptions options{.headers = {{"innsq-dead-topic", "t"}, {"innsq-dead-channel", "c"}}};
  publish_all(*rig, "dead", Bodies(1000, std::string(4000, '.')), options);
  rig.advance(2s);
  const std::uint64_t before = rig.disk().bytes_read();
  const RedriveResult result = must(rig->redrive("dead", {.max = 2}));
  CHECK(result.returned == 2);
  CHECK(result.left == 998);
  CHECK(rig.disk().bytes_read() - before < 2'000'000);
}

}  // namespace
}  // namespace innsq::test
