// The waiting messages of one lane in one channel: those in memory, then those in the lane's log.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>

#include "innsq/stats.h"
#include "queue/context.h"
#include "queue/memory_queue.h"
#include "store/log_cursor.h"

namespace innsq::internal {

class Channel;
class Peek;

// A channel's options, resolved. Changed only with the topic frozen and the channel locked.
struct QueuePolicy {
  Load limit{};
  Overflow overflow = Overflow::reject;
  bool spills = false;
  Journal* journal = nullptr;  // Null for a channel that does not survive a restart.
  OwnerId owner = 0;
};

// What a sweep for expired messages found.
struct Sweep {
  Time now;
  Time next_expiry = kNeverExpires;
  std::uint64_t visited = 0;  // Also those whose bodies are stored: it sets the rest that follows.

  [[nodiscard]] bool expires(Time expiry) {
    ++visited;
    if (expiry > now) next_expiry = std::min(next_expiry, expiry);
    return expiry <= now;
  }
};

class LaneQueue {
 public:
  using Line = MemoryQueue::Line;

  struct Counts {
    std::uint64_t arrived = 0;  // But for those that inlets count.
    std::uint64_t recovered = 0;
    std::uint64_t finished = 0;  // But for those that open clients count.
    std::uint64_t requeued = 0;
    std::uint64_t timed_out = 0;
    std::uint64_t delayed = 0;    // Requeued, and not yet due.
    std::uint64_t scheduled = 0;  // In the topic's schedule.
    std::uint64_t clients = 0;
    DropCounts drops{};
  };

  LaneQueue(Channel& channel, TopicContext& topic, const QueuePolicy& policy, LaneIndex index,
            std::shared_ptr<const Origin> origin, MessageLog* log);

  [[nodiscard]] Channel& channel() const { return channel_; }
  [[nodiscard]] LaneIndex index() const { return index_; }
  [[nodiscard]] const std::string& lane() const { return origin_->lane; }

  // For a publisher, under its own lock.
  [[nodiscard]] const QueuePolicy& policy() const { return policy_; }
  [[nodiscard]] MemoryQueue& memory() { return memory_; }
  [[nodiscard]] const MemoryQueue& memory() const { return memory_; }
  [[nodiscard]] bool fits(Load more) { return memory_.fits(more, policy_.limit); }
  // New messages reach it through the log, and not through memory.
  [[nodiscard]] bool on_log() const { return reader_ != nullptr; }
  [[nodiscard]] bool has_read_all() const { return passed_sequence_.get() >= log_->end_sequence(); }
  [[nodiscard]] std::uint64_t bytes_behind() const;
  [[nodiscard]] std::uint64_t journaled_bytes() const { return account_ ? account_->bytes() : 0; }
  // The quota's measure.
  [[nodiscard]] std::uint64_t stored_bytes() const {
    return journaled_bytes() + (on_log() ? bytes_behind() : 0);
  }
  // A client waits for this queue. Sequentially consistent, against the counts of messages.
  [[nodiscard]] bool is_wanted() const { return wanted_.load(); }

  // The rest needs the channel's lock.
  void set_wanted(bool wanted) { wanted_.store(wanted); }
  [[nodiscard]] Counts& counts() { return counts_; }
  [[nodiscard]] const LogCursor* cursor() const { return on_log() ? &reader_->cursor : nullptr; }
  [[nodiscard]] std::uint64_t depth() const;
  [[nodiscard]] Time oldest_timestamp();
  void peek(Peek& peek);

  [[nodiscard]] bool has_work();
  // The next message, with its body. Passes over and counts what is expired or damaged.
  [[nodiscard, gnu::always_inline]] bool take(Envelope& out) {
    if (!memory_.has_retries() && memory_.bodiless() == 0) [[likely]] {
      const Envelope* const head = memory_.head(Line::fresh);
      if (head != nullptr && head->record != nullptr && head->record->extras().empty()) {
        out = memory_.pop(Line::fresh);
        return true;
      }
    }
    return take_slowly(out);
  }

  // Adds a message that no limit may refuse; past the limit only its ticket may stay in memory.
  void add(Line line, Envelope envelope);
  // The same, for one that is new to this channel, and so falls under a policy that drops.
  void admit(Line line, Envelope envelope);
  // Gives it a journal entry, or brings the one it has up to date. Needs a policy with a journal.
  [[nodiscard]] Ticket journal(const Record& record, std::uint32_t attempts, Ticket ticket,
                               Time due = JournalEntry::kReady);
  void adopt(Ticket ticket, const MessageView& message);  // A recovered entry is its own.
  void drop(Ticket ticket, DropCause cause);

  void drop_oldest_over_limit();
  void drop_oldest_over_quota(std::uint64_t quota);
  void drop_all(DropCause cause);
  void expire(Sweep& sweep);
  void look_at_front_soon();  // Its first stored message may be one that no sweep has seen.
  void look_at_front();       // If that was asked for: arms a sweep for when that one expires.
  void journal_all();         // And removes them from memory.
  void retry_reads() { read_failed_ = awaits_journal_ = false; }

  // With the topic frozen too.
  void attach(StoredCursor place);
  void attach_as_stored(StoredCursor place);  // Asks for no checkpoint.
  void detach();
  void skip(const Range& range);
  // Moves its unread messages to memory, then detaches. Drops those past the limit, or else leaves
  // their bodies in the journal. If the backend fails, it stays on the log, like a queue that
  // spills, and asks for a checkpoint, which resumes the pour.
  void pour(bool drop_past_limit);
  [[nodiscard]] bool is_pouring() const { return on_log() && !policy_.spills; }
  void resume_pour();

 private:
  struct Reader {
    Reader(LogCursor start, std::shared_ptr<const Origin> origin)
        : cursor(std::move(start)), writer(std::move(origin)) {}
    LogCursor cursor;
    ChunkWriter writer;
  };

  // Watched: a sweep has left stored messages unread, which may expire before it comes again.
  enum class Front : std::uint8_t { unwatched, watched, moved };

  // The timestamp of a line's head whose body is in the journal, and when that was read.
  struct KnownHead {
    std::optional<std::uint64_t> departures;
    Time timestamp;
  };

  [[nodiscard]] Time stored_head_timestamp(Line line, Ticket ticket);
  [[nodiscard]] Ticket put(Ticket ticket, JournalEntry entry);  // Fills in its owner and lane.
  [[nodiscard]] bool take_slowly(Envelope& out);
  [[nodiscard]] bool take_any(Envelope& out);
  [[nodiscard]] bool take_from(Line line, Envelope& out);
  [[nodiscard]] RecordRef load_head(Line line);
  [[nodiscard]] bool may_read_log();
  [[nodiscard]] const MessageView* peek_log();
  void pop_log();
  void pour_what_can_be_read();
  void expire_stored(Sweep& sweep);
  void note_front_moves() {
    if (front_ == Front::watched) [[unlikely]] {
      look_at_front_soon();
    }
  }
  void count_drops(DropCause cause, std::uint64_t count = 1);
  void publish_place();
  void note_progress();
  void note_failed_read();

  Channel& channel_;
  TopicContext& topic_;
  const QueuePolicy& policy_;
  const std::shared_ptr<const Origin> origin_;
  MessageLog* const log_;
  const std::shared_ptr<JournalAccount> account_;  // Null without a journal.
  std::unique_ptr<Reader> reader_;
  const LaneIndex index_;
  std::atomic<bool> wanted_{false};

  MemoryQueue memory_;
  Counts counts_;
  Front front_ = Front::unwatched;
  bool retry_goes_next_ = false;
  bool read_failed_ = false;             // It leaves the backend alone until retry_reads.
  bool awaits_journal_ = false;          // As may_read_log last found, until retry_reads.
  std::uint64_t pour_keeps_before_ = 0;  // A sequence.
  Counter passed_sequence_;
  Counter passed_bytes_;
  std::array<KnownHead, 2> known_heads_{};  // By Line.
};

}  // namespace innsq::internal
