// The dedup keys that a topic has seen within its window.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <deque>
#include <memory>
#include <vector>

#include "channel/context.h"
#include "publish/publication.h"

namespace innsq::internal {

// A key is stored with its message, and before that can go it is copied to the journal, many keys
// in each entry. Thread-safe, in a CallScope. Only the journal's lock is taken under its mutex.
class DedupKeys {
 public:
  using Key = TopicStore::Key;
  static constexpr Duration kDefaultWindow = std::chrono::minutes(2);

  explicit DedupKeys(TopicContext& topic) : topic_(topic) {}
  void start(std::weak_ptr<void> owner) { owner_ = std::move(owner); }
  void set_window(Duration window);
  void add_stats(TopicStats& stats);

  // One publish at a time. check gives `untried` for a new key that has room, and `accepted` for a
  // duplicate, which then has the first one's id and sync.
  [[nodiscard, gnu::noinline]] Outcome check(Publication& publication);
  [[gnu::noinline]] void add(
      const Publication& publication);  // As it is accepted, so before the next stage.

  void forget(std::string_view key, MessageId id);  // Its message is cancelled, or lost.

  // A scheduled message has the only stored copy of its key, so these come before its entry goes.
  void note_due(const MessageView& message);
  void note_dropped(absl::FunctionRef<bool(MessageId)> was_dropped);
  // For a write that replaces it: the body of an entry that keeps its key, or else nothing; and
  // then that entry's ticket.
  [[nodiscard]] std::string list_of(std::string_view key, MessageId id);
  void note_listed(std::string_view key, MessageId id, Ticket ticket);

  // Under the disk mutex: the keys whose messages the next commit makes durable. A close takes
  // those of the messages in memory too.
  void stage(bool closes);
  void store_staged();  // Under the admin mutex, before that commit. It may wait for the disk.

  // While the broker opens; finish_recovery comes last.
  void recover_entry(Ticket ticket, std::string_view list);
  void recover_logged(std::vector<Key> keys);
  void recover_scheduled(const MessageView& message, bool is_dropped);
  void finish_recovery();

 private:
  // Where the only stored copy of a key is. `log` stands for any place that a commit may let go.
  enum class Home : std::uint8_t { nowhere, log, schedule, journal };
  struct Record : Key {
    Home home;
  };
  // Made on first use, so that other topics stay small.
  struct Table {
    explicit Table(const Clock& clock) : timer(clock.timers()) {}

    std::deque<Record> records;  // The oldest first. One that was freed has no key.
    std::size_t staged = 0;      // How many of them stage has seen.
    absl::flat_hash_map<std::string_view, Record*> by_key;
    std::deque<std::pair<Time, Ticket>> entries;  // Each with the time of its newest key.
    std::vector<Key> to_store;
    std::uint64_t bytes = 0;
    std::uint64_t duplicates = 0;
    Timer timer;
  };

  [[nodiscard]] Table& table() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  [[nodiscard]] Record* find(std::string_view key, MessageId id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void index(Record& record) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void free(Record& record) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void sweep_freed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void forget_expired() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void put(std::span<const Key> keys) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  TopicContext& topic_;
  std::weak_ptr<void> owner_;
  Mutex mutex_;
  Duration window_ ABSL_GUARDED_BY(mutex_) = kDefaultWindow;
  std::unique_ptr<Table> table_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace innsq::internal
