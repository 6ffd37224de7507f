// A broker's view of time: the system's clocks, or a ManualClock.
#pragma once

#include <memory>
#include <utility>

#include "base/manual_time.h"
#include "base/threads.h"
#include "os/coarse_clock.h"

namespace innsq::internal {

class Clock {
 public:
  explicit Clock(const ManualClock* manual)
      : manual_(manual != nullptr ? manual->time_ : nullptr),
        thread_(manual != nullptr ? nullptr : std::make_shared<TimerThread>()) {}

  [[nodiscard]] bool is_manual() const { return manual_ != nullptr; }
  [[nodiscard]] Instant now() const { return is_manual() ? manual_->now() : real_now(); }
  [[nodiscard]] Time wall() const {
    return is_manual() ? manual_->wall() : std::chrono::system_clock::now();
  }

  // Wall time for a message's timestamp. Once a thread has asked over 128 times within one tick
  // of the coarse clock, up to 16 of its calls in that tick share a reading.
  [[nodiscard]] Time stamp() const {
    if (!kHasCoarseClocks) return wall();
    if (is_manual()) return manual_->wall();
    struct Burst {
      Duration tick;
      std::uint32_t calls;
      Time reading;
    };
    static thread_local constinit Burst burst{};
    const Duration tick = coarse_monotonic();
    burst.calls = std::exchange(burst.tick, tick) == tick ? burst.calls + 1 : 0;
    if (burst.calls <= 128 || burst.calls % 16 == 0) burst.reading = wall();
    return burst.reading;
  }

  // Whether a time that lies so far ahead may count from a coarse reading: it is then off by 1% at
  // most.
  [[nodiscard]] static bool is_far(Duration ahead) { return ahead >= 100 * kCoarseLag; }

  // Whether a timeout of this length starts from soon(), and not from now().
  [[nodiscard]] bool starts_coarsely(Duration timeout) const {
    return kHasCoarseClocks && !is_manual() && is_far(timeout);
  }
  [[nodiscard]] static Instant soon() { return Instant(coarse_monotonic() + kCoarseLag); }

  // Wall time is before this until soon() or now() gives another reading.
  [[nodiscard]] Time wall_bound() const {
    return kHasCoarseClocks && !is_manual() ? Time(coarse_wall() + kCoarseLag) : Time::max();
  }

  [[nodiscard]] std::shared_ptr<TimerQueue> timers() const {
    if (is_manual()) return manual_;
    return thread_;
  }

  absl::Status start() const { return is_manual() ? absl::OkStatus() : thread_->start(); }
  void stop() {
    if (!is_manual()) thread_->stop();
  }

 private:
  const std::shared_ptr<ManualTime> manual_;
  const std::shared_ptr<TimerThread> thread_;
};

}  // namespace innsq::internal
