// What the parts of a broker share, and what the parts of a topic share. Handles keep both alive.
#pragma once

#include <absl/functional/any_invocable.h>

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "base/clock.h"
#include "base/logger.h"
#include "base/name_set.h"
#include "base/spin_lock.h"
#include "channel/observer.h"
#include "channel/room.h"
#include "innsq/options.h"
#include "message/extras.h"
#include "os/fork.h"
#include "store/crash_log.h"
#include "store/topic_store.h"

namespace innsq::internal {

class Registry;

struct BrokerContext {
  // The backend has moved from `checked` to `opened`.
  BrokerContext(BrokerOptions checked, Clock own_clock, Logger logger,
                std::unique_ptr<Store> opened)
      : options(std::move(checked)),
        clock(std::move(own_clock)),
        log(std::move(logger)),
        store(std::move(opened)),
        crash_log(store != nullptr ? std::make_unique<CrashLog>(*store) : nullptr) {}

  // For each call that will need a timer, before it changes anything. Lock-free once it succeeded.
  absl::Status start_threads() const {
    return has_threads_.load() ? absl::OkStatus() : start_threads_now();
  }

  // A broker that has threads or a backend is its process's own. Another is copied by a fork.
  void tie_to_process() const { process_.store(fork_count(), std::memory_order_relaxed); }
  void untie() const { process_.store(UINT32_MAX, std::memory_order_relaxed); }
  [[nodiscard]] bool is_forked() const {
    return fork_count() != 0 && fork_count() > process_.load(std::memory_order_relaxed);
  }

  // For work that may wait for the disk. It runs on the sync thread, or without one when this
  // thread's CallScope ends; and not at all once the broker has closed, which stores everything.
  void in_background(absl::AnyInvocable<void()> job) const;

  const BrokerOptions options;
  Clock clock;
  const Logger log;
  const std::unique_ptr<Store> store;         // Null without a backend.
  const std::unique_ptr<CrashLog> crash_log;  // The same.
  const std::shared_ptr<SegmentPool> pool = std::make_shared<SegmentPool>();
  const std::shared_ptr<SyncThread> sync_thread = std::make_shared<SyncThread>();
  std::shared_ptr<Observer> observer;  // Null but on a fake, which sets it before the first call.
  std::weak_ptr<Registry> registry;    // For a Message that is given up. Set as the broker opens.
  bool is_durability_stated = false;   // Set before the first call.
  NameSet dead_letter_topics;          // Those that a Consumer has named.
  NameSet redrives;                    // The topics whose redrive is under way.
  // Of a new topic: above those of deleted ones, so that a name made again repeats no id.
  // Sequentially consistent, like Topic::has_ended, which is set after it.
  std::atomic<std::uint64_t> first_id{1};

 private:
  [[gnu::noinline]] absl::Status start_threads_now() const;

  mutable std::atomic<bool> has_threads_{false};  // Sequentially consistent; it is seldom written.
  // Its fork_count. Relaxed: only a child needs it, and a fork copies it.
  mutable std::atomic<std::uint32_t> process_{UINT32_MAX};
};

// Thread-safe, and lock-free but for write_behind_soon. Its atomics are sequentially consistent:
// each is changed before, or read after, a look at another.
class TopicContext : public std::enable_shared_from_this<TopicContext> {
 public:
  static constexpr Duration kCheckpointInterval = std::chrono::seconds(1);
  static constexpr Duration kReadRetryInterval = std::chrono::milliseconds(100);

  TopicContext(std::shared_ptr<BrokerContext> shared, std::string topic);

  // Asks for a checkpoint, after the change. A checkpoint calls mark_clean before it looks.
  void mark_dirty() {
    if (!dirty_.load()) ask_for_checkpoint();
  }
  void mark_clean() { dirty_.store(false); }
  [[nodiscard]] bool is_dirty() const { return dirty_.load(); }

  // Store::check_room. While that fails, each checkpoint looks again, and wakes the publishers.
  absl::Status check_disk_room() {
    absl::Status checked = broker->store->check_room();
    if (!checked.ok()) note_lack_of_disk_room();
    return checked;
  }
  void look_for_disk_room();

  [[gnu::noinline]] void drop_entry(Ticket ticket);  // If it is one.
  void write_behind_soon();                          // After entries were put.

  // A Producer's credit is good for one epoch. It ends after anything else has taken room.
  [[nodiscard]] std::uint64_t credit_epoch() const { return credit_epoch_.load(); }
  std::uint64_t void_credit() { return credit_epoch_.fetch_add(1) + 1; }

  // Counts the credits given. count_grant is false if another has been counted since `seen`.
  [[nodiscard]] std::uint64_t grants() const { return grants_.load(); }
  [[nodiscard]] bool count_grant(std::uint64_t seen) { return grants_.fetch_add(1) == seen; }

  // Relaxed: a message that comes due while one is being published may take either place.
  [[nodiscard]] GroupPlace next_place() {  // For one that joins its group now.
    return {MessageId{last_grouped_id_.get()}, turns_.fetch_add(1, std::memory_order_relaxed) + 1};
  }
  // For one that joins it in a channel, and so comes before what the topic is holding.
  [[nodiscard]] GroupPlace next_place_in_channels() {
    GroupPlace place = next_place();
    place.id = std::min(place.id, last_released_.load(std::memory_order_relaxed));
    return place;
  }
  void note_backlog_from(MessageId first) {
    last_released_.store(
        MessageId{std::max<std::uint64_t>(static_cast<std::uint64_t>(first), 1) - 1},
        std::memory_order_relaxed);
  }
  void note_grouped(MessageId id) { last_grouped_id_.set(static_cast<std::uint64_t>(id)); }
  void recover_turn(std::uint64_t turn) { turns_.store(std::max(turns_.load(), turn)); }

  // A shuffle: messages have come or gone other than by publishes and clients. A reshape: that, or
  // queues have.
  [[nodiscard]] std::uint64_t shuffles() const { return shuffles_.load(); }
  [[nodiscard]] std::uint64_t reshapes() const { return reshapes_.load(); }
  void note_reshape() { reshapes_.fetch_add(1); }
  void note_shuffle() {
    shuffles_.fetch_add(1);
    note_reshape();
  }

  // Copies of its options, for those who hold none of its locks.
  [[nodiscard]] std::uint64_t quota() const { return quota_.load(); }
  [[nodiscard]] bool asks_for_durability() const { return asks_for_durability_.load(); }
  void set_options(std::uint64_t quota, bool asks_for_durability) {
    quota_.store(quota);
    asks_for_durability_.store(asks_for_durability);
  }

  // The memory that deferred messages take.
  [[nodiscard]] static std::uint64_t deferred_cost(Load load) {
    return load.bytes + 128 * load.count;
  }
  [[nodiscard]] std::uint64_t deferred_bytes() const { return deferred_bytes_.load(); }
  [[nodiscard]] bool has_deferred_room(std::uint64_t more, std::uint64_t less = 0) const {
    return deferred_bytes() + more <= broker->options.mem_deferred_bytes + less;
  }
  void add_deferred(const Frame& frame);  // These two ignore a stub.
  void remove_deferred(const Frame& frame);

  const std::shared_ptr<BrokerContext> broker;
  const std::string name;
  const std::unique_ptr<TopicStore> store;  // Null without a backend.
  Journal* const journal;                   // Null then, and for an ephemeral topic.
  MessageId recovered_below{};              // Set while the broker opens.
  Timer checkpoint_timer{broker->clock.timers()};
  Timer expiry_timer{broker->clock.timers()};

 private:
  [[gnu::noinline]] void ask_for_checkpoint();
  [[gnu::noinline]] void note_lack_of_disk_room();

  Counter last_grouped_id_;
  std::atomic<MessageId> last_released_{};  // A new topic holds all that it gets.
  std::atomic<std::uint64_t> turns_{0};

  alignas(kCacheLine) std::atomic<std::uint64_t> credit_epoch_{1};
  std::atomic<std::uint64_t> grants_{0};
  std::atomic<std::uint64_t> deferred_bytes_{0};
  std::atomic<bool> dirty_{false};
  std::atomic<bool> writes_behind_{false};
  std::atomic<bool> lacks_disk_room_{false};
  std::atomic<bool> asks_for_durability_{false};
  std::atomic<std::uint64_t> quota_{UINT64_MAX};
  std::atomic<std::uint64_t> shuffles_{0};
  std::atomic<std::uint64_t> reshapes_{0};

 public:
  Room room;
};

}  // namespace innsq::internal
