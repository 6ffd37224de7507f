// A client's deliveries in flight: a table of slots, linked in the order of their deadlines.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/time.h"
#include "queue/envelope.h"

namespace innsq::internal {

// A slot is its Message's until that answers or dies, even after a timeout. So a stale Message
// finds its own slot revoked, and never another delivery's.
class Window {
 public:
  using Index = std::uint32_t;

  struct Term {
    Instant start;
    Instant deadline;
  };

  struct Slot {
    const Record* record = nullptr;    // The Message owns the reference. Null when revoked or free.
    const Record* upcoming = nullptr;  // A later one, to prefetch. It may be gone.
    Instant delivered{};
    Instant deadline{};
    std::uint32_t attempts = 0;
    Ticket ticket = kNoTicket;
    Index previous = kNone;
    Index next = kNone;
    LaneIndex lane = kBaseline;
    bool recount = false;  // Its journal entry has fewer attempts.
  };

  [[nodiscard]] std::size_t in_flight() const { return in_flight_; }
  [[nodiscard]] bool is_held() const { return in_flight_ + revoked_ > 0; }
  [[nodiscard]] bool is_live(Index index) const { return slots_[index].record != nullptr; }
  [[nodiscard]] Slot& operator[](Index index) { return slots_[index]; }
  [[nodiscard]] Index earliest() const { return first_; }  // Needs one in flight.

  // The deadline is no earlier than any other. Field by field: a copy of a whole Slot that was just
  // written would stall the processor.
  [[nodiscard]] Index add(const Record* record, std::uint32_t attempts, Term term,
                          const Record* upcoming, Ticket ticket = kNoTicket,
                          LaneIndex lane = kBaseline) {
    if (free_ == kNone) [[unlikely]] {
      grow();
    }
    const Index index = std::exchange(free_, slots_[free_].next);
    Slot& slot = slots_[index];
    slot.record = record;
    slot.upcoming = upcoming;
    slot.delivered = term.start;
    slot.deadline = term.deadline;
    slot.attempts = attempts;
    slot.ticket = ticket;
    slot.previous = last_;
    slot.next = kNone;
    slot.lane = lane;
    slot.recount = is_journaled(ticket);
    next_of(std::exchange(last_, index)) = index;
    ++in_flight_;
    return index;
  }

  void postpone(Index index, Instant deadline) {
    unlink(index);
    slots_[index].deadline = deadline;
    Index previous = last_;
    while (previous != kNone && slots_[previous].deadline > deadline) {
      previous = slots_[previous].previous;
    }
    link_after(previous, index);
  }

  // For deliveries that were given `term`, but may have been made as late as `later` starts.
  void restart(Term term, Term later) {
    for (Index index = last_; index != kNone && slots_[index].deadline >= term.deadline;
         index = slots_[index].previous) {
      Slot& slot = slots_[index];
      if (slot.delivered == term.start) slot.delivered = later.start;
      slot.deadline = std::max(slot.deadline, later.deadline);
    }
  }

  // Ends the delivery. The slot stays taken until free.
  void revoke(Index index) {
    unlink(index);
    slots_[index].record = nullptr;
    --in_flight_;
    ++revoked_;
  }

  void free(Index index) {
    slots_[index].next = std::exchange(free_, index);
    --revoked_;
  }

  template <class Visitor>
  void visit_in_flight(Visitor visit) {
    for (Index index = first_; index != kNone; index = slots_[index].next) visit(slots_[index]);
  }

 private:
  static constexpr Index kNone = UINT32_MAX;

  [[nodiscard]] Index& next_of(Index index) { return index == kNone ? first_ : slots_[index].next; }
  [[nodiscard]] Index& previous_of(Index index) {
    return index == kNone ? last_ : slots_[index].previous;
  }

  [[gnu::noinline]] void grow() {
    free_ = static_cast<Index>(slots_.size());
    slots_.emplace_back();
  }

  void link_after(Index previous, Index index) {
    const Index next = std::exchange(next_of(previous), index);
    previous_of(next) = index;
    slots_[index].previous = previous;
    slots_[index].next = next;
  }

  void unlink(Index index) {
    const Slot& slot = slots_[index];
    next_of(slot.previous) = slot.next;
    previous_of(slot.next) = slot.previous;
  }

  std::vector<Slot> slots_;
  Index first_ = kNone;
  Index last_ = kNone;
  Index free_ = kNone;
  std::size_t in_flight_ = 0;
  std::size_t revoked_ = 0;
};

}  // namespace innsq::internal
