// A topic's journal: its state, and the messages that no cursor covers, in one order.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "store/block_cache.h"
#include "store/journal_accounts.h"
#include "store/journal_format.h"
#include "store/log_file.h"

namespace innsq::internal {

// put and drop are lazy: an entry that dies before the next commit is never written. Thread-safe,
// but for one commit at a time.
class Journal {
 public:
  using EntryVisitor = absl::FunctionRef<void(Ticket, const JournalEntry&)>;

  Journal(Store& store, std::string name)
      : file_(std::make_shared<LogFile>(store, std::move(name))) {}

  // Reads the journal and writes nothing. Calls `on_state` for each state record in turn, then
  // returns how many entries damage has taken. Before any other call.
  absl::StatusOr<std::uint64_t> replay(absl::FunctionRef<void(std::string_view)> on_state);
  // Visits the entries that replay found, in no order. The visitor may call drop.
  // The next commit repeats the drops that may be in the kernel's cache alone.
  absl::Status visit_recovered(EntryVisitor visit);

  // Stores an entry, in place of `ticket`'s unless that is kNoTicket. While the account is
  // clogged, an entry that is written stays as it is.
  [[nodiscard]] Ticket put(Ticket ticket, JournalEntry entry,
                           const std::shared_ptr<JournalAccount>& account = nullptr);
  // For an entry that has no account yet.
  void charge(Ticket ticket, const std::shared_ptr<JournalAccount>& account, std::size_t bytes);
  void drop(Ticket ticket);

  // Writes new entries and drops `replaced`, if any, at once: all or none. Fills `tickets`.
  absl::StatusOr<SyncPoint> write_through(std::span<const JournalEntry> entries, Ticket replaced,
                                          std::span<Ticket> tickets);

  // Calls `visit`, which must not call the journal. DataLoss, logged, if the entry is damaged.
  absl::Status load(Ticket ticket, absl::FunctionRef<void(const JournalEntry&)> visit);

  struct Commit {
    std::string_view state{};           // An encoded StateChange; empty if nothing changed.
    bool twice = false;                 // Nothing else could bring this state back after damage.
    bool compact = false;               // Needs a complete state.
    std::span<const Ticket> drops{};    // Take effect only if the commit succeeds.
    std::optional<OwnerId> disowned{};  // The state voids its entries, so they need no writing.
  };
  // Makes every entry durable, then the state and the drops, which may rely on those entries.
  absl::Status commit(const Commit& commit);
  [[nodiscard]] std::uint64_t room_for(const Commit& commit);  // At most, in bytes.

  [[nodiscard]] bool must_compact();  // Some of what it wrote is damaged or in doubt.
  [[nodiscard]] bool awaits_state();  // It has drops, which a state record should vouch for.
  [[nodiscard]] bool is_mostly_dead(std::uint64_t tolerated_bytes);
  [[nodiscard]] std::size_t unwritten_bytes();
  // In place of a commit that failed: tries to make the live entries durable, and no more.
  [[nodiscard]] bool secure_entries();

  [[nodiscard]] LogFile& file() const { return *file_; }

 private:
  using BlockVisitor = absl::FunctionRef<void(Backend::Extent, std::string_view)>;

  struct Pending {
    std::string bytes;
    std::optional<OwnerId> owner;  // Empty for a copy of an entry that is written.
  };

  // With the mutex held.
  absl::StatusOr<Position> append(std::string_view block, std::size_t entries);
  absl::Status write_pending(std::optional<OwnerId> but_for = std::nullopt);
  void add_pending(Ticket ticket, Pending entry);
  void forget(Ticket ticket);
  void forget_copies();
  void drop_at_next_commit(Ticket ticket);

  // Without it.
  absl::Status scan(Position from, Position to, BlockVisitor visit,
                    absl::FunctionRef<absl::Status()> after_each_read);
  void repeat_drops(std::string_view block, std::set<Ticket>& replacements);
  absl::Status copy_live_entries(Position before, std::uint64_t written_bytes);
  absl::Status sync_without_doubt(std::uint64_t failed_syncs);  // With the mutex or without.
  absl::Status write_commit(const Commit& commit, std::span<const Ticket> dropped);

  const std::shared_ptr<LogFile> file_;

  std::mutex mutex_;
  TicketTable table_;
  JournalAccounts accounts_;
  std::map<Ticket, Pending> pending_;  // Encoded entries, newer than what is written.
  std::size_t pending_bytes_ = 0;
  std::vector<Ticket> dropped_;  // Dead, but taken until a commit says so.
  std::uint64_t next_order_ = 0;

  Position end_ = 0;
  JournalCount count_;
  JournalFloor floor_;
  std::uint64_t bytes_since_floor_ = 0;
  std::uint64_t bytes_last_voided_ = 0;  // By the last compaction.
  std::uint64_t state_bytes_ = 0;        // Of the last complete state.
  bool write_failed_ = false;
  bool in_doubt_ = false;
  std::uint64_t failed_syncs_mended_ = 0;

  // A state record is written only once the drops before it are synced, and so vouches for them.
  Position doubtful_from_ = 0;      // The last one that replay found.
  std::uint64_t direct_drops_ = 0;  // By write_through.
  std::uint64_t direct_drops_vouched_ = 0;

  BlockCache cache_;
};

}  // namespace innsq::internal
