// The way from a publisher to each channel.
#include "queue/lane.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "base/errors.h"
#include "queue/channel.h"

namespace innsq::internal {
namespace {

std::string name_of(const LaneQueue& queue) {
  const Channel& channel = queue.channel();
  return absl::StrFormat("%schannel %s of topic %s",
                         queue.lane().empty() ? "" : "lane " + quote(queue.lane()) + " of ",
                         quote(channel.name()), quote(channel.topic().name));
}

Outcome refuse_full(const LaneQueue& queue, Publication& publication, bool waiting_may_help) {
  return publication.refuse(waiting_may_help, [&] {
    const Load held = queue.memory().load();
    const Load limit = queue.policy().limit;
    return absl::StrFormat(
        "%s has no room for %d more messages of %d bytes: it holds %d of %d (mem_queue_size) and "
        "%d "
        "of %d bytes (mem_queue_bytes); consume it, wait for room, raise the limit or add a "
        "backend",
        name_of(queue), publication.load.count, publication.load.bytes, held.count, limit.count,
        held.bytes, limit.bytes);
  });
}

// A queue drops from the front of the log, so a message that can never fit would take all the
// others with it.
Outcome check_each_fits(const LaneQueue& queue, Publication& publication, std::uint64_t quota) {
  if (stored_bytes_of(publication) <= quota || queue.bytes_behind() == 0) return Outcome::accepted;
  for (std::size_t i = 0; i < publication.batch.size(); ++i) {
    const std::uint64_t size = stored_size(publication.batch[i]);
    if (size <= quota) continue;
    return publication.refuse(false, [&] {
      return absl::StrFormat(
          "a message of %d stored bytes is above max_backend_bytes (%d), and would push all others "
          "out of %s; raise the quota",
          size, quota, name_of(queue));
    });
  }
  return Outcome::accepted;
}

}  // namespace

Lane::Lane(TopicContext& topic, const TopicPolicy& policy, LaneIndex index, std::string_view name)
    : topic_(topic),
      policy_(policy),
      index_(index),
      origin_(std::make_shared<const Origin>(
          Origin{topic.name, std::string(name), topic.broker->pool})),
      log_(topic.store != nullptr ? &topic.store->log(name) : nullptr) {}

std::unique_ptr<Route> Lane::make_route(std::size_t seat) const {
  auto route = std::make_unique<Route>(origin_);
  route->targets.reserve(queues_.size());
  for (LaneQueue* const queue : queues_) {
    const std::lock_guard lock(queue->channel());
    route->targets.push_back({queue, &queue->memory().inlet(seat), true});
  }
  return route;
}

Outcome Lane::publish(Route& route, Publication& publication) {
  if (policy_.durability != Durability::spill && !durable_) return Outcome::unprepared;
  if (policy_.quota != UINT64_MAX) [[unlikely]] {
    const Outcome outcome = check_past_quota(publication);
    if (outcome != Outcome::accepted) return outcome;
  }
  if (policy_.holding) return add_to_backlog(route, publication);

  bool needs_log = durable_;
  Outcome outcome = check_room(route, publication, needs_log);
  if (outcome == Outcome::accepted && needs_log) outcome = append(publication);
  if (outcome != Outcome::accepted) return outcome;

  fan_out(route, publication);
  return Outcome::accepted;
}

void Lane::fan_out(Route& route, const Publication& publication) {
  // A large batch goes in pieces, so that clients read each while it is still in the cache.
  constexpr std::uint64_t kPieceBytes = std::uint64_t{64} << 10U;
  std::uint64_t readers = 0;
  for (const Route::Target& target : route.targets) {
    target.inlet->arrived.add(publication.load.count);
    if (target.queue->on_log()) {
      announce(*target.queue);
    } else {
      ++readers;
    }
  }
  const Batch& batch = publication.batch;
  for (std::size_t next = 0; readers > 0 && next < batch.size();) {
    Load piece;
    route.records.clear();
    for (; next < batch.size() && piece.bytes < kPieceBytes; ++next) {
      piece =
          piece + Load::of(route.records.emplace_back(route.writer.write(batch[next], readers)));
    }
    for (Route::Target& target : route.targets) {
      if (!target.queue->on_log()) deliver(target, route, piece);
    }
  }
}

Outcome Lane::check_room(Route& route, Publication& publication, bool& needs_log) const {
  const Load load = publication.load;
  for (Route::Target& target : route.targets) {
    LaneQueue& queue = *target.queue;
    if (queue.on_log()) [[unlikely]] {
      if (!durable_ && queue.has_read_all() && queue.fits(load)) return Outcome::unprepared;
      needs_log = true;
      const Outcome outcome = check_quota(queue, publication);
      if (outcome != Outcome::accepted) return outcome;
    } else if (target.has_room = queue.fits(load); !target.has_room) [[unlikely]] {
      if (queue.policy().spills) return Outcome::unprepared;
      if (queue.policy().overflow == Overflow::reject) {
        return refuse_full(queue, publication, load.within(queue.policy().limit));
      }
    }
  }
  return Outcome::accepted;
}

Outcome Lane::check_quota(const LaneQueue& queue, Publication& publication) const {
  if (policy_.quota == UINT64_MAX) return Outcome::accepted;
  if (queue.policy().overflow == Overflow::drop_oldest) {
    return check_each_fits(queue, publication, policy_.quota);
  }
  if (queue.policy().overflow != Overflow::reject) return Outcome::accepted;
  const std::uint64_t size = stored_bytes_of(publication);
  const std::uint64_t behind = queue.stored_bytes();
  if (behind + size <= policy_.quota) return Outcome::accepted;
  const bool may_fit_memory = !durable_ && publication.load.within(queue.policy().limit);
  return publication.refuse(size <= policy_.quota || may_fit_memory, [&] {
    return absl::StrFormat(
        "%s has %d stored bytes unfinished, and %d more would pass max_backend_bytes (%d); consume "
        "it, wait for room or raise the quota",
        name_of(queue), behind, size, policy_.quota);
  });
}

Outcome Lane::check_past_quota(Publication& publication) const {
  if (policy_.quota == UINT64_MAX) return Outcome::accepted;
  // A publish that goes to the log meets a stricter check there, which includes its own size.
  const bool scheduled = publication.due.has_value();
  for (const LaneQueue* const queue : queues_) {
    if ((queue->on_log() && !scheduled) || queue->policy().overflow != Overflow::reject) continue;
    const std::uint64_t stored = queue->stored_bytes();
    if (stored <= policy_.quota) continue;
    return publication.refuse(true, [&] {
      return absl::StrFormat(
          "%s has %d stored bytes unfinished, past max_backend_bytes (%d); consume it, wait for "
          "room or raise the quota",
          name_of(*queue), stored, policy_.quota);
    });
  }
  if (!policy_.holding || (stored_backlog_.has_value() && !scheduled)) return Outcome::accepted;
  return check_backlog_quota(publication, 0);
}

Outcome Lane::check_overfull(Publication& publication) const {
  for (LaneQueue* const queue : queues_) {
    const QueuePolicy& policy = queue->policy();
    const bool stores_excess = policy.spills && policy.journal != nullptr;
    if (policy.overflow == Overflow::reject && !stores_excess && !queue->fits({})) {
      return refuse_full(*queue, publication, true);
    }
  }
  return Outcome::accepted;
}

Outcome Lane::append(Publication& publication) {
  if (absl::Status room = topic_.broker->store->check_room(); !room.ok()) [[unlikely]] {
    return publication.fail(std::move(room));
  }
  if (durable_) {
    auto written = log_->append_through(publication.batch);
    if (!written.ok()) return publication.fail(written.status());
    if (policy_.durability == Durability::synced) publication.sync = *std::move(written);
  } else if (absl::Status added = log_->append(publication.batch); !added.ok()) {
    return publication.fail(std::move(added));
  }
  topic_.mark_dirty();
  return Outcome::accepted;
}

void Lane::deliver(Route::Target& target, const Route& route, Load load) {
  LaneQueue& queue = *target.queue;
  const QueuePolicy& policy = queue.policy();
  if (durable_ && policy.journal != nullptr) [[unlikely]] {
    // A channel that never reads the log keeps its share of a durable topic in the journal.
    const std::lock_guard lock(queue.channel());
    for (const Record* const record : route.records) {
      queue.admit(LaneQueue::Line::fresh, {copy_out(*RecordRef(record)), 0, kOwed});
    }
  } else if (target.has_room && !target.inlet->dropping) [[likely]] {
    queue.memory().enqueue(*target.inlet, route.records, load);
  } else if (policy.overflow == Overflow::drop_oldest && policy.limit.count > 0) {
    deliver_over_oldest(target, route);
  } else {
    deliver_what_fits(target, route);
  }
  if (queue.is_wanted()) [[unlikely]] {
    queue.channel().wake(queue);
  }
}

void Lane::deliver_over_oldest(Route::Target& target, const Route& route) {
  LaneQueue& queue = *target.queue;
  for (const Record* const record : route.records) {
    if (const Load load = Load::of(record); load.within(queue.policy().limit)) {
      queue.memory().enqueue(*target.inlet, {&record, 1}, load);
    } else {
      const RecordRef never_fits(record);  // So dropping others would not help it.
      target.inlet->dropped.add(1);
      topic_.note_drops(queue.channel().name(), &DropCounts::overflowed, 1);
    }
  }
  const std::lock_guard lock(queue.channel());
  queue.drop_oldest_over_limit();
}

void Lane::deliver_what_fits(Route::Target& target, const Route& route) {
  LaneQueue& queue = *target.queue;
  MemoryQueue::Inlet& inlet = *target.inlet;
  if (queue.memory().load().count == 0) inlet.dropping = false;
  for (const Record* const record : route.records) {
    const RecordRef shared(record);
    const Load load = Load::of(record);
    const auto hands_over = [&] {
      return queue.policy().limit.count == 0 && queue.is_wanted() &&
             queue.memory().load().count == 0;
    };
    if (target.has_room || queue.fits(load) || hands_over()) {
      // A queue that keeps one message in a thousand would otherwise pin a chunk for each.
      const Record* const copy = copy_out(*record).release();
      queue.memory().enqueue(inlet, {&copy, 1}, load);
    } else {
      inlet.dropped.add(1);
      topic_.note_drops(queue.channel().name(), &DropCounts::overflowed, 1);
      inlet.dropping = true;
    }
  }
}

// After the log has grown.
void Lane::announce(LaneQueue& queue) const {
  if (queue.policy().overflow == Overflow::drop_oldest && queue.bytes_behind() > policy_.quota) {
    const std::lock_guard lock(queue.channel());
    queue.drop_oldest_over_quota(policy_.quota);
  }
  if (queue.is_wanted()) queue.channel().wake(queue);
}

void Lane::add_channel(Channel& channel) {
  LaneQueue& queue = *queues_.emplace_back(&channel.add_lane(index_, origin_, log_));
  const std::lock_guard lock(channel);
  if (!queue.policy().spills) return;
  // The cursor was stored with the channel. A checkpoint would visit every other channel too.
  if (auto cursor = cursor_for_new_channel()) queue.attach_as_stored(*std::move(cursor));
}

void Lane::remove_channel(const Channel& channel) {
  std::erase_if(queues_, [&](const LaneQueue* queue) { return &queue->channel() == &channel; });
}

bool Lane::is_unused() {
  TopicStats backlog;
  add_stats(backlog);
  return backlog.depth == 0 && std::ranges::none_of(queues_, [&](const LaneQueue* queue) {
           return queue->channel().uses_lane(index_);
         });
}

void Lane::reroute(Load load) {
  if (policy_.holding) {
    if (backlog_spills() && !(backlog_load_ + load).within(backlog_limit())) spill_backlog();
    return;
  }
  for (LaneQueue* const queue : queues_) {
    const std::lock_guard lock(queue->channel());
    if (!queue->on_log()) {
      if (queue->policy().spills && !queue->fits(load)) queue->attach({log_->end()});
    } else if (!durable_ && queue->has_read_all() && queue->fits(load)) {
      queue->detach();
    }
  }
}

void Lane::set_durable(bool durable) {
  durable_ = durable;
  if (!durable) return;
  if (policy_.holding) spill_backlog();
  attach_queues();
}

void Lane::attach_queues() {
  for (LaneQueue* const queue : queues_) apply_policy(*queue);
}

void Lane::apply_policy(LaneQueue& queue) const {
  const std::lock_guard lock(queue.channel());
  if (queue.is_pouring()) {
    queue.pour(false);
  } else if (!queue.on_log() && queue.policy().spills) {
    if (auto cursor = cursor_for_new_channel()) queue.attach(*std::move(cursor));
  }
}

bool Lane::resume_pours() {
  bool done = true;
  for (LaneQueue* const queue : queues_) {
    if (!queue->is_pouring()) continue;
    const std::lock_guard lock(queue->channel());
    queue->resume_pour();
    done = done && !queue->is_pouring();
  }
  return done;
}

StoredLane Lane::stored() const { return {log_->visible_end(), log_->end()}; }

std::optional<StoredCursor> Lane::cursor_for_new_channel() const {
  if (!durable_ && !stored_backlog_.has_value()) return std::nullopt;
  return StoredCursor{log_->visible_end()};
}

}  // namespace innsq::internal
