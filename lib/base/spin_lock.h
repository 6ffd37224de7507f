// The lock of the hot path.
#pragma once

#include <atomic>
#include <cstddef>

namespace innsq::internal {

inline constexpr std::size_t kCacheLine = 64;

// Waits for another thread that should be brief: spins, then yields, then naps.
class Backoff {
 public:
  void pause();

 private:
  int rounds_ = 0;
};

// Costs one atomic operation where std::mutex costs two. Unlocking is a single store, so the next
// holder may destroy the lock at once.
class SpinLock {
 public:
  // Acquire, with the release in unlock: a holder sees what earlier holders wrote.
  [[nodiscard]] bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }
  [[gnu::always_inline]] void lock() {
    if (!try_lock()) [[unlikely]] {
      lock_contended();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void lock_contended();

  std::atomic<bool> held_{false};
};

// Tells the processor that this thread is spinning.
inline void relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace innsq::internal
