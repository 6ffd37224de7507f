// A Producer's place in a topic. Every publish that stays in memory is Writer::add.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "base/counter.h"
#include "publish/lane_stream.h"

namespace innsq::internal {

class Topic;

// What the Writers of a topic share.
struct LaneTable {
  std::vector<std::shared_ptr<Lane>> lanes;  // By LaneIndex; some are null. Changed while frozen.
  // Both relaxed: each id only has to be handed out once, and below a limit that is stored.
  std::atomic<std::uint64_t> next_id;
  std::atomic<std::uint64_t> id_limit{UINT64_MAX};

  [[nodiscard]] std::shared_ptr<Lane> const* find(std::string_view name) const;
};

// Thread-safe, in a CallScope. Threads that share a Producer take turns at its lock. A freeze does
// not take that lock: it closes the gate, and waits until the holder has left.
class alignas(kCacheLine) Writer {
 public:
  // What a later Producer can go on with.
  struct Belongings {
    std::vector<std::unique_ptr<LaneStream>> streams{};
    std::uint64_t next_id = 0;
    std::uint64_t end_id = 0;
  };

  [[nodiscard]] Outcome publish(Publication& publication) { return add(publication, &publication); }
  // The same, but where it would have to ask for room, it leaves the parcel untried.
  [[nodiscard, gnu::always_inline]] Outcome publish_on_credit(Parcel& parcel) {
    return add(parcel, nullptr);
  }

  // For a publish under the disk mutex. A scheduled one's ids are above all that were given out.
  [[nodiscard]] bool take_ids(LaneTable& table, Publication& publication);
  void count_accepted(Publication& publication);

  [[nodiscard]] std::shared_ptr<Topic> topic();  // The last that it was attached to, if any.
  [[nodiscard]] std::uint64_t messages() const { return messages_.get(); }
  [[nodiscard]] std::uint64_t body_bytes() const { return body_bytes_.get(); }

  // Its Producer is gone. Relaxed: only a callback of the publishing thread can have done that.
  void abandon() { abandoned_.store(true, std::memory_order_relaxed); }
  [[nodiscard]] bool is_abandoned() const { return abandoned_.load(std::memory_order_relaxed); }

  // ---- Under the lanes' lock

  void attach(std::weak_ptr<Topic> topic, Belongings belongings);
  void set_gate(LaneTable* table) { gate_.store(table); }
  [[nodiscard]] bool await_exit(Instant deadline) const { return lock_.await_release(deadline); }
  // These with the gate closed and no publish under way.
  void give_up_spare_ids() ABSL_NO_THREAD_SAFETY_ANALYSIS { own_.end_id = own_.next_id; }
  [[nodiscard]] Belongings detach();
  void catch_up(const LaneTable& table);
  static void catch_up(Belongings& belongings, const LaneTable& table);

 private:
  static constexpr std::uint64_t kIdsAtOnce = 1024;  // So that Producers share no counter.

  [[nodiscard, gnu::always_inline]] Outcome add(Parcel& parcel, Publication* whole) {
    const Lock lock(lock_);
    LaneTable* const table = gate_.load();
    if (table == nullptr) [[unlikely]] {
      return Outcome::frozen;
    }
    if (current_ == nullptr || current_->name() != parcel.track) [[unlikely]] {
      if (!switch_lane(*table, parcel.track)) return Outcome::unprepared;
    }
    LaneStream& stream = *current_;
    if (!has_ids(*table, parcel.load.count, kIdsAtOnce)) [[unlikely]] {
      return Outcome::unprepared;
    }
    if (!stream.has_credit(parcel.load)) [[unlikely]] {
      if (stream.lane().uses_log()) return Outcome::needs_log;
      const Outcome outcome = whole != nullptr ? stream.renew_credit(*whole) : Outcome::untried;
      if (outcome != Outcome::accepted) return outcome;
    }
    use_ids(parcel);
    stream.write(parcel);
    count(parcel, whole);
    return Outcome::accepted;
  }
  [[nodiscard, gnu::noinline]] bool switch_lane(const LaneTable& table, std::string_view name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  [[nodiscard]] bool has_ids(LaneTable& table, std::uint64_t count, std::uint64_t spare)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    return own_.end_id - own_.next_id >= count || fetch_ids(table, count, spare);
  }
  [[nodiscard, gnu::noinline]] bool fetch_ids(LaneTable& table, std::uint64_t count,
                                              std::uint64_t spare)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void use_ids(Parcel& parcel) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    parcel.batch.first_id = MessageId{own_.next_id};
    own_.next_id += parcel.load.count;
  }
  void count(const Parcel& parcel, const Publication* whole) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    messages_.add(parcel.load.count);
    body_bytes_.add(parcel.load.bytes - parcel.load.count * parcel.batch.extras.size());
    if (whole != nullptr && whole->on_accepted.has_value()) (*whole->on_accepted)();
  }

  SpinLock lock_;
  std::atomic<bool> abandoned_{false};
  std::atomic<LaneTable*> gate_{nullptr};  // Sequentially consistent, against the lock.
  LaneStream* current_ ABSL_GUARDED_BY(lock_) = nullptr;
  Counter messages_;
  Counter body_bytes_;
  Belongings own_ ABSL_GUARDED_BY(lock_);
  std::weak_ptr<Topic> topic_ ABSL_GUARDED_BY(lock_);
};

}  // namespace innsq::internal
