// A client's table of deliveries, where only the real clock's timer thread could show it.
#include "queue/window.h"

#include <doctest/doctest.h>

#include <vector>

namespace innsq::internal {
namespace {

using namespace std::chrono_literals;

Window::Term term_from(Duration start) { return {Instant(start), Instant(start + 10s)}; }

TEST_CASE("deliveries that shared a term start anew when its timer comes late, and no others") {
  const RecordRef record = lone_record(nullptr, {.body = "body"});
  Window window;
  const auto add = [&](Duration start) {
    return Window::Filler(window, 1, term_from(start)).add(record.get(), 1, nullptr);
  };
  const Window::Index earlier = add(1s);
  const Window::Index touched = add(2s);
  const Window::Index shared = add(2s);
  window.postpone(touched, Instant(14s));

  window.restart(term_from(2s), term_from(3s));
  std::vector<Duration> deadlines;
  window.visit_in_flight(
      [&](const Window::Slot& slot) { deadlines.push_back(slot.deadline.time_since_epoch()); });
  CHECK(deadlines == std::vector<Duration>{11s, 13s, 14s});
  CHECK(window[earlier].delivered == Instant(1s));
  CHECK(window[shared].delivered == Instant(3s));
  CHECK(window[touched].delivered == Instant(3s));
}

}  // namespace
}  // namespace innsq::internal
