// The messages that wait in memory in one lane of a channel.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "base/counter.h"
#include "base/ring.h"
#include "base/spin_lock.h"
#include "queue/envelope.h"

namespace innsq::internal {

// Publishers add to it without a lock, each through its own sub-queue of a ConcurrentQueue. The
// reading side is under the channel's lock, and moves envelopes to a list many at a time.
class MemoryQueue {
 public:
  // One Producer's way in. Written under that Producer's lock.
  struct alignas(kCacheLine) Inlet {
    struct SubQueue;
    explicit Inlet(std::unique_ptr<SubQueue> own);
    ~Inlet();

    const std::unique_ptr<SubQueue> sub_queue;
    Counter arrived;
    Counter dropped;
    bool dropping = false;  // It has dropped since the queue was last empty.
  };

  // First deliveries in publish order; or requeued, timed-out and newly due messages.
  enum class Line : std::uint8_t { fresh, retry };

  MemoryQueue();
  ~MemoryQueue();

  // From any thread. Exact for one publisher.
  [[nodiscard]] Load load() const {
    const std::uint64_t released = released_.load();  // First, so the difference is not negative.
    return unpack(admitted_.load() - released);
  }
  [[nodiscard]] bool fits(Load more, Load limit) {
    // Relaxed: an old value only overstates the load, and spares a look at the reader's cache line.
    const std::uint64_t seen = released_seen_.load(std::memory_order_relaxed);
    if ((unpack(admitted_.load() - seen) + more).within(limit)) return true;
    released_seen_.store(released_.load(), std::memory_order_relaxed);
    return (load() + more).within(limit);
  }

  // Takes over one reference to each record, whose sum is `load`.
  void enqueue(Inlet& inlet, std::span<const Record* const> records, Load load);
  // The same in two steps, for one record. Readers may wait from the first until the second.
  void admit(Load load) { admitted_.fetch_add(pack(load)); }
  void enqueue_admitted(Inlet& inlet, const Record* record);

  // The rest needs the channel's lock.
  [[nodiscard]] Inlet& inlet(std::size_t seat);
  [[nodiscard]] std::span<const std::unique_ptr<Inlet>> inlets() const { return inlets_; }

  // Null when it is empty, and also while its only message is still being enqueued.
  [[nodiscard]] Envelope* head(Line line) {
    if (list(line).empty() && (line == Line::retry || pull() == 0)) return nullptr;
    return &list(line)[0];
  }
  // Waits for a message that is being enqueued, so null means empty.
  [[nodiscard]] Envelope* exact_head(Line line);
  [[nodiscard]] bool has_retries() const { return !retries_.empty(); }
  [[nodiscard]] bool has_fresh() const { return load().count > retries_.size(); }
  [[nodiscard]] std::uint64_t bodiless() const { return bodiless_; }
  // A number that changes whenever a message leaves. Relaxed: its writers hold the lock too.
  [[nodiscard]] std::uint64_t departures() const {
    return released_.load(std::memory_order_relaxed);
  }
  // The line, in order, with at least its first `count` messages.
  [[nodiscard]] const Ring<Envelope>& look_ahead(Line line, std::size_t count);
  // So many fresh messages from the front include the oldest of each Producer.
  [[nodiscard]] std::size_t round_length() const;

  // A lock lies between one body's use and the next, so their cache misses would come one by one.
  // Finishing a message therefore prefetches the body that is this many behind it.
  static constexpr std::size_t kPrefetchDistance = 4;
  [[nodiscard]] const Record* upcoming() const {  // Of the one last taken; null if none.
    return kPrefetchDistance <= fresh_.size() ? fresh_[kPrefetchDistance - 1].record.get()
                                              : nullptr;
  }

  // After head has given an envelope.
  Envelope pop(Line line) {
    Envelope envelope = list(line).pop();
    release(envelope);
    return envelope;
  }
  // How many, up to `most`, take_plain may look at. None while there is a requeue to take turns
  // with.
  [[nodiscard]] std::size_t count_fresh(std::size_t most) {
    if (has_retries() || head(Line::fresh) == nullptr) return 0;
    return std::min(most, fresh_.front_run().size());
  }
  // Takes messages for as long as they need no care, and returns how many: first deliveries that
  // are not stored and cannot expire. Calls take(record, upcoming) for each, which gets its
  // reference.
  template <class Take>
  std::size_t take_plain(std::size_t most, Take take) {
    const std::span<Envelope> run = fresh_.front_run();
    Load taken;
    for (; taken.count < most; ++taken.count) {
      Envelope& next = run[taken.count];
      if (next.ticket != kNoTicket || next.attempts != 0 || !next.record->extras().empty()) break;
      const std::size_t size = next.record->body().size();
      const std::size_t later = taken.count + kPrefetchDistance;
      taken.bytes += size;
      take(next.record.release(),
           later < run.size() && size > kCacheLine ? run[later].record.get() : nullptr);
    }
    fresh_.drop(taken.count);
    release(taken);
    return taken.count;
  }
  void push(Line line, Envelope envelope);  // Behind all that the line has.
  void push_front(Envelope envelope);       // Before all fresh ones. It has its body.

  // Calls visit(Envelope&) for each, retries first, and removes those for which it returns true.
  // It may give an envelope a ticket, but not take or change its record unless it removes it.
  template <class Visitor>
  void sift(Visitor visit) {
    gather();
    for (const Line line : {Line::retry, Line::fresh}) {
      list(line).remove_if([&](Envelope& envelope) {
        if (!visit(envelope)) return false;
        release(envelope);
        return true;
      });
    }
  }

 private:
  // A count and its bytes share a word, so that one atomic addition admits a publish. The two
  // totals wrap; their difference does not.
  static constexpr unsigned kCountBits = 28;
  static std::uint64_t pack(Load load) { return (load.bytes << kCountBits) + load.count; }
  static Load unpack(std::uint64_t word) {
    return {word & ((std::uint64_t{1} << kCountBits) - 1), word >> kCountBits};
  }

  [[nodiscard]] Ring<Envelope>& list(Line line) { return line == Line::fresh ? fresh_ : retries_; }
  [[nodiscard]] std::uint64_t unpulled() const {
    return load().count - fresh_.size() - retries_.size();
  }
  [[gnu::noinline]] std::size_t pull();
  void gather();
  void release(const Envelope& envelope) {
    if (envelope.record == nullptr) --bodiless_;
    release(Load::of(envelope.record.get()));
  }
  void release(Load load) {
    // Release, for load(): who sees it sees the admission too. A publisher that sleeps for room
    // passes through the channel's lock first, so it needs no fence here.
    released_.store(released_.load(std::memory_order_relaxed) + pack(load),
                    std::memory_order_release);
  }

  struct Queue;
  std::unique_ptr<Queue> queue_;  // Made with the first inlet, and outlives them all.

  // Sequentially consistent: a client that goes to sleep sees it, or the publisher sees the client.
  alignas(kCacheLine) std::atomic<std::uint64_t> admitted_{0};
  std::atomic<std::uint64_t> released_seen_{0};

  alignas(kCacheLine) std::atomic<std::uint64_t> released_{0};
  alignas(kCacheLine) Ring<Envelope> fresh_;  // Older than all in the sub-queues.
  Ring<Envelope> retries_;
  std::uint64_t bodiless_ = 0;
  std::vector<std::unique_ptr<Inlet>> inlets_;  // By seat; some are null.
  std::size_t next_inlet_ = 0;
};

}  // namespace innsq::internal
