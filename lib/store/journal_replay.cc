// Reading a journal back.
#include <absl/strings/str_format.h>

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "store/journal.h"

namespace innsq::internal {
namespace {

constexpr std::size_t kReadBytes = std::size_t{256} << 10U;

struct Gap {
  JournalCount from;
  JournalCount to;
};

std::uint64_t missing(std::span<const Gap> gaps, JournalCount floor,
                      std::uint64_t JournalCount::*unit) {
  std::uint64_t total = 0;
  for (const Gap& gap : gaps) {
    const std::uint64_t from = std::max(gap.from.*unit, floor.*unit);
    total += std::max(gap.to.*unit, from) - from;
  }
  return total;
}

// No later block tells what it held, or whether it was ever accepted.
absl::Status warn_of_torn_end(const LogFile& file, Position reached) {
  const auto torn = file.store().is_damaged(file.name(), reached);
  if (!torn.value_or(false)) return torn.status();
  file.store().log()(LogLevel::warning,
                     absl::StrFormat("log %s ends in a torn or damaged record, which is left out; "
                                     "unless a crash came before, changes or messages may be lost",
                                     quote(file.name())));
  return absl::OkStatus();
}

}  // namespace

absl::Status Journal::scan(Position from, Position to, BlockVisitor visit,
                           absl::FunctionRef<absl::Status()> after_each_read) {
  // Copied out first: a visitor takes locks under which the backend is called.
  std::vector<std::pair<Backend::Extent, std::string>> blocks;
  const auto keep = [&](Backend::Extent extent, std::string_view block) {
    if (extent.begin < to) blocks.emplace_back(extent, block);
  };
  for (Position at = from; at < to; blocks.clear()) {
    const auto next = file_->store().read(file_->name(), at, kReadBytes, keep);
    if (!next.ok()) return next.status();
    for (const auto& [extent, block] : blocks) visit(extent, block);
    INNSQ_RETURN_IF_ERROR(after_each_read());
    if (std::exchange(at, *next) == *next) break;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::uint64_t> Journal::replay(absl::FunctionRef<void(std::string_view)> on_state) {
  const auto end = file_->store().end(file_->name());
  if (!end.ok()) return end.status();
  end_ = *end;
  file_->set_found();

  Position reached = 0;
  absl::Status readable;
  std::vector<Gap> gaps;
  const auto apply_block = [&](Backend::Extent extent, std::string_view block) {
    reached = extent.end;
    file_->store().reserve().note_stored(block.size());
    std::uint64_t entries = 0;
    const auto before = visit_block(block, [&](const JournalOp& op) {
      if (op.kind == JournalOp::Kind::put) {
        ++entries;
        table_.place(op.ticket, extent.begin, static_cast<std::uint32_t>(op.bytes.size()));
      } else if (op.kind == JournalOp::Kind::drop) {
        table_.free(op.ticket);
      } else {
        if (op.floor.position != floor_.position) state_bytes_ = op.bytes.size();  // A compaction.
        if (op.floor.position <= extent.begin) floor_ = op.floor;
        doubtful_from_ = extent.begin;
        on_state(op.bytes);
      }
    });
    if (!before.has_value()) {
      readable = absl::FailedPreconditionError(absl::StrFormat(
          "log %s has format %d, and this innsq reads format %d; use a newer one",
          quote(file_->name()), static_cast<std::uint8_t>(block.front()), kJournalVersion));
      return;
    }
    if (before->blocks > count_.blocks) gaps.push_back({count_, *before});
    count_ = {before->blocks + 1, before->entries + entries};
  };
  INNSQ_RETURN_IF_ERROR(scan(0, end_, apply_block, [&] { return readable; }));
  INNSQ_RETURN_IF_ERROR(warn_of_torn_end(*file_, reached));

  const std::uint64_t lost_blocks = missing(gaps, floor_.count, &JournalCount::blocks);
  const std::uint64_t lost_entries = missing(gaps, floor_.count, &JournalCount::entries);
  if (lost_blocks > 0) {
    in_doubt_ = true;
    file_->store().log()(
        LogLevel::error,
        absl::StrFormat("log %s is damaged: %d records are lost, which held %d messages",
                        quote(file_->name()), lost_blocks, lost_entries));
  }
  return lost_entries;
}

void Journal::repeat_drops(std::string_view block, std::set<Ticket>& replacements) {
  bool has_drop = false;
  visit_block(block, [&](const JournalOp& op) {
    if (op.kind == JournalOp::Kind::put && has_drop) replacements.insert(op.ticket);
    if (op.kind != JournalOp::Kind::drop) return;
    has_drop = true;
    if (!table_.is_taken(op.ticket)) drop_at_next_commit(op.ticket);
  });
}

absl::Status Journal::visit_recovered(EntryVisitor visit) {
  std::set<Ticket> replacements;  // Each must reach the disk with the drop that is repeated.
  const auto visit_live = [&](Backend::Extent extent, std::string_view block) {
    const bool above_floor = extent.begin >= floor_.position;
    if (above_floor) bytes_since_floor_ += block.size();
    if (extent.begin >= doubtful_from_) repeat_drops(block, replacements);
    std::set<Ticket> seen;
    visit_block(block, [&](const JournalOp& op) {
      if (op.kind != JournalOp::Kind::put || table_.position(op.ticket) != extent.begin) return;
      if (!seen.insert(op.ticket).second) return;
      const auto entry = decode_entry(op.bytes);
      if (!above_floor || !entry.has_value()) return table_.free(op.ticket);
      next_order_ = std::max(next_order_, entry->order + 1);
      if (replacements.contains(op.ticket))
        add_pending(op.ticket, {std::string(op.bytes), entry->owner});
      visit(op.ticket, *entry);
    });
  };
  return scan(0, end_, visit_live, absl::OkStatus);
}

}  // namespace innsq::internal
