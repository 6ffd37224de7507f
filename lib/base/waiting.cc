#include "base/waiting.h"

#include <thread>
#include <tuple>
#include <utility>

#include "base/spin_lock.h"

namespace innsq::internal {

namespace {

// About what a sleep and its wake-up take. A thread that has just slept for longer than that
// expects to sleep again, and spares the processor.
constexpr Duration kLongSpin = std::chrono::microseconds(60);
constexpr Duration kShortSpin = std::chrono::microseconds(5);
thread_local bool slept_long = false;

}  // namespace

Signal::Epoch Signal::prepare() {
  const std::lock_guard lock(mutex_);
  armed_.store(true);
  return epoch_;
}

void Signal::wait(Epoch epoch, Instant deadline) {
  std::unique_lock lock(mutex_);
  const auto notified = [&] { return epoch_ != epoch; };
  if (deadline == Instant::max()) {
    woken_.wait(lock, notified);
  } else {
    woken_.wait_until(lock, deadline, notified);
  }
}

void Signal::wake() {
  {
    const std::lock_guard lock(mutex_);
    armed_.store(false);
    ++epoch_;
  }
  woken_.notify_all();
}

void Patience::step_back() { std::ignore = Patience(forever).spin(); }

bool Patience::spin(absl::FunctionRef<bool()> worth_trying) {
  constexpr int kPauses = 64;
  // Yielding lets the other side run where it shares this core.
  if (spins_ % 8 == 0) std::this_thread::yield();
  // The first spin does not look: in dense traffic the other side then gets ahead, and the two
  // share no cache line. After it the traffic is sparse, and latency is what counts.
  const bool looks = spins_++ > 0;
  if (spins_ == 2)
    spin_until_ = real_now() + (std::exchange(slept_long, false) ? kShortSpin : kLongSpin);
  if (spins_ > 2 && real_now() >= spin_until_) return false;
  for (int i = 0; i < kPauses && !(looks && worth_trying()); ++i) relax();
  return true;
}

void Patience::sleep(Signal& signal, Signal::Epoch epoch) {
  const Instant start = real_now();
  signal.wait(epoch, deadline_);
  slept_long = real_now() - start > kLongSpin;
  spins_ = 0;
}

}  // namespace innsq::internal
