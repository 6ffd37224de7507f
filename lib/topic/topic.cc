#include "topic/topic.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>

#include "base/callbacks.h"
#include "base/errors.h"
#include "base/names.h"
#include "innsq/lane.h"
#include "message/track.h"
#include "topic/losses.h"
#include "topic/peek.h"
#include "topic/resume.h"
#include "topic/rewind.h"
#include "topic/statistics.h"

namespace innsq::internal {
namespace {

template <class T>
void update(std::optional<T>& field, const std::optional<T>& given) {
  if (given.has_value()) field = given;
}

absl::Status channel_deleted(const Channel& channel) {
  return absl::CancelledError(
      absl::StrFormat("channel %s of topic %s was deleted; subscribe again to create it anew",
                      quote(channel.name()), quote(channel.topic().name)));
}

}  // namespace

Topic::Topic(std::shared_ptr<BrokerContext> broker, std::shared_ptr<Topology> topology,
             std::string name, std::function<void(const Topic&)> forget)
    : context_(std::make_shared<TopicContext>(std::move(broker), std::move(name))),
      topology_(std::move(topology)),
      forget_(std::move(forget)) {}

void Topic::start() {
  keys_.start(weak_from_this());
  scheduler_.start(weak_from_this());
  sweeper_.start(
      weak_from_this(), [this] { in_background(&Topic::sweep_logs); },
      [this] {
        if (is_ephemeral(name())) in_background(&Topic::remove_if_unused);
      });
  context_->checkpoint_timer.bind(weak_from_this(), [this] { in_background(&Topic::checkpoint); });
}

void Topic::in_background(void (Topic::*job)()) {
  context_->broker->in_background([self = shared_from_this(), job] {
    const Lock admin(self->admin_mutex_);
    if (!self->has_ended()) (*self.*job)();
  });
}

void Topic::checkpoint() {
  context_->look_for_disk_room();
  if (log_sweeper_.is_watching()) log_sweeper_.sweep();
  persistence_.checkpoint();
}

void Topic::store_progress() {
  const Lock admin(admin_mutex_);
  if (!has_ended() && context_->is_dirty()) persistence_.checkpoint();
}

// Nothing else would end an ephemeral topic whose messages have expired before a channel came.
void Topic::remove_if_unused() {
  const Lock disk(lanes_.disk_mutex());
  if (!lanes_.channels().empty() || lanes_.policy().paused || !lanes_.stop_if_empty()) return;
  remove_all().IgnoreError();  // Logged, and tried again with the name.
  forget_(*this);
}

absl::Status Topic::create(const TopicOptions& options) {
  start();
  std::ignore = attach(shared_writer_);
  return administer([&] {
    Lane* baseline = nullptr;
    reshape([&](TopicPolicy& policy) {
      lanes_.assume_held();
      persistence_.apply(options, policy);
      baseline = &lanes_.ensure_lane("");
    });
    if (context_->store == nullptr) return absl::OkStatus();
    INNSQ_RETURN_IF_ERROR(context_->store->create());
    if (context_->journal == nullptr) return absl::OkStatus();
    lanes_.set_ids(lanes_.next_id(), lanes_.next_id());
    absl::Status stored = persistence_.reserve_ids(*baseline);
    if (!stored.ok()) remove_all().IgnoreError();  // Logged, and tried again with the name.
    return stored;
  });
}

absl::Status Topic::recover(std::span<const std::string> logged_lanes) {
  return context_->store->recover(logged_lanes);
}

absl::Status Topic::resume() {
  start();
  return administer([&] {
    if (absl::Status resumed = resume_stored(lanes_, scheduler_, persistence_, keys_, retention_);
        !resumed.ok()) {
      close_channels(broker_closed(), false);
      end();
      return resumed;
    }
    for (const auto& [channel_name, channel] : lanes_.channels())
      topology_->add_channel(name(), channel_name);
    sweeper_.sweep_now();
    log_sweeper_.sweep_fronts();
    std::ignore = attach(shared_writer_);
    return absl::OkStatus();
  });
}

absl::Status Topic::ended() const {
  if (closed_) return broker_closed();
  return with_code(NsqCode::topic_not_found,
                   absl::NotFoundError(absl::StrFormat("topic %s was deleted", quote(name()))));
}

absl::Status Topic::ending() {
  const Lock admin(admin_mutex_);
  return ended();
}

absl::Status Topic::administer(Change change) {
  const Lock admin(admin_mutex_);
  const Lock disk(lanes_.disk_mutex());
  return has_ended() ? ended() : change();
}

absl::Status Topic::administer_durably(std::string_view name, Change change) {
  if (is_ephemeral(name) || context_->journal == nullptr) return administer(change);
  return administer([&] {
    absl::Status result = change();
    if (!context_->store->is_inherited() || !(result.ok() || absl::IsNotFound(result)))
      return result;
    const absl::Status stored = persistence_.commit([](StateChange&) {});
    // A program that creates its channels at each start must get to drain a full disk.
    if (!absl::IsResourceExhausted(stored)) result.Update(stored);
    return result;
  });
}

absl::Status Topic::administer_channel(std::string_view name,
                                       absl::FunctionRef<absl::Status(Channel&)> change) {
  return administer_durably(name, [&] {
    const auto found = lanes_.channels().find(name);
    return found != lanes_.channels().end() ? change(*std::shared_ptr(found->second))
                                            : no_channel(name);
  });
}

absl::Status Topic::no_channel(std::string_view name) const {
  return with_code(NsqCode::channel_not_found,
                   absl::NotFoundError(absl::StrFormat("topic %s has no channel %s",
                                                       quote(this->name()), quote(name))));
}

void Topic::reshape(absl::FunctionRef<void(TopicPolicy&)> edit) {
  const bool was_holding = lanes_.policy().holding;
  // Until what came due in the backlog has joined its groups, no client may read past its place.
  bool is_suspended = false;
  const auto suspend = [&](bool suspended) {
    is_suspended = suspended;
    for (const auto& [name, channel] : lanes_.channels()) channel->set_suspended(suspended);
  };
  const absl::Cleanup go_on = [&] {
    if (is_suspended) suspend(false);
  };
  lanes_.change([&](TopicPolicy& policy) {
    edit(policy);
    if (was_holding && !policy.paused && scheduler_.holds_grouped()) suspend(true);
  });
  if (!was_holding || lanes_.policy().holding) return;
  log_sweeper_.watch();
  // An ephemeral channel has made no commit, and a restart would find these in the backlog again.
  const auto has_scheduled = [](const auto& entry) { return entry.second->has_scheduled(); };
  if (context_->journal != nullptr && std::ranges::any_of(lanes_.channels(), has_scheduled))
    context_->mark_dirty();
  scheduler_.pass_on_due();
}

[[gnu::flatten]] Outcome Topic::publish(Writer& writer, Publication& publication,
                                        Outcome first_try) {
  if (!publication.takes_turns()) return send(writer, publication, first_try);
  if (has_ended()) return Outcome::detached;  // Its keys have gone with it.
  return sequencer_.publish(writer, publication, [&](Writer& chosen) {
    return send(chosen, publication, Outcome::untried);
  });
}

Outcome Topic::send(Writer& writer, Publication& publication, Outcome first_try) {
  for (Backoff backoff;;) {
    Outcome outcome = std::exchange(first_try, Outcome::untried);
    if (outcome == Outcome::untried) {
      outcome = publication.due.has_value() ? scheduler_.publish(writer, publication)
                                            : writer.publish(publication);
    }
    if (outcome == Outcome::needs_log) outcome = lanes_.publish_through_log(writer, publication);
    // Another thread may have attached the Writer to a successor, which has a Room of its own.
    if (outcome == Outcome::no_room && has_ended()) return Outcome::detached;
    if (outcome != Outcome::frozen && outcome != Outcome::unprepared) return outcome;
    absl::Status prepared =
        outcome == Outcome::unprepared ? prepare(publication) : absl::OkStatus();
    if (has_ended()) return Outcome::detached;
    if (!prepared.ok()) return publication.fail(std::move(prepared));
    if (outcome == Outcome::frozen) backoff.pause();
  }
}

absl::Status Topic::prepare(const Publication& publication) {
  if (lanes_.look_up(publication.track) == nullptr) return ensure_lane(publication.track);
  return administer([&] {
    Lane* const lane = lanes_.look_up(publication.track);
    return lane != nullptr && persistence_.must_reserve(*lane, publication)
               ? persistence_.reserve_ids(*lane)
               : absl::OkStatus();
  });
}

absl::Status Topic::ensure_lane(std::string_view name) {
  return lanes_.try_to_add(name) ? absl::OkStatus() : administer([&] { return add_lane(name); });
}

absl::Status Topic::add_lane(std::string_view name) {
  bool is_there = false;
  reshape([&](TopicPolicy&) {
    lanes_.assume_held();
    is_there = lanes_.find(Track::of(name).lane) != nullptr || lanes_.make_room_for_lane();
    if (is_there) lanes_.ensure_lane(name);
  });
  if (is_there) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("topic %s has messages or clients in %d lanes (max_lanes), and no room for "
                      "lane %s; drain one",
                      quote(this->name()), max_lanes, quote(Track::of(name).lane)));
}

absl::Status Topic::cancel(std::string_view key) {
  Lock disk(lanes_.disk_mutex());
  if (has_ended()) return ended();
  const absl::StatusOr<SyncPoint> cancelled = scheduler_.cancel(key);
  disk.unlock();
  if (!cancelled.ok()) return cancelled.status();
  // At every durability: a checkpoint may have synced the message, and power loss would revive it.
  return with_context("the message is cancelled, but may return after power loss",
                      cancelled->wait());
}

// It gives no client if the channel or the lane is missing.
absl::StatusOr<Topic::Joined> Topic::try_to_join(std::string_view channel,
                                                 const ClientSettings& settings,
                                                 std::string_view lane) {
  const Lock lock(lanes_);
  const auto found = lanes_.channels().find(channel);
  const Lane* const own = lanes_.find(lane);
  if (found == lanes_.channels().end() || own == nullptr) return Joined();
  const std::size_t limit = context_->broker->options.max_channel_consumers;
  if (limit != 0 && found->second->client_count() >= limit) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "channel %s of topic %s has %d clients (max_channel_consumers); close one first",
        quote(channel), quote(name()), limit));
  }
  return Joined{found->second, found->second->add_client(settings, own->index())};
}

absl::StatusOr<Topic::Joined> Topic::subscribe(std::string_view channel,
                                               const ClientSettings& settings,
                                               std::string_view lane) {
  INNSQ_RETURN_IF_ERROR(context_->broker->start_threads());  // For its timeouts.
  // An ephemeral channel may be about to go with its last client, which the admin mutex rules out.
  absl::StatusOr<Joined> joined =
      is_ephemeral(channel) ? Joined() : try_to_join(channel, settings, lane);
  if (!joined.ok() || joined->client != nullptr) return joined;
  INNSQ_RETURN_IF_ERROR(administer([&] {
    if (!lane.empty()) INNSQ_RETURN_IF_ERROR(add_lane(lane));
    INNSQ_RETURN_IF_ERROR(ensure_channel(channel, {}));
    if (channel == lanes_.policy().heir) is_heir_deserted_ = false;
    joined = try_to_join(channel, settings, lane);
    return absl::OkStatus();
  }));
  return joined;
}

void Topic::unsubscribe(Channel& channel, ClientState& client) {
  const absl::Status why = absl::CancelledError("the client is closed; subscribe again");
  if (!channel.remove_client(client, why) || !is_ephemeral(channel.name())) return;
  administer([&] {
    const auto found = lanes_.channels().find(channel.name());
    const bool is_unused = found != lanes_.channels().end() && found->second.get() == &channel &&
                           channel.client_count() == 0;
    if (!is_unused) return absl::OkStatus();
    // Beside other ephemeral channels, an heir stays until it can give the backlog back.
    const bool stays = channel.is_heir() && lanes_.has_only_ephemeral_channels() &&
                       messages_in(channel.stats()) > 0;
    if (stays) is_heir_deserted_ = true;
    if (!stays) INNSQ_RETURN_IF_ERROR(remove_channel(channel));
    return remove_deserted();
  }).IgnoreError();  // Only a file that stays behind, which is logged and goes at the next start.
}

absl::Status Topic::set_lane(Channel& channel, ClientState& client, std::string_view name) {
  while (client.status().ok()) {
    Lock lock(lanes_);
    if (const Lane* const lane = lanes_.find(name);
        lane != nullptr && channel.move_client(client, lane->index()))
      break;
    lock.unlock();
    if (absl::Status added = ensure_lane(name); !added.ok() && client.status().ok()) return added;
  }
  return client.status();
}

absl::Status Topic::configure(const TopicOptions& options) {
  return administer_durably(name(), [&] {
    TopicOptions merged = persistence_.options();
    update(merged.durability, options.durability);
    update(merged.max_backend_bytes, options.max_backend_bytes);
    update(merged.dedup_window, options.dedup_window);
    update(merged.retention, options.retention);
    if (encode(StoredTopic{merged}) == encode(StoredTopic{persistence_.options()}))
      return absl::OkStatus();
    INNSQ_RETURN_IF_ERROR(
        persistence_.commit([&](StateChange& change) { change.topic.options = merged; }));
    reshape([&](TopicPolicy& policy) { persistence_.apply(merged, policy); });
    if (options.retention.has_value()) context_->mark_dirty();
    return absl::OkStatus();
  });
}

absl::Status Topic::set_paused(bool paused) {
  return administer_durably(name(), [&] {
    if (paused == lanes_.policy().paused) return absl::OkStatus();
    INNSQ_RETURN_IF_ERROR(
        persistence_.commit([&](StateChange& change) { change.topic.paused = paused; }));
    reshape([&](TopicPolicy& policy) { policy.paused = paused; });
    return absl::OkStatus();
  });
}

absl::Status Topic::empty() {
  return administer([&] {
    if (!lanes_.policy().holding) return absl::OkStatus();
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
    INNSQ_RETURN_IF_ERROR(scheduler_.empty_backlog(
        [&](std::span<const Ticket> drops) { return persistence_.commit(skip_backlog, drops); }));
    for (const std::shared_ptr<Lane>& lane : lanes_.all()) {
      lane->trim_backlog([&](Feeder& feeder) {
        lane->backlog().count_drops(DropCause::emptied, feeder.skip_all());
      });
    }
    context_->note_shuffle();
    context_->room.notify_all();
    return absl::OkStatus();
  });
}

absl::Status Topic::remove() {
  return administer([&] { return remove_all(); });
}

absl::Status Topic::remove_all() {
  close_channels(absl::OkStatus(), false);
  const absl::Status removed =
      context_->store != nullptr ? context_->store->remove() : absl::OkStatus();
  topology_->remove_topic(name());  // Before the name can be created again.
  end();
  return with_context(
      absl::StrFormat("topic %s is deleted, but may return after a restart", quote(name())),
      removed);
}

absl::Status Topic::close() {
  absl::Status stored;
  administer([&] {
    closed_ = true;
    std::vector<std::shared_ptr<Channel>> all = channels();
    std::ranges::stable_sort(all, {}, &Channel::is_heir);
    if (context_->store == nullptr) all.clear();  // The registry tells of all that is lost.
    const bool returns = lanes_.awaits_return();
    for (const std::shared_ptr<Channel>& channel : all) {
      returns ? remove_channel(*channel).IgnoreError() : warn_of_lost_inheritance(*channel);
    }
    close_channels(broker_closed(), true);
    stored = persistence_.close();
    end();
    return absl::OkStatus();
  }).IgnoreError();  // It has ended already.
  return stored;
}

void Topic::close_channels(const absl::Status& why, bool keep) {
  const Lock peeks(peek_mutex_);
  lanes_.stop();
  scheduler_.stop();
  sweeper_.stop();
  // A key that outlived its message would make the retry add nothing.
  const bool keeps_all = std::ranges::any_of(lanes_.channels(), [&](const auto& entry) {
    return entry.second->queue_of(kBaseline).is_durable();
  });
  const auto lose = [&](const Frame& frame) {
    if (!keeps_all) keys_.forget(labels_of(frame.extras()).dedup_key, frame.id());
  };
  for (const auto& [name, channel] : lanes_.channels())
    channel->close(why.ok() ? channel_deleted(*channel) : why, keep, lose);
}

void Topic::end() {
  std::atomic<std::uint64_t>& first_id = context_->broker->first_id;
  const std::uint64_t next_id = lanes_.next_id();
  for (auto first = first_id.load();
       first < next_id && !first_id.compare_exchange_weak(first, next_id);) {
  }
  context_->checkpoint_timer.cancel();
  lanes_.clear();
  ended_.store(true);
  CallScope::defer([self = shared_from_this()] { self->sequencer_.forget_queues(); });
}

absl::Status Topic::store_channel(const Channel& channel,
                                  absl::FunctionRef<void(StoredChannel&)> edit) {
  if (!channel.is_stored()) return absl::OkStatus();
  return persistence_.commit([&](StateChange& change) {
    StoredChannel stored = context_->store->channels().at(channel.name());
    edit(stored);
    change.channels.emplace(channel.name(), std::move(stored));
  });
}

absl::Status Topic::ensure_channel(std::string_view name, const ChannelOptions& options) {
  if (const auto found = lanes_.channels().find(name); found != lanes_.channels().end()) {
    Channel& channel = *found->second;
    StoredChannel wanted = channel.settings();
    update(wanted.options.mem_queue_size, options.mem_queue_size);
    update(wanted.options.overflow, options.overflow);
    update(wanted.options.lanes_take_baseline, options.lanes_take_baseline);
    update(wanted.options.spill, options.spill);
    if (encode(wanted) == encode(channel.settings())) return absl::OkStatus();
    INNSQ_RETURN_IF_ERROR(
        store_channel(channel, [&](StoredChannel& stored) { stored.options = wanted.options; }));
    reshape([&](TopicPolicy&) { channel.configure(wanted.options); });
    return absl::OkStatus();
  }

  StoredChannel settings{.options = options, .scheduled_from = lanes_.first_backlog_id()};
  if (!is_ephemeral(name)) {
    settings.owner = persistence_.unused_owner();
    for (const std::shared_ptr<Lane>& lane : lanes_.all()) {
      if (auto cursor = lane->cursor_for_new_channel()) settings.cursors[lane->name()] = *cursor;
    }
    INNSQ_RETURN_IF_ERROR(
        persistence_.commit([&](StateChange& change) { change.channels.emplace(name, settings); }));
    persistence_.note_owner(settings.owner);
  }
  const std::shared_ptr<Channel> channel = Channel::create(context_, std::string(name), settings);
  reshape([&](TopicPolicy&) {
    lanes_.assume_held();
    lanes_.add_channel(channel);
    topology_->add_channel(this->name(), channel->name());
  });
  return remove_deserted();
}

absl::Status Topic::create_channel(std::string_view name, const ChannelOptions& options) {
  return administer_durably(name, [&] { return ensure_channel(name, options); });
}

absl::Status Topic::set_channel_paused(std::string_view name, bool paused) {
  return administer_channel(name, [&](Channel& channel) {
    if (paused == channel.settings().paused) return absl::OkStatus();
    INNSQ_RETURN_IF_ERROR(
        store_channel(channel, [&](StoredChannel& stored) { stored.paused = paused; }));
    channel.set_paused(paused);
    return absl::OkStatus();
  });
}

absl::Status Topic::empty_channel(std::string_view name) {
  return administer_channel(name, [&](Channel& channel) {
    const OwnerId owner = is_ephemeral(name) ? 0 : persistence_.unused_owner();
    const MessageId scheduled_from = lanes_.first_backlog_id();
    INNSQ_RETURN_IF_ERROR(store_channel(channel, [&](StoredChannel& stored) {
      stored.owner = owner;
      stored.scheduled_from = scheduled_from;
      for (auto& [lane, cursor] : stored.cursors)
        cursor = {context_->store->topic().lanes.at(lane).backlog};
    }));
    persistence_.note_owner(owner);
    const bool had_scheduled = channel.has_scheduled();
    channel.empty(owner, scheduled_from);
    context_->note_shuffle();
    if (had_scheduled) scheduler_.drop_unwanted();
    // After a failure, which is logged, a crash may bring the inheritance back.
    if (channel.is_heir()) persistence_.commit([](StateChange&) {}).IgnoreError();
    return absl::OkStatus();
  });
}

absl::Status Topic::delete_channel(std::string_view name) {
  return administer_channel(name, [&](Channel& channel) {
    INNSQ_RETURN_IF_ERROR(remove_channel(channel));
    return remove_deserted();
  });
}

absl::Status Topic::rewind_channel(std::string_view name, Time from) {
  const Lock admin(admin_mutex_);
  if (has_ended()) return ended();
  const auto found = lanes_.channels().find(name);
  if (found == lanes_.channels().end()) return no_channel(name);
  log_sweeper_.watch();
  return rewind(lanes_, retention_, persistence_, *found->second, from);
}

absl::Status Topic::insert(std::string_view channel, Publication& publication) {
  const Outcome outcome = sequencer_.publish(*shared_writer_, publication, [&](Writer& writer) {
    Outcome inserted = Outcome::failed;
    publication.error.Update(administer([&] {
      const auto found = lanes_.channels().find(channel);
      if (found == lanes_.channels().end()) return no_channel(channel);
      if (lanes_.look_up(publication.track) == nullptr)
        INNSQ_RETURN_IF_ERROR(add_lane(publication.track));
      inserted = letters_.insert(*found->second, writer, publication);
      return absl::OkStatus();
    }));
    return inserted;
  });
  return outcome == Outcome::detached ? ending() : publication.error;
}

absl::Status Topic::store_now() {
  return administer([&] { return persistence_.commit([](StateChange&) {}); });
}

absl::Status Topic::remove_letters(const Letters::IdsByTrack& letters) {
  return administer([&] { return letters_.remove(letters); });
}

// Once no other channel is left, or a plain one has come.
absl::Status Topic::remove_deserted() {
  if (!is_heir_deserted_ || (lanes_.channels().size() > 1 && lanes_.awaits_return()))
    return absl::OkStatus();
  return remove_channel(*std::shared_ptr(lanes_.channels().at(lanes_.policy().heir)));
}

void Topic::take_back_backlog(Channel& heir, const absl::Status& why) {
  scheduler_.take_back(heir, [&] {
    heir.dismiss_clients(why);
    reshape([&](TopicPolicy&) {
      lanes_.assume_held();
      lanes_.remove_channel(heir);
      heir.dispatcher().for_each_queue([&](Queue& queue) {
        lanes_.assume_held();
        lanes_.at(queue.lane().index).take_back_log(queue);
      });
    });
  });
  heir.leave_logs();
  log_sweeper_.watch();
  scheduler_.pass_on_due();
}

absl::Status Topic::remove_channel(Channel& channel) {
  if (is_ephemeral(name()) && lanes_.channels().size() == 1) return remove_all();
  if (channel.is_stored()) {
    INNSQ_RETURN_IF_ERROR(persistence_.commit(
        [&](StateChange& change) { change.channels.emplace(channel.name(), std::nullopt); }));
  }
  if (channel.is_heir()) is_heir_deserted_ = false;
  const absl::Status why = closed_ ? broker_closed() : channel_deleted(channel);
  if (channel.is_heir() && lanes_.channels().size() == 1) {
    const std::uint64_t emptied = channel.stats().drops.emptied;
    take_back_backlog(channel, why);
    warn_of_lost_traffic(channel, channel.stats().drops.emptied - emptied);
  } else {
    reshape([&](TopicPolicy&) {
      lanes_.assume_held();
      lanes_.remove_channel(channel);
    });
    warn_of_lost_inheritance(channel);
    if (lanes_.channels().empty() && is_ephemeral(channel.name())) {
      warn_of_lost_traffic(channel, messages_in(channel.stats()));
    }
    const bool had_scheduled = channel.has_scheduled();
    channel.close(why, false);
    channel.leave_logs();
    if (had_scheduled) scheduler_.drop_unwanted();
  }
  topology_->remove_channel(name(), channel.name());
  return absl::OkStatus();
}

TopicOptions Topic::options() {
  const Lock lock(lanes_);  // They change only inside a change of the lanes.
  return persistence_.options();
}

TopicStats Topic::stats() {
  TopicStats stats = gather_stats(lanes_, scheduler_);
  keys_.add_stats(stats);
  const Lock lock(lanes_);
  retention_.add_stats(stats);
  return stats;
}

std::uint64_t Topic::unfinished() {
  const TopicStats all = stats();
  std::uint64_t sum = all.depth;
  for (const ChannelStats& channel : all.channels) sum += messages_in(channel);
  return sum;
}

absl::StatusOr<std::vector<PeekedMessage>> Topic::peek(std::string_view channel,
                                                       const PeekOptions& options) {
  Lock peeks(peek_mutex_);
  Lock lock(lanes_);
  const bool is_ending = lanes_.has_ended();
  const auto found = lanes_.channels().find(channel);
  const std::shared_ptr<Channel> subject =
      found != lanes_.channels().end() ? found->second : nullptr;
  lock.unlock();
  if (is_ending) return peeks.unlock(), ending();
  if (!channel.empty() && subject == nullptr) return no_channel(channel);
  return peek_at(lanes_, scheduler_, subject.get(), options);
}

std::vector<std::shared_ptr<Channel>> Topic::channels() {
  std::vector<std::shared_ptr<Channel>> all;
  const Lock lock(lanes_);
  for (const auto& [name, channel] : lanes_.channels()) all.push_back(channel);
  return all;
}

}  // namespace innsq::internal
