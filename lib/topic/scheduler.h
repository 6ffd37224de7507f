// Takes scheduled publishes, and passes each on when it is due.
//
// A scheduled message is for the channels that the topic had when it was published, or when it left
// the backlog. Its id tells which: a channel knows the first id that is its own.
//
// Firing and cancelling both hold the lanes' lock, so a message reaches all of its channels or
// none. A key is indexed by a 32-bit hash, and compared with the message itself. While that is
// read, or its cancellation written, messages with that hash do not fire.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "publish/lanes.h"
#include "topic/dedup_keys.h"
#include "topic/retention.h"
#include "topic/schedule.h"

namespace innsq::internal {

// Thread-safe, in a CallScope. It reads and writes the journal outside the lanes' lock.
class Scheduler {
 public:
  Scheduler(Lanes& lanes, DedupKeys& keys, Retention& retention)
      : lanes_(lanes), topic_(lanes.topic()), keys_(keys), retention_(retention) {}
  void start(const std::weak_ptr<void>& owner);
  void stop();

  // ---- With the disk mutex

  [[nodiscard]] absl::StatusOr<SyncPoint> cancel(std::string_view key);
  void recover(Lane& lane, Ticket ticket, const MessageView& message, const DueTime& due);
  // Drops all of the backlog that is not in a log, if `commit` succeeds in dropping its entries.
  absl::Status empty_backlog(absl::FunctionRef<absl::Status(std::span<const Ticket>)> commit);
  void drop_unwanted();  // After a channel has given up its scheduled messages.
  void drop_held(DropCause cause, absl::FunctionRef<bool(MessageId)> drops);  // From the backlog.

  // Makes the backlog of what the topic's last channel has left of its inheritance. Nothing comes
  // due while `remove` takes that channel out of the lanes.
  void take_back(Channel& heir, absl::FunctionRef<void()> remove);

  // ---- Under no lock that the timers need

  [[nodiscard, gnu::noinline]] Outcome publish(Writer& writer,
                                               Publication& publication);  // Takes the disk mutex.
  void pass_on_due();                                                      // May wait for the disk.
  void expire_held(Sweep& sweep);

  // Null before the first message.
  [[nodiscard]] Schedule* schedule(const Lanes& locked) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(locked);
  [[nodiscard]] bool is_in_backlog(MessageId id) const;
  // Whether some that are due in the backlog may have a place in a group. With the lanes' lock.
  [[nodiscard]] bool holds_grouped() const ABSL_NO_THREAD_SAFETY_ANALYSIS;

 private:
  // A pending message, found by its key.
  struct Keyed {
    Schedule::SlotIndex slot;
    Schedule::Place place;
    MessageId id;
    std::string lane;
    std::string dedup_key{};
  };

  // The next message, read from the journal. It has no segment if it is damaged.
  struct Fetched {
    MessageId id{};
    Ticket ticket = kNoTicket;
    std::shared_ptr<const Origin> origin{};
    Ref<Segment> lone{};
  };

  enum class Step : std::uint8_t { done, more, needs_disk };

  // The message with that key stays where it is until unpin.
  [[nodiscard]] absl::StatusOr<std::optional<Keyed>> pin(std::string_view key);
  void unpin();
  [[nodiscard]] absl::StatusOr<std::optional<Keyed>> find(std::string_view key);
  [[nodiscard]] Outcome add(Lane& lane, Writer& writer, Publication& publication,
                            const DueTime& due);
  [[nodiscard]] Outcome store(const Lane& lane, Publication& publication, const DueTime& due,
                              const Keyed* replaced, std::span<Ticket> tickets);
  [[nodiscard]] Step step(Fetched& fetched);
  void on_timer();
  [[nodiscard]] bool is_journal_clogged() const;
  [[nodiscard]] Schedule& made() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lanes_);
  [[nodiscard]] bool count_arrivals(const Lane& lane, MessageId id, std::uint64_t count) const;
  void count_drop(const Lane& lane, MessageId id, DropCause cause) const;
  void cancel(const Keyed& pending) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lanes_);
  [[nodiscard]] bool joins_group(const Schedule::Item& item) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lanes_);
  void pass_on(const Schedule::Item& item, const Segment* lone)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lanes_);
  [[nodiscard]] bool is_pinned(const Schedule::Item& item) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lanes_);

  Lanes& lanes_;
  TopicContext& topic_;
  DedupKeys& keys_;
  Retention& retention_;
  std::weak_ptr<void> owner_;
  Timer timer_{topic_.broker->clock.timers()};
  std::atomic<bool> is_posted_{false};  // Sequentially consistent: it is reset before the work.
  std::unique_ptr<Schedule> schedule_ ABSL_GUARDED_BY(lanes_);      // Made on first use.
  Time first_held_expiry_ ABSL_GUARDED_BY(lanes_) = kNeverExpires;  // Or earlier.
  std::vector<MessageId> due_to_heirs_ ABSL_GUARDED_BY(lanes_);     // In the order that they came.
  std::uint32_t pinned_hash_ ABSL_GUARDED_BY(lanes_) = 0;
  std::optional<MessageId> pinned_from_ ABSL_GUARDED_BY(lanes_);
  bool met_pin_ ABSL_GUARDED_BY(lanes_) = false;
};

}  // namespace innsq::internal
