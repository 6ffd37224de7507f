// A topic's life, the administration of it and its channels, and the publishes that need either.
//
// The *heir* is the one ephemeral channel that has taken a plain topic's backlog. It reads that log
// in place, which cannot grow meanwhile since nothing is logged for ephemeral channels alone; so
// giving the unread part back only moves a mark. What else it holds of the backlog has a ticket,
// and is journaled as scheduled and long due. The schedule then does the rest, both when the
// channel goes and after a crash, when no stored channel claims those entries.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "innsq/peek.h"
#include "topic/letter_scan.h"
#include "topic/letters.h"
#include "topic/log_sweeper.h"
#include "topic/persistence.h"
#include "topic/sequencer.h"
#include "topic/sweeper.h"
#include "topic/topology.h"

namespace innsq::internal {

// An admin call stores its change, and then makes it. Thread-safe, in a CallScope. Once it has
// ended, by deletion or close, calls fail with ended().
class Topic : public std::enable_shared_from_this<Topic> {
 public:
  // A client, and the channel that it has joined.
  struct Joined {
    std::shared_ptr<Channel> channel{};
    std::shared_ptr<ClientState> client{};
  };

  // It calls `forget` if it ends by itself.
  Topic(std::shared_ptr<BrokerContext> broker, std::shared_ptr<Topology> topology, std::string name,
        std::function<void(const Topic&)> forget);

  // One of the two comes first: create; or recover, which writes nothing, and then resume.
  absl::Status create(const TopicOptions& options);
  absl::Status recover(std::span<const std::string> logged_lanes);
  absl::Status resume();  // After a failure it has ended, and has stored nothing.

  [[nodiscard]] const std::string& name() const { return context_->name; }
  // Sequentially consistent, and set last: who sees it may create the name again.
  [[nodiscard]] bool has_ended() const { return ended_.load(); }
  [[nodiscard]] absl::Status ending();  // Of one that has begun to end: waits, and gives ended().

  // ---- Publishing. attach is false once the topic has ended.

  [[nodiscard]] bool attach(const std::shared_ptr<Writer>& writer) {
    return lanes_.attach(writer, weak_from_this());
  }
  void detach(const std::shared_ptr<Writer>& writer) { lanes_.detach(writer); }
  [[nodiscard]] const std::shared_ptr<Writer>& shared_writer() const { return shared_writer_; }
  // Gives accepted, failed, no_room or detached. It waits for everything but room.
  [[nodiscard]] Outcome publish(Writer& writer, Publication& publication,
                                Outcome first_try = Outcome::untried);
  [[nodiscard]] Room& room() const { return context_->room; }
  absl::Status cancel(std::string_view key);

  // ---- Clients. After unsubscribe and delete_channel, an ephemeral topic may have ended.

  absl::StatusOr<Joined> subscribe(std::string_view channel, const ClientSettings& settings,
                                   std::string_view lane);
  void unsubscribe(Channel& channel, ClientState& client);
  absl::Status set_lane(Channel& channel, ClientState& client, std::string_view name);

  // ---- Administration

  absl::Status configure(const TopicOptions& options);
  absl::Status set_paused(bool paused);
  absl::Status empty();
  absl::Status remove();
  absl::Status close();
  void store_progress();  // A checkpoint now, if one is due.
  absl::Status create_channel(std::string_view name, const ChannelOptions& options);
  absl::Status set_channel_paused(std::string_view name, bool paused);
  absl::Status empty_channel(std::string_view name);
  absl::Status delete_channel(std::string_view name);
  absl::Status rewind_channel(std::string_view name, Time from);

  // ---- Redrive. What `insert` has added is durable after `store_now`.

  // One message, as a new one, into that channel alone.
  absl::Status insert(std::string_view channel, Publication& publication);
  absl::Status store_now();
  [[nodiscard]] LetterScan scan_letters() { return {lanes_, scheduler_}; }
  absl::Status remove_letters(const Letters::IdsByTrack& letters);

  // ---- Looking, which waits for no admin call

  [[nodiscard]] TopicOptions options();
  [[nodiscard]] TopicStats stats();
  [[nodiscard]] std::uint64_t unfinished();  // Each channel's copy counts.
  // In the backlog, if `channel` is empty.
  absl::StatusOr<std::vector<PeekedMessage>> peek(std::string_view channel,
                                                  const PeekOptions& options);
  [[nodiscard]] std::vector<std::shared_ptr<Channel>> channels();

 private:
  using Change = absl::FunctionRef<absl::Status()>;

  [[nodiscard]] absl::Status ended() const;
  // Runs `change` under the admin mutex and the disk mutex, unless the topic has ended.
  absl::Status administer(Change change);
  // The same for a change to the topic or channel `name`, which is stored again if an earlier
  // broker seems to have made it already.
  absl::Status administer_durably(std::string_view name, Change change);
  absl::Status administer_channel(std::string_view name,
                                  absl::FunctionRef<absl::Status(Channel&)> change);
  [[nodiscard]] absl::Status no_channel(std::string_view name) const;

  void start();
  void in_background(void (Topic::*job)());  // Under the admin mutex, unless the topic has ended.
  void checkpoint();
  void sweep_logs() { log_sweeper_.sweep(); }
  void remove_if_unused();
  [[nodiscard]] Outcome send(Writer& writer, Publication& publication, Outcome first_try);
  [[gnu::noinline]] absl::Status prepare(const Publication& publication);
  absl::Status ensure_lane(std::string_view name);
  absl::StatusOr<Joined> try_to_join(std::string_view channel, const ClientSettings& settings,
                                     std::string_view lane);

  // Inside administer.
  void reshape(absl::FunctionRef<void(TopicPolicy&)> edit);
  absl::Status add_lane(std::string_view name);
  absl::Status ensure_channel(std::string_view name, const ChannelOptions& options);
  absl::Status store_channel(const Channel& channel, absl::FunctionRef<void(StoredChannel&)> edit);
  absl::Status remove_channel(Channel& channel);
  absl::Status remove_deserted();
  void take_back_backlog(Channel& heir, const absl::Status& why);
  absl::Status remove_all();
  void close_channels(const absl::Status& why, bool keep);  // For a deletion, `why` is Ok.
  void end();

  const std::shared_ptr<TopicContext> context_;
  const std::shared_ptr<Topology> topology_;
  const std::function<void(const Topic&)> forget_;
  const std::shared_ptr<Writer> shared_writer_ =
      std::make_shared<Writer>();  // For Broker::publish.
  std::atomic<bool> ended_{false};
  bool closed_ = false;            // Written before ended_.
  Mutex admin_mutex_;              // Held across writes of the topic's state.
  Mutex peek_mutex_;               // Keeps the logs from being removed under a peek.
  bool is_heir_deserted_ = false;  // Its last client has left. Under the admin mutex.
  Lanes lanes_{context_};
  DedupKeys keys_{*context_};
  Retention retention_{lanes_};
  Scheduler scheduler_{lanes_, keys_, retention_};
  Sequencer sequencer_{lanes_, scheduler_, keys_};
  Sweeper sweeper_{lanes_, scheduler_};
  LogSweeper log_sweeper_{lanes_};
  Persistence persistence_{lanes_, keys_, retention_};
  Letters letters_{lanes_, scheduler_, persistence_};
};

}  // namespace innsq::internal
