// A channel's counts: summed on demand, and kept when a lane goes.
#include <algorithm>
#include <mutex>

#include "base/drop_causes.h"
#include "queue/channel.h"

namespace innsq::internal {
namespace {

// Completes `lane`, which has its clients' part already, and adds it to `channel`.
void add_queue(LaneQueue& queue, LaneStats& lane, ChannelStats& channel) {
  const LaneQueue::Counts& counts = queue.counts();
  const Load memory = queue.memory().load();
  const LogCursor* const cursor = queue.cursor();
  const std::uint64_t unread = cursor != nullptr ? cursor->unread() : 0;
  DropCounts drops = counts.drops;

  lane.name = queue.lane();
  lane.depth = memory.count + unread;
  lane.backend_depth = queue.memory().bodiless() + unread;
  lane.deferred_count = counts.delayed + counts.scheduled;
  lane.message_count = counts.arrived;
  for (const auto& inlet : queue.memory().inlets()) {
    if (inlet == nullptr) continue;
    lane.message_count += inlet->arrived.get();
    drops.overflowed += inlet->dropped.get();
  }
  lane.finish_count += counts.finished;
  lane.requeue_count = counts.requeued;
  lane.timeout_count = counts.timed_out;
  lane.dropped_count = total(drops);
  lane.client_count = counts.clients;

  channel.depth += lane.depth;
  channel.backend_depth += lane.backend_depth;
  channel.in_flight_count += lane.in_flight_count;
  channel.deferred_count += lane.deferred_count;
  channel.message_count += lane.message_count;
  channel.finish_count += lane.finish_count;
  channel.requeue_count += lane.requeue_count;
  channel.timeout_count += lane.timeout_count;
  channel.dropped_count += lane.dropped_count;
  add_to(channel.drops, drops);
  channel.recovered_count += counts.recovered;
  channel.memory_bytes += memory.bytes;
  channel.backend_bytes +=
      queue.journaled_bytes() + (cursor != nullptr ? cursor->unread_bytes() : 0);
}

}  // namespace

std::uint64_t total(const DropCounts& drops) {
  std::uint64_t sum = 0;
  for (const auto& [name, cause] : kDropCauses) sum += drops.*cause;
  return sum;
}

void add_to(DropCounts& sum, const DropCounts& drops) {
  for (const auto& [name, cause] : kDropCauses) sum.*cause += drops.*cause;
}

// Its lanes are by LaneIndex.
ChannelStats Channel::collect_stats() {
  ChannelStats stats = of_removed_lanes_;
  stats.name = name_;
  stats.paused = settings_.paused;
  stats.lanes.resize(dispatcher_.queues().size());
  stats.clients.reserve(clients_.size());
  for (const auto& client : clients_) stats.clients.push_back(client->stats(stats.lanes));
  for_each_queue([&](LaneQueue& queue) { add_queue(queue, stats.lanes[queue.index()], stats); });
  return stats;
}

ChannelStats Channel::stats() {
  std::unique_lock lock(lock_);
  ChannelStats stats = collect_stats();
  lock.unlock();
  auto& lanes = stats.lanes;
  const auto is_gap = [](const LaneStats& lane) { return lane.name.empty(); };
  lanes.erase(std::remove_if(lanes.begin() + 1, lanes.end(), is_gap), lanes.end());
  std::ranges::sort(lanes, {}, &LaneStats::name);
  return stats;
}

std::uint64_t Channel::scheduled_count() {
  const std::lock_guard lock(lock_);
  std::uint64_t count = 0;
  for_each_queue([&](LaneQueue& queue) { count += queue.counts().scheduled; });
  return count;
}

bool Channel::uses_lane(LaneIndex index) {
  const std::lock_guard lock(lock_);
  const LaneStats lane = collect_stats().lanes[index];
  return lane.depth + lane.in_flight_count + lane.deferred_count + lane.client_count > 0;
}

void Channel::remove_lane(LaneIndex index) {
  const std::lock_guard lock(lock_);
  for (const auto& client : clients_) client->hand_over_counts();
  LaneStats lane;
  add_queue(dispatcher_.queue(index), lane, of_removed_lanes_);
  dispatcher_.set_queue(index, nullptr);
}

}  // namespace innsq::internal
