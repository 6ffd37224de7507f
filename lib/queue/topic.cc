// A topic's life, and the administration of it and its channels.
#include "queue/topic.h"

#include <absl/strings/str_format.h>

#include "base/errors.h"
#include "base/names.h"

namespace innsq::internal {
namespace {

template <class T>
void update(std::optional<T>& field, const std::optional<T>& given) {
  if (given.has_value()) field = given;
}

void update(ChannelOptions& options, const ChannelOptions& given) {
  update(options.mem_queue_size, given.mem_queue_size);
  update(options.overflow, given.overflow);
  update(options.lanes_take_baseline, given.lanes_take_baseline);
}

absl::Status channel_deleted(const Channel& channel) {
  return absl::CancelledError(
      absl::StrFormat("channel %s of topic %s was deleted; subscribe again to create it anew",
                      quote(channel.name()), quote(channel.topic().name)));
}

}  // namespace

Topic::Freeze::Freeze(Topic& topic) : topic_(topic), lock_(topic.mutex_) {
  for (const auto& seat : topic_.seats_) {
    if (seat->port != nullptr) seat->port->lock.lock();
  }
}

Topic::Freeze::~Freeze() {
  const bool ended = topic_.has_ended();
  for (const auto& seat : topic_.seats_) {
    if (seat->port == nullptr) continue;
    if (ended) seat->port->topic = nullptr;
    seat->port->lock.unlock();
  }
  if (ended) topic_.seats_.clear();
  topic_.room().notify();
}

Topic::Topic(std::shared_ptr<BrokerContext> broker, std::string name)
    : context_(std::make_shared<TopicContext>(std::move(broker), std::move(name))),
      schedule_timer_(context_->broker->clock.timers()) {
  policy_.ephemeral = is_ephemeral(context_->name);
}

void Topic::start() {
  std::ignore = attach(shared_port_);
  schedule_timer_.bind(weak_from_this(), [this] {
    const std::lock_guard lock(mutex_);
    if (!has_ended()) fire_some();
  });
  context_->expiry_timer.bind(weak_from_this(), [this] { sweep_expired(); });
  context_->checkpoint_timer.bind(weak_from_this(), [this] {
    const BrokerContext& broker = *context_->broker;
    if (broker.clock.is_manual()) return checkpoint();
    // Refused only once the broker has closed, which stores everything.
    std::ignore = broker.sync_thread->post([self = shared_from_this()] { self->checkpoint(); });
  });
}

absl::Status Topic::ended() const {
  if (closed_) return broker_closed();
  return with_code(NsqCode::topic_not_found,
                   absl::NotFoundError(absl::StrFormat("topic %s was deleted", quote(name()))));
}

absl::Status Topic::administer(absl::FunctionRef<absl::Status()> change) {
  const std::lock_guard lock(admin_mutex_);
  const Freeze freeze(*this);
  return has_ended() ? ended() : change();
}

absl::Status Topic::administer_durably(std::string_view name,
                                       absl::FunctionRef<absl::Status()> change) {
  if (is_ephemeral(name) || context_->journal == nullptr) return administer(change);
  return administer([&] {
    absl::Status result = change();
    if (!context_->store->is_inherited() || !(result.ok() || absl::IsNotFound(result)))
      return result;
    const absl::Status stored = commit([](StateChange&) {});
    // A program that creates its channels at each start must get to drain a full disk.
    if (!absl::IsResourceExhausted(stored)) result.Update(stored);
    return result;
  });
}

absl::Status Topic::administer_channel(std::string_view name,
                                       absl::FunctionRef<absl::Status(Channel&)> change) {
  return administer_durably(name, [&] {
    if (const auto found = channels_.find(name); found != channels_.end()) {
      return change(*std::shared_ptr(found->second));
    }
    return no_channel(name);
  });
}

absl::Status Topic::no_channel(std::string_view name) const {
  return with_code(NsqCode::channel_not_found,
                   absl::NotFoundError(absl::StrFormat("topic %s has no channel %s",
                                                       quote(this->name()), quote(name))));
}

void Topic::apply_options(const TopicOptions& options) {
  options_ = options;
  const Durability durability = options.durability.value_or(context_->broker->options.durability);
  policy_.durability = policy_.ephemeral ? Durability::spill : durability;
  policy_.quota = options.max_backend_bytes.value_or(UINT64_MAX);
  if (policy_.durability == Durability::spill) {
    for_each_lane([](Lane& lane) { lane.set_durable(false); });
  }
}

absl::Status Topic::configure(const TopicOptions& options) {
  return administer_durably(name(), [&] {
    TopicOptions merged = options_;
    update(merged.durability, options.durability);
    update(merged.max_backend_bytes, options.max_backend_bytes);
    if (encode(StoredTopic{merged}) == encode(StoredTopic{options_})) return absl::OkStatus();
    INNSQ_RETURN_IF_ERROR(commit([&](StateChange& change) { change.topic.options = merged; }));
    apply_options(merged);
    return absl::OkStatus();
  });
}

void Topic::update_holding() {
  const bool holding = paused_ || channels_.empty();
  if (holding == policy_.holding) return;
  backlog_from_ = first_backlog_id();
  policy_.holding = holding;
  needs_capture_ = true;
  if (holding) {
    for_each_lane([](Lane& lane) { lane.set_durable(lane.is_durable()); });
    return;
  }
  for_each_lane([](Lane& lane) { lane.release_backlog(); });
  if (schedule_ == nullptr) return;
  // An ephemeral channel has made no commit, and a restart would find these in the backlog again.
  if (context_->journal != nullptr && schedule_->size() > 0) context_->mark_dirty();
  schedule_->release();
  while (fire_some()) {
  }
}

absl::Status Topic::set_paused(bool paused) {
  return administer_durably(name(), [&] {
    if (paused == paused_) return absl::OkStatus();
    INNSQ_RETURN_IF_ERROR(commit([&](StateChange& change) { change.topic.paused = paused; }));
    paused_ = paused;
    update_holding();
    return absl::OkStatus();
  });
}

absl::Status Topic::empty() {
  return administer([&] {
    if (!policy_.holding) return absl::OkStatus();
    const auto skip_backlog = [&](StateChange& change) {
      for (auto [name, channel] : context_->store->channels()) {
        for (auto& [lane, cursor] : channel.cursors) {
          const StoredLane& stored = change.topic.lanes.at(lane);
          cursor.skip({stored.backlog, stored.end});
        }
        change.channels.emplace(name, std::move(channel));
      }
      for (auto& [name, lane] : change.topic.lanes) lane.backlog = lane.end;
    };
    INNSQ_RETURN_IF_ERROR(commit(skip_backlog, schedule().tickets_from(backlog_from_)));
    for_each_lane([](Lane& lane) { lane.empty_backlog(); });
    const auto in_backlog = [&](const Schedule::Item& item) {
      if (!is_in_backlog(item.id)) return false;
      drop_scheduled(*lanes_[item.lane], item.id, &DropCounts::emptied);
      return true;
    };
    schedule().remove_if(in_backlog, false);
    return absl::OkStatus();
  });
}

absl::Status Topic::remove() {
  return administer([&] { return remove_frozen(); });
}

absl::Status Topic::remove_frozen() {
  for (const auto& [name, channel] : channels_) channel->close(channel_deleted(*channel), false);
  const absl::Status removed =
      context_->store != nullptr ? context_->store->remove() : absl::OkStatus();
  context_->broker->topology.remove_topic(name());  // Before the name can be created again.
  end();
  return with_context(
      absl::StrFormat("topic %s is deleted, but may return after a restart", quote(name())),
      removed);
}

void Topic::end() {
  std::atomic<std::uint64_t>& first_id = context_->broker->first_id;
  const std::uint64_t next_id = next_id_.load(std::memory_order_relaxed);
  for (auto first = first_id.load();
       first < next_id && !first_id.compare_exchange_weak(first, next_id);) {
  }
  schedule_timer_.cancel();
  context_->expiry_timer.cancel();
  context_->checkpoint_timer.cancel();
  forget_routes();
  schedule_.reset();
  lanes_.clear();
  channels_.clear();
  ended_.store(true);
}

Channel& Topic::add_channel(std::string_view name, const StoredChannel& settings) {
  const auto channel = std::make_shared<Channel>(context_, std::string(name), settings);
  channel->start();
  channels_.emplace(name, channel);
  context_->broker->topology.add_channel(this->name(), channel->name());
  last_owner_ = std::max(last_owner_, settings.owner);
  for_each_lane([&](Lane& lane) { lane.add_channel(*channel); });
  forget_routes();
  return *channel;
}

absl::StatusOr<Channel*> Topic::ensure_channel(std::string_view name,
                                               const ChannelOptions& options) {
  if (const auto found = channels_.find(name); found != channels_.end()) {
    Channel& channel = *found->second;
    StoredChannel wanted = channel.settings();
    update(wanted.options, options);
    if (encode(wanted) == encode(channel.settings())) return &channel;
    INNSQ_RETURN_IF_ERROR(
        change_channel(channel, [&](StoredChannel& stored) { stored.options = wanted.options; }));
    for_each_lane([&](Lane& lane) { lane.apply_policy(channel.dispatcher().queue(lane.index())); });
    return &channel;
  }

  StoredChannel settings{.options = options, .scheduled_from = first_backlog_id()};
  if (!is_ephemeral(name)) {
    settings.owner = last_owner_ + 1;
    for_each_lane([&](const Lane& lane) {
      if (auto cursor = lane.cursor_for_new_channel()) settings.cursors[lane.name()] = *cursor;
    });
    INNSQ_RETURN_IF_ERROR(
        commit([&](StateChange& change) { change.channels.emplace(name, settings); }));
  }
  Channel& channel = add_channel(name, settings);
  update_holding();
  return &channel;
}

absl::Status Topic::change_channel(Channel& channel, absl::FunctionRef<void(StoredChannel&)> edit) {
  if (!is_ephemeral(channel.name())) {
    INNSQ_RETURN_IF_ERROR(commit([&](StateChange& change) {
      StoredChannel stored = context_->store->channels().at(channel.name());
      edit(stored);
      change.channels.emplace(channel.name(), std::move(stored));
    }));
  }
  StoredChannel settings = channel.settings();
  edit(settings);
  last_owner_ = std::max(last_owner_, settings.owner);
  channel.configure(settings);
  return absl::OkStatus();
}

absl::Status Topic::create_channel(std::string_view name, const ChannelOptions& options) {
  return administer_durably(name, [&] { return ensure_channel(name, options).status(); });
}

absl::Status Topic::set_channel_paused(std::string_view name, bool paused) {
  return administer_channel(name, [&](Channel& channel) {
    if (paused == channel.settings().paused) return absl::OkStatus();
    return change_channel(channel, [&](StoredChannel& stored) { stored.paused = paused; });
  });
}

absl::Status Topic::empty_channel(std::string_view name) {
  return administer_channel(name, [&](Channel& channel) {
    const OwnerId owner = is_ephemeral(name) ? 0 : last_owner_ + 1;
    const bool had_scheduled = channel.scheduled_count() > 0;
    const auto start_afresh = [&](StoredChannel& stored) {
      stored.owner = owner;
      stored.scheduled_from = first_backlog_id();
      for (auto& [lane, cursor] : stored.cursors) cursor = {find_lane(lane)->stored().backlog};
    };
    INNSQ_RETURN_IF_ERROR(change_channel(channel, start_afresh));
    channel.empty();
    if (had_scheduled) drop_unwanted_scheduled();
    return absl::OkStatus();
  });
}

absl::Status Topic::delete_channel(std::string_view name) {
  return administer_channel(name, [&](Channel& channel) { return remove_channel(channel); });
}

absl::Status Topic::remove_channel(Channel& channel) {
  if (policy_.ephemeral && channels_.size() == 1) return remove_frozen();
  if (!is_ephemeral(channel.name())) {
    INNSQ_RETURN_IF_ERROR(commit(
        [&](StateChange& change) { change.channels.emplace(channel.name(), std::nullopt); }));
  }
  const bool had_scheduled = channel.scheduled_count() > 0;
  channel.close(channel_deleted(channel), false);
  forget_routes();
  for_each_lane([&](Lane& lane) { lane.remove_channel(channel); });
  context_->broker->topology.remove_channel(name(), channel.name());
  channels_.erase(channel.name());
  update_holding();
  if (had_scheduled) drop_unwanted_scheduled();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<ClientCore>> Topic::subscribe(std::string_view channel_name,
                                                             ClientCore::Settings settings,
                                                             std::string_view lane_name) {
  std::shared_ptr<ClientCore> client;
  INNSQ_RETURN_IF_ERROR(administer([&] {
    const auto lane = ensure_lane(lane_name);
    if (!lane.ok()) return lane.status();
    const auto channel = ensure_channel(channel_name, {});
    if (!channel.ok()) return channel.status();
    const std::size_t limit = context_->broker->options.max_channel_consumers;
    if (limit != 0 && (*channel)->client_count() >= limit) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "channel %s of topic %s has %d clients (max_channel_consumers); close one first",
          quote(channel_name), quote(name()), limit));
    }
    client = (*channel)->add_client(std::move(settings), (*lane)->index());
    return absl::OkStatus();
  }));
  return client;
}

void Topic::unsubscribe(ClientCore& client) {
  Channel& channel = client.channel();
  if (!is_ephemeral(channel.name())) {
    const std::lock_guard lock(mutex_);
    if (client.status().ok()) channel.remove_client(client);
    return;
  }
  administer([&] {
    if (!client.status().ok()) return absl::OkStatus();
    channel.remove_client(client);
    return channel.client_count() == 0 ? remove_channel(channel) : absl::OkStatus();
  }).IgnoreError();  // Only a file that stays behind, which is logged and goes at the next start.
}

absl::Status Topic::set_lane(ClientCore& client, std::string_view name) {
  const absl::Status moved = administer([&] {
    INNSQ_RETURN_IF_ERROR(client.status());
    const auto lane = ensure_lane(name);
    if (lane.ok()) client.channel().move_client(client, (*lane)->index());
    return lane.status();
  });
  return has_ended() ? client.status() : moved;
}

TopicStats Topic::stats() {
  const std::lock_guard lock(mutex_);
  TopicStats stats{.name = name(), .paused = paused_, .drops = other_drops_};
  for (const auto& seat : seats_) {
    stats.message_count += seat->messages.get();
    stats.message_bytes += seat->body_bytes.get();
  }
  for_each_lane([&](Lane& lane) { lane.add_stats(stats); });
  if (schedule_ != nullptr) {
    // Held messages outlast their backlog while the disk fails.
    stats.deferred_count -= std::min<std::uint64_t>(stats.deferred_count, schedule_->held_count());
  }
  stats.deferred_bytes = context_->deferred.used();
  stats.dropped_count = total(stats.drops);
  stats.channels.reserve(channels_.size());
  for (const auto& [name, channel] : channels_) stats.channels.push_back(channel->stats());
  add_ages(stats);
  return stats;
}

void Topic::visit_activity(
    absl::FunctionRef<void(std::string_view, std::uint64_t, std::uint64_t)> visit) {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, channel] : channels_) {
    const ChannelStats stats = channel->stats();
    const std::uint64_t delayed = stats.deferred_count - channel->scheduled_count();
    visit(name, stats.depth + stats.in_flight_count + delayed,
          stats.finish_count + stats.dropped_count);
  }
}

}  // namespace innsq::internal
