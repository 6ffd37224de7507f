// A client's deliveries in flight. Each lies in a slot, whose one word says who may end it:
//
//   free --receive--> held --finish--> free
//                     |  ^
//                     v  |
//                   inspected --requeue, timeout, empty, close--> revoked --answer--> free
//
// A slot is its Message's until that answers or dies, even after a timeout. So a stale Message
// finds its own slot revoked, and never another delivery's.
#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <cstdint>
#include <optional>

#include "base/counter.h"
#include "base/mutex.h"
#include "base/spin_lock.h"
#include "base/stable_list.h"
#include "message/segment.h"

namespace innsq::internal {

// How many Messages have given one kind of answer. Counting is the last that a Message does with
// its client, so the same word says if more is needed. Sequentially consistent: a client that waits
// for room sees the count, or the answer sees the mark.
class AnswerCount {
 public:
  enum Mark : std::uint8_t { wants_room = 1, orphaned = 2 };

  [[nodiscard]] std::uint64_t get() const { return word_.load() / kOne; }
  // False, and it has not counted, if there is a mark.
  [[nodiscard]] bool add_unless_marked() {
    for (std::uint64_t word = word_.load(); word % kOne == 0;) {
      if (word_.compare_exchange_weak(word, word + kOne)) return true;
    }
    return false;
  }
  [[nodiscard]] bool add_and_find_orphaned() { return (word_.fetch_add(kOne) & orphaned) != 0; }
  std::uint64_t mark(Mark mark) { return word_.fetch_or(mark) / kOne; }  // Returns the count.
  void unmark(Mark mark) { word_.fetch_and(~std::uint64_t{mark}); }

 private:
  static constexpr std::uint64_t kOne = 4;
  std::atomic<std::uint64_t> word_{0};
};

class Queue;

// A client's deliveries of one lane's messages.
struct Tally {
  Counter delivered;
  AnswerCount finished;
  std::atomic<std::uint64_t> revoked{0};  // Sequentially consistent, like `finished`.
  LaneIndex lane = kBaseline;
  Queue* grouped = nullptr;  // The lane's queue, if its messages have groups.

  [[nodiscard]] std::uint64_t settled() const { return finished.get() + revoked.load(); }
  [[nodiscard]] std::uint64_t in_flight() const {
    const std::uint64_t ended = settled();  // First, so that the difference is not negative.
    return delivered.get() - ended;
  }
};

// When a delivery began, and when it times out.
struct Term {
  Instant start;
  Instant deadline;
};

// Why a delivery does not time out for now.
enum class Hold : std::uint8_t {
  none,
  unseen,   // No handler has seen it, so whatever ends it costs no attempt.
  running,  // Its handler is kept alive.
};

class Slot {
 public:
  // What an inspection sees. It may change the last two.
  struct Delivery {
    Segment* segment;
    const Frame* frame;
    LaneIndex lane;
    std::uint32_t attempts;
    bool is_unseen;
    Instant deadline;      // The end of time while it is on hold.
    std::uint64_t number;  // Among its client's deliveries.
    Ticket ticket;
    bool entry_is_behind;  // Its journal entry has fewer attempts.

    [[nodiscard]] Envelope envelope() const;
  };

  // For its Message.
  [[nodiscard]] Tally& tally() const { return *tally_; }
  // Changes nothing, and is false, if the delivery is revoked or being inspected.
  [[nodiscard, gnu::always_inline]] bool try_finish(Ticket& ticket) {
    std::uint64_t word = word_.load(std::memory_order_relaxed);  // The exchange decides.
    ticket = ticket_of(word);
    return word % kStates == kHeld && word_.compare_exchange_strong(word, kFree);
  }
  [[nodiscard]] bool touch(Instant wanted, Duration longest);
  void free_revoked();
  [[nodiscard]] bool is_in_flight() const { return await_inspection() % kStates == kHeld; }
  [[nodiscard]] Instant start() const { return start_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t number() const { return number_.load(std::memory_order_relaxed); }
  void keep_alive() { hold_.store(Hold::running); }  // Of one that is on hold.

  // For one other thread at a time. If it is in flight, calls `inspect`, during which a finish
  // waits, and revokes it if that returns true.
  bool inspect(absl::FunctionRef<bool(Delivery&)> inspect);

  // A glance, which an inspection must confirm: its deadline and number, if it is in flight.
  [[nodiscard]] std::optional<std::pair<Instant, std::uint64_t>> glance() const;

 private:
  friend class Window;
  static constexpr std::uint64_t kFree = 0;
  static constexpr std::uint64_t kHeld = 1;
  static constexpr std::uint64_t kInspected = 2;
  static constexpr std::uint64_t kRevoked = 3;
  static constexpr std::uint64_t kStates = 4;
  static constexpr unsigned kTicketShift = 32;

  static std::uint64_t held(Ticket ticket, bool entry_is_behind) {
    return (std::uint64_t{ticket} << kTicketShift) + (entry_is_behind ? kStates : 0) + kHeld;
  }
  static Ticket ticket_of(std::uint64_t word) { return static_cast<Ticket>(word >> kTicketShift); }
  [[nodiscard, gnu::noinline]] std::uint64_t await_inspection() const;

  // Release and acquire at least, for the other fields: they are written while it is free.
  std::atomic<std::uint64_t> word_{kFree};
  Segment* segment_ = nullptr;  // The Message owns the reference.
  const Frame* frame_ = nullptr;
  Tally* tally_ = nullptr;
  std::atomic<Instant> start_{};  // Relaxed: a touch that races with a restart may see either.
  // Relaxed, for a glance; but a touch and an inspection order the deadline against the word.
  std::atomic<Instant> deadline_{};
  std::atomic<std::uint64_t> number_{0};
  // Sequentially consistent once it is in flight: who sees a hold end sees the new deadline.
  std::atomic<Hold> hold_{Hold::none};
};

// Thread-safe. Threads that receive through one client take turns at its lock; nothing else does.
class ABSL_LOCKABLE Window {
 public:
  explicit Window(std::size_t size) : size_(size) {}

  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS { lock_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS { lock_.unlock(); }
  // Until a receive that is under way has put what it claimed into slots. False at the deadline.
  [[nodiscard]] bool await_receive(Instant deadline) const { return lock_.await_release(deadline); }

  // How many of `wanted` deliveries fit.
  [[nodiscard]] std::size_t room(std::size_t wanted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(this) {
    const std::uint64_t size = size_.load();
    if (wanted <= size && delivered_ - settled_ <= size - wanted) [[likely]] {
      return wanted;
    }
    settled_ = settled();
    return std::min<std::uint64_t>(wanted, size - std::min(size, delivered_ - settled_));
  }
  [[nodiscard]] Tally& tally(LaneIndex lane) ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  [[nodiscard, gnu::always_inline]] Slot& add(Segment& segment, const Frame& frame, Tally& tally,
                                              Term term) ABSL_EXCLUSIVE_LOCKS_REQUIRED(this) {
    if (next_ == end_ || next_->word_.load(std::memory_order_acquire) != Slot::kFree) [[unlikely]] {
      find_free_slot();
    }
    Slot& slot = *next_++;
    slot.segment_ = &segment;
    slot.frame_ = &frame;
    slot.tally_ = &tally;
    slot.start_.store(term.start, std::memory_order_relaxed);
    slot.hold_.store(first_hold_, std::memory_order_relaxed);
    slot.deadline_.store(term.deadline, std::memory_order_relaxed);
    slot.number_.store(delivered_++, std::memory_order_relaxed);
    tally.delivered.add(1);
    slot.word_.store(Slot::held(frame.ticket(), true), std::memory_order_release);
    return slot;
  }

  void hold_new_deliveries(Hold hold) ABSL_LOCKS_EXCLUDED(this);
  // Ends the hold of that delivery with a new term, unless the slot has gone to another.
  void restart(Slot& slot, std::uint64_t number, Term term) ABSL_LOCKS_EXCLUDED(this);

  [[nodiscard]] std::size_t size() const { return size_.load(); }
  void resize(std::size_t size) { size_.store(size); }
  [[nodiscard]] std::uint64_t in_flight() const;
  [[nodiscard]] bool has_room() const { return in_flight() < size(); }

  // The next finish is to be noticed. take_want is true once for each time that this was asked.
  void want_room();
  [[nodiscard]] bool take_want();
  // Every later answer is to be noticed. Returns how many Messages have yet to answer.
  [[nodiscard]] std::uint64_t orphan();
  [[nodiscard]] AnswerCount& other_answers() { return other_answers_; }  // To revoked deliveries.

  [[nodiscard]] const StableList<Tally, 1>& tallies() const { return tallies_; }
  [[nodiscard]] const StableList<Slot, 8>& slots() const { return slots_; }

 private:
  [[nodiscard]] std::uint64_t settled() const;
  [[gnu::noinline]] void find_free_slot() ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);

  SpinLock lock_;
  Hold first_hold_ ABSL_GUARDED_BY(this) = Hold::none;
  std::atomic<std::size_t>
      size_;  // Sequentially consistent, like the counts that it is set against.
  std::uint64_t delivered_ ABSL_GUARDED_BY(this) = 0;
  std::uint64_t settled_ ABSL_GUARDED_BY(this) = 0;  // As last seen.
  // Slots are used in a ring. These say where it stands: in one run of them, which ends at that
  // index.
  Slot* next_ ABSL_GUARDED_BY(this) = nullptr;
  Slot* end_ ABSL_GUARDED_BY(this) = nullptr;
  std::size_t end_index_ ABSL_GUARDED_BY(this) = 0;

  StableList<Slot, 8> slots_;
  StableList<Tally, 1> tallies_;  // By LaneIndex.
  AnswerCount other_answers_;
  std::atomic<bool> wants_room_{false};  // Sequentially consistent, like the marks.
};

}  // namespace innsq::internal
