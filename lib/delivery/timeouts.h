// Finds the deliveries of a window that have timed out, at no cost to receive and finish.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/clock.h"
#include "delivery/window.h"

namespace innsq::internal {

// It looks through the window when the first delivery that it has not seen may be due, which is at
// most once in each timeout, and keeps what it found in order. Thread-safe.
class Timeouts {
 public:
  struct Entry {
    Instant deadline;
    std::uint64_t number;
    Slot* slot;
  };

  Timeouts(Window& window, const Clock& clock, Duration timeout)
      : window_(window), clock_(clock), timeout_(timeout) {}
  // `on_due` is to call take_due.
  void start(const std::weak_ptr<void>& owner, std::function<void()> on_due);
  void stop();

  // Under the window's lock, for the deliveries of one receive.
  [[nodiscard, gnu::always_inline]] Term begin_term() {
    const Term term = term_from_now();
    look_timer_.arm(term.deadline);
    return term;
  }
  [[nodiscard, gnu::always_inline]] Term term_from_now() const {
    const Instant start = starts_coarsely_ ? Clock::soon() : clock_.now();
    return {start, plus(start, timeout_)};
  }

  // Ends the hold of that delivery, if it is still in flight, and starts its timeout afresh.
  void restart(Slot& slot, std::uint64_t number);

  // Before the first receive. `listener` hears of each timeout, under no lock.
  void report_to(std::function<void(MessageId)> listener) { listener_ = std::move(listener); }
  void report(MessageId timed_out) const;  // In a CallScope.

  // A few hundred at most, the earliest first. Each may have been answered or touched since.
  [[nodiscard]] std::vector<Entry> take_due();
  void add(const Entry& entry);  // One that was touched.

  // Everything in flight, the earliest first.
  [[nodiscard]] static std::vector<Entry> list(const Window& window);

 private:
  void look();

  Window& window_;
  const Clock& clock_;
  const Duration timeout_;
  const bool starts_coarsely_ = clock_.starts_coarsely(timeout_);
  Timer look_timer_{clock_.timers()};
  Timer due_timer_{clock_.timers()};
  std::function<void(MessageId)> listener_;

  Mutex mutex_;
  std::vector<Entry> seen_ ABSL_GUARDED_BY(mutex_);  // A heap.
};

}  // namespace innsq::internal
