// One lane of a topic: its log, its backlog, and the way from a publisher to each channel's queue.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "queue/lane_queue.h"
#include "queue/publication.h"

namespace innsq::internal {

// A topic's options and state, resolved. Changed only with the topic frozen.
struct TopicPolicy {
  Durability durability = Durability::spill;
  std::uint64_t quota = UINT64_MAX;
  bool holding = true;  // It is paused or has no channel, so new messages are its backlog.
  bool ephemeral = false;
};

[[nodiscard]] inline std::uint64_t stored_bytes_of(const Publication& publication) {
  return publication.load.bytes + publication.load.count * kStoredHeaderSize;
}

// One Producer's own things in one lane. Under that Producer's lock.
struct Route {
  struct Target {
    LaneQueue* queue;
    MemoryQueue::Inlet* inlet;
    bool has_room;  // For the publish under way.
  };

  explicit Route(std::shared_ptr<const Origin> origin) : writer(std::move(origin)) {}

  ChunkWriter writer;
  std::vector<Target> targets{};
  std::vector<const Record*> records{};  // Of the piece of a publish that is under way.
};

class Lane {
 public:
  Lane(TopicContext& topic, const TopicPolicy& policy, LaneIndex index, std::string_view name);

  [[nodiscard]] LaneIndex index() const { return index_; }
  [[nodiscard]] const std::string& name() const { return origin_->lane; }
  [[nodiscard]] const std::shared_ptr<const Origin>& origin() const { return origin_; }
  [[nodiscard]] MessageLog* log() const { return log_; }  // Null without a backend.
  [[nodiscard]] const std::vector<LaneQueue*>& queues() const { return queues_; }

  // Under a Producer's lock.
  [[nodiscard]] std::unique_ptr<Route> make_route(std::size_t seat) const;
  [[nodiscard]] Outcome publish(Route& route, Publication& publication);
  // A rejecting queue that backlogs or due messages have pushed past its limit refuses more.
  [[nodiscard]] Outcome check_overfull(Publication& publication) const;
  // So does one, or the backlog, that requeues or due messages have pushed past the quota.
  [[nodiscard]] Outcome check_past_quota(Publication& publication) const;

  // With the topic's mutex. The backlog's scheduled messages are in the topic's schedule.
  [[nodiscard]] std::uint64_t& scheduled_backlog() { return scheduled_backlog_; }
  [[nodiscard]] const std::shared_ptr<JournalAccount>& due_backlog() const { return due_backlog_; }
  void count_backlog_drop(DropCause cause, std::uint64_t count = 1);
  void add_stats(TopicStats& stats);
  [[nodiscard]] Time oldest_backlog_timestamp();
  void peek_backlog(Peek& peek);

  // The rest needs the topic frozen.
  void add_channel(Channel& channel);
  void remove_channel(const Channel& channel);
  [[nodiscard]] bool is_unused();

  // Moves queues and the backlog between memory and the log, so that `load` can be published.
  void reroute(Load load);
  // Every publish goes through the log, and the stored state says that each channel reads it.
  [[nodiscard]] bool is_durable() const { return durable_; }
  void set_durable(bool durable);
  void apply_policy(LaneQueue& queue) const;  // After its channel's options have changed.
  [[nodiscard]] bool resume_pours();          // True if none is left.

  void hold_from(const Mark& mark);  // The backlog is in the log from there on.
  void spill_backlog();
  void release_backlog();
  void empty_backlog();
  void expire_backlog(Sweep& sweep);

  // What to store. A new channel starts at `cursor_for_new_channel`, if anywhere.
  [[nodiscard]] StoredLane stored() const;
  [[nodiscard]] std::optional<StoredCursor> cursor_for_new_channel() const;

 private:
  [[nodiscard]] Outcome check_room(Route& route, Publication& publication, bool& needs_log) const;
  [[nodiscard]] Outcome check_quota(const LaneQueue& queue, Publication& publication) const;
  [[nodiscard]] Outcome append(Publication& publication);
  void fan_out(Route& route, const Publication& publication);
  void deliver(Route::Target& target, const Route& route, Load load);  // Of route.records.
  void deliver_over_oldest(Route::Target& target, const Route& route);
  void deliver_what_fits(Route::Target& target, const Route& route);
  void announce(LaneQueue& queue) const;

  [[nodiscard]] Outcome add_to_backlog(Route& route, Publication& publication);
  [[nodiscard]] Outcome add_to_stored_backlog(Publication& publication);
  [[nodiscard]] bool backlog_spills() const { return log_ != nullptr && !policy_.ephemeral; }
  [[nodiscard]] Load backlog_limit() const;
  [[nodiscard]] std::uint64_t stored_backlog_bytes() const;  // The quota's measure.
  [[nodiscard]] Outcome check_backlog_quota(Publication& publication, std::uint64_t more) const;
  void add_backlog_drops(DropCause cause, std::uint64_t count = 1);  // Takes no lock.
  void attach_queues();
  void release_from_memory();
  void release_from_log();
  void skip_backlog(const Mark& from);

  TopicContext& topic_;
  const TopicPolicy& policy_;
  const LaneIndex index_;
  const std::shared_ptr<const Origin> origin_;
  MessageLog* const log_;
  std::vector<LaneQueue*> queues_;  // In the order that their channels were made.
  bool durable_ = false;

  // The backlog is all in memory or all in the log.
  std::optional<LogCursor> stored_backlog_;
  std::uint64_t scheduled_backlog_ = 0;
  // The journal entries of those that are due.
  const std::shared_ptr<JournalAccount> due_backlog_ =
      std::make_shared<JournalAccount>(topic_.room);
  std::mutex backlog_mutex_;  // Among Producers, for the next three.
  Ring<RecordRef> backlog_;
  Load backlog_load_;
  DropCounts backlog_drops_;
};

}  // namespace innsq::internal
