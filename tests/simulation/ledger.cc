#include "simulation/ledger.h"

#include <algorithm>

#include "simulation/promise.h"

namespace innsq::simulation {

void Ledger::add_all(const Ledger& backlog) {
  waiting_.insert(backlog.waiting_.begin(), backlog.waiting_.end());
  ghosts_.insert(backlog.ghosts_.begin(), backlog.ghosts_.end());
  gone_.insert(gone_.end(), backlog.gone_.begin(), backlog.gone_.end());
  expiry_credits_ += backlog.expiry_credits_;
  other_credits_ += backlog.other_credits_;
  exact_ = exact_ && backlog.exact_;
}

std::set<const Sent*> Ledger::messages() const {
  std::set<const Sent*> all = ghosts_;
  for (const auto& [serial, copy] : waiting_) all.insert(copy.sent);
  return all;
}

void Ledger::take_back(const Ledger& heir, const std::set<const Sent*>& inherited, const Now& now) {
  for (auto [serial, copy] : heir.waiting_) {
    if (!inherited.contains(copy.sent)) continue;
    // One that was delivered has no requeue delay any more.
    if (std::exchange(copy.attempts, 0) > 0) copy.not_before = copy.due_by = {};
    add(copy);
  }
  for (const Sent* const ghost : heir.ghosts_) {
    if (inherited.contains(ghost)) add_ghost(*ghost);
  }
  gone_.insert(gone_.end(), heir.gone_.begin(), heir.gone_.end());
  exact_ = exact_ && heir.exact_;
  doubt([&](const Sent& sent) { return inherited.contains(&sent) && sent.may_have_expired(now); });
}

void Ledger::allow_for_copies(const Now& now) {
  const auto has_expired = [&](const auto& entry) {
    return entry.second.sent->may_have_expired(now);
  };
  if (std::ranges::any_of(waiting_, has_expired)) ghosts_ = messages();
}

void Ledger::clear() {
  waiting_.clear();
  ghosts_.clear();
  expiry_credits_ = other_credits_ = 0;
  exact_ = true;
}

Copy Ledger::take(const Sent& sent, std::uint32_t attempts, const Now& now) {
  require(sent.may_be_due(now), "message %d came before its due time", sent.serial);
  require(sent.expiry > now.wall, "message %d came after it expired", sent.serial);

  const auto [first, last] = waiting_.equal_range(sent.serial);
  auto found = last;
  for (auto copy = first; copy != last; ++copy) {
    if (copy->second.not_before > now.monotonic) continue;
    if (found == last || copy->second.due_by < found->second.due_by) found = copy;
  }
  if (is_ghost(sent)) {
    Copy copy{.sent = &sent, .was_delayed = true};
    if (found != last && found->second.due_by != forever) copy = waiting_.extract(found).mapped();
    copy.attempts = attempts;
    return copy;
  }
  require(first != last, "message %d came, but is settled, in flight or never was for this channel",
          sent.serial);
  require(found != last, "message %d came before the delay of its requeue", sent.serial);
  Copy copy = waiting_.extract(found).mapped();
  require(copy.due_by != forever, "message %d came while it was still scheduled", sent.serial);
  ++copy.attempts;
  require(copy.attempts == attempts, "message %d came as attempt %d instead of %d", sent.serial,
          attempts, copy.attempts);
  if (!sent.group.empty()) {
    note_order_in_group(copy);
  } else if (attempts == 1 && !sent.due.has_value()) {
    Serial& previous = last_of_producer_[{sent.producer, sent.lane, sent.priority}];
    require(previous <= sent.serial, "message %d came after %d of the same Producer", sent.serial,
            previous);
    previous = sent.serial;
  }
  return copy;
}

void Ledger::note_order_in_group(const Copy& delivered) {
  const Sent& sent = *delivered.sent;
  require(!delivered.is_overtaken, "message %d came after a later one of its group", sent.serial);
  const Serial place = sent.due.has_value() ? delivered.joins_after.value_or(0) : sent.serial;
  for (auto& [serial, copy] : waiting_) {
    if (!copy.sent->is_in_line_with(sent) || is_ghost(*copy.sent)) continue;
    const bool is_ahead =
        copy.sent->due.has_value() ? copy.joined_at < sent.published.monotonic : serial <= place;
    if (copy.attempts > 0 || is_ahead) copy.is_overtaken = true;
  }
}

bool Ledger::has(Filter which) const {
  return std::ranges::any_of(messages(), [&](const Sent* sent) { return which(*sent); });
}

bool Ledger::may_hold_back(const Sent& sent, const Now& now) const {
  const auto is_delayed = [&](const auto& entry) {
    const Copy& copy = entry.second;
    return copy.attempts > 0 && copy.due_by > now.monotonic && copy.sent->is_in_line_with(sent);
  };
  return std::ranges::any_of(waiting_, is_delayed) ||
         std::ranges::any_of(ghosts_,
                             [&](const Sent* ghost) { return ghost->is_in_line_with(sent); });
}

void Ledger::give_place(const Sent& sent, const Now& now, bool may_be_late) {
  const auto [first, last] = waiting_.equal_range(sent.serial);
  for (auto copy = first; copy != last; ++copy) {
    if (copy->second.joins_after.has_value()) continue;
    copy->second.joins_after = waiting_.rbegin()->first;
    if (!may_be_late) copy->second.joined_at = now.monotonic;
  }
}

void Ledger::make_due(const Sent& sent, const Now& now) {
  const auto [first, last] = waiting_.equal_range(sent.serial);
  for (auto copy = first; copy != last; ++copy) {
    if (copy->second.due_by == forever) copy->second.due_by = now.monotonic;
  }
}

void Ledger::cancel(const Sent& sent) {
  waiting_.erase(sent.serial);
  ghosts_.erase(&sent);
}

void Ledger::doubt(Filter which) {
  std::erase_if(waiting_, [&](const auto& entry) {
    if (!which(*entry.second.sent)) return false;
    add_ghost(*entry.second.sent);
    return true;
  });
}

void Ledger::note_gone(const Sent& sent, Durability lost_by) { gone_.emplace_back(&sent, lost_by); }

void Ledger::note_all_gone() {
  for (const auto& [serial, copy] : waiting_) note_gone(*copy.sent);
  for (const Sent* const ghost : ghosts_) note_gone(*ghost);
}

bool Ledger::has_due(Filter readable, const Now& now) const {
  return std::ranges::any_of(waiting_, [&](const auto& entry) {
    return entry.second.due_by <= now.monotonic && readable(*entry.second.sent);
  });
}

bool Ledger::may_all_be_dropped(const Now& now) const {
  const auto lasts = [&](const auto& entry) { return !entry.second.sent->may_have_expired(now); };
  return static_cast<std::uint64_t>(std::ranges::count_if(waiting_, lasts)) <= other_credits_;
}

void Ledger::write_off_due(Filter readable, const Now& now) {
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const Copy& copy = next->second;
    const bool is_missing = copy.due_by <= now.monotonic && readable(*copy.sent);
    if (is_missing) write_off(*copy.sent, now);
    next = is_missing ? waiting_.erase(next) : std::next(next);
  }
}

void Ledger::write_off(const Sent& sent, const Now& now) {
  const bool expired = expiry_credits_ > 0 && sent.may_have_expired(now);
  std::uint64_t& credits = expired ? expiry_credits_ : other_credits_;
  require(credits > 0, "message %d is due, but does not come and was not counted as dropped",
          sent.serial);
  --credits;
  note_gone(sent);
}

void Ledger::credit(const DropCounts& drops, Excuses excuses, const Now& now) {
  const auto more = [&](std::uint64_t DropCounts::*cause) {
    return drops.*cause - counted_.*cause;
  };
  require(more(&DropCounts::overflowed) == 0 || excuses.overflow,
          "messages overflowed where nothing may be dropped");
  require(more(&DropCounts::sampled) == 0 || excuses.sampling,
          "messages were left out, though no client samples");
  // Power loss may leave holes among the ghosts, but takes nothing that is owed.
  require(more(&DropCounts::damaged) == 0 || excuses.failing_disk || !exact_,
          "messages were counted as damaged on a sound disk");
  other_credits_ += more(&DropCounts::overflowed) + more(&DropCounts::sampled) +
                    (excuses.failing_disk ? more(&DropCounts::damaged) : 0);
  expiry_credits_ += more(&DropCounts::expired);
  if (more(&DropCounts::expired) > 0 && exact_) {
    const auto expirable = std::ranges::count_if(
        waiting_, [&](const auto& entry) { return entry.second.sent->may_have_expired(now); });
    require(more(&DropCounts::expired) <= static_cast<std::uint64_t>(expirable),
            "messages expired before their time");
  }
  counted_ = drops;
}

void Ledger::audit(std::uint64_t waiting, std::uint64_t in_flight, const DropCounts& drops,
                   Excuses excuses, const Now& now) {
  exact_ = exact_ && ghosts_.empty() && !excuses.change_repeated;
  credit(drops, excuses, now);
  const std::uint64_t credits = expiry_credits_ + other_credits_;
  require(exact_ ? waiting + credits == waiting_.size() : waiting + credits >= waiting_.size(),
          "%d messages wait and %d were dropped, but %d are owed", waiting, credits,
          waiting_.size());
  if (waiting > 0) return;
  for (const auto& [serial, copy] : std::exchange(waiting_, {})) write_off(*copy.sent, now);
  expiry_credits_ = other_credits_ = 0;
  if (in_flight > 0) return;
  note_all_gone();
  clear();
}

void Ledger::crash(Durability needed) {
  std::erase_if(gone_, [&](const auto& gone) {
    if (gone.second <= needed) add_ghost(*gone.first);
    return gone.second <= needed;
  });
  for (auto& [serial, copy] : waiting_) {
    add_ghost(*copy.sent);
    copy.not_before = {};
  }
  std::erase_if(waiting_, [&](const auto& entry) { return entry.second.survives < needed; });
  exact_ = false;
}

void Ledger::restart(const Now& now) {
  counted_ = {};
  allow_for_steps_back(now);
  for (auto& [serial, copy] : waiting_) {
    copy.not_before -= now.stepped_forward - copy.sent->published.stepped_forward;
    // After a rewind, the log's copy of a grouped message stands for its retry too.
    if (!copy.sent->group.empty() && is_ghost(*copy.sent)) copy.not_before = {};
  }
}

// A due time that is read back follows the wall clock.
void Ledger::allow_for_steps_back(const Now& now) {
  for (auto& [serial, copy] : waiting_) {
    if (!copy.was_delayed || copy.due_by == forever) continue;
    copy.due_by += now.stepped_back - copy.sent->published.stepped_back;
  }
}

// After a crash, a message that had come due may be back in the schedule, where it follows the
// wall clock again.
void Ledger::allow_for_step_back(Duration by, const Now& now) {
  for (auto& [serial, copy] : waiting_) {
    const bool read_back = copy.sent->published.restarts != now.restarts;
    if (read_back && copy.sent->follows_wall && copy.due_by != forever) copy.due_by += by;
  }
}

}  // namespace innsq::simulation
