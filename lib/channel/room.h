// Where a topic's publishers sleep while they wait for room.
#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "base/signal.h"
#include "base/spin_lock.h"
#include "channel/wake_line.h"

namespace innsq::internal {

// Thread-safe, in a CallScope, and lock-free unless a PendingPublish waits. Sequentially
// consistent, for the signals.
//
// Publishers that wait for the same room are woken one for each message that leaves. One that is
// woken in vain, as a batch is among single messages, takes the first place, and the others then
// let it go first. None depends on another: all but the longest sleeper also wake now and then.
// While all threads wait for one full queue, what leaves the other queues wakes no thread.
class Room {
  // Counts waits that have one key in common.
  class Party {
   public:
    [[nodiscard]] bool try_join(std::uint32_t key);  // False while others have another key.
    void leave() { word_.fetch_sub(1); }
    [[nodiscard]] bool is_for_another(std::uint32_t key) const {
      return has_another(word_.load(), key);
    }

   private:
    [[nodiscard]] static bool has_another(std::uint64_t word, std::uint32_t key);

    std::atomic<std::uint64_t> word_{0};  // Their key, and how many they are.
  };

  struct FirstPlace {
    std::atomic<std::uint64_t> holder{0};
    // Odd while it sleeps, with the epoch that it sleeps on. Otherwise it changes with each try.
    std::atomic<std::uint64_t> progress{0};
  };

 public:
  // The full queue that has refused a publish, for comparison only. Null: it was something else.
  using Bottleneck = const void*;

  void notify(std::uint64_t messages, Bottleneck from = nullptr) {
    if (line_.is_wanted() || others_.is_wanted() || pending_.has_any()) [[unlikely]] {
      wake(messages, from);
    }
  }
  void notify_all() { notify(INT_MAX); }

  // For each Producer, the first PendingPublish of each kind.
  [[nodiscard]] WakeLine& pending() { return pending_; }
  // Whether another thread has the first place for this kind. It notifies when it leaves.
  [[nodiscard]] bool has_first(std::uint32_t kind) const;

  // One waiting publish. `kind` tells which room it waits for.
  class Wait {
   public:
    Wait(Room& room, std::uint32_t kind);
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait();

    // If it has its turn, it first calls `try_again`, and does not sleep if that returns true.
    void sleep(absl::FunctionRef<bool()> try_again, Instant deadline);
    [[nodiscard]] bool has_turn();
    // After each refusal. True if it may have missed room there, and so must not sleep yet.
    [[nodiscard]] bool turn_to(Bottleneck bottleneck);

   private:
    [[nodiscard]] bool is_first() const { return first_.holder.load() == name_; }

    Room& room_;
    const std::uint32_t kind_;
    const std::uint64_t name_;  // The kind, and a number of its own.
    FirstPlace& first_;
    const bool in_line_;
    std::optional<std::uint32_t> bottleneck_;  // If it is counted among the held up.
    bool took_first_ = false;
    std::uint64_t wake_ups_ = 0;
    std::uint64_t first_progress_ = 0;  // As last seen, and since when.
    Instant seen_at_ = Instant::max();
  };

 private:
  [[gnu::noinline]] void wake(std::uint64_t messages, Bottleneck from);

  alignas(kCacheLine) Signal line_;  // Those of one kind.
  Signal others_;                    // Those of other kinds, and those in first place.
  WakeLine pending_;
  alignas(kCacheLine) Party line_users_;       // By kind.
  Party held_up_;                              // By bottleneck.
  std::atomic<std::uint32_t> not_held_up_{0};  // The other waits.
  std::atomic<std::uint32_t> waits_{0};
  std::array<FirstPlace, 4> first_;  // By kind, more or less.
};

}  // namespace innsq::internal
