#include "channel/groups.h"

#include <algorithm>

#include "channel/queue.h"

namespace innsq::internal {
namespace {

constexpr std::size_t kGroupsSearched = 1024;  // Those that have gone longest without a change.

Time first_timestamp(const Group& group) {
  if (group.state == Group::State::out) return group.out_timestamp;
  return group.parked.items.empty() ? Time::max() : group.parked.items.front().timestamp;
}

Group& pop(std::deque<Group*>& groups) {
  Group& first = *groups.front();
  groups.pop_front();
  return first;
}

}  // namespace

void Groups::configure(const QueuePolicy& policy) {
  const Lock lock(lock_);
  parking_.configure(policy);
}

void Groups::announce() {
  const bool has_ready = !ready_.empty() || can_load();
  if (has_ready != has_ready_.load()) has_ready_.store(has_ready);
  if (joiners_.empty() == has_joiners_.load()) has_joiners_.store(!joiners_.empty());
}

void Groups::let_out(Group& group, MessageId id, Time timestamp) {
  table_.set_busy(group, Group::State::out);
  group.out_id = id;
  group.out_timestamp = timestamp;
}

void Groups::line_up(Group& group) {
  if (group.parked.items.empty()) return table_.set_idle(group);
  table_.set_busy(group, Group::State::waiting);
  ready_.push_back(&group);
  announce();
}

[[gnu::flatten]] Groups::Passage Groups::admit(const Frame& frame,
                                               absl::FunctionRef<bool()> claim) {
  const std::string_view name = labels_of(frame.extras()).group;
  const Lock lock(lock_);
  if (!joiners_.empty()) [[unlikely]] {
    admit_joiners({frame.id()});
  }
  is_ready_next_.store(true, std::memory_order_relaxed);
  Group& group = table_.find_or_add(name);
  if (group.state == Group::State::idle) {
    if (!claim()) return table_.set_idle(group), Passage::lost;
    last_admitted_ = frame.id();
    let_out(group, frame.id(), frame.timestamp());
    return Passage::passed;
  }
  // It adds before it removes, so that a publisher never sees more room than there is.
  const auto place = parking_.add(group.parked, frame.envelope());
  if (!claim()) return parking_.remove(place), Passage::lost;
  last_admitted_ = frame.id();
  parking_.evict();
  return Passage::parked;
}

Parking::Row& Groups::add_joiner(Group& group, GroupPlace place) {
  ++group.joiners;
  return joiners_.emplace_hint(joiners_.end(), place, Joiner{&group})->second.row;
}

void Groups::join(const Envelope& envelope) {
  const Labels labels = labels_of(envelope.message.extras);
  const Lock lock(lock_);
  GroupPlace place =
      labels.joined.turn != 0 ? labels.joined : queue_.topic().next_place_in_channels();
  place.id = std::max(place.id, last_admitted_);
  ExtrasBuffer buffer;
  Envelope placed = envelope;
  if (place != labels.joined)
    placed.message.extras = with_place(placed.message.extras, place, buffer);
  placed.ticket = queue_.store(placed, false);
  parking_.add(add_joiner(table_.find_or_add(labels.group), place), placed);
  parking_.evict();
  announce();
}

void Groups::admit_joiners(GroupPlace before) {
  for (auto first = joiners_.begin(); first != joiners_.end() && first->first < before;
       first = joiners_.erase(first)) {
    Group& group = *first->second.group;
    Parking::move(first->second.row, group.parked);
    --group.joiners;
    if (group.state == Group::State::idle) line_up(group);
  }
  announce();
}

Ref<Segment> Groups::take() {
  Lock lock(lock_);
  if (!joiners_.empty()) {
    // Only those that were there before the look: a later one may follow a later publish.
    const GroupPlace last = joiners_.rbegin()->first;
    lock.unlock();
    const bool is_drained = !queue_.has_fresh();
    lock.lock();
    if (is_drained) admit_joiners({last.id, last.turn + 1});
  }
  is_ready_next_.store(false, std::memory_order_relaxed);
  Ref<Segment> taken;
  while (!taken && !ready_.empty()) {
    Group& group = pop(ready_);
    if (group.parked.items.empty()) {
      table_.set_idle(group);
    } else if (!group.parked.items.front().lone) {
      unloaded_.push_back(&group);
      if (can_load()) break;
    } else {
      Parking::Item item = parking_.remove(group.parked.items.begin());
      let_out(group, item.id, item.timestamp);
      const bool is_current = item.lone->first_frame().ticket() == item.ticket;
      taken =
          is_current ? std::move(item.lone) : Segment::lone(queue_.lane().origin, item.envelope());
    }
  }
  announce();
  return taken;
}

bool Groups::wants_load() {
  const Lock lock(lock_);
  return can_load();
}

void Groups::load() {
  if (queue_.topic().journal == nullptr) return;
  Journal& journal = *queue_.topic().journal;
  journal.write_behind();  // Or loading would move the whole journal into memory.
  Lock lock(lock_);
  if (!can_load()) return;
  parking_.evict();
  if (queue_.journal_headroom() == 0 && journal.wants_write()) return;  // The next call writes.
  Group& group = pop(unloaded_);
  std::list<Parking::Item>& items = group.parked.items;
  const Parking::Item wanted = items.empty() ? Parking::Item() : items.front();
  // If it has left meanwhile, its ticket may mean anything.
  const auto is_still_first = [&] { return !items.empty() && items.front().is_same_entry(wanted); };
  absl::Status read;
  if (is_still_first() && queue_.journal_headroom() == 0 && wanted.count > 1) {
    read = absl::UnavailableError("its messages could not be given entries");
  } else if (is_still_first()) {
    is_loading_ = true;
    announce();
    lock.unlock();
    read = journal.load(wanted.ticket, [&](const JournalEntry& entry) {
      const Lock filling(lock_);
      if (is_still_first()) parking_.fill(items.begin(), entry);
    });
    lock.lock();
    is_loading_ = false;
  }
  if (absl::IsDataLoss(read) && is_still_first()) parking_.drop(items.begin(), DropCause::damaged);
  const bool rests = !read.ok() && is_still_first();
  is_resting_ = rests;
  rests ? unloaded_.push_back(&group) : ready_.push_front(&group);
  is_ready_next_.store(true, std::memory_order_relaxed);
  announce();
  lock.unlock();
  if (rests) queue_.retry_reads_soon();
}

void Groups::merge_scraps() {
  std::vector<Parking::Item> scraps;
  Lock lock(lock_);
  const std::vector<std::string> names = parking_.take_scattered();
  for (const std::string& name : names) {
    if (Group* const group = table_.find(name)) Parking::list_scraps(group->parked, scraps);
  }
  lock.unlock();
  if (scraps.empty()) return;

  Journal& journal = *queue_.topic().journal;
  Parking::Contents contents;
  std::ranges::sort(scraps, {}, &Parking::Item::id);  // That is about their order in the journal.
  for (const Parking::Item& scrap : scraps) {
    const absl::Status read = journal.load(scrap.ticket, [&](const JournalEntry& entry) {
      std::string& stored = contents[{scrap.ticket, entry.message.id}];
      for_each_message(entry, [&](const MessageView& message) { put_message(stored, message); });
    });
    if (!read.ok() && !absl::IsNotFound(read)) break;  // It is logged, and they stay as they are.
  }
  for (const std::string& name : names) {
    journal.write_behind();
    const Lock merging(lock_);
    if (Group* const group = table_.find(name)) parking_.merge_scraps(group->parked, contents);
  }
}

void Groups::end_rest() {
  const Lock lock(lock_);
  is_resting_ = false;
  announce();
}

void Groups::note_stub(const Envelope& out) {
  const Lock lock(lock_);
  if (Group* const group = table_.find_out(out.message.id, out.message.extras)) {
    out_as_stubs_[out.message.id] = group;
  }
}

[[gnu::flatten]] bool Groups::release(MessageId id, std::string_view extras) {
  const Lock lock(lock_);
  Group* group = table_.find_out(id, extras);
  if (!out_as_stubs_.empty()) [[unlikely]] {
    if (const auto stub = out_as_stubs_.extract(id)) group = stub.mapped();
  }
  if (group == nullptr || !group->has_out(id)) return false;
  const bool has_more = !group->parked.items.empty() || !joiners_.empty();
  line_up(*group);
  return has_more;
}

bool Groups::is_jammed() {
  const Lock lock(lock_);
  // Joiners alone never jam it, since they wait for the log.
  return parking_.is_jammed() && table_.busy_count() > 0 && !queue_.is_heir();
}

bool Groups::has(std::string_view group) {
  const Lock lock(lock_);
  const Group* const found = table_.find(group);
  if (found == nullptr) return false;
  const auto joins_it = [&](const auto& entry) {
    return entry.second.group == found && entry.second.row.count > 0;
  };
  return found->state == Group::State::out || found->parked.count > 0 ||
         (found->joiners > 0 && std::ranges::any_of(joiners_, joins_it));
}

MessageId Groups::last_admitted() {
  const Lock lock(lock_);
  return last_admitted_;
}

bool Groups::is_out(std::string_view group) {
  const Lock lock(lock_);
  const Group* const found = table_.find(group);
  return found != nullptr && found->state == Group::State::out;
}

std::uint64_t Groups::count_held_up() {
  std::uint64_t count = 0;
  const Lock lock(lock_);
  for (const Group* group = table_.first_busy(); group != nullptr; group = group->later) {
    if (group->state == Group::State::out) count += group->parked.count;
  }
  for (const auto& [place, joiner] : joiners_) {
    if (joiner.group->state == Group::State::out) count += joiner.row.count;
  }
  return count;
}

Groups::Rewound Groups::rewind(MessageId first_unread) {
  Rewound rewound;
  std::vector<std::string> names;
  Lock lock(lock_);
  last_admitted_ = {};
  for (const Group* group = table_.first_busy(); group != nullptr; group = group->later) {
    if (group->parked.count > 0) names.push_back(group->name);
  }
  lock.unlock();
  for (const std::string& name : names) {
    while (const std::optional<Parking::Item> stored = rewind_row(name, first_unread, rewound)) {
      const absl::Status read = load_last(name, *stored);
      rewound.status.Update(read);
      if (!read.ok()) break;
    }
  }
  lock.lock();
  for (const auto& [place, joiner] : joiners_) {
    for (const Parking::Item& item : joiner.row.items) rewound.joiners.insert(item.id);
  }
  announce();
  return rewound;
}

// From its end, back to the last published message that the log will not bring again.
std::optional<Parking::Item> Groups::rewind_row(std::string_view name, MessageId first_unread,
                                                Rewound& rewound) {
  const Lock lock(lock_);
  Group* const group = table_.find(name);
  std::optional<Parking::Item> stored;
  while (group != nullptr && !group->parked.items.empty()) {
    const auto last = std::prev(group->parked.items.end());
    if (!last->lone) {
      stored = *last;
      break;
    }
    const GroupPlace place = place_in_group(last->id, last->lone->first_frame().extras());
    if (place.turn == 0 && place.id < first_unread) break;
    Parking::Item item = parking_.remove(last);
    if (place.turn != 0) {
      parking_.add(add_joiner(*group, place), std::move(item));
    } else {
      queue_.topic().drop_entry(item.ticket);
      ++rewound.removed;
    }
  }
  parking_.evict();
  return stored;
}

absl::Status Groups::load_last(std::string_view name, const Parking::Item& wanted) {
  // If it has left meanwhile, its ticket may mean anything.
  const auto if_still_last = [&](absl::FunctionRef<void(Parking::Place)> act) {
    const Lock lock(lock_);
    Group* const group = table_.find(name);
    if (group == nullptr || group->parked.items.empty()) return false;
    const auto last = std::prev(group->parked.items.end());
    return last->is_same_entry(wanted) && (act(last), true);
  };
  Journal& journal = *queue_.topic().journal;
  journal.write_behind();
  absl::Status read = journal.load(wanted.ticket, [&](const JournalEntry& entry) {
    if_still_last([&](Parking::Place last)
                      ABSL_NO_THREAD_SAFETY_ANALYSIS { parking_.fill(last, entry); });
  });
  const bool is_stuck = if_still_last([&](Parking::Place last) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (absl::IsDataLoss(read)) parking_.drop(last, DropCause::damaged);
  });
  return is_stuck && !absl::IsDataLoss(read) ? read : absl::OkStatus();
}

void Groups::journal() {
  const Lock lock(lock_);
  parking_.journal();
}

void Groups::for_each_row(absl::FunctionRef<bool(Parking::Row&)> visit, Rows rows) {
  for (Group* group = table_.first_busy(); group && rows != Rows::joiners; group = group->later) {
    if (!visit(group->parked)) return;
  }
  if (rows == Rows::groups) return;
  for (auto& [place, joiner] : joiners_) {
    if (!visit(joiner.row)) return;
  }
}

void Groups::expire(Sweep& sweep) {
  const Lock lock(lock_);
  if (!sweep.expires(parking_.first_expiry()) ||
      !sweep.looks_through(table_.busy_count() + in_memory().count + in_journal())) {
    return;
  }
  parking_.forget_expiries();
  for_each_row([&](Parking::Row& row)
                   ABSL_NO_THREAD_SAFETY_ANALYSIS { return parking_.expire(row, sweep), true; });
}

bool Groups::drop_if_older(Time timestamp, MessageId id) {
  const Lock lock(lock_);
  const std::optional<Parking::Place> oldest = parking_.oldest_in_memory();
  if (!oldest.has_value() || queue_.inherited((*oldest)->ticket) ||
      std::pair(timestamp, id) < std::pair((*oldest)->timestamp, (*oldest)->id)) {
    return false;
  }
  parking_.drop(*oldest, DropCause::overflowed);
  return true;
}

void Groups::drop_all(DropCause cause) {
  for (const Parking::Item& item : drain()) {
    queue_.topic().drop_entry(item.ticket);
    queue_.count_drops(cause, item.count);
  }
}

std::vector<Parking::Item> Groups::drain() {
  std::vector<Parking::Item> items;
  const Lock lock(lock_);
  for_each_row([&](Parking::Row& row) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    while (!row.items.empty()) items.push_back(parking_.remove(row.items.begin()));
    return true;
  });
  admit_joiners({MessageId{UINT64_MAX}, UINT64_MAX});
  while (!ready_.empty()) table_.set_idle(pop(ready_));
  while (!unloaded_.empty()) table_.set_idle(pop(unloaded_));
  announce();
  return items;
}

std::vector<Parking::Item> Groups::first_items(Rows rows, std::size_t count) {
  std::vector<Parking::Item> items;
  const Lock lock(lock_);
  if (in_memory().count + in_journal() == 0) return items;
  for_each_row(
      [&](const Parking::Row& row) {
        for (auto item = row.items.begin(); item != row.items.end() && count > 0; ++item) {
          items.push_back(*item);
          count -= std::min<std::size_t>(count, item->count);
        }
        return count > 0;
      },
      rows);
  return items;
}

Time Groups::oldest_timestamp() {
  Time oldest = Time::max();
  std::size_t left = kGroupsSearched;
  const Lock lock(lock_);
  for_each_row([&](const Parking::Row& row) {
    if (!row.items.empty()) oldest = std::min(oldest, row.items.front().timestamp);
    return --left > 0;
  });
  return oldest;
}

void Groups::add_stats(ChannelStats& stats) {
  const Time now = queue_.topic().broker->clock.wall();
  std::vector<std::pair<Time, const Group*>> found;
  const Lock lock(lock_);
  stats.group_count += table_.busy_count();
  for (const Group* group = table_.first_busy(); group != nullptr && found.size() < kGroupsSearched;
       group = group->later) {
    found.emplace_back(first_timestamp(*group), group);
  }
  std::ranges::stable_sort(found, {}, &std::pair<Time, const Group*>::first);
  found.resize(std::min(found.size(), kMostNamed));
  for (const auto& [timestamp, group] : found) {
    if (timestamp == Time::max()) break;
    stats.longest_waits.push_back(
        {group->name, group->parked.count + (group->state == Group::State::out ? 1 : 0),
         std::max(between(timestamp, now), Duration::zero())});
  }
  std::ranges::stable_sort(stats.longest_waits, std::greater(), &GroupStats::wait);
  stats.longest_waits.resize(std::min(stats.longest_waits.size(), kMostNamed));
}

void Groups::recover(std::string_view group, Parking::Item item, GroupPlace place,
                     bool has_yet_to_join) {
  const Lock lock(lock_);
  Group& own = table_.find_or_add(group);
  if (has_yet_to_join) {
    parking_.add(add_joiner(own, place), std::move(item));
    return announce();
  }
  parking_.add(own.parked, std::move(item));
  if (own.state == Group::State::idle) line_up(own);
}

bool Groups::recover_out(std::string_view group, const Parking::Item& item) {
  const Lock lock(lock_);
  Group& own = table_.find_or_add(group);
  if (own.state != Group::State::idle) return false;
  let_out(own, item.id, item.timestamp);
  out_as_stubs_[item.id] = &own;
  return true;
}

}  // namespace innsq::internal
