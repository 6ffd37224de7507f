// One client's side of a channel: receive, and the answers to what it received.
//
// Two cores that work on the same cache line slow each other tenfold. So both sides prefetch 1 KiB
// ahead, and in a burst a blocking client that has caught up with its publisher pauses for a few
// microseconds, as does a blocking publisher that has nearly filled the queue. Outside a burst
// nobody spins, so a lone message is not delayed and a slow flow costs little processor time.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <memory>
#include <random>
#include <vector>

#include "base/errors.h"
#include "channel/answer_observer.h"
#include "channel/channel.h"
#include "channel/picker.h"

namespace innsq::internal {

// Thread-safe. It lives while its handle does, and after that while a Message has yet to answer.
// Its calls open their own CallScope unless they say otherwise.
class alignas(kCacheLine) Receiver : public std::enable_shared_from_this<Receiver> {
 public:
  Receiver(std::shared_ptr<Channel> channel, std::shared_ptr<ClientState> client);

  [[nodiscard]] Channel& channel() const { return *channel_; }
  [[nodiscard]] ClientState& client() const { return *client_; }
  [[nodiscard]] absl::Status status() const { return client_->status(); }  // Why it is closed.

  [[nodiscard]] bool is_forked() const { return fork_count() != 0 && topic_.broker->is_forked(); }

  // For its handle.
  absl::StatusOr<Message> receive(Duration wait);
  absl::Status receive_batch(std::vector<Message>& out, std::size_t max, Duration wait);
  absl::Status set_max_in_flight(std::size_t count);  // In a CallScope.
  void set_listener(std::function<void()> callback);
  void orphan();  // The handle is going. The client is closed.

  // For a PendingReceive: whether the last one had to wait.
  [[nodiscard]] bool is_caught_up() const { return is_caught_up_.load(std::memory_order_relaxed); }
  void set_caught_up(bool is) { is_caught_up_.store(is, std::memory_order_relaxed); }

  // For a Message. finish and requeue give up the slot, whatever they return, and may destroy this.
  absl::Status finish(Slot& slot, const Frame& frame);
  // The first step of finish, if nobody observes finishes. False if it has changed nothing.
  [[nodiscard]] bool try_finish(Slot& slot, const Frame& frame);
  [[nodiscard]] bool is_observed() const {
    return observer_ != nullptr || observes_finishes_.load(std::memory_order_relaxed);
  }
  absl::Status finish_unobserved(Slot& slot, const Frame& frame);
  absl::Status requeue(Slot& slot, Duration delay, Answer answer);
  absl::Status touch(Slot& slot);
  // The Message of a delivery. It takes over a reference to the segment.
  [[nodiscard]] Message message(Slot& slot, Segment& segment, const Frame& frame,
                                std::uint32_t attempts) {
    return {&frame, &segment, this, &slot, attempts};
  }

  // For a Consumer, which hears of answers from the first receive on.
  void observe_answers(std::weak_ptr<AnswerObserver> observer) { answers_ = std::move(observer); }
  [[nodiscard]] std::shared_ptr<AnswerObserver> answer_observer() const { return answers_.lock(); }
  // Relaxed: an answer that races with the start of backoff may count as the earlier of the two.
  void observe_finishes(bool on) { observes_finishes_.store(on, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t ready_count() const;

 private:
  // Something to read from the backend before the next message can be claimed.
  struct Errand {
    std::shared_ptr<Queue> queue{};
    Ref<Cursor> cursor{};  // Null to feed the log; or else stalled at this stub.
    Offset at{};
    PinnedFrame stub{};
    bool is_for_groups = false;
  };
  // A Message in the making.
  struct Delivery {
    Slot* slot = nullptr;
    Segment* segment = nullptr;
    const Frame* frame = nullptr;
  };
  using AnySink = absl::FunctionRef<void(const Delivery&)>;

  // Passes up to `max` deliveries to `sink`, and returns how many. It stops at an errand.
  template <class Sink>
  [[nodiscard]] std::size_t take(std::size_t max, Sink sink, std::unique_ptr<Errand>& errand);
  template <class Sink>
  [[nodiscard]] std::size_t claim(Run run, std::size_t most, Sink sink,
                                  std::unique_ptr<Errand>& errand)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(window_);
  [[nodiscard, gnu::noinline]] Run claim_one(Run run, std::unique_ptr<Errand>& errand)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(window_);
  [[nodiscard, gnu::noinline]] Ref<Segment> find_loaded(Run run, std::unique_ptr<Errand>& errand)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(window_);
  [[nodiscard, gnu::noinline]] static Run take_from_groups(Queue& queue,
                                                           std::unique_ptr<Errand>& errand);
  static void run_errand(const Errand& errand);
  [[nodiscard]] bool lets_through(Segment& segment, const Frame& frame, Instant now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(window_);
  [[nodiscard]] bool has_expired(Time expiry, Instant now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(window_);
  [[nodiscard, gnu::noinline]] bool is_chosen(Segment& segment, const Frame& frame)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(window_);
  [[gnu::noinline]] void drop(const Frame& frame, DropCause cause)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(window_);
  [[gnu::noinline]] void keep_offer_open(bool got_some) ABSL_EXCLUSIVE_LOCKS_REQUIRED(window_);
  [[gnu::noinline]] static void send_to_feed(Queue& queue, std::unique_ptr<Errand>& errand);
  static void send_to_groups(Queue& queue, std::unique_ptr<Errand>& errand);
  void follow_routing() ABSL_EXCLUSIVE_LOCKS_REQUIRED(window_);
  void note_distance(bool is_close, std::size_t claimed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(window_);
  void let_publisher_ahead(Duration wait) const;

  // Runs errands and waits, until it has some and needs no errand.
  [[gnu::noinline]] absl::Status keep_trying(std::size_t max, std::size_t got, Duration wait,
                                             AnySink sink, std::unique_ptr<Errand> errand);
  [[gnu::noinline]] absl::StatusOr<Message> keep_trying_for_one(Duration wait,
                                                                std::unique_ptr<Errand> errand);
  [[nodiscard]] Message message(const Delivery& delivery) {
    return message(*delivery.slot, *delivery.segment, *delivery.frame,
                   delivery.frame->next_attempt());
  }
  void sleep_until(Instant deadline);
  [[gnu::noinline]] void observe(Answer answer) const;
  void count_finish(Tally& tally, const Frame& frame);
  [[gnu::noinline]] void finish_journaled(Tally& tally, const Frame& frame, Ticket ticket);
  [[gnu::noinline]] void note_and_count_finish(Tally& tally, const Frame& frame);
  [[gnu::noinline]] void count_noticed(AnswerCount& count);
  [[gnu::noinline]] absl::Status answer_stale(Slot& slot, NsqCode code);
  [[nodiscard]] absl::Status stale(NsqCode code) const;

  const std::shared_ptr<Channel> channel_;
  const std::shared_ptr<ClientState> client_;
  const Dispatcher& dispatcher_;
  Window& window_;
  TopicContext& topic_;
  const Clock& clock_;
  LatencyWindow* const latency_;
  Observer* const observer_;  // Mostly null.
  const int sample_rate_;
  Waiter& waiter_;

  Picker picker_ ABSL_GUARDED_BY(window_);
  std::minstd_rand sampler_ ABSL_GUARDED_BY(window_);
  std::uint64_t paused_in_vain_at_ ABSL_GUARDED_BY(window_) = 0;
  Time wall_bound_ ABSL_GUARDED_BY(window_){};  // Read once for each start of a term.
  Instant wall_bound_at_ ABSL_GUARDED_BY(window_) = Instant::min();
  std::uint64_t parked_ ABSL_GUARDED_BY(window_) = 0;
  // All three relaxed: they only choose how to wait.
  std::atomic<std::uint64_t> since_sleep_{0};  // Messages.
  std::atomic<bool> is_close_behind_{false};
  std::atomic<bool> is_caught_up_{false};

  std::atomic<bool> observes_finishes_{false};
  std::weak_ptr<AnswerObserver> answers_;
  // Answers that have yet to come since it was orphaned. Who brings that to 0 lets go of self_.
  std::atomic<std::uint64_t> unanswered_{0};
  std::shared_ptr<Receiver> self_;
};

}  // namespace innsq::internal
