// Storing a topic's state, and bringing it back.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <limits>

#include "base/errors.h"
#include "base/names.h"
#include "queue/topic.h"
#include "store/recovery.h"

namespace innsq::internal {
namespace {

// Reserved by one synced write. A restart gives up what is left.
constexpr std::uint64_t kIdsPerReservation = std::uint64_t{1} << 32U;

}  // namespace

// A journal entry of a channel, on its way back.
struct Topic::Parked {
  EntryRank rank;
  Time expiry;
  LaneQueue* queue;
  std::uint32_t attempts;
  Ticket ticket;
  LaneQueue::Line line;
};

absl::Status Topic::create(const TopicOptions& options) {
  start();
  return administer([&] {
    apply_options(options);
    Lane& baseline = add_lane("");
    if (context_->store == nullptr) return absl::OkStatus();
    INNSQ_RETURN_IF_ERROR(context_->store->create());
    if (context_->journal == nullptr) return absl::OkStatus();
    id_limit_ = next_id_.load(std::memory_order_relaxed);
    absl::Status stored = reserve_ids_and_commit(baseline);
    if (!stored.ok()) remove_frozen().IgnoreError();  // Logged, and tried again with the name.
    return stored;
  });
}

absl::Status Topic::reserve_ids_and_commit(Lane& lane) {
  const std::uint64_t next_id = next_id_.load(std::memory_order_relaxed);
  if (UINT64_MAX - next_id < kIdsPerReservation) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("topic %s has used up its message ids; use another", quote(name())));
  }
  lane.set_durable(policy_.durability != Durability::spill);
  needs_capture_ = true;
  const std::uint64_t limit = next_id + kIdsPerReservation;
  INNSQ_RETURN_IF_ERROR(commit([&](StateChange& change) { change.topic.id_limit = limit; }));
  id_limit_ = limit;
  return absl::OkStatus();
}

void Topic::capture() {
  context_->dirty.store(false);
  needs_capture_ = false;
  StoredTopic topic{options_, paused_, id_limit_, first_backlog_id(), last_owner_};
  ByName<Position> needed;
  for_each_lane([&](const Lane& lane) {
    needed[lane.name()] = (topic.lanes[lane.name()] = lane.stored()).backlog.position;
  });

  ByName<StoredChannel> channels;
  for (const auto& [name, channel] : channels_) {
    StoredChannel stored = channel->settings();
    const std::lock_guard lock(*channel);
    channel->journal_owed();
    for_each_lane([&](const Lane& lane) {
      if (const LogCursor* const cursor = channel->dispatcher().queue(lane.index()).cursor()) {
        const StoredCursor& place = stored.cursors[lane.name()] = cursor->place();
        needed[lane.name()] = std::min(needed[lane.name()], place.next.position);
      } else if (auto start = lane.cursor_for_new_channel()) {
        stored.cursors[lane.name()] = *std::move(start);  // Its older messages are journaled.
      }
    });
    if (channel->policy().journal != nullptr) channels.emplace(name, std::move(stored));
  }
  context_->store->stage(std::move(topic), std::move(channels), std::move(needed));
}

absl::Status Topic::commit(absl::FunctionRef<void(StateChange&)> describe,
                           std::span<const Ticket> drops) {
  if (context_->journal == nullptr) return absl::OkStatus();
  if (needs_capture_ || context_->dirty.load()) capture();
  StateChange change{context_->store->topic()};
  change.topic.backlog_from = first_backlog_id();
  describe(change);
  for (const auto& [name, channel] : change.channels) {
    if (channel) change.topic.last_owner = std::max(change.topic.last_owner, channel->owner);
  }

  absl::Status stored = context_->store->commit(std::move(change), drops);
  state_in_doubt_ = !stored.ok();
  if (state_in_doubt_) {
    // No durable publish is accepted until a commit has put the state beyond doubt.
    for_each_lane([](Lane& lane) { lane.set_durable(false); });
    context_->mark_dirty();
  }
  return stored;
}

void Topic::checkpoint() {
  const std::lock_guard lock(admin_mutex_);
  {
    const Freeze freeze(*this);
    if (has_ended()) return;
    bool poured = true;
    for_each_lane([&](Lane& lane) { poured = lane.resume_pours() && poured; });
    capture();
    if (!poured) context_->mark_dirty();
  }
  TopicStore& store = *context_->store;
  if (!store.checkpoint().ok() || store.is_due_for_compaction()) context_->mark_dirty();
}

absl::Status Topic::close() {
  const std::lock_guard lock(admin_mutex_);
  const Freeze freeze(*this);
  if (has_ended()) return absl::OkStatus();
  closed_ = true;
  for (const auto& [name, channel] : channels_) channel->close(broker_closed(), true);

  absl::Status stored;
  if (context_->journal != nullptr) {
    for_each_lane([&](Lane& lane) {
      TopicStats backlog;
      lane.add_stats(backlog);
      if (backlog.memory_bytes > 0) lane.spill_backlog();
    });
    // A checkpoint writes the state once. The second copy lets damage to the first be seen.
    if (context_->dirty.load() || context_->store->has_checkpointed()) {
      context_->store->prepare_to_close();
      stored = commit([](StateChange&) {});
    }
  }
  if (context_->store != nullptr) stored.Update(context_->store->close());
  end();
  return with_context(absl::StrFormat("topic %s is not wholly stored", quote(name())), stored);
}

absl::Status Topic::recover(std::span<const std::string> logged_lanes) {
  return context_->store->recover(logged_lanes);
}

absl::Status Topic::resume() {
  start();
  INNSQ_RETURN_IF_ERROR(administer([&] {
    TopicStore& store = *context_->store;
    const StoredTopic& stored = store.topic();
    if (stored.lanes.size() >= std::numeric_limits<LaneIndex>::max()) {
      return absl::DataLossError(absl::StrFormat("topic %s has too many lanes", quote(name())));
    }
    apply_options(stored.options);
    paused_ = stored.paused;
    policy_.holding = holds_backlog(stored, store.channels());
    backlog_from_ = stored.backlog_from;
    last_owner_ = stored.last_owner;
    id_limit_ = stored.id_limit;
    other_drops_.damaged = store.lost_entries();

    add_lane("");
    for (const auto& [name, lane] : stored.lanes) {
      if (!name.empty()) add_lane(name);
    }
    for (const auto& [name, settings] : store.channels()) {
      Channel& channel = add_channel(name, settings);
      const std::lock_guard lock(channel);
      for (const auto& [lane, cursor] : settings.cursors) {
        channel.dispatcher().queue(find_lane(lane)->index()).attach(cursor);
      }
    }
    // First, since holding may pour a log into a channel, and the journal's entries are older.
    INNSQ_RETURN_IF_ERROR(recover_entries());
    for (const auto& [name, lane] : stored.lanes) {
      if (policy_.holding && lane.backlog != lane.end) find_lane(name)->hold_from(lane.backlog);
    }
    next_id_.store(id_limit_, std::memory_order_relaxed);

    for_each_lane([](Lane& lane) {
      for (LaneQueue* const queue : lane.queues()) {
        std::unique_lock lock(queue->channel());
        LaneQueue::Counts& counts = queue->counts();  // A pour may have dropped some already.
        counts.recovered = queue->depth() + counts.delayed + counts.scheduled + total(counts.drops);
        lock.unlock();
        lane.apply_policy(*queue);
      }
    });
    while (schedule_ != nullptr && fire_some()) {
    }
    // A killed process may have left a change unsynced, which a repeated call would find done.
    // After a failure, health tells of it and the journal is written anew.
    context_->journal->file().sync_new().IgnoreError();
    if (context_->journal->must_compact()) context_->mark_dirty();
    return absl::OkStatus();
  }));
  sweep_expired();
  return absl::OkStatus();
}

void Topic::abandon() {
  administer([&] {
    for (const auto& [name, channel] : channels_) channel->close(broker_closed(), false);
    end();
    return absl::OkStatus();
  }).IgnoreError();
}

absl::Status Topic::recover_entries() {
  std::map<OwnerId, Channel*> owners;
  for (const auto& [name, channel] : channels_) owners[channel->settings().owner] = channel.get();

  Journal& journal = *context_->journal;
  const Clock& clock = context_->broker->clock;
  const Time wall = clock.wall();
  const Instant now = clock.now();  // Read second, so that nothing comes due early.
  const auto monotonic = [&](Time due) { return plus(now, between(wall, due)); };
  std::vector<Parked> parked;
  INNSQ_RETURN_IF_ERROR(journal.visit_recovered([&](Ticket ticket, const JournalEntry& entry) {
    const auto id = std::min(static_cast<std::uint64_t>(entry.message.id), UINT64_MAX - 1);
    id_limit_ = std::max(id_limit_, id + 1);
    last_owner_ = std::max(last_owner_, entry.owner);
    const auto owner = owners.find(entry.owner);
    if (entry.owner != kScheduleOwner && owner == owners.end()) {
      return journal.drop(ticket);  // Its channel was emptied or deleted.
    }
    Lane* lane = find_lane(entry.lane);
    if (lane == nullptr) {
      const bool has_room = lanes_.size() < std::numeric_limits<LaneIndex>::max();
      lane = has_room ? &add_lane(entry.lane) : find_lane("");
    }
    if (entry.owner == kScheduleOwner) {
      DueTime due{entry.due, std::nullopt};
      if (!entry.follows_wall) due.monotonic = monotonic(entry.due);
      return recover_scheduled(*lane, ticket, entry.message, due);
    }
    LaneQueue& queue = owner->second->dispatcher().queue(lane->index());
    queue.adopt(ticket, entry.message);
    // What came due stays ahead of what comes due next. The rest stays ahead of the log.
    const auto line = entry.came_due ? LaneQueue::Line::retry : LaneQueue::Line::fresh;
    parked.push_back({rank_of(entry), expiry_of(entry.message.extras), &queue,
                      entry.message.attempts, ticket, line});
  }));

  std::ranges::sort(parked, {}, &Parked::rank);
  for (const Parked& entry : parked) {
    Channel& channel = entry.queue->channel();
    const std::lock_guard lock(channel);
    Envelope envelope{nullptr, entry.attempts, entry.ticket};
    if (const auto& [due, id, order] = entry.rank; due > wall) {
      channel.delay(*entry.queue, std::move(envelope), id, monotonic(due), entry.expiry);
    } else {
      entry.queue->add(entry.line, std::move(envelope));
    }
  }
  return absl::OkStatus();
}

void Topic::recover_scheduled(Lane& lane, Ticket ticket, const MessageView& message,
                              const DueTime& due) {
  const MessageId id = message.id;
  bool wanted = is_in_backlog(id);
  if (wanted) {
    ++lane.scheduled_backlog();
  } else {
    for_each_recipient(lane, id, [&](LaneQueue& queue) {
      ++queue.counts().scheduled;
      wanted = true;
    });
  }
  if (!wanted) return context_->journal->drop(ticket);

  // Two have one key if the first fired just before a crash; the key is the later one's.
  std::string_view key = key_of(message.extras);
  const auto rival = key.empty() ? std::nullopt : schedule().find(key).value_or(std::nullopt);
  if (rival.has_value() && rival->id > id) key = {};
  if (rival.has_value() && rival->id <= id) schedule().forget_key(rival->slot);

  schedule().add(lane.origin(), lane.index(), message, due, ticket, key);
}

}  // namespace innsq::internal
