#include "delivery/window.h"

#include <algorithm>

namespace innsq::internal {

Envelope Slot::Delivery::envelope() const {
  Envelope envelope = frame->envelope();
  envelope.message.attempts = attempts;
  envelope.ticket = ticket;
  return envelope;
}

std::uint64_t Slot::await_inspection() const {
  for (Backoff backoff;; backoff.pause()) {
    const std::uint64_t word = word_.load();
    INNSQ_ASSERT(word != kFree);
    if (word % kStates != kInspected) return word;
  }
}

bool Slot::touch(Instant wanted, Duration longest) {
  deadline_.store(std::min(wanted, plus(start(), longest)));
  return is_in_flight();
}

void Slot::free_revoked() {
  INNSQ_ASSERT(word_.load() == kRevoked);
  word_.store(kFree, std::memory_order_release);
}

bool Slot::inspect(absl::FunctionRef<bool(Delivery&)> inspect) {
  std::uint64_t word = word_.load();
  do {
    INNSQ_ASSERT(word % kStates != kInspected);
    if (word % kStates != kHeld) return false;
  } while (!word_.compare_exchange_weak(word, kInspected));

  const Hold hold = hold_.load();
  Delivery delivery{.segment = segment_,
                    .frame = frame_,
                    .lane = tally_->lane,
                    .attempts = frame_->next_attempt(),
                    .is_unseen = hold == Hold::unseen,
                    .deadline = hold == Hold::none ? deadline_.load() : Instant::max(),
                    .number = number_.load(),
                    .ticket = ticket_of(word),
                    .entry_is_behind = (word & kStates) != 0};
  const bool revokes = inspect(delivery);
  if (revokes) tally_->revoked.fetch_add(1);
  word_.store(revokes ? kRevoked : held(delivery.ticket, delivery.entry_is_behind),
              std::memory_order_release);
  return revokes;
}

std::optional<std::pair<Instant, std::uint64_t>> Slot::glance() const {
  const std::uint64_t state = word_.load() % kStates;
  if (state == kFree || state == kRevoked) return std::nullopt;
  return std::pair(deadline_.load(std::memory_order_relaxed),
                   number_.load(std::memory_order_relaxed));
}

void Window::hold_new_deliveries(Hold hold) {
  const Lock lock(*this);
  first_hold_ = hold;
}

void Window::restart(Slot& slot, std::uint64_t number, Term term) {
  const Lock lock(*this);  // No receive fills the slot meanwhile.
  if (slot.number() != number) return;
  slot.start_.store(term.start, std::memory_order_relaxed);
  slot.deadline_.store(term.deadline);
  slot.hold_.store(Hold::none);
}

Tally& Window::tally(LaneIndex lane) {
  while (tallies_.size() <= lane) {
    // A want that came before they were there has not marked them.
    for (Tally& added : tallies_.grow()) added.finished.mark(AnswerCount::wants_room);
  }
  Tally& tally = tallies_.run_from(lane).front();
  if (tally.delivered.get() == 0) tally.lane = lane;
  return tally;
}

void Window::find_free_slot() {
  for (std::size_t passed = 0;; ++next_, ++passed) {
    // With half of them free, finding one takes two looks on average.
    const bool is_crowded = 2 * passed >= slots_.size() ||
                            (passed == 1 && 2 * (delivered_ - settled()) >= slots_.size());
    if (is_crowded || next_ == end_) {
      if (is_crowded || end_index_ == slots_.size()) end_index_ = is_crowded ? slots_.size() : 0;
      const std::span<Slot> run = is_crowded ? slots_.grow() : slots_.run_from(end_index_);
      next_ = run.data();
      end_ = next_ + run.size();
      end_index_ += run.size();
    }
    if (next_->word_.load(std::memory_order_acquire) == Slot::kFree) return;
  }
}

std::uint64_t Window::settled() const {
  std::uint64_t sum = 0;
  tallies_.for_each([&](const Tally& tally) { sum += tally.settled(); });
  return sum;
}

std::uint64_t Window::in_flight() const {
  std::uint64_t sum = 0;
  tallies_.for_each([&](const Tally& tally) { sum += tally.in_flight(); });
  return sum;
}

// The flag before the marks, and the reverse in take_want: who removes a mark finds the flag.
void Window::want_room() {
  wants_room_.store(true);
  tallies_.for_each([](Tally& tally) { tally.finished.mark(AnswerCount::wants_room); });
}

bool Window::take_want() {
  tallies_.for_each([](Tally& tally) { tally.finished.unmark(AnswerCount::wants_room); });
  return wants_room_.exchange(false);
}

std::uint64_t Window::orphan() {
  std::uint64_t unanswered = 0;
  tallies_.for_each([&](Tally& tally) {
    unanswered += tally.delivered.get() - tally.finished.mark(AnswerCount::orphaned);
  });
  return unanswered - other_answers_.mark(AnswerCount::orphaned);
}

}  // namespace innsq::internal
