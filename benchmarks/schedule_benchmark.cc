// The delay queue: cost and memory as it grows, and how late it delivers.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <random>

#include "support/disk.h"
#include "support/suite.h"
#include "support/traffic.h"

namespace innsq::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kFew = 100'000;
constexpr std::uint64_t kMany = 10'000'000;
constexpr std::size_t kKeyBytes = 14;

// Messages with keys, due at random times in the coming year.
class Orders {
 public:
  explicit Orders(Broker& broker) : broker_(broker), producer_(must(broker.producer("t"))) {
    must(broker.create_channel("t", "c"));
  }

  void grow_to(std::uint64_t count) {
    while (next_ < count) schedule(next_++);
  }

  struct Costs {
    double publish_ns;
    double cancel_ns;
  };

  // Cancels random messages and schedules them again; the median of several rounds.
  [[nodiscard]] Costs costs(std::uint64_t per_round) {
    std::vector<double> publishes;
    std::vector<double> cancels;
    for (int round = 0; round < 7; ++round) {
      const std::uint64_t first = random_();
      const auto each = [&](auto call) {
        const Sample sample = measure(per_round, [&] {
          // The stride is a prime, so no message comes up twice.
          for (std::uint64_t i = 0; i < per_round; ++i) call((first + i * 7'368'787) % next_);
        });
        return 1e9 / sample.rate();
      };
      cancels.push_back(each([&](std::uint64_t order) { must(broker_.cancel("t", key(order))); }));
      publishes.push_back(each([&](std::uint64_t order) { schedule(order); }));
    }
    return {percentile(publishes, 0.5), percentile(cancels, 0.5)};
  }

 private:
  static std::string key(std::uint64_t order) { return absl::StrFormat("order-%08d", order); }

  void schedule(std::uint64_t order) {
    const Time due = start_ + 24h + 1s * (random_() % 31'536'000);
    must(producer_.publish("cancel if unpaid", {.deliver_at = due, .key = key(order)}));
  }

  Broker& broker_;
  Producer producer_;
  const Time start_ = std::chrono::system_clock::now();
  std::mt19937 random_;
  std::uint64_t next_ = 0;
};

std::vector<Figure> growth(Broker& broker, std::uint64_t per_round) {
  Orders orders(broker);
  orders.grow_to(kFew);
  const Orders::Costs few = orders.costs(per_round);
  return_free_memory();
  const std::uint64_t before = resident_bytes();
  orders.grow_to(kMany);
  return_free_memory();
  const auto memory = static_cast<double>(resident_bytes() - before) / (kMany - kFew);
  const Orders::Costs many = orders.costs(per_round);
  if (const Stats stats = broker.stats(); stats.find("t", "c")->deferred_count != kMany) {
    fail("a scheduled message is missing");
  }
  must(broker.delete_topic("t"));
  return {{"publish at 100,000", few.publish_ns, "ns"},
          {"publish at 10 million", many.publish_ns, "ns"},
          {"cancel at 100,000", few.cancel_ns, "ns"},
          {"cancel at 10 million", many.cancel_ns, "ns"},
          {absl::StrFormat("memory with a %d-byte key", kKeyBytes), memory, "bytes each"}};
}

std::vector<Figure> lateness() {
  constexpr int kCount = 2'000;
  const std::jthread watchdog = start_watchdog();
  Broker broker;
  Client client = must(broker.subscribe("t", "c"));
  std::mt19937 random;
  const Time start = std::chrono::system_clock::now() + 100ms;
  IdSum published;
  for (int i = 0; i < kCount; ++i) {
    const Time due = start + 1us * (random() % 3'000'000);
    const std::string body = std::to_string(due.time_since_epoch().count());
    published.add(must(broker.publish("t", body, {.deliver_at = due})));
  }
  std::vector<double> late_ms;
  IdSum finished;
  for (int i = 0; i < kCount; ++i) {
    Message message = must(client.receive());
    const Time now = std::chrono::system_clock::now();
    const Time due{Duration(std::stoll(std::string(message.body())))};
    late_ms.push_back(std::chrono::duration<double, std::milli>(now - due).count());
    must(message.finish());
    finished.add(message.id());
  }
  expect_same(published, finished);
  return {{"least", percentile(late_ms, 0), "ms"},
          {"p50", percentile(late_ms, 0.5), "ms"},
          {"p99", percentile(late_ms, 0.99), "ms"}};
}

const bool schedule_registered = [] {
  add_figures("schedule/in_memory", [] {
    Broker broker = must(Broker::open({.mem_deferred_bytes = SIZE_MAX}));
    return growth(broker, 20'000);
  });
  add_figures("schedule/past_the_memory_limit", [] {
    const ScratchDirectory directory;
    Broker broker = open_on(directory, {.mem_deferred_bytes = 0});
    return growth(broker, 500);
  });
  return add_figures("schedule/lateness", lateness);
}();

}  // namespace
}  // namespace innsq::bench
