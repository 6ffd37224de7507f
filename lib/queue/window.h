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

  struct alignas(kCacheLine) Slot {
    const Record* record = nullptr;    // The Message owns the reference. Null when revoked or free.
    const Record* upcoming = nullptr;  // What its finish prefetches, which may be gone by then.
    Instant delivered{};
    Instant deadline{};
    std::uint32_t attempts = 0;
    Ticket ticket = kNoTicket;
    Index previous = kEnd;
    Index next = kEnd;
    LaneIndex lane = kBaseline;
    bool recount = false;  // Its journal entry has fewer attempts.
  };

  // Adds deliveries whose deadline is no earlier than any other. It keeps the list's ends to itself
  // until it dies, so that they stay in registers.
  class Filler {
   public:
    Filler(Window& window, std::size_t most, Term term)
        : window_(window), slots_(window.reserve(most)), term_(term) {}
    Filler(const Filler&) = delete;
    Filler& operator=(const Filler&) = delete;
    ~Filler() {
      slots_[last_].next = kEnd;
      slots_[kEnd].previous = last_;
      window_.free_ = free_;
      window_.in_flight_ += count_;
    }

    // Field by field: a copy of a whole Slot that was just written would stall the processor.
    [[nodiscard]] Index add(const Record* record, std::uint32_t attempts, const Record* upcoming,
                            Ticket ticket = kNoTicket, LaneIndex lane = kBaseline) {
      const Index index = std::exchange(free_, slots_[free_].next);
      Slot& slot = slots_[index];
      slot.record = record;
      slot.upcoming = upcoming;
      slot.delivered = term_.start;
      slot.deadline = term_.deadline;
      slot.attempts = attempts;
      slot.ticket = ticket;
      slot.previous = last_;
      slot.lane = lane;
      slot.recount = is_journaled(ticket);
      slots_[std::exchange(last_, index)].next = index;
      ++count_;
      return index;
    }

   private:
    Window& window_;
    Slot* const slots_;
    const Term term_;
    Index last_ = slots_[kEnd].previous;
    Index free_ = window_.free_;
    std::size_t count_ = 0;
  };

  [[nodiscard]] std::size_t in_flight() const { return in_flight_; }
  [[nodiscard]] bool is_held() const { return in_flight_ + revoked_ > 0; }
  [[nodiscard]] bool is_live(Index index) const { return slots_[index].record != nullptr; }
  [[nodiscard]] Slot& operator[](Index index) { return slots_[index]; }
  [[nodiscard]] Index earliest() const { return slots_[kEnd].next; }  // Needs one in flight.

  void postpone(Index index, Instant deadline) {
    unlink(index);
    slots_[index].deadline = deadline;
    Index previous = slots_[kEnd].previous;
    while (previous != kEnd && slots_[previous].deadline > deadline) {
      previous = slots_[previous].previous;
    }
    const Index next = std::exchange(slots_[previous].next, index);
    slots_[next].previous = index;
    slots_[index].previous = previous;
    slots_[index].next = next;
  }

  // For deliveries that were given `term`, but may have been made as late as `later` starts.
  void restart(Term term, Term later) {
    for (Index index = slots_[kEnd].previous;
         index != kEnd && slots_[index].deadline >= term.deadline; index = slots_[index].previous) {
      Slot& slot = slots_[index];
      if (slot.delivered == term.start) slot.delivered = later.start;
      slot.deadline = std::max(slot.deadline, later.deadline);
    }
  }

  // Ends the delivery. The slot stays taken until free.
  void revoke(Index index) {
    end(index);
    ++revoked_;
  }
  void free(Index index) {
    recycle(index);
    --revoked_;
  }
  void revoke_and_free(Index index) {
    end(index);
    recycle(index);
  }

  template <class Visitor>
  void visit_in_flight(Visitor visit) {
    if (in_flight_ == 0) return;
    for (Index index = earliest(); index != kEnd; index = slots_[index].next) visit(slots_[index]);
  }

 private:
  static constexpr Index kEnd = 0;  // A slot that closes the list to a ring, which spares branches.

  // So many are free after it.
  [[nodiscard]] Slot* reserve(std::size_t count) {
    if (const std::size_t size = 1 + in_flight_ + revoked_ + count; size > size_) [[unlikely]] {
      grow(size);
    }
    return slots_.data();
  }

  [[gnu::noinline]] void grow(std::size_t size) {
    slots_.resize(size);
    for (; size_ < size; ++size_) recycle(static_cast<Index>(size_));
  }

  void end(Index index) {
    unlink(index);
    slots_[index].record = nullptr;
    --in_flight_;
  }
  void recycle(Index index) { slots_[index].next = std::exchange(free_, index); }

  void unlink(Index index) {
    const Index previous = slots_[index].previous;
    const Index next = slots_[index].next;
    slots_[previous].next = next;
    slots_[next].previous = previous;
  }

  std::vector<Slot> slots_;  // Empty until the first delivery.
  std::size_t size_ = 1;     // With kEnd.
  Index free_ = kEnd;
  std::size_t in_flight_ = 0;
  std::size_t revoked_ = 0;
};

}  // namespace innsq::internal
