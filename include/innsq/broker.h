// The broker: topics and their channels, inside this process.
//
//   innsq::Broker broker;
//   auto client = broker.subscribe("orders", "billing");
//   auto id = broker.publish("orders", "order 17");
//   auto message = client->receive();
//
// A topic's or channel's name is 1 to 64 bytes: `.a-zA-Z0-9_-`, then optionally `#ephemeral`.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "innsq/client.h"
#include "innsq/clock.h"
#include "innsq/consumer.h"
#include "innsq/discovery.h"
#include "innsq/errors.h"
#include "innsq/interceptor.h"
#include "innsq/lane.h"
#include "innsq/message.h"
#include "innsq/options.h"
#include "innsq/pattern_consumer.h"
#include "innsq/peek.h"
#include "innsq/producer.h"
#include "innsq/redrive.h"
#include "innsq/stats.h"

namespace innsq {

namespace internal {
class HandleAccess;
class Registry;
}  // namespace internal

// Owns topics and channels. Move-only and thread-safe. Brokers share nothing.
//
// Any call may fail with InvalidArgument for a bad name, or Cancelled once the broker is closed or
// moved from; in a forked child, with FailedPrecondition if the broker has a backend or a thread.
// With a backend, a change to a topic or channel is stored before the call returns; if
// that fails, the call returns the Backend's error and changes nothing, except that delete_topic
// deletes anyway, and a topic that the call created on first use may stay.
//
// Such a change is an *admin call*, also when another call makes it on first use. It waits for the
// backend, and for its topic's checkpoint and other admin calls. Topics are created one at a time.
// A call that "waits for no I/O" may still take a lock, but none that is held across I/O.
class Broker {
 public:
  Broker();  // Memory only, with the defaults. It does not block.
  Broker(Broker&&) noexcept;
  Broker& operator=(Broker&& other) noexcept;  // Closes the broker that it replaces.
  ~Broker();                                   // Closes it.

  // Checks the options, and recovers what the backend holds, waiting for its reads and syncs.
  static absl::StatusOr<Broker> open(BrokerOptions options);

  // Each of these creates the topic, and the channel, on first use.
  // publish acts, and blocks, as one Producer for each topic that all its callers share: see
  // producer.h. producer waits for no I/O if the topic exists.
  absl::StatusOr<MessageId> publish(std::string_view topic, std::string_view body,
                                    const PublishOptions& options = internal::no_options());
  absl::StatusOr<Producer> producer(std::string_view topic);
  // ResourceExhausted at max_channel_consumers. It waits for no I/O if the channel and the lane
  // exist and the channel is not ephemeral; otherwise it is an admin call.
  absl::StatusOr<Client> subscribe(std::string_view topic, std::string_view channel,
                                   const ClientOptions& options = {});
  // Subscribes, and runs `handler` for each message, perhaps before this returns: see consumer.h.
  // It blocks as subscribe does, and as producer does for the dead-letter topic.
  absl::StatusOr<Consumer> consume(std::string_view topic, std::string_view channel,
                                   Handler handler, const ConsumerOptions& options = {});
  // Consumes each topic that matches, from a new topic's first message on. In `pattern`, of up to
  // 256 bytes, `*` stands for any bytes and `?` for one. See pattern_consumer.h.
  // It blocks as subscribe does on each of those topics, and takes turns with creations of topics.
  absl::StatusOr<PatternConsumer> consume_matching(std::string_view pattern,
                                                   std::string_view channel, Handler handler,
                                                   const ConsumerOptions& options = {});
  // The same two, with a handler that takes several messages of one topic at a time.
  absl::StatusOr<Consumer> consume_batches(std::string_view topic, std::string_view channel,
                                           BatchHandler handler, const BatchOptions& batch = {},
                                           const ConsumerOptions& options = {});
  absl::StatusOr<PatternConsumer> consume_batches_matching(std::string_view pattern,
                                                           std::string_view channel,
                                                           BatchHandler handler,
                                                           const BatchOptions& batch = {},
                                                           const ConsumerOptions& options = {});
  // As consume, for an event loop: it starts no thread, and calls `handler` from tasks that it
  // gives to `post`. Up to `concurrency` calls, and at least one, are under way at once. It lets go
  // of both functions when it stops or ends. The tasks block as Consumer::poll does, but wait for
  // no handler.
  absl::StatusOr<Consumer> consume_async(std::string_view topic, std::string_view channel,
                                         Post post, AsyncHandler handler,
                                         const ConsumerOptions& options = {});

  // Ok: no channel gets that scheduled message, even after a crash. NotFound: none is pending.
  // InvalidArgument: the key is empty, or longer than 1,024 bytes.
  // If only its sync fails, it returns that error and cancels, but power loss may undo that.
  // It blocks as a scheduled publish does, and at every durability it waits for a sync.
  // A message that has just come due is not pending: every channel gets it.
  absl::Status cancel(std::string_view topic, std::string_view key);

  // Admin calls. All but create_topic are NotFound for a topic that does not exist.
  absl::Status create_topic(std::string_view topic, const TopicOptions& options = {});
  absl::Status pause_topic(std::string_view topic);  // It keeps new messages as its backlog.
  absl::Status unpause_topic(std::string_view topic);
  absl::Status empty_topic(std::string_view topic);   // Drops its backlog only.
  absl::Status delete_topic(std::string_view topic);  // With its channels and messages.

  // Admin calls. create_channel creates the topic too; the others are NotFound for what is missing.
  absl::Status create_channel(std::string_view topic, std::string_view channel,
                              const ChannelOptions& options = {});
  // A paused channel collects messages and delivers none. Answers and timeouts go on.
  absl::Status pause_channel(std::string_view topic, std::string_view channel);
  absl::Status unpause_channel(std::string_view topic, std::string_view channel);
  // Drops its queued, deferred and in-flight messages.
  // That frees every window. Emptying keeps the counters and the paused flag, as for a topic.
  absl::Status empty_channel(std::string_view topic, std::string_view channel);
  // Drops its messages and closes its clients.
  absl::Status delete_channel(std::string_view topic, std::string_view channel);

  // An admin call. Delivers again, to this channel alone and in order, the retained messages that
  // were published at or after `from`. FailedPrecondition for a topic with no retention.
  //
  // It never moves a channel forward, and reads about a hundredth of the retained log. What comes
  // again has its id and timestamp, and attempts from 1. One that is in flight or awaits a retry
  // may come twice, and one that has expired is dropped. A scheduled one comes as a due message, at
  // its old place in its group. A channel that does not spill takes what its overflow lets it.
  absl::Status rewind_channel(std::string_view topic, std::string_view channel, Time from);

  // Returns each dead letter that is there at the call to the one channel that it first failed in,
  // with attempts from 1. A letter stays, with the rest of its group, if its channel is gone or
  // full, or is ephemeral on a broker with a backend. A crash may repeat one, and loses none.
  // NotFound if there is no such topic. It blocks as admin calls and publishes do.
  absl::StatusOr<RedriveResult> redrive(std::string_view dead_letter_topic,
                                        const RedriveOptions& options = {});

  // Names, sorted. A closed broker has no topics; `channels` is NotFound for a missing one.
  // These two and watch wait for no I/O.
  [[nodiscard]] std::vector<std::string> topics() const;
  absl::StatusOr<std::vector<std::string>> channels(std::string_view topic) const;
  // Tells `callback` of each topic and channel there is, perhaps before this returns, and then of
  // every creation and deletion: see discovery.h.
  absl::StatusOr<Watch> watch(WatchCallback callback);

  // It waits for no I/O. Once closed, it has no topics and its health is Cancelled.
  // It visits every topic, channel and client, so use health for a health check.
  [[nodiscard]] Stats stats() const;
  // Stats::health alone. It waits for no topic and no I/O.
  [[nodiscard]] absl::Status health() const;

  // Copies of the first messages of a topic's backlog, or of a channel, in memory or in the
  // backend. Their order and attempts stay as they are. NotFound for what does not exist;
  // InvalidArgument for options outside the limits in peek.h, or a bad lane name.
  //
  // The peeks of one topic take turns, and wait for their reads of the backend, which hold no lock
  // that a message needs. Traffic goes on meanwhile; deleting the topic, or close, waits for them.
  // So the list is no snapshot. Deferred and in-flight messages are first listed under a lock that
  // requeues, timers, and scheduled or logged publishes need: keep `count` small on a busy broker.
  absl::StatusOr<std::vector<PeekedMessage>> peek_topic(std::string_view topic,
                                                        const PeekOptions& options = {}) const;
  absl::StatusOr<std::vector<PeekedMessage>> peek_channel(std::string_view topic,
                                                          std::string_view channel,
                                                          const PeekOptions& options = {}) const;

  // Sleeps until, at one instant, no channel has anything queued, in flight or awaiting a retry.
  // Scheduled publishes and topic backlogs do not count. DeadlineExceeded names what is left.
  // In a handler or callback, a positive wait is FailedPrecondition.
  absl::Status wait_until_idle(Duration wait);

  // For shutdown, before close. It refuses no publish, so stop your sources first. It waits as
  // wait_until_idle does, but ignores channels with no client, and retries that fall due after
  // `wait` with the rest of their groups. Meanwhile no batch waits to fill.
  // DeadlineExceeded names what is left, which stays queued.
  //
  // It waits for paused channels and rate limits too, but not for scheduled messages that are not
  // yet due. A Consumer with no threads must be polled meanwhile.
  absl::Status drain(Duration wait);

  // Wakes blocked callers with Cancelled, completes pending publishes, stores every unfinished
  // message if there is a backend (or else logs how many it discards), and lets go of the backend.
  // An error means that something could not be stored. Later calls return the same result. Ok on a
  // Broker that was moved from. It waits for the backend, for running admin calls and peeks, and,
  // except from inside a callback or handler, for the broker's own threads. It waits for no
  // handler.
  absl::Status close();

 private:
  friend class internal::HandleAccess;
  explicit Broker(std::shared_ptr<internal::Registry> registry);
  std::shared_ptr<internal::Registry> registry_;
};

}  // namespace innsq
