// A topic's Producers, ids and lanes.
#include <absl/strings/str_format.h>

#include <algorithm>

#include "base/callbacks.h"
#include "base/errors.h"
#include "innsq/lane.h"
#include "queue/topic.h"

namespace innsq::internal {
namespace {

constexpr std::uint64_t kIdsPerSeat = 1024;  // Taken at once, so that Producers share no counter.

// Whether a channel can neither store nor drop what it requeues past mem_deferred_bytes. Without
// one, the limit is passed only by racing threads, by a message each, and that refuses nothing.
bool holds_requeues_in_memory(const Lane& lane) {
  return std::ranges::any_of(lane.queues(), [](const LaneQueue* queue) {
    const QueuePolicy& policy = queue->policy();
    return policy.overflow == Overflow::reject && policy.journal == nullptr;
  });
}

}  // namespace

std::shared_ptr<Topic> Port::attached_topic() {
  const std::lock_guard guard(lock);
  return topic != nullptr ? topic->shared_from_this() : nullptr;
}

bool Topic::attach(const std::shared_ptr<Port>& port) {
  const std::lock_guard lock(mutex_);
  if (has_ended()) return false;
  const std::lock_guard port_lock(port->lock);
  if (port->topic != nullptr) return true;  // Another thread that shares it was quicker.
  if (free_seats_.empty()) {
    auto seat = std::make_unique<Seat>();
    seat->index = seats_.size();
    free_seats_.push_back(seats_.emplace_back(std::move(seat)).get());
  }
  port->topic = this;
  port->seat = free_seats_.back();
  port->seat->port = port;
  free_seats_.pop_back();
  return true;
}

void Topic::detach(Port& port) {
  const std::lock_guard lock(mutex_);
  const std::lock_guard port_lock(port.lock);
  if (port.topic != this) return;
  port.topic = nullptr;
  port.seat->port.reset();
  free_seats_.push_back(port.seat);
}

Outcome Topic::publish_now(Port& port, Publication& publication) {
  const std::lock_guard lock(port.lock);
  if (port.topic == nullptr) return Outcome::detached;
  Topic& topic = *port.topic;
  Seat& seat = *port.seat;
  TopicContext& context = *topic.context_;

  Lane* const lane = topic.find_lane(publication.lane);
  if (lane == nullptr) return Outcome::unprepared;
  if (!context.deferred.fits(0) && holds_requeues_in_memory(*lane)) [[unlikely]] {
    return publication.refuse(true, [&] {
      return absl::StrFormat(
          "messages requeued with a delay in topic %s have passed mem_deferred_bytes (%d); wait "
          "for them, raise the limit or add a backend",
          quote(context.name), context.broker->options.mem_deferred_bytes);
    });
  }
  const std::uint64_t count = publication.load.count;
  if (seat.end_id - seat.next_id < count && !topic.take_ids(seat, count, kIdsPerSeat)) {
    return Outcome::unprepared;
  }
  if (lane->index() >= seat.routes.size()) seat.routes.resize(lane->index() + 1U);
  std::unique_ptr<Route>& route = seat.routes[lane->index()];
  if (route == nullptr) route = lane->make_route(seat.index);

  publication.batch.first_id = MessageId{seat.next_id};
  const Outcome outcome = lane->publish(*route, publication);
  if (outcome != Outcome::accepted) return outcome;
  note_accepted(seat, publication);
  if (!publication.batch.extras.empty()) {
    context.expiry_timer.arm(expiry_of(publication.batch.extras));
  }
  return outcome;
}

std::optional<MessageId> Topic::publish_plain(Port& port, std::string_view body, Time timestamp) {
  const CallScope scope;
  const std::lock_guard lock(port.lock);
  if (port.topic == nullptr) return std::nullopt;
  const Topic& topic = *port.topic;
  Seat& seat = *port.seat;
  if (topic.policy_.holding || topic.policy_.durability != Durability::spill ||
      topic.lanes_[kBaseline]->is_durable() || !topic.context_->deferred.fits(0) ||
      seat.next_id == seat.end_id || seat.routes.empty() || seat.routes[kBaseline] == nullptr) {
    return std::nullopt;
  }
  Route& route = *seat.routes[kBaseline];
  for (const Route::Target& target : route.targets) {
    LaneQueue& queue = *target.queue;
    if (queue.on_log() || target.inlet->dropping ||
        (topic.policy_.quota != UINT64_MAX && queue.journaled_bytes() > topic.policy_.quota) ||
        !queue.memory().fits({1, body.size()}, queue.policy().limit)) {
      return std::nullopt;
    }
  }

  const MessageId id{seat.next_id++};
  seat.messages.add(1);
  seat.body_bytes.add(body.size());
  const Record* const record = route.writer.write({id, timestamp, body}, route.targets.size());
  // All counts first: an atomic addition waits for every store before it.
  for (const Route::Target& target : route.targets) target.queue->memory().admit({1, body.size()});
  for (const Route::Target& target : route.targets) {
    target.inlet->arrived.add(1);
    target.queue->memory().enqueue_admitted(*target.inlet, record);
  }
  for (const Route::Target& target : route.targets) {
    LaneQueue& queue = *target.queue;
    if (queue.is_wanted()) [[unlikely]] {
      queue.channel().wake(queue);
    }
  }
  return id;
}

void Topic::note_accepted(Seat& seat, Publication& publication) {
  const Load load = publication.load;
  seat.next_id += load.count;
  seat.messages.add(load.count);
  seat.body_bytes.add(load.bytes - load.count * publication.batch.extras.size());
  if (publication.on_accepted.has_value()) (*publication.on_accepted)();
}

bool Topic::take_ids(Seat& seat, std::uint64_t count, std::uint64_t spare) {
  std::uint64_t first = next_id_.load(std::memory_order_relaxed);
  std::uint64_t end = 0;
  do {
    if (id_limit_ - first < count) return false;
    end = first + std::min(count + spare, id_limit_ - first);
  } while (!next_id_.compare_exchange_weak(first, end, std::memory_order_relaxed));
  seat.next_id = first;
  seat.end_id = end;
  return true;
}

bool Topic::needs_commit(const Publication& publication, const Lane* lane) const {
  if (id_limit_ - next_id_.load(std::memory_order_relaxed) < publication.load.count) return true;
  if (publication.due.has_value()) return state_in_doubt_;
  return policy_.durability != Durability::spill && !lane->is_durable();
}

absl::Status Topic::prepare(const Publication& publication) {
  {
    // Starting or ending a spill stores nothing, so it does not wait for a checkpoint.
    const Freeze freeze(*this);
    if (has_ended()) return absl::OkStatus();
    Lane* const lane = find_lane(publication.lane);
    if (lane != nullptr && !needs_commit(publication, lane)) {
      if (!publication.due.has_value()) lane->reroute(publication.load);
      return absl::OkStatus();
    }
  }
  const absl::Status prepared = administer([&] {
    const auto lane = ensure_lane(publication.lane);
    if (!lane.ok() || !needs_commit(publication, *lane)) return lane.status();
    return reserve_ids_and_commit(**lane);
  });
  return has_ended() ? absl::OkStatus() : prepared;  // The next try finds its port detached.
}

Signal::Epoch Topic::prepare_to_sleep() {
  const Signal::Epoch epoch = room().prepare();
  // A client makes room under its channel's lock, with no fence. After this, either the room is
  // visible here, or the client sees that someone sleeps.
  const std::lock_guard lock(mutex_);
  for (const auto& [name, channel] : channels_) {
    const std::lock_guard channel_lock(*channel);
  }
  return epoch;
}

Lane* Topic::find_lane(std::string_view name) const {
  if (name.empty()) return lanes_[kBaseline].get();
  const auto found = std::ranges::find_if(
      lanes_, [&](const auto& lane) { return lane != nullptr && lane->name() == name; });
  return found != lanes_.end() ? found->get() : nullptr;
}

absl::StatusOr<Lane*> Topic::ensure_lane(std::string_view name) {
  if (Lane* const lane = find_lane(name)) return lane;
  const auto is_full = [&] {
    return lanes_.size() -
               static_cast<std::size_t>(std::count(lanes_.begin(), lanes_.end(), nullptr)) >
           max_lanes;
  };
  if (is_full()) retire_unused_lanes();
  if (!is_full()) return &add_lane(name);
  return absl::ResourceExhaustedError(
      absl::StrFormat("topic %s has messages or clients in %d lanes (max_lanes), and no room for "
                      "lane %s; drain one",
                      quote(this->name()), max_lanes, quote(name)));
}

Lane& Topic::add_lane(std::string_view name) {
  const auto index =
      static_cast<std::size_t>(std::find(lanes_.begin(), lanes_.end(), nullptr) - lanes_.begin());
  if (index == lanes_.size()) lanes_.emplace_back();
  lanes_[index] = std::make_unique<Lane>(*context_, policy_, static_cast<LaneIndex>(index), name);
  for (const auto& [channel_name, channel] : channels_) lanes_[index]->add_channel(*channel);
  needs_capture_ = true;
  return *lanes_[index];
}

void Topic::retire_unused_lanes() {
  forget_routes();
  for (std::unique_ptr<Lane>& lane : lanes_) {
    if (lane == nullptr || lane->index() == kBaseline || !lane->is_unused()) continue;
    TopicStats stats;
    lane->add_stats(stats);
    add_to(other_drops_, stats.drops);
    for (const auto& [name, channel] : channels_) channel->remove_lane(lane->index());
    if (context_->store != nullptr) {
      context_->store->retire(lane->name());
      context_->mark_dirty();
    }
    lane.reset();
  }
}

void Topic::forget_routes() {
  for (const auto& seat : seats_) seat->routes.clear();
}

}  // namespace innsq::internal
