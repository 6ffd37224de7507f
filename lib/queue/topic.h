// A topic: its channels, lanes and schedule, and the Producers that publish to it.
#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "innsq/peek.h"
#include "queue/channel.h"
#include "queue/lane.h"
#include "queue/schedule.h"

namespace innsq::internal {

class Topic;
struct Seat;

// A Producer's lock, and the topic that it is attached to, if any.
struct alignas(kCacheLine) Port {
  SpinLock lock;
  Topic* topic = nullptr;
  Seat* seat = nullptr;

  [[nodiscard]] std::shared_ptr<Topic> attached_topic();
};

// What a topic keeps for one Producer, and reuses for a later one. Under its port's lock.
struct alignas(kCacheLine) Seat {
  std::size_t index = 0;
  std::shared_ptr<Port> port{};                  // Null while free.
  std::vector<std::unique_ptr<Route>> routes{};  // By LaneIndex, made on first use.
  std::uint64_t next_id = 0;
  std::uint64_t end_id = 0;
  Counter messages{};
  Counter body_bytes{};
};

// Publishers read the topic's structure under their own locks only. So a change to it *freezes*
// the topic: it takes the topic's mutex and then every Producer's lock.
//
// Thread-safe, in a CallScope. Once it has ended, by deletion or close, calls fail with ended().
class Topic : public std::enable_shared_from_this<Topic> {
 public:
  Topic(std::shared_ptr<BrokerContext> broker, std::string name);

  // One of the two comes first: create; or recover, which writes nothing, and then resume.
  absl::Status create(const TopicOptions& options);
  absl::Status recover(std::span<const std::string> logged_lanes);
  absl::Status resume();
  void abandon();  // After resume has failed: ends it, and stores nothing.

  [[nodiscard]] const std::string& name() const { return context_->name; }
  // Sequentially consistent, and set last: who sees it may create the name again.
  [[nodiscard]] bool has_ended() const { return ended_.load(); }
  [[nodiscard]] absl::Status ended() const;

  // Publishing. attach is false once the topic has ended.
  [[nodiscard]] bool attach(const std::shared_ptr<Port>& port);
  void detach(Port& port);
  [[nodiscard]] Port& shared_port() { return *shared_port_; }  // For Broker::publish.
  [[nodiscard]] static Outcome publish_now(Port& port, Publication& publication);
  // publish_now for one body with no options, while every channel has room for it in memory and
  // nothing is stored. Otherwise it does nothing. It opens its own CallScope.
  [[nodiscard]] static std::optional<MessageId> publish_plain(Port& port, std::string_view body,
                                                              Time timestamp);
  [[nodiscard]] Outcome publish_later(Port& port, Publication& publication);
  absl::Status prepare(const Publication& publication);
  // Before a last try ahead of sleeping on room().
  [[nodiscard]] Signal::Epoch prepare_to_sleep();
  [[nodiscard]] Signal& room() { return context_->room; }
  [[nodiscard]] RoomLine& room_line() { return context_->room_line; }
  absl::Status cancel(std::string_view key);

  // Clients. After unsubscribe and delete_channel, an ephemeral topic may have ended.
  absl::StatusOr<std::shared_ptr<ClientCore>> subscribe(std::string_view channel,
                                                        ClientCore::Settings settings,
                                                        std::string_view lane);
  void unsubscribe(ClientCore& client);
  absl::Status set_lane(ClientCore& client, std::string_view name);

  absl::Status configure(const TopicOptions& options);
  absl::Status set_paused(bool paused);
  absl::Status empty();
  absl::Status remove();
  absl::Status close();

  absl::Status create_channel(std::string_view name, const ChannelOptions& options);
  absl::Status set_channel_paused(std::string_view name, bool paused);
  absl::Status empty_channel(std::string_view name);
  absl::Status delete_channel(std::string_view name);

  [[nodiscard]] TopicStats stats();
  absl::StatusOr<std::vector<PeekedMessage>> peek_backlog(const PeekOptions& options);
  absl::StatusOr<std::vector<PeekedMessage>> peek_channel(std::string_view name,
                                                          const PeekOptions& options);
  // Calls visit(channel, messages queued or in flight or delayed, messages ever settled).
  void visit_activity(
      absl::FunctionRef<void(std::string_view, std::uint64_t, std::uint64_t)> visit);

 private:
  class Freeze {
   public:
    explicit Freeze(Topic& topic);
    Freeze(const Freeze&) = delete;
    Freeze& operator=(const Freeze&) = delete;
    ~Freeze();

   private:
    Topic& topic_;
    const std::lock_guard<std::mutex> lock_;
  };

  // Runs `change` with admin_mutex_ held and the topic frozen, unless it has ended.
  absl::Status administer(absl::FunctionRef<absl::Status()> change);
  // The same for a change to the topic or channel `name`, which is stored again if an earlier
  // broker seems to have made it already.
  absl::Status administer_durably(std::string_view name, absl::FunctionRef<absl::Status()> change);
  absl::Status administer_channel(std::string_view name,
                                  absl::FunctionRef<absl::Status(Channel&)> change);
  [[nodiscard]] absl::Status no_channel(std::string_view name) const;
  void add_ages(TopicStats& stats);  // With the mutex, once `stats` has the channels.

  // topic.cc; inside administer.
  void start();
  void apply_options(const TopicOptions& options);
  void update_holding();
  absl::StatusOr<Channel*> ensure_channel(std::string_view name, const ChannelOptions& options);
  Channel& add_channel(std::string_view name, const StoredChannel& settings);
  absl::Status change_channel(Channel& channel, absl::FunctionRef<void(StoredChannel&)> edit);
  absl::Status remove_channel(Channel& channel);
  absl::Status remove_frozen();
  void end();

  // topic_publish.cc
  [[nodiscard]] Lane* find_lane(std::string_view name) const;
  absl::StatusOr<Lane*> ensure_lane(std::string_view name);
  Lane& add_lane(std::string_view name);
  void retire_unused_lanes();
  void forget_routes();
  [[nodiscard]] bool take_ids(Seat& seat, std::uint64_t count, std::uint64_t spare);
  [[nodiscard]] bool needs_commit(const Publication& publication, const Lane* lane) const;
  absl::Status reserve_ids_and_commit(Lane& lane);
  static void note_accepted(Seat& seat, Publication& publication);
  template <class Visitor>
  void for_each_lane(Visitor visit) const {
    for (const auto& lane : lanes_) {
      if (lane != nullptr) visit(*lane);
    }
  }

  // topic_schedule.cc; with the mutex.
  [[nodiscard]] Schedule& schedule();
  [[nodiscard]] MessageId first_backlog_id() const;  // Or the next id, while there is no backlog.
  [[nodiscard]] bool is_in_backlog(MessageId id) const;
  static void for_each_recipient(Lane& lane, MessageId id,
                                 absl::FunctionRef<void(LaneQueue&)> visit);
  [[nodiscard]] Outcome add_scheduled(Lane& lane, Publication& publication);
  void drop_scheduled(Lane& lane, MessageId id, DropCause cause);
  bool fire_some();
  void drop_unwanted_scheduled();
  void sweep_expired();

  // topic_storage.cc; inside administer, but for checkpoint.
  struct Parked;
  absl::Status recover_entries();
  void recover_scheduled(Lane& lane, Ticket ticket, const MessageView& message, const DueTime& due);
  void capture();
  absl::Status commit(absl::FunctionRef<void(StateChange&)> describe,
                      std::span<const Ticket> drops = {});
  void checkpoint();

  const std::shared_ptr<TopicContext> context_;
  const std::shared_ptr<Port> shared_port_ = std::make_shared<Port>();
  std::atomic<bool> ended_{false};

  std::mutex admin_mutex_;  // Held across writes of the topic's state.
  std::mutex mutex_;

  // Changed only while frozen.
  bool closed_ = false;
  TopicOptions options_;
  TopicPolicy policy_;
  bool paused_ = false;
  bool state_in_doubt_ = false;  // A commit has failed, and may yet be read back.
  bool needs_capture_ = false;   // The store's copy of the state is out of date.
  ByName<std::shared_ptr<Channel>> channels_;
  std::vector<std::unique_ptr<Lane>> lanes_;  // By LaneIndex; some are null.
  OwnerId last_owner_ = 0;
  MessageId backlog_from_{};
  std::uint64_t id_limit_ = UINT64_MAX;
  DropCounts other_drops_;  // Of lanes that are gone, and of the journal.

  // Relaxed: it only has to hand out each number once.
  std::atomic<std::uint64_t> next_id_{context_->broker->first_id.load()};

  // Under the mutex.
  std::vector<std::unique_ptr<Seat>> seats_;
  std::vector<Seat*> free_seats_;
  std::unique_ptr<Schedule> schedule_;  // Made on first use.
  Timer schedule_timer_;
  Instant next_sweep_{};
};

}  // namespace innsq::internal
