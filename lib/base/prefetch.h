// Asks for the cache lines that a reader or a writer of frames will come to next.
#pragma once

#include <algorithm>
#include <cstddef>

#include "base/spin_lock.h"

namespace innsq::internal {

enum class Intent : bool { read, write };

// For one pass through a block of memory.
template <Intent kIntent>
class Prefetcher {
 public:
  void restart(const char* start) { next_ = start; }

  // From `at`, and not past `end`.
  [[gnu::always_inline]] void ask_ahead(const char* at, const char* end) {
    const char* next = std::max(next_, at);
    for (; next - at < kDistance && end - next >= kStep; next += kStep) {
      ask(next), ask(next + kCacheLine), ask(next + 2 * kCacheLine), ask(next + 3 * kCacheLine);
    }
    next_ = next;
  }

 private:
  static constexpr std::ptrdiff_t kDistance = 1024;
  static constexpr std::ptrdiff_t kStep = 4 * kCacheLine;

  [[gnu::always_inline]] static void ask(const char* line) {
#ifdef __x86_64__
    // Compilers emit it only when told the processor.
    if constexpr (kIntent == Intent::write) {
      asm("prefetchw %0" : : "m"(*line));
      return;
    }
#endif
    __builtin_prefetch(line, kIntent == Intent::write ? 1 : 0);
  }

  const char* next_ = nullptr;
};

}  // namespace innsq::internal
