// The shape of a topic: its lanes and channels, and the Writers that publish into them.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <memory>
#include <vector>

#include "channel/channel.h"
#include "publish/writer.h"

namespace innsq::internal {

// Writers read the shape under their own locks only, so a change *freezes* the topic: it takes this
// lock and stops every Writer, for no I/O and no work that grows with a queue. Thread-safe, in a
// CallScope.
class ABSL_LOCKABLE Lanes {
 public:
  using Channels = ByName<std::shared_ptr<Channel>>;

  explicit Lanes(std::shared_ptr<TopicContext> topic);

  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex_.unlock(); }
  void assume_held() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}
  // Puts in one order what is stored: appends to a log, scheduled publishes and changes of state.
  [[nodiscard]] Mutex& disk_mutex() ABSL_LOCK_RETURNED(disk_mutex_) { return disk_mutex_; }

  [[nodiscard]] TopicContext& topic() const { return *topic_; }
  [[nodiscard]] std::vector<std::shared_ptr<Lane>> all();
  [[nodiscard]] std::uint64_t next_id() const {
    return table_.next_id.load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t id_limit() const {
    return table_.id_limit.load(std::memory_order_relaxed);
  }
  void set_ids(std::uint64_t next, std::uint64_t limit);  // Before any Writer is attached.
  void raise_id_limit(std::uint64_t limit) {
    table_.id_limit.store(limit, std::memory_order_relaxed);
  }

  // ---- These change only under the admin mutex, the disk mutex and this lock; any one suffices.

  [[nodiscard]] const TopicPolicy& policy() const { return policy_; }
  [[nodiscard]] const Channels& channels() const { return channels_; }
  [[nodiscard]] bool has_ended() const { return ended_; }
  [[nodiscard]] MessageId first_backlog_id() const {  // Or the next id, while there is no backlog.
    return policy_.holding ? policy_.backlog_from : MessageId{next_id()};
  }

  [[nodiscard]] bool has_only_ephemeral_channels() const;
  // A restart now would find no channel, and should give the backlog what the heir has left.
  [[nodiscard]] bool awaits_return() const;

  // ---- Writers

  [[nodiscard, gnu::noinline]] bool attach(const std::shared_ptr<Writer>& writer,
                                           std::weak_ptr<Topic> topic);
  void detach(const std::shared_ptr<Writer>& writer);
  [[nodiscard, gnu::noinline]] Outcome publish_through_log(Writer& writer,
                                                           Publication& publication);
  // Under the disk mutex.
  [[nodiscard]] bool take_ids(Writer& writer, Publication& publication) {
    return writer.take_ids(table_, publication);
  }
  void add_own_stats(TopicStats& stats) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  [[nodiscard]] const LatencyHistogram& departed_latency() const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(this) {
    return departed_latency_;
  }

  // ---- Lanes. One stays while this lock or the disk mutex is held.

  [[nodiscard]] Lane* find(std::string_view name) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  [[nodiscard]] Lane* look_up(std::string_view name);  // The same, taking this lock.
  [[nodiscard]] Lane& at(LaneIndex index) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(this) {
    return *table_.lanes[index];
  }
  [[nodiscard]] const auto& by_index() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(this) {
    return table_.lanes;
  }
  // It adds the home track first. False if that takes a `change`: there are max_lanes, or the
  // lane's old log is being removed.
  [[nodiscard]] bool try_to_add(std::string_view name);

  // ---- Under the admin mutex and the disk mutex

  // Runs `edit` with the topic frozen, and then moves messages as the new shape needs.
  void change(absl::FunctionRef<void(TopicPolicy&)> edit);
  // Goes on with what a failing backend has left of that. False if it fails again.
  [[nodiscard]] bool unspill();
  void stop();                         // Ends all publishing, for good.
  [[nodiscard]] bool stop_if_empty();  // If its backlog is.
  void clear();                        // After that, lets go of everything.

  // A commit has failed, and may yet be read back. Until another succeeds, no lane is durable and
  // nothing is scheduled. The disk mutex is enough to ask.
  void set_in_doubt(bool in_doubt);
  [[nodiscard]] bool is_in_doubt() const { return in_doubt_; }

  // Inside a change.
  Lane& ensure_lane(std::string_view name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  [[nodiscard]] bool make_room_for_lane() ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  void add_channel(const std::shared_ptr<Channel>& channel) ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  void remove_channel(const Channel& channel) ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  void count_damaged(std::uint64_t count) ABSL_EXCLUSIVE_LOCKS_REQUIRED(this) {
    drops_.damaged += count;
  }

  // Under all three locks. The backlog gets every scheduled message.
  void widen_backlog() ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);

  // Whether a lane came or the holding changed since the last call.
  [[nodiscard]] bool take_reshaped();

 private:
  class Freeze;

  [[gnu::noinline]] void arrange(Lane& lane, Load incoming);
  [[nodiscard]] std::shared_ptr<Writer> stop_writers(Instant deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  void give_up_spare_ids() ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  void end_writers() ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  void resume_writers() ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  Lane& add_lane(std::string_view name, std::shared_ptr<MessageLog> log)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  [[nodiscard]] bool is_in_use(const Lane& lane) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  void remove_lane(std::shared_ptr<Lane>& lane) ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  [[nodiscard]] bool has_backlog() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);
  [[nodiscard]] bool is_full() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(this);

  const std::shared_ptr<TopicContext> topic_;
  Mutex disk_mutex_;
  Mutex mutex_;
  TopicPolicy policy_;
  Channels channels_;
  bool ended_ = false;
  bool in_doubt_ = false;
  Lane* last_logged_ = nullptr;  // Under the disk mutex. It spares the next publish this lock.
  LaneTable table_;
  bool reshaped_ ABSL_GUARDED_BY(this) = false;
  absl::flat_hash_set<std::shared_ptr<Writer>> writers_ ABSL_GUARDED_BY(this);
  std::vector<Writer::Belongings> spares_ ABSL_GUARDED_BY(this);
  // Of Writers and lanes that are gone.
  std::uint64_t messages_ ABSL_GUARDED_BY(this) = 0;
  std::uint64_t body_bytes_ ABSL_GUARDED_BY(this) = 0;
  DropCounts drops_ ABSL_GUARDED_BY(this);
  LatencyHistogram departed_latency_ ABSL_GUARDED_BY(this);  // Only the totals, of channels.
};

}  // namespace innsq::internal
