// The steps that change topics and channels.
#include "innsq/lane.h"
#include "simulation/simulation.h"

namespace innsq::simulation {

TopicModel* Simulation::find_topic(const std::string& topic) {
  const auto found = topics_.find(topic);
  return found != topics_.end() ? &found->second : nullptr;
}

ChannelModel* Simulation::find_channel(const std::string& topic, const std::string& channel) {
  TopicModel* const model = find_topic(topic);
  if (model == nullptr) return nullptr;
  const auto found = model->channels().find(channel);
  return found != model->channels().end() ? &found->second : nullptr;
}

TopicModel& Simulation::ensure_topic(const std::string& topic) {
  const auto [entry, is_new] = topics_.try_emplace(topic);
  if (is_new) {
    if (!is_ephemeral(topic))
      entry->second.durability = setup_.broker.durability.value_or(Durability::spill);
    undead_.erase(topic);
  }
  return entry->second;
}

// A call that creates its topic on the way has failed, before or after that.
void Simulation::note_failed_creation(const std::string& topic) {
  const Stats stats = broker_.stats();
  if (stats.find(topic) != nullptr) {
    ensure_topic(topic);
  } else {
    undead_.insert(topic);
  }
}

// True if the change was made. `channel` is empty for a change to the topic.
bool Simulation::administer(const std::string& topic, const std::string& channel, Target target,
                            absl::FunctionRef<absl::Status()> call) {
  const auto is_missing = [&] {
    return target != Target::is_created &&
           (channel.empty() ? find_topic(topic) == nullptr
                            : find_channel(topic, channel) == nullptr);
  };
  audit();  // Drops so far belong to the state before the change.
  absl::Status status = call();
  tell_outcome(status);
  if (is_missing()) {
    require_code(status, absl::StatusCode::kNotFound);
    return false;
  }
  if (status.ok()) return true;
  if (!disk_fails()) {
    require(absl::IsResourceExhausted(status) && setup_.lanes.size() > max_lanes,
            "a change failed on a sound disk: %s", status.ToString());
    return false;
  }
  if (target == Target::is_deleted && (channel.empty() || is_ephemeral(topic))) {
    note_topic_deleted(topic);
    undead_.insert(topic);
    return false;
  }
  if (target == Target::is_created) note_failed_creation(topic);
  if (!disk_.power_failed()) {
    in_doubt_.insert(topic);
    return false;
  }
  // The process died in the call, which may or may not have taken effect; so it is made again.
  const bool may_disinherit =
      !channel.empty() && find_topic(topic) != nullptr && find_topic(topic)->has_heir();
  crash(Audit::later);
  change_repeated_ = true;
  if (TopicModel* const model = find_topic(topic)) {
    model->backlog().doubt(
        [&](const Sent& sent) { return may_disinherit || sent.may_have_expired(now_); });
  }
  tell("the same change again");
  status = call();
  if (is_missing()) return false;
  if (target != Target::is_deleted || !absl::IsNotFound(status)) require_ok(status);
  return true;
}

void Simulation::configure_topic(const std::string& topic) {
  TopicOptions options;
  if (setup_.has_disk && !is_ephemeral(topic) && dice_.toss()) {
    options.durability =
        one_of(dice_, {Durability::spill, Durability::written, Durability::synced});
  }
  if (happens(dice_, setup_.odds.quota)) {
    options.max_backend_bytes = one_of<std::uint64_t>(dice_, {0, 400, 3'000, UINT64_MAX});
  }
  if (!is_ephemeral(topic) && happens(dice_, setup_.odds.retention)) {
    using namespace std::chrono_literals;
    options.retention = one_of<Duration>(dice_, {0s, 2s, 1h, 1h, 1h, 1h});
  }
  tell("create_topic %s: retention %d ns, durability %d, quota %d", topic,
       options.retention.value_or(Duration(-1)).count(),
       options.durability ? static_cast<int>(*options.durability) : -1,
       static_cast<std::int64_t>(options.max_backend_bytes.value_or(-2)));
  const auto call = [&] { return broker_.create_topic(topic, options); };
  if (!administer(topic, "", Target::is_created, call)) return;
  TopicModel& model = ensure_topic(topic);
  model.durability = options.durability.value_or(model.durability);
  if (model.quota != UINT64_MAX) model.retention.doubt_all();
  model.quota = options.max_backend_bytes.value_or(model.quota);
  if (options.retention.has_value()) model.retention.set_period(*options.retention);
  for (auto& [name, channel] : model.channels()) {
    channel.may_be_stuck_on_log |=
        !channel.inherited.empty() && model.retention.is_on() && disk_fails();
  }
  model.note_volatile_channels();
}

void Simulation::pause_topic(const std::string& topic, bool paused) {
  tell("%s %s", paused ? "pause" : "unpause", topic);
  const auto call = [&] {
    return paused ? broker_.pause_topic(topic) : broker_.unpause_topic(topic);
  };
  if (administer(topic, "", Target::must_exist, call)) topics_.at(topic).set_paused(paused);
}

void Simulation::empty_topic(const std::string& topic) {
  tell("empty %s", topic);
  const auto call = [&] { return broker_.empty_topic(topic); };
  if (administer(topic, "", Target::must_exist, call)) topics_.at(topic).empty();
}

void Simulation::delete_topic(const std::string& topic) {
  tell("delete %s", topic);
  const auto call = [&] { return broker_.delete_topic(topic); };
  if (administer(topic, "", Target::is_deleted, call)) note_topic_deleted(topic);
}

// An ephemeral topic with no channel may go once its last message has expired.
void Simulation::note_expired_topics() {
  for (const std::string& name : setup_.topics) {
    TopicModel* const topic = is_ephemeral(name) ? find_topic(name) : nullptr;
    if (topic == nullptr || !topic->channels().empty()) continue;
    if (const Stats stats = broker_.stats(); stats.find(name) != nullptr) {
      audit(*stats.find(name), *topic);  // Its drops cannot be asked for later.
      continue;
    }
    require(!topic->paused(), "topic %s has gone while paused", name);
    require(topic->backlog().may_all_be_dropped(now_), "topic %s has gone with messages", name);
    note_topic_deleted(name);
  }
}

void Simulation::note_topic_deleted(const std::string& topic) {
  for (const auto& receiver : receivers_) {
    if (receiver->topic_name == topic) note_closed(*receiver);
  }
  for (Sender& sender : senders_) {
    if (sender.topic == topic) sender.last_id = {};
  }
  topics_.erase(topic);
}

void Simulation::configure_channel(const std::string& topic, const std::string& channel) {
  ChannelOptions options;
  if (dice_.toss()) options.mem_queue_size = one_of<std::size_t>(dice_, {0, 1, 4, 20, 100});
  if (dice_.toss()) options.lanes_take_baseline = dice_.toss();
  if (happens(dice_, setup_.odds.dropping)) {
    options.overflow = one_of(dice_, {Overflow::drop_newest, Overflow::drop_oldest});
  } else if (dice_.toss()) {
    options.overflow = Overflow::reject;
  }
  if (happens(dice_, setup_.odds.no_spill)) options.spill = one_in(dice_, 3);
  tell("create_channel %s/%s: spill %d, mem_queue_size %d, overflow %d, lanes_take_baseline %d",
       topic, channel, options.spill ? static_cast<int>(*options.spill) : -1,
       static_cast<std::int64_t>(options.mem_queue_size.value_or(-1)),
       options.overflow ? static_cast<int>(*options.overflow) : -1,
       options.lanes_take_baseline ? static_cast<int>(*options.lanes_take_baseline) : -1);
  const auto call = [&] { return broker_.create_channel(topic, channel, options); };
  if (!administer(topic, channel, Target::is_created, call)) return;
  ensure_topic(topic).ensure_channel(channel, setup_.broker).configure(options);
  topics_.at(topic).note_volatile_channels();
}

void Simulation::pause_channel(const std::string& topic, const std::string& channel, bool paused) {
  tell("%s %s/%s", paused ? "pause" : "unpause", topic, channel);
  const auto call = [&] {
    return paused ? broker_.pause_channel(topic, channel) : broker_.unpause_channel(topic, channel);
  };
  if (!administer(topic, channel, Target::must_exist, call)) return;
  find_channel(topic, channel)->paused = paused;
}

void Simulation::empty_channel(const std::string& topic, const std::string& channel) {
  tell("empty %s/%s", topic, channel);
  const auto call = [&] { return broker_.empty_channel(topic, channel); };
  if (!administer(topic, channel, Target::must_exist, call)) return;
  const ChannelModel* const model = find_channel(topic, channel);
  for (Delivery& delivery : held_) {
    if (delivery.in_flight && delivery.receiver->channel == model) delivery.end_flight();
  }
  topics_.at(topic).empty_channel(channel);
}

void Simulation::delete_channel(const std::string& topic, const std::string& channel) {
  tell("delete %s/%s", topic, channel);
  const auto call = [&] { return broker_.delete_channel(topic, channel); };
  if (administer(topic, channel, Target::is_deleted, call)) note_channel_deleted(topic, channel);
}

void Simulation::note_channel_deleted(const std::string& topic, const std::string& channel) {
  const ChannelModel* const model = find_channel(topic, channel);
  for (const auto& receiver : receivers_) {
    if (receiver->channel == model) note_closed(*receiver);
  }
  TopicModel& owner = topics_.at(topic);
  owner.delete_channel(channel, now_);
  if (is_ephemeral(topic) && owner.channels().empty()) note_topic_deleted(topic);
}

}  // namespace innsq::simulation
