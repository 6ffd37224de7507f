// A long, threaded run with spill, timeouts, and channels and threads coming and going. It fails if
// a message is lost or finished twice, or if memory, open files or disk use grow.
#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <random>
#include <thread>

#include "support/disk.h"

ABSL_FLAG(int, seconds, 1200, "How long to run. Growth is judged from 60 on.");  // NOLINT

namespace innsq::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::array<const char*, 2> kTopics = {"spilling", "written"};
constexpr std::array<const char*, 2> kChannels = {"steady", "pausing"};

// A multiset of numbers, in constant memory. Relaxed: it is compared once the threads have joined.
struct Fingerprint {
  std::atomic<std::uint64_t> count{0};
  std::atomic<std::uint64_t> sum{0};

  void add(std::uint64_t random_number) {
    count.fetch_add(1, std::memory_order_relaxed);
    sum.fetch_add(random_number, std::memory_order_relaxed);
  }
};

struct Use {
  std::uint64_t memory = 0;
  std::uint64_t files = 0;
  std::uint64_t disk = 0;

  void raise_to(const Use& other) {
    *this = {std::max(memory, other.memory), std::max(files, other.files),
             std::max(disk, other.disk)};
  }
};

class Soak {
 public:
  Soak() {
    for (const char* const topic : kTopics) {
      const Durability level = topic == kTopics[0] ? Durability::spill : Durability::written;
      must(broker_.create_topic(topic, {.durability = level, .max_backend_bytes = 4 << 20}));
      for (const char* const channel : kChannels) must(broker_.create_channel(topic, channel));
    }
  }

  // The peaks of each third of the run.
  [[nodiscard]] std::array<Use, 3> run(int seconds) {
    std::vector<std::jthread> producers;
    std::vector<std::jthread> clients;
    for (std::size_t topic = 0; topic < kTopics.size(); ++topic) {
      for (int i = 0; i < 2; ++i) {
        producers.push_back(in_shifts([=, this](Dice& dice) { publish(topic, dice); }));
        for (std::size_t channel = 0; channel < kChannels.size(); ++channel) {
          clients.push_back(in_shifts([=, this](Dice& dice) { consume(topic, channel, dice); }));
        }
      }
    }
    producers.push_back(in_shifts([this](Dice& dice) { administer(dice); }));

    std::array<Use, 3> peaks{};
    for (int tenth = 0; tenth < 10 * seconds; ++tenth) {
      std::this_thread::sleep_for(100ms);
      peaks.at(static_cast<std::size_t>(3 * tenth / (10 * seconds))).raise_to(use());
      if (tenth % 600 == 599) absl::FPrintF(stderr, "minute %d\n", tenth / 600 + 1);
    }
    producers.clear();
    must(broker_.wait_until_idle(1min));
    return peaks;
  }

  void check_messages() const {
    const Stats stats = broker_.stats();
    must(stats.health);
    std::uint64_t timeouts = 0;
    for (std::size_t topic = 0; topic < kTopics.size(); ++topic) {
      for (std::size_t channel = 0; channel < kChannels.size(); ++channel) {
        const Fingerprint& got = finished_[topic][channel];
        if (got.count != published_[topic].count || got.sum != published_[topic].sum) {
          fail("a channel did not finish exactly what was published");
        }
        timeouts += stats.find(kTopics[topic], kChannels[channel])->timeout_count;
      }
    }
    if (timeouts == 0 || spills_ == 0) fail("nothing timed out, or nothing spilled");
    absl::PrintF("%d messages, each finished once on each channel; %d timeouts, %d threads\n",
                 published_[0].count + published_[1].count, timeouts, threads_.load());
  }

 private:
  using Dice = std::mt19937_64;

  // Runs `shift` again and again, each time on a new thread.
  [[nodiscard]] std::jthread in_shifts(std::function<void(Dice&)> shift) {
    return std::jthread([this, shift = std::move(shift)](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        Dice dice(++threads_);
        std::thread(shift, std::ref(dice)).join();
      }
    });
  }

  void publish(std::size_t topic, Dice& dice) {
    Producer producer = must(broker_.producer(kTopics[topic]));
    for (int i = 0; i < 500; ++i) {
      const std::uint64_t number = dice();
      std::string body(sizeof number + dice() % (i == 0 ? 50'000 : 400), 'x');
      std::memcpy(body.data(), &number, sizeof number);
      must(producer.publish(body, {.lane = dice() % 50 == 0 ? "canary" : "", .wait = forever}));
      published_[topic].add(number);
    }
    std::this_thread::sleep_for(50ms);
  }

  void consume(std::size_t topic, std::size_t channel, Dice& dice) {
    Client client =
        must(broker_.subscribe(kTopics[topic], kChannels[channel], {.msg_timeout = 20ms}));
    std::vector<Message> unanswered;
    for (int i = 0; i < 3'000; ++i) {
      auto message = client.receive(100ms);
      if (absl::IsDeadlineExceeded(message.status())) return;
      must(message.status());
      std::uint64_t number = 0;
      std::memcpy(&number, message->body().data(), sizeof number);
      if (const std::uint64_t roll = dice() % 200; roll == 0) {
        unanswered.push_back(*std::move(message));
      } else if (roll < 5) {
        message->requeue(10ms * (roll - 1)).IgnoreError();  // It may have timed out.
      } else if (message->finish().ok()) {
        finished_[topic][channel].add(number);
      }
    }
  }

  void administer(Dice& dice) {
    const std::string topic = kTopics.at(dice() % kTopics.size());
    const std::string name = absl::StrFormat("passing-%x", dice());
    const Client ephemeral = must(broker_.subscribe(topic, name + "#ephemeral"));
    must(broker_.create_channel(topic, name));
    must(broker_.publish(name, "a topic comes and goes too", {.delay = 1h}));
    must(broker_.pause_channel(topic, kChannels[1]));
    std::this_thread::sleep_for(1ms * (dice() % 300));
    // Not the written topic, which has its messages in the log whether or not memory is full.
    const Stats stats = broker_.stats();
    if (stats.find(kTopics[0], kChannels[1])->backend_depth > 0) ++spills_;
    must(broker_.unpause_channel(topic, kChannels[1]));
    must(broker_.delete_channel(topic, name));
    must(broker_.delete_topic(name));
  }

  [[nodiscard]] Use use() const {
    namespace fs = std::filesystem;
    Use now{.memory = resident_bytes()};
    now.files =
        static_cast<std::uint64_t>(std::distance(fs::directory_iterator("/proc/self/fd"), {}));
    for (const fs::directory_entry& file : fs::directory_iterator(directory_.path())) {
      std::error_code gone;
      if (const std::uintmax_t size = file.file_size(gone); !gone) now.disk += size;
    }
    return now;
  }

  const ScratchDirectory directory_;
  Broker broker_ = must(Broker::open(
      {.backend = must(open_disk_backend(directory_.path(), {.max_bytes_per_file = 1 << 20})),
       .mem_queue_size = 200}));
  std::array<Fingerprint, kTopics.size()> published_;
  std::array<std::array<Fingerprint, kChannels.size()>, kTopics.size()> finished_;
  std::atomic<std::uint64_t> threads_{0};
  std::uint64_t spills_ = 0;  // Of the administering thread.
};

void judge_growth(const std::array<Use, 3>& peaks, bool judge) {
  const auto row = [&](const char* name, std::uint64_t Use::*field, double unit) {
    const auto peak = [&](std::size_t third) {
      return static_cast<double>(peaks.at(third).*field);
    };
    absl::PrintF("peak %s by thirds: %.1f, %.1f, %.1f\n", name, peak(0) / unit, peak(1) / unit,
                 peak(2) / unit);
    if (judge && peak(2) > 1.25 * peak(0)) fail(absl::StrFormat("%s grew by a quarter", name));
  };
  row("memory (MiB)", &Use::memory, 1 << 20);
  row("open files", &Use::files, 1);
  row("disk use (MiB)", &Use::disk, 1 << 20);
}

}  // namespace
}  // namespace innsq::bench

int main(int argc, char** argv) {
  namespace bench = innsq::bench;
  const bool only_flags = absl::ParseCommandLine(argc, argv).size() == 1;
  const int seconds = absl::GetFlag(FLAGS_seconds);
  if (!only_flags || seconds < 3 || seconds > 1'000'000) {
    bench::fail("usage: soak [--seconds=N], from 3 to 1000000");
  }
  bench::Soak soak;
  const auto peaks = soak.run(seconds);
  soak.check_messages();
  bench::judge_growth(peaks, seconds >= 60);
}
