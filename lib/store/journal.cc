#include "store/journal.h"

#include <absl/strings/str_format.h>

#include <utility>

#include "base/errors.h"

namespace innsq::internal {
namespace {

constexpr std::size_t kJournalBlockBytes = std::size_t{16}
                                           << 10U;  // Loading an entry reads its block.

std::uint32_t size_of(std::string_view bytes) { return static_cast<std::uint32_t>(bytes.size()); }

}  // namespace

Ticket Journal::put(Ticket ticket, JournalEntry entry,
                    const std::shared_ptr<JournalAccount>& account) {
  const std::lock_guard lock(mutex_);
  if (ticket == kNoTicket) {
    ticket = table_.take();
  } else if (account != nullptr && account->is_clogged() && !pending_.contains(ticket)) {
    return ticket;  // Or retries would move the whole journal into memory.
  }
  entry.order = next_order_++;
  add_pending(ticket, {encode(entry), entry.owner});
  if (account != nullptr) accounts_.charge(ticket, account, stored_size(entry.message));
  accounts_.set_unwritten(ticket, true);
  // After a failure the entries wait in memory for the next commit.
  if (pending_bytes_ >= kMostPendingBytes && !write_failed_) write_pending().IgnoreError();
  return ticket;
}

void Journal::charge(Ticket ticket, const std::shared_ptr<JournalAccount>& account,
                     std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  accounts_.charge(ticket, account, bytes);
}

void Journal::add_pending(Ticket ticket, Pending entry) {
  Pending& pending = pending_[ticket];
  pending_bytes_ += entry.bytes.size() - pending.bytes.size();
  pending = std::move(entry);
}

void Journal::forget(Ticket ticket) {
  accounts_.release(ticket);
  if (const auto pending = pending_.extract(ticket))
    pending_bytes_ -= pending.mapped().bytes.size();
}

void Journal::forget_copies() {
  std::erase_if(pending_, [&](const auto& entry) {
    const bool is_copy = !entry.second.owner.has_value();
    if (is_copy) pending_bytes_ -= entry.second.bytes.size();
    return is_copy;
  });
}

void Journal::drop(Ticket ticket) {
  const std::lock_guard lock(mutex_);
  forget(ticket);
  if (table_.is_placed(ticket)) {
    drop_at_next_commit(ticket);
  } else {
    table_.free(ticket);
  }
}

void Journal::drop_at_next_commit(Ticket ticket) {
  table_.place(ticket, TicketTable::kNowhere, 0);
  dropped_.push_back(ticket);
}

absl::StatusOr<Position> Journal::append(std::string_view block, std::size_t entries) {
  const auto extent = file_->append(block);
  write_failed_ = !extent.ok();
  if (write_failed_) return extent.status();
  end_ = extent->end;
  ++count_.blocks;
  count_.entries += entries;
  bytes_since_floor_ += block.size();
  return extent->begin;
}

absl::Status Journal::write_pending(std::optional<OwnerId> but_for) {
  std::vector<decltype(pending_)::iterator> entries;
  for (auto next = pending_.begin(); next != pending_.end(); entries.clear()) {
    std::string block = begin_block(count_);
    for (; next != pending_.end() && block.size() < kJournalBlockBytes; ++next) {
      if (but_for.has_value() && next->second.owner == but_for) continue;
      put_op(block, {JournalOp::Kind::put, next->first, next->second.bytes});
      entries.push_back(next);
    }
    if (entries.empty()) break;
    const auto position = append(block, entries.size());
    if (!position.ok()) return position.status();
    for (const auto entry : entries) {
      table_.place(entry->first, *position, size_of(entry->second.bytes));
      accounts_.set_unwritten(entry->first, false);
      pending_bytes_ -= entry->second.bytes.size();
      pending_.erase(entry);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<SyncPoint> Journal::write_through(std::span<const JournalEntry> entries,
                                                 Ticket replaced, std::span<Ticket> tickets) {
  const std::lock_guard lock(mutex_);
  std::string block = begin_block(count_);
  if (replaced != kNoTicket) put_op(block, {JournalOp::Kind::drop, replaced});
  std::vector<std::string> encoded;
  encoded.reserve(entries.size());
  for (JournalEntry entry : entries) {
    entry.order = next_order_++;
    const Ticket ticket = tickets[encoded.size()] = table_.take();
    put_op(block, {JournalOp::Kind::put, ticket, encoded.emplace_back(encode(entry))});
  }

  const auto position = append(block, entries.size());
  if (!position.ok()) {
    for (const Ticket ticket : tickets) table_.free(ticket);
    return position.status();
  }
  for (std::size_t i = 0; i < tickets.size(); ++i) {
    table_.place(tickets[i], *position, size_of(encoded[i]));
    // Written again in small blocks, or loading each entry of a large batch would read it all.
    if (tickets.size() > 1 && block.size() > 4 * kJournalBlockBytes) {
      add_pending(tickets[i], {std::move(encoded[i]), std::nullopt});
    }
  }
  if (replaced != kNoTicket) {
    forget(replaced);
    table_.free(replaced);
    ++direct_drops_;
  }
  if (pending_bytes_ >= kMostPendingBytes) write_pending().IgnoreError();
  return file_->sync_point();
}

absl::Status Journal::load(Ticket ticket, absl::FunctionRef<void(const JournalEntry&)> visit) {
  const std::lock_guard lock(mutex_);
  std::optional<JournalEntry> entry;
  if (const auto pending = pending_.find(ticket); pending != pending_.end()) {
    entry = decode_entry(pending->second.bytes);
  } else {
    const Position position = table_.position(ticket);
    const std::string* cached = cache_.find(position);
    if (cached == nullptr) {
      std::string found;
      const auto keep = [&](Backend::Extent extent, std::string_view block) {
        if (extent.begin == position) found = block;
      };
      INNSQ_RETURN_IF_ERROR(file_->store().read(file_->name(), position, 1, keep).status());
      cached = &cache_.add(position, std::move(found));
    }
    visit_block(*cached, [&](const JournalOp& op) {
      if (op.kind == JournalOp::Kind::put && op.ticket == ticket) entry = decode_entry(op.bytes);
    });
  }
  if (!entry.has_value()) {
    const std::string line =
        absl::StrFormat("log %s is damaged: a message is lost", quote(file_->name()));
    file_->store().log()(LogLevel::error, line);
    return absl::DataLossError(line);
  }
  visit(*entry);
  return absl::OkStatus();
}

absl::Status Journal::commit(const Commit& commit) {
  std::unique_lock lock(mutex_);
  // Taken first: a drop may rely on entries put before it, as when a scheduled message fires.
  std::vector<Ticket> dropped = std::exchange(dropped_, {});
  lock.unlock();
  // What was dropped before a compaction lies below its floor.
  absl::Status committed = write_commit(commit, commit.compact ? std::span<Ticket>() : dropped);
  lock.lock();
  if (!committed.ok()) {
    dropped_.insert(dropped_.end(), dropped.begin(), dropped.end());
    forget_copies();  // Or on a full disk they would stand in the way of secure_entries.
    return committed;
  }
  for (const Ticket ticket : dropped) table_.free(ticket);
  for (const Ticket ticket : commit.drops) {
    forget(ticket);
    table_.free(ticket);
  }
  if (table_.placed_bytes() == 0) cache_ = {};
  const Position floor = floor_.position;
  lock.unlock();
  file_->trim(floor);
  return committed;
}

std::uint64_t Journal::room_for(const Commit& commit) {
  constexpr std::uint64_t kDropBytes = 1 + sizeof(Ticket);
  constexpr std::uint64_t kHeaderBytes = 256;
  const std::lock_guard lock(mutex_);
  std::uint64_t entries = commit.compact ? table_.placed_bytes() : 0;
  for (const auto& [ticket, entry] : pending_) {
    if (!commit.disowned.has_value() || entry.owner != commit.disowned)
      entries += entry.bytes.size();
  }
  const std::uint64_t drops = commit.drops.size() + (commit.compact ? 0 : dropped_.size());
  // A fifth covers the framing of even the smallest entries.
  return entries + entries / 5 + 2 * (kHeaderBytes + commit.state.size() + drops * kDropBytes);
}

absl::Status Journal::sync_without_doubt(std::uint64_t failed_syncs) {
  INNSQ_RETURN_IF_ERROR(file_->sync_new());
  if (file_->failed_syncs() == failed_syncs) return absl::OkStatus();
  return absl::UnavailableError("a sync of the topic's journal has just failed; try again");
}

absl::Status Journal::write_commit(const Commit& commit, std::span<const Ticket> dropped) {
  const std::uint64_t failed_syncs = commit.compact ? file_->failed_syncs() : failed_syncs_mended_;
  std::unique_lock lock(mutex_);
  const JournalFloor floor = commit.compact ? JournalFloor{end_, count_} : floor_;
  const std::uint64_t bytes_before_floor = commit.compact ? bytes_since_floor_ : 0;
  if (commit.compact) {
    lock.unlock();
    INNSQ_RETURN_IF_ERROR(copy_live_entries(floor.position, bytes_before_floor));
    lock.lock();
  }
  INNSQ_RETURN_IF_ERROR(write_pending(commit.disowned));
  std::uint64_t synced_drops = direct_drops_;
  lock.unlock();
  // A sync of its own, since power loss may keep a later write and lose an earlier one.
  INNSQ_RETURN_IF_ERROR(sync_without_doubt(failed_syncs));
  if (commit.state.empty() && dropped.empty() && commit.drops.empty()) return absl::OkStatus();

  std::string ops;
  if (!commit.state.empty()) put_op(ops, {JournalOp::Kind::state, kNoTicket, commit.state, floor});
  for (const Ticket ticket : dropped) put_op(ops, {JournalOp::Kind::drop, ticket});
  for (const Ticket ticket : commit.drops) put_op(ops, {JournalOp::Kind::drop, ticket});
  lock.lock();
  // Drops that came during that sync need another, with the mutex held so that no more come.
  if (std::exchange(synced_drops, direct_drops_) != direct_drops_) {
    INNSQ_RETURN_IF_ERROR(sync_without_doubt(failed_syncs));
  }
  INNSQ_RETURN_IF_ERROR(append(begin_block(count_) + ops, 0).status());
  const bool was_in_doubt = std::exchange(in_doubt_, true);  // It may be read back, or not.
  if (commit.twice) {
    // Doubt would call for a compaction, which may need far more room than this.
    const Reserve::Claim claim(file_->store().reserve(), ops.size() + Reserve::kBytesForFreeing);
    INNSQ_RETURN_IF_ERROR(append(begin_block(count_) + ops, 0).status());
  }
  const SyncPoint written = file_->sync_point();
  lock.unlock();
  INNSQ_RETURN_IF_ERROR(written.wait());

  lock.lock();
  in_doubt_ = was_in_doubt && !commit.compact;
  floor_ = floor;
  bytes_since_floor_ -= bytes_before_floor;
  failed_syncs_mended_ = failed_syncs;
  if (!commit.state.empty()) direct_drops_vouched_ = synced_drops;
  if (commit.compact) {
    state_bytes_ = commit.state.size();
    bytes_last_voided_ = bytes_before_floor;
  }
  return absl::OkStatus();
}

absl::Status Journal::copy_live_entries(Position before, std::uint64_t written_bytes) {
  std::uint64_t found_bytes = 0;
  // The mutex is held for one block at a time, so publishes and answers go on meanwhile.
  const auto copy = [&](Backend::Extent extent, std::string_view block) {
    found_bytes += block.size();
    const std::lock_guard lock(mutex_);
    visit_block(block, [&](const JournalOp& op) {
      const bool live =
          op.kind == JournalOp::Kind::put && table_.position(op.ticket) == extent.begin;
      if (live && !pending_.contains(op.ticket))
        add_pending(op.ticket, {std::string(op.bytes), std::nullopt});
    });
  };
  INNSQ_RETURN_IF_ERROR(scan(floor_.position, before, copy, [&] {
    const std::lock_guard lock(mutex_);
    return write_pending();
  }));
  // Said now, since the hole will lie below the floor, where a restart does not look.
  if (found_bytes < written_bytes) {
    file_->store().log()(LogLevel::error,
                         absl::StrFormat("log %s is damaged: %d bytes are lost, which may have "
                                         "held messages",
                                         quote(file_->name()), written_bytes - found_bytes));
  }
  return absl::OkStatus();
}

bool Journal::must_compact() {
  const std::uint64_t failed_syncs = file_->failed_syncs();
  const std::lock_guard lock(mutex_);
  return in_doubt_ || failed_syncs != failed_syncs_mended_;
}

bool Journal::awaits_state() {
  const std::lock_guard lock(mutex_);
  return !dropped_.empty() || direct_drops_ != direct_drops_vouched_;
}

bool Journal::is_mostly_dead(std::uint64_t tolerated_bytes) {
  const std::lock_guard lock(mutex_);
  // A backend may keep what shares a file with the last compaction. Another one frees it cheaply.
  constexpr std::uint64_t kWorthAnother = std::uint64_t{256} << 10U;
  if (bytes_last_voided_ > 16 * (table_.placed_bytes() + state_bytes_) + kWorthAnother) return true;
  return bytes_since_floor_ > 2 * table_.placed_bytes() + 4 * state_bytes_ + tolerated_bytes;
}

std::size_t Journal::unwritten_bytes() {
  const std::lock_guard lock(mutex_);
  return pending_bytes_;
}

bool Journal::secure_entries() {
  {
    const std::lock_guard lock(mutex_);
    if (!write_pending().ok()) return false;
    if (table_.placed_bytes() == 0) return true;
  }
  return file_->sync_new().ok() && file_->failed_syncs() == failed_syncs_mended_;
}

}  // namespace innsq::internal
