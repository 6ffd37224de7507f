// The waiting messages of one lane, in one channel or in a topic's backlog.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "channel/context.h"
#include "channel/groups.h"
#include "channel/waiters.h"
#include "spill/feeder.h"
#include "stream/sifter.h"

namespace innsq::internal {

// What the queues of one lane share.
struct LaneContext {
  LaneIndex index;
  LaneIndex home;  // The track of this lane that its clients belong to.
  std::shared_ptr<const Origin> origin;
  std::shared_ptr<MessageLog> log;  // Null without a backend.
  Flag wanted{};                    // A client waits for one of them.
};

// A channel's options, resolved.
struct QueuePolicy {
  Load limit{};
  Overflow overflow = Overflow::reject;
  bool spills = false;
  bool is_volatile = false;  // Its messages are not to be stored.
};

// Thread-safe, in a CallScope. Publishers and clients reach its two lines with no lock. Its mutex
// serves those that add to a line by hand or take from it in bulk, and is never held across I/O.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  // Where a message joins.
  enum class Kind : std::uint8_t {
    fresh,        // First deliveries, in publish order.
    retry,        // Requeued, timed-out and newly due messages.
    returned,     // The front of the fresh line: what an heir had taken from a backlog.
    handed_back,  // The front of the retry line: what a closed client had in flight.
  };

  // Whose it is: a channel, or else the backlog.
  struct Holder {
    std::string channel{};
    std::shared_ptr<Waiters> waiters{};
    OwnerId owner = 0;
    MessageId scheduled_from{};
  };

  struct Counts {
    std::uint64_t arrived = 0;
    std::uint64_t recovered = 0;
    std::uint64_t scheduled = 0;  // In the topic's schedule.
  };

  [[nodiscard]] static std::shared_ptr<Queue> create(std::shared_ptr<TopicContext> topic,
                                                     std::shared_ptr<LaneContext> lane,
                                                     Holder holder, const QueuePolicy& policy);
  Queue(std::shared_ptr<TopicContext> topic, std::shared_ptr<LaneContext> lane, Holder holder,
        const QueuePolicy& policy);

  [[nodiscard]] TopicContext& topic() const { return *topic_; }
  [[nodiscard]] LaneContext& lane() const { return *lane_; }
  [[nodiscard]] const std::string& channel() const { return channel_; }
  [[nodiscard]] bool is_ephemeral() const { return is_ephemeral_; }
  [[nodiscard]] bool is_stored() const { return journal_ != nullptr && !is_ephemeral_; }

  // ---- Lock-free

  [[nodiscard]] Line& line(Kind kind) {
    return kind == Kind::retry || kind == Kind::handed_back ? retries_ : fresh_;
  }
  [[nodiscard]] Flag& has_retries() { return has_retries_; }
  // The two lines take turns. Relaxed: it is only fairness.
  [[nodiscard]] bool is_retry_next() const {
    return retry_is_next_.load(std::memory_order_relaxed);
  }
  void set_retry_next(bool next) { retry_is_next_.store(next, std::memory_order_relaxed); }
  // A message that no handler has seen was taken before the fresh ones, so it waits for no turn.
  // Relaxed: it is stored before the frame is published, and only compared.
  [[nodiscard]] bool was_put_back(const Cursor& cursor, const Frame& first) const {
    return first.attempts() == 0 && &cursor == handed_back_.load(std::memory_order_relaxed);
  }

  [[nodiscard]] Groups* groups() const { return groups_.get(); }  // Of a channel's grouped track.
  [[nodiscard]] Load parked() const { return groups_ ? groups_->in_memory() : Load(); }
  [[nodiscard]] Load load() const {  // In memory. In the order that messages move in.
    const Load fresh = fresh_.load();
    return fresh + parked() + retries_.load();
  }
  [[nodiscard]] bool is_on_log() const { return feeder_.address() != nullptr; }
  [[nodiscard]] Ref<Feeder> feeder() const { return feeder_.load(); }  // Null unless on the log.
  [[nodiscard]] std::uint64_t stubs() const { return stubs_.load(); }
  [[nodiscard]] std::uint64_t parked_in_journal() const {
    return groups_ ? groups_->in_journal() : 0;
  }

  // The *heir* is the ephemeral channel that has taken the backlog of a plain topic. Those
  // messages, and all scheduled ones, alone have a ticket in its queues. It never drops them for
  // room, and journals them as the topic's.
  [[nodiscard]] bool is_heir() const { return is_heir_.load(); }
  [[nodiscard]] bool inherited(Ticket ticket) const { return ticket != kNoTicket && is_heir(); }

  [[nodiscard]] bool has_work();
  [[nodiscard]] bool has_fresh();  // Whether it can be claimed now or not.
  [[nodiscard]] bool has_work_in_groups() {
    return groups_ && (groups_->has_ready() || (groups_->has_joiners() && !has_fresh()));
  }
  // Not while the journal cannot be written, or requeues would move the whole log into memory.
  [[nodiscard, gnu::noinline]] bool can_feed();
  [[nodiscard]] bool has_waiter() const { return waiters_ && waiters_->has_waiter(lane_->home); }
  void want();  // A client has enlisted, and will then call has_work.
  // After anything that may have given a waiting client work. True if clients still wait.
  bool wake() { return wanted_.look() && wake_wanted(); }

  // For whoever has claimed `frame`, and passes it to no client or line.
  void drop(const Frame& frame, DropCause cause);           // From a line.
  void discard(const Envelope& envelope, DropCause cause);  // From elsewhere.
  [[nodiscard]] Envelope to_stub(const Envelope& envelope) const;
  void count_stubs(std::int64_t more) { stubs_.fetch_add(static_cast<std::uint64_t>(more)); }
  void count_drops(DropCause cause, std::uint64_t count);
  void refuse_arrival(DropCause cause);
  [[nodiscard]] DropCounts drops() const { return drops_.get(); }
  void retry_reads_soon();

  // ---- With the topic frozen, or under a Producer's lock or the disk mutex, which rule that out

  [[nodiscard]] const QueuePolicy& policy() const { return policy_; }
  [[nodiscard]] bool fits(Load more) const { return (load() + more).within(policy_.limit); }
  [[nodiscard]] bool turns_away(
      Load one) const;                // Its policy drops this arrival, and no older one.
  [[nodiscard]] bool trims() const {  // It drops its oldest in memory to make room.
    return policy_.overflow == Overflow::drop_oldest && !policy_.spills && policy_.limit.count > 0;
  }
  // Its share of a durable topic must survive a crash.
  [[nodiscard]] bool is_durable() const { return is_stored() && !policy_.is_volatile; }
  // Whether that message may wait in the journal alone.
  [[nodiscard]] bool may_evict(Ticket ticket) const {
    return journal_ != nullptr && (policy_.spills || inherited(ticket));
  }
  [[nodiscard]] Feeder& attached() const { return *attached_; }  // While it is on the log.
  // Of a queue that has stopped spilling: the stored messages before this sequence are never
  // dropped.
  [[nodiscard]] std::uint64_t keeps_before() const { return keeps_before_; }
  // Counts the times that Producers had to seal their cursors, so that what follows comes after.
  [[nodiscard]] std::uint64_t cuts() const { return cuts_; }

  // ---- With the topic frozen

  void configure(const QueuePolicy& policy);
  void become_heir();  // Once the backlog is released to it.
  void cut();
  void attach(StoredCursor place, LogCursor::Reach reach = LogCursor::Reach::visible);
  void detach();  // Returns to memory, once its feeder is closed.

  // ---- From any thread

  // Adds a message that no limit may refuse; past the limit it may become a stub. The fresh line
  // takes it only after a cut, and reads no Producer's later cursor until end_adding or the next
  // cut.
  void add(Kind kind, const Envelope& envelope);
  [[gnu::noinline]] void admit(
      const Envelope& envelope);  // An arrival, which falls under a policy that drops.
  void begin_adding();            // Takes the place in the line now.
  void end_adding();

  // Gives it a journal entry if it needs one, or `anyway`; or brings the one it has up to date.
  [[nodiscard]] Ticket store(const Envelope& envelope, bool anyway, Time due = JournalEntry::kReady,
                             bool came_due = false);
  [[nodiscard]] Ticket store_bundle(const MessageView& bundle);
  void adopt(Ticket ticket, const MessageView& message);  // A recovered entry is its own.
  [[nodiscard]] std::uint64_t journaled_bytes();
  [[nodiscard]] std::uint64_t stored_bytes();  // The quota's measure.
  [[nodiscard]] std::uint64_t depth() const;   // In memory and in the log.
  [[nodiscard]] Time oldest_timestamp();       // Of those near the front; else the end of time.
  [[nodiscard]] std::uint64_t journal_headroom()
      const;  // In bytes, for entries that await a write.

  [[nodiscard]] bool gets_scheduled(MessageId id) {
    const Lock lock(mutex_);
    return is_recipient(id);
  }
  // Each does nothing if the message was scheduled before the queue's time.
  bool add_scheduled(MessageId id, std::uint64_t count);
  void remove_scheduled(MessageId id, DropCause cause);
  void admit_due(Kind kind, const Envelope& envelope);
  [[nodiscard]] std::uint64_t take_scheduled();
  void insert(const Envelope& envelope);  // An arrival for this queue alone, as if it came due.
  void count_arrivals(std::uint64_t count);
  void uncount_arrivals(std::uint64_t count) { count_arrivals(0 - count); }

  [[nodiscard]] Load exact_load();  // Unlike `load`, it misses nothing that a sift is moving.
  void drop_oldest_over_limit();
  void sift(Kind kind, Cursor& cursor, Sifter::Judge judge, Sifter::Settle settle);
  // Drops all that is in memory or scheduled, and goes on under a new owner.
  void empty(OwnerId owner, MessageId scheduled_from);
  // Claims what is in memory, in order, and calls `take` for each, under no lock.
  void drain(absl::FunctionRef<void(const Frame&)> take);
  void close();  // With the topic frozen, once it is cut. It adds nothing from now on.

  [[nodiscard]] Counts counts();
  void count_as_recovered(std::uint64_t more);  // With all that has arrived so far.

 private:
  [[gnu::noinline]] bool wake_wanted();
  void on_timer();
  [[nodiscard]] bool is_recipient(MessageId id) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !closed_ && id >= scheduled_from_;
  }
  void push(Kind kind, Envelope envelope) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void push_under_policy(Kind kind, const Envelope& envelope) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  [[nodiscard]] PrivateStream& own(Kind kind) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void end_own_fresh() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { own_.front().reset(); }
  [[nodiscard]] Ticket put(Ticket ticket, const JournalEntry& entry);
  void trim_oldest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void drop_all(Line& line) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Read for each message. All atomics are sequentially consistent unless they say otherwise.
  Line fresh_;
  Line retries_;
  Flag has_retries_;
  Flag wanted_;
  AtomicRef<Feeder> feeder_;
  const std::shared_ptr<TopicContext> topic_;
  const std::shared_ptr<LaneContext> lane_;

  const std::string channel_;
  const std::shared_ptr<Waiters> waiters_;
  const bool is_ephemeral_;
  Journal* const journal_;
  const std::shared_ptr<JournalAccount> account_;  // Null without a journal.
  QueuePolicy policy_;                             // Written under the mutex too.
  std::uint64_t cuts_ = 0;
  std::uint64_t keeps_before_ = 0;
  Feeder* attached_ = nullptr;
  std::atomic<OwnerId> owner_;
  std::atomic<bool> is_heir_{false};
  std::atomic<bool> retry_is_next_{false};
  std::atomic<const Cursor*> handed_back_{nullptr};
  std::atomic<std::uint64_t> stubs_{0};
  std::atomic<std::uint64_t> refused_{0};  // Arrivals that no cursor had.
  std::atomic<Instant> reads_retried_at_{Instant::max()};
  DropCounter drops_;
  const std::unique_ptr<Groups> groups_;
  Timer timer_;

  Mutex mutex_;
  std::array<std::unique_ptr<PrivateStream>, 4> own_ ABSL_GUARDED_BY(mutex_);  // By Kind.
  Sifter sifter_ ABSL_GUARDED_BY(mutex_);
  Counts counts_
      ABSL_GUARDED_BY(mutex_);  // But for the arrivals that cursors and the feeder count.
  MessageId scheduled_from_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace innsq::internal
