// One client of a channel: its window, its deliveries and the answers to them.
#pragma once

#include <absl/functional/any_invocable.h>

#include <atomic>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "base/errors.h"
#include "innsq/stats.h"
#include "queue/answer_observer.h"
#include "queue/dispatcher.h"
#include "queue/latency.h"
#include "queue/window.h"

namespace innsq::internal {

// Lives while it is open, and after that while a handle or an unanswered Message has it.
class alignas(kCacheLine) ClientCore : public std::enable_shared_from_this<ClientCore> {
 public:
  // ClientOptions, checked and resolved.
  struct Settings {
    std::string name;
    std::size_t max_in_flight;
    Duration timeout;
    int sample_rate;
  };

  // A Message to be: it owns a reference to the record, and the slot.
  struct Delivery {
    const Record* record;
    Window::Index slot;
    std::uint32_t attempts;
  };

  ClientCore(std::shared_ptr<Channel> channel, Settings settings, std::uint64_t serial);
  void start();  // Once a shared_ptr owns it.

  [[nodiscard]] Channel& channel() const { return *channel_; }

  // For its handle, in a CallScope. receive fills at least one delivery, or fails.
  absl::Status receive(std::span<Delivery> out, Duration wait, std::size_t& count);
  // The shortest way, which most deliveries take, and which needs no CallScope. False if it got
  // none.
  [[nodiscard]] bool receive_plain(Delivery& out);
  [[nodiscard]] Message message(const Delivery& delivery) {
    return {delivery.record, this, delivery.slot, delivery.attempts};
  }
  absl::Status set_max_in_flight(std::size_t count);
  void set_listener(std::function<void()> callback);
  [[nodiscard]] absl::Status status();  // Why it is closed.

  // For a Message. finish and requeue give up the slot, whatever they return, and may destroy this.
  absl::Status finish(Window::Index slot);
  // The shortest way, which calls nothing. If false, it has done nothing.
  [[nodiscard]] bool finish_plain(Window::Index slot);
  absl::Status finish_unobserved(Window::Index slot);
  absl::Status requeue(Window::Index slot, Duration delay, Answer answer = Answer::requeue);
  absl::Status touch(Window::Index slot);
  [[nodiscard]] Duration retry_delay(std::uint32_t attempts) const;

  // For a Consumer. Its client fetches ahead: receive hands out one delivery, and keeps up to as
  // many as `out` has room for, for whichever thread asks next. Those go back to the front of the
  // channel, at no cost in attempts, when they wait too long or the client is to take less.
  static constexpr std::size_t kLargestFetch = 64;
  struct Progress {  // Without what is fetched ahead.
    std::uint64_t window, in_flight, started, finished, requeued;
  };
  void serve_consumer(std::weak_ptr<AnswerObserver> observer);  // Before the first receive.
  [[nodiscard]] bool fetches_ahead() const { return fetches_ahead_; }
  void observe_finishes(bool on) { observes_finishes_.store(on, std::memory_order_relaxed); }
  // Finishes, and under the same lock hands out what is fetched next, if it can.
  [[nodiscard]] bool finish_and_take(Window::Index slot, Delivery& next);
  [[nodiscard]] std::uint64_t ready_count();
  [[nodiscard]] Progress progress();
  // These two in a CallScope.
  void end_poll();  // Its listener is due another call, as after a receive that failed.
  // Makes every receive fail. Calls `done` once nothing is in flight, unless it closes first.
  void drain(absl::AnyInvocable<void()> done);

  // For the Observer, in a CallScope: times the delivery out now, if it is still in flight.
  void force_timeout(Window::Index slot);

  // The rest needs the channel's lock.
  [[nodiscard]] Waiter& waiter() { return waiter_; }
  [[nodiscard]] bool is_closed() const { return !closed_.ok(); }
  void close(absl::Status why);  // Returns its messages to the channel.
  void drop_in_flight(DropCause cause);
  void journal_owed();
  void give_back();  // What is fetched ahead.
  // If it waited for room and has some, offers it to the dispatcher. `afresh`: whatever it waited
  // for.
  void resume(bool afresh = false);
  void hand_over_counts();
  // Adds what it has in flight and has finished to `lanes`, which is by LaneIndex.
  [[nodiscard]] ClientStats stats(std::span<LaneStats> lanes);
  void peek(Peek& peek);

 private:
  enum class Stance : std::uint8_t { polling, will_sleep, has_slept };

  [[nodiscard]] bool attempt(std::span<Delivery> out, Stance stance, std::size_t& count);

  [[gnu::noinline]] absl::Status receive_slowly(std::span<Delivery> out, Duration wait,
                                                std::size_t& count);
  void time_out();
  void check_drained();
  [[nodiscard]] absl::Status refusal();
  // Relaxed: an answer that races with the start of backoff may count as the earlier of the two.
  [[nodiscard]] bool observes_finishes() const {
    return observes_finishes_.load(std::memory_order_relaxed);
  }
  void observe(Answer answer);

  // With its own lock held.
  [[nodiscard]] bool has_room() const { return window_.in_flight() < max_in_flight_; }
  [[nodiscard]] std::size_t fill(std::span<Delivery> out);
  [[nodiscard]] std::size_t fill_plain(std::span<Delivery> out);
  [[nodiscard]] Window::Term start_timeout();
  [[nodiscard]] Window::Term read_term();
  [[nodiscard]] std::size_t fill_ahead(std::span<Delivery> out);
  void take_fetched(Delivery& out) {
    out = fetched_.back();
    fetched_.pop_back();
  }
  void give_back_fetched();  // These two with the channel's lock too.
  void journal_fetched();
  void settle_finished(Window::Index slot);
  [[nodiscard]] bool needs_note(const Window::Slot& settled) const {
    return settled.lane != kBaseline || latency_ != nullptr || is_journaled(settled.ticket);
  }
  [[gnu::noinline]] void note_finished(const Window::Slot& settled);
  void count_and_free(Window::Index slot, LaneIndex lane);
  [[nodiscard]] bool is_held_back(LaneQueue& queue, Envelope& envelope);  // By the Observer.
  void note_settled(Window::Index slot, Settlement how, Duration delay = {}) const {
    if (fake_ != nullptr) fake_->settled(*this, slot, how, delay);
  }
  [[nodiscard]] Envelope take_back(Window::Index slot);
  [[nodiscard]] absl::Status stale(NsqCode code) const;
  [[nodiscard]] std::shared_ptr<ClientCore> free_stale(Window::Index slot);

  const std::shared_ptr<Channel> channel_;
  TopicContext& topic_;
  const Clock& clock_;
  LatencyWindow* const latency_;
  Observer* const fake_ = topic_.broker->observer.get();  // Mostly null.
  const Settings settings_;
  const Time connect_time_;

  SpinLock lock_;
  Window window_;
  std::size_t max_in_flight_;
  bool wants_room_ = false;  // It waits, and only a settled delivery can help.
  bool fetches_ahead_ = false;
  bool draining_ = false;  // Under the channel's lock, like on_drained_.
  std::atomic<bool> observes_finishes_{false};
  std::atomic<bool> expects_plain_{true};  // Like its last delivery. Relaxed: it is only a guess.
  std::atomic<bool> caught_up_{false};     // Its last batch, in a burst, was short. Relaxed too.
  bool shares_term_ = false;               // In a burst, deliveries take term_ and read no clock.
  Window::Term term_{};                    // Of the latest delivery.
  std::uint32_t same_starts_ = 0;
  std::uint64_t delivered_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t requeued_ = 0;
  std::vector<std::uint64_t> finished_by_lane_{0};  // Since hand_over_counts.
  absl::Status closed_;                             // Written under both locks.
  std::shared_ptr<ClientCore> self_;                // Set while closed with slots held.
  std::minstd_rand sampler_;

  std::vector<Delivery> fetched_;  // The next one last.
  std::size_t fetch_size_ = 1;     // Grows while handlers keep up.
  Instant fetched_until_{};
  std::weak_ptr<AnswerObserver> observer_;
  absl::AnyInvocable<void()> on_drained_;

  Timer timer_;
  Waiter waiter_;
};

}  // namespace innsq::internal
