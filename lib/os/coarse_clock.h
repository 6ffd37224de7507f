// Clocks that cost a fifth of a precise reading, where the system has them.
//
// A precise reading costs as much as the rest of a publish. So timeouts of 10 s or more start from
// this clock plus 100 ms, and once a thread has published 128 times within one tick, up to 16
// publishes share a timestamp. A ttl counts from the timestamp, so with one under 10 s that is a
// precise reading, as it is for a due time.
#pragma once

#include <chrono>
#include <ctime>

#include "innsq/clock.h"
#include "os/platform.h"

namespace innsq::internal {

inline constexpr bool kHasCoarseClocks = INNSQ_OS_LINUX != 0;

// A coarse clock lags by a tick of up to 10 ms, and by several when the processor that keeps time
// is held up.
inline constexpr Duration kCoarseLag = std::chrono::milliseconds(100);

// Since the epochs of steady_clock and system_clock.
#if INNSQ_OS_LINUX
[[nodiscard]] inline Duration read_clock(clockid_t clock) {
  timespec time;  // NOLINT(*-member-init): the call fills it.
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}
[[nodiscard]] inline Duration coarse_monotonic() { return read_clock(CLOCK_MONOTONIC_COARSE); }
[[nodiscard]] inline Duration coarse_wall() { return read_clock(CLOCK_REALTIME_COARSE); }
#else
[[nodiscard]] inline Duration coarse_monotonic() {
  return std::chrono::steady_clock::now().time_since_epoch();
}
[[nodiscard]] inline Duration coarse_wall() {
  return std::chrono::system_clock::now().time_since_epoch();
}
#endif

}  // namespace innsq::internal
