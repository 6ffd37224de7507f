// How a caller waits for a message or for room: it spins briefly, then sleeps on a Signal.
#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "base/time.h"

namespace innsq::internal {

// Wakes sleepers, and costs one load when there are none.
//
// A sleeper calls prepare, checks its condition, then calls wait. A waker makes the condition true,
// then calls notify. All of that is sequentially consistent, or else both sides touch the condition
// under one lock: either way the sleeper sees the change or the waker sees the sleeper.
class Signal {
 public:
  using Epoch = std::uint64_t;

  [[nodiscard]] Epoch prepare();
  void wait(Epoch epoch, Instant deadline);  // Real time.
  void notify() {
    if (armed_.load()) [[unlikely]] {
      wake();
    }
  }

 private:
  [[gnu::noinline]] void wake();

  std::atomic<bool> armed_{false};
  std::mutex mutex_;
  std::condition_variable woken_;
  Epoch epoch_ = 0;
};

// The state of one `wait` argument.
class Patience {
 public:
  explicit Patience(Duration wait)
      : deadline_(wait == forever ? Instant::max() : plus(real_now(), wait)) {}

  [[nodiscard]] bool expired() const {
    return deadline_ != Instant::max() && real_now() >= deadline_;
  }

  // Passes a few microseconds, or less if `worth_trying` says so. False once it is time to sleep.
  [[nodiscard]] bool spin(absl::FunctionRef<bool()> worth_trying = [] { return false; });

  static void step_back();  // Like a first spin.
  void sleep(Signal& signal, Signal::Epoch epoch);

 private:
  Instant deadline_;
  Instant spin_until_{};
  int spins_ = 0;
};

}  // namespace innsq::internal
