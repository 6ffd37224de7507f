#include "queue/memory_queue.h"

#if __has_include(<concurrentqueue.h>)
#include <concurrentqueue.h>
#elif __has_include(<concurrentqueue/moodycamel/concurrentqueue.h>)
#include <concurrentqueue/moodycamel/concurrentqueue.h>
#else
#include <concurrentqueue/concurrentqueue.h>
#endif

#include <array>
#include <new>

namespace innsq::internal {

// NOLINTBEGIN(readability-identifier-naming): ConcurrentQueue chooses these names.
struct QueueTraits : moodycamel::ConcurrentQueueDefaultTraits {
  static constexpr std::size_t BLOCK_SIZE = 64;
  static constexpr std::size_t EXPLICIT_INITIAL_INDEX_SIZE = 4;
  // No implicit producers: they are never reclaimed.
  static constexpr std::size_t INITIAL_IMPLICIT_PRODUCER_HASH_SIZE = 0;

  // With malloc, an enqueue could fail after its message was counted. This ends the process, as
  // running out of memory does elsewhere.
  static void* malloc(std::size_t size) noexcept { return ::operator new(size); }
  static void free(void* memory) { ::operator delete(memory); }
};
// NOLINTEND(readability-identifier-naming)

namespace {

// The most that one Producer's turn takes.
constexpr std::size_t kTurn = 64;

std::uintptr_t address_of(const Record* record) { return reinterpret_cast<std::uintptr_t>(record); }

}  // namespace

struct MemoryQueue::Queue : moodycamel::ConcurrentQueue<const Record*, QueueTraits> {
  Queue() : ConcurrentQueue(0) {}
};

struct MemoryQueue::Inlet::SubQueue : moodycamel::ProducerToken {
  using ProducerToken::ProducerToken;
};

MemoryQueue::Inlet::Inlet(std::unique_ptr<SubQueue> own) : sub_queue(std::move(own)) {}
MemoryQueue::Inlet::~Inlet() = default;

MemoryQueue::MemoryQueue() = default;
MemoryQueue::~MemoryQueue() { gather(); }

MemoryQueue::Inlet& MemoryQueue::inlet(std::size_t seat) {
  if (queue_ == nullptr) queue_ = std::make_unique<Queue>();
  if (seat >= inlets_.size()) inlets_.resize(seat + 1);
  if (inlets_[seat] == nullptr) {
    inlets_[seat] = std::make_unique<Inlet>(std::make_unique<Inlet::SubQueue>(*queue_));
  }
  return *inlets_[seat];
}

void MemoryQueue::enqueue_admitted(Inlet& inlet, const Record* record) {
  queue_->enqueue(*inlet.sub_queue, record);
}

void MemoryQueue::enqueue(Inlet& inlet, std::span<const Record* const> records, Load load) {
  admit(load);
  if (records.size() == 1) return enqueue_admitted(inlet, records.front());
  if (!inlet.sub_queue->valid()) __builtin_unreachable();  // Or g++ warns of a null producer.
  queue_->enqueue_bulk(*inlet.sub_queue, records.begin(), records.size());
}

[[gnu::flatten]] std::size_t MemoryQueue::pull() {
  if (unpulled() == 0) return 0;
  std::array<const Record*, kTurn> records;  // NOLINT(*-member-init): written before it is read.
  // ConcurrentQueue's own rotation can starve a quiet Producer.
  for (std::size_t left = inlets_.size(); left > 0; --left) {
    if (++next_inlet_ >= inlets_.size()) next_inlet_ = 0;
    const Inlet* const inlet = inlets_[next_inlet_].get();
    if (inlet == nullptr) continue;
    const std::size_t count =
        queue_->try_dequeue_bulk_from_producer(*inlet->sub_queue, records.begin(), kTurn);
    if (count == 0) continue;
    fresh_.push_each(count, [&](std::size_t i) {
      __builtin_prefetch(records[i]);
      return Envelope{RecordRef(records[i])};
    });
    // No finish will see these in time. The next record mostly shows where one ends.
    for (std::size_t i = 0; i < kPrefetchDistance && i + 1 < count; ++i) {
      if (address_of(records[i + 1]) - address_of(records[i]) > 2 * kCacheLine)
        prefetch_body(records[i]);
    }
    return count;
  }
  return 0;
}

Envelope* MemoryQueue::exact_head(Line line) {
  for (Backoff backoff;; backoff.pause()) {
    Envelope* const envelope = head(line);
    if (envelope != nullptr || line == Line::retry || unpulled() == 0) return envelope;
  }
}

const Ring<Envelope>& MemoryQueue::look_ahead(Line line, std::size_t count) {
  while (line == Line::fresh && fresh_.size() < count && pull() > 0) {
  }
  return list(line);
}

std::size_t MemoryQueue::round_length() const {
  return inlets_.size() > 1 ? inlets_.size() * kTurn : 1;
}

void MemoryQueue::gather() {
  // Only as many as there are now, since publishers may be adding more.
  const std::uint64_t wanted = fresh_.size() + unpulled();
  for (Backoff backoff; fresh_.size() < wanted;) {
    if (pull() == 0) backoff.pause();
  }
}

void MemoryQueue::push(Line line, Envelope envelope) {
  if (line == Line::fresh) gather();
  if (envelope.record == nullptr) ++bodiless_;
  admit(Load::of(envelope.record.get()));
  // Keeps it recent, or endless retries with no publish could wrap the difference.
  released_seen_.store(released_.load(), std::memory_order_relaxed);
  list(line).push(std::move(envelope));
}

void MemoryQueue::push_front(Envelope envelope) {
  admit(Load::of(envelope.record.get()));
  released_seen_.store(released_.load(), std::memory_order_relaxed);  // As in push.
  fresh_.push_front(std::move(envelope));
}

}  // namespace innsq::internal
