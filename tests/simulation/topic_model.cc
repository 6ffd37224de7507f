#include "simulation/topic_model.h"

#include <algorithm>

#include "simulation/promise.h"

namespace innsq::simulation {

void ChannelModel::configure(const ChannelOptions& options) {
  mem_queue_size = options.mem_queue_size.value_or(mem_queue_size);
  lanes_take_baseline = options.lanes_take_baseline.value_or(lanes_take_baseline);
  excuses.overflow = excuses.overflow || overflow != Overflow::reject;
  overflow = options.overflow.value_or(overflow);
  spills = options.spill.value_or(spills);
}

void ChannelModel::let_scheduled_return() {
  for (const Sent* const sent : ledger.messages()) {
    if (sent->due.has_value()) may_return.insert(sent);
  }
}

void ChannelModel::leave(const std::string& lane) {
  if (--clients.at(lane) == 0) clients.erase(lane);
}

std::size_t ChannelModel::client_count() const {
  std::size_t sum = 0;
  for (const auto& [lane, count] : clients) sum += count;
  return sum;
}

bool ChannelModel::routes(const Sent& sent, const std::string& client_lane) const {
  if (sent.lane == client_lane) return true;
  if (clients.contains(sent.lane)) return false;
  return client_lane.empty() || (lanes_take_baseline && !clients.contains(""));
}

ChannelModel& TopicModel::ensure_channel(const std::string& name, const BrokerOptions& defaults) {
  const auto [channel, is_new] = channels_.try_emplace(name);
  if (is_new) {
    channel->second.mem_queue_size = defaults.mem_queue_size;
    if (is_ephemeral(name)) channel->second.overflow = Overflow::drop_newest;
    if (channels_.size() == 1 && !paused_) release_backlog();
  }
  return channel->second;
}

bool TopicModel::has_only_ephemeral_channels() const {
  return std::ranges::all_of(channels_, is_ephemeral, &Channels::value_type::first);
}

bool TopicModel::is_logged() const {
  return level() != Durability::spill && (is_holding() || !has_only_ephemeral_channels()) &&
         std::ranges::all_of(channels_, &ChannelModel::spills, &Channels::value_type::second);
}

void TopicModel::note_volatile_channels() {
  for (auto& [name, channel] : channels_) {
    channel.was_volatile |= !channel.spills && durability == Durability::spill;
  }
}

void TopicModel::release_backlog() {
  for (auto& [name, channel] : channels_) {
    if (has_only_ephemeral_channels()) {
      channel.inherited.merge(backlog_.messages());
      channel.let_scheduled_return();
    }
    channel.ledger.add_all(backlog_);
  }
  if (has_only_ephemeral_channels()) backlog_.note_all_gone();  // Creating one stores nothing.
  backlog_.clear();
}

void TopicModel::empty_channel(const std::string& name) {
  Ledger& ledger = channels_.at(name).ledger;
  for (const Sent* const sent : channels_.at(name).inherited) backlog_.note_gone(*sent);
  ledger.clear();
  ledger.checkpoint();
  forget_unowed();
}

void TopicModel::delete_channel(const std::string& name, const Now& now) {
  const auto removed = channels_.extract(name);
  const ChannelModel& channel = removed.mapped();
  if (channels_.empty()) backlog_.take_back(channel.ledger, channel.inherited, now);
  // Of a message that a rewind has brought again, only the inherited copy returns.
  if (channel.was_rewound)
    backlog_.doubt([&](const Sent& sent) { return channel.inherited.contains(&sent); });
  for (const Sent* const sent : channel.ledger.messages()) {
    const bool may_return =
        channel.may_be_stuck_on_log || channel.may_return.contains(sent) ||
        (sent->due.has_value() && !channel.inherited.empty() && !channel.inherited.contains(sent));
    if (channels_.empty() && may_return) backlog_.add_ghost(*sent);
    if (channels_.empty() && !sent->key.empty()) maybe_pending_.insert(sent);
    // After a crash, an heir's scheduled messages cannot be told from those that it inherited.
    if (has_only_ephemeral_channels() && sent->due.has_value()) backlog_.note_gone(*sent);
  }
  forget_unowed();
}

void TopicModel::set_paused(bool paused) {
  const bool was_holding = is_holding();
  paused_ = paused;
  if (was_holding && !is_holding()) release_backlog();
}

void TopicModel::empty() {
  if (!is_holding()) return;
  retention.doubt(backlog_.messages());
  backlog_.clear();
  backlog_.checkpoint();
  forget_unowed();
}

void TopicModel::forget_unowed() {
  std::erase_if(schedule_, [&](const Pending& pending) {
    bool owed = false;
    for_each_ledger([&](const Ledger& ledger) { owed = owed || ledger.owes(*pending.sent); });
    if (!owed && !pending.sent->key.empty()) maybe_pending_.insert(pending.sent);
    return !owed;
  });
}

void TopicModel::publish(const Sent& sent, const Now& now) {
  ++message_count;
  keys.add(sent, is_logged());
  retention.add(sent);
  if (const Sent* const replaced = pending_with(sent.key)) {
    if (sent.survives != Durability::synced) {
      for_each_ledger([&](Ledger& ledger) {
        if (!ledger.owes(*replaced)) return;
        ledger.note_gone(*replaced, sent.survives == Durability::spill ? Durability::written
                                                                       : Durability::synced);
      });
    }
  }
  if (!sent.key.empty()) cancel(sent.key);

  const bool scheduled = sent.due.has_value();
  if (scheduled) schedule_.push_back({&sent, now.monotonic + (*sent.due - now.wall)});
  for_each_recipient([&](Ledger& ledger) {
    ledger.add({.sent = &sent,
                .survives = sent.survives,
                .due_by = scheduled ? forever : now.monotonic,
                .was_delayed = scheduled});
  });
  if (!is_holding() && has_only_ephemeral_channels()) {
    backlog_.note_gone(sent);  // What is stored knows of no channel.
  }
}

void TopicModel::publish_perhaps(const Sent& sent) {
  if (!sent.key.empty()) cancel_perhaps(sent.key);
  for_each_recipient([&](Ledger& ledger) { ledger.add_ghost(sent); });
  backlog_.note_gone(sent);
  keys.add_perhaps(sent);
  retention.add_perhaps(sent);
}

void TopicModel::note_id(Sent& sent, MessageId id) {
  require(sent.id.value_or(id) == id, "message %d has changed its id", sent.serial);
  if (std::exchange(sent.id, id).has_value()) return;
  const auto [holder, is_new] = ids_.emplace(id, sent.serial);
  require(is_new, "messages %d and %d have one id", holder->second, sent.serial);
}

const Sent* TopicModel::pending_with(const std::string& key) const {
  if (key.empty()) return nullptr;
  const auto found = std::ranges::find_if(
      schedule_, [&](const Pending& pending) { return pending.sent->key == key; });
  return found != schedule_.end() ? found->sent : nullptr;
}

bool TopicModel::surely_has_key(const std::string& key) const {
  return pending_with(key) != nullptr;
}

bool TopicModel::may_have_key(const std::string& key) {
  std::erase_if(maybe_pending_, [&](const Sent* sent) {
    bool held = false;
    for_each_ledger(
        [&](const Ledger& ledger) { held = held || ledger.owes(*sent) || ledger.is_ghost(*sent); });
    return !held;
  });
  return surely_has_key(key) ||
         std::ranges::any_of(maybe_pending_, [&](const Sent* sent) { return sent->key == key; });
}

void TopicModel::cancel(const std::string& key) {
  const Sent* const sent = pending_with(key);
  if (sent == nullptr) return cancel_perhaps(key);
  for_each_ledger([&](Ledger& ledger) { ledger.cancel(*sent); });
  std::erase_if(schedule_, [&](const Pending& pending) { return pending.sent == sent; });
}

void TopicModel::cancel_perhaps(const std::string& key) {
  if (const Sent* const sent = pending_with(key)) {
    maybe_pending_.insert(sent);
    std::erase_if(schedule_, [&](const Pending& pending) { return pending.sent == sent; });
  }
  if (!may_have_key(key)) return;
  for_each_ledger([&](Ledger& ledger) {
    ledger.doubt(
        [&](const Sent& sent) { return sent.key == key && maybe_pending_.contains(&sent); });
  });
}

void TopicModel::fire_due(const Now& now, bool failing_disk) {
  if (failing_disk) backlog_.allow_for_copies(now);
  for (Pending& pending : schedule_) {
    const Sent& sent = *pending.sent;
    pending.came_due = pending.came_due ||
                       (sent.follows_wall ? sent.due <= now.wall : pending.due <= now.monotonic);
  }
  std::erase_if(schedule_, [&](const Pending& pending) {
    if (!pending.came_due) return false;
    const Sent& sent = *pending.sent;
    for_each_ledger([&](Ledger& ledger) { ledger.give_place(sent, now, failing_disk); });
    // In the backlog it stays pending, unless it expires there.
    const bool held = backlog_.owes(sent);
    if (held && !failing_disk && !sent.may_have_expired(now)) return false;
    if ((held || failing_disk) && !sent.key.empty()) maybe_pending_.insert(&sent);
    for_each_ledger([&](Ledger& ledger) { ledger.make_due(sent, now); });
    return true;
  });
}

bool TopicModel::has_heir() const {
  return std::ranges::any_of(channels_,
                             [](const auto& entry) { return !entry.second.inherited.empty(); });
}

void TopicModel::crash(Durability needed) {
  keys.crash(needed);
  retention.crash(needed);
  for (auto& [name, channel] : channels_) {
    if (!channel.inherited.empty()) channel.let_scheduled_return();
  }
  for_each_ledger([&](Ledger& ledger) {
    ledger.crash(needed);
    for (const Sent* const ghost : ledger.ghosts()) {
      if (!ghost->key.empty()) maybe_pending_.insert(ghost);
    }
  });
  forget_unowed();
}

void TopicModel::restart(const Now& now) {
  message_count = duplicate_count = 0;
  for (auto& [name, channel] : channels_) {
    if (!std::exchange(channel.was_volatile, false)) continue;
    keys.doubt(channel.ledger.messages());  // A close that discards one may free its key.
    channel.ledger.doubt([](const Sent&) { return true; });
  }
  note_volatile_channels();
  for (auto next = channels_.begin(); next != channels_.end();) {
    if (const std::string name = (next++)->first; is_ephemeral(name)) delete_channel(name, now);
  }
  forget_unowed();
  for (auto& [name, channel] : channels_) {
    channel.counts = {};
    channel.passed_over.clear();
  }
  for_each_ledger([&](Ledger& ledger) { ledger.restart(now); });
  for (Pending& pending : schedule_) {
    pending = {pending.sent, now.monotonic + (pending.sent->due.value_or(now.wall) - now.wall)};
  }
}

}  // namespace innsq::simulation
