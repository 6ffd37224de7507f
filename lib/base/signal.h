// Sleeping and waking, where a waker that stops at any instruction keeps no other from waking.
#pragma once

#include <atomic>
#include <climits>
#include <cstdint>

#include "base/time.h"
#include "os/futex.h"

namespace innsq::internal {

// Says that somebody may be waiting. A waiter raises it and then checks its condition; a waker
// makes the condition true and then looks. Both are sequentially consistent, so one sees the other.
// The waker lowers it last, and in vain if it was raised again meanwhile.
class Flag {
 public:
  struct Look {
    std::uint64_t word;
    explicit operator bool() const { return (word & 1U) != 0; }
  };

  [[nodiscard]] Look look() const { return {word_.load()}; }
  void raise() {
    for (std::uint64_t word = word_.load(); !word_.compare_exchange_weak(word, (word | 1U) + 2);) {
    }
  }
  void lower(Look seen) {
    if (seen) word_.compare_exchange_strong(seen.word, seen.word - 1);
  }

 private:
  std::atomic<std::uint64_t> word_{0};  // How often it was raised, and in the lowest bit if it is.
};

// A futex that costs a waker one load while nobody sleeps. Sequentially consistent, like Flag.
class Signal {
 public:
  // Make one, check the condition, and then sleep. A sleep may end for no reason.
  class Sleeper {
   public:
    explicit Sleeper(Signal& signal);
    Sleeper(const Sleeper&) = delete;
    Sleeper& operator=(const Sleeper&) = delete;
    ~Sleeper() { signal_.sleepers_.fetch_sub(1); }

    // In real time. False at the deadline.
    bool sleep_until(Instant deadline) const;
    bool sleep_until(Time deadline) const;
    [[nodiscard]] std::uint32_t epoch() const { return epoch_; }

   private:
    Signal& signal_;
    std::uint32_t epoch_;
  };

  // Wakes so many, the longest asleep first.
  void notify(std::uint64_t count) {
    if (const Flag::Look seen = wanted_.look()) [[unlikely]] {
      wake(seen, count);
    }
  }
  void notify_all() { notify(INT_MAX); }

  [[nodiscard]] bool is_wanted() const { return static_cast<bool>(wanted_.look()); }
  [[nodiscard]] std::uint32_t sleepers() const { return sleepers_.load(); }
  [[nodiscard]] std::uint32_t epoch() const { return epoch_.load(); }  // Counts the wake-ups.

 private:
  [[gnu::noinline]] void wake(Flag::Look seen, std::uint64_t count);

  Flag wanted_;
  Futex epoch_;
  std::atomic<std::uint32_t> sleepers_{0};
};

// The end of a `wait` argument, in real time.
[[nodiscard]] inline Instant deadline_after(Duration wait) {
  return wait == forever ? Instant::max() : plus(real_now(), wait);
}
[[nodiscard]] inline bool has_passed(Instant deadline) {
  return deadline != Instant::max() && real_now() >= deadline;
}

// Lets the other side of a busy queue get ahead, so that the two share no cache line. It takes a
// few microseconds, and touches no shared memory.
[[gnu::noinline]] void keep_apart();

// The same, but shorter, for a thread that is about to sleep, and may share its core with that
// side.
void step_back();

}  // namespace innsq::internal
