// Plays steps on a real broker and on the model, and throws BrokenPromise where they part.
//
// It checks that:
// - every accepted message is delivered, waits, or is counted as dropped where dropping is allowed;
// - a crash takes nothing that its durability covers, and repeats only what left since the last
//   checkpoint;
// - without a crash nothing comes twice, and a refused or cancelled message never comes;
// - a message comes unchanged, in its Producer's order, in the right lane, neither early nor
//   expired;
// - a group has one message in flight and none overtakes another, and no priority is passed over
//   for long;
// - a key within its window adds nothing, and a rewind brings what is retained and nothing earlier;
// - a client with room gets what is due, and its on_ready is called first;
// - a delivery is settled once, and each call returns the code that the model expects;
// - a peek shows only what is there, and changes nothing;
// - the statistics satisfy their equation and agree with the model.
//
// It leaves out:
// - Threads, blocking waits, interceptors, discovery, LaneScope, health and invalid arguments,
//   which have tests of their own.
// - A group's order in what a crash repeats, and redrive. Tests in tests/channel and tests/broker
//   crash those at every kind of step.
// - The exact point at which a limit on bytes or a quota refuses. It checks that a channel past its
//   quota refuses, and limits on counts in memory.
// - A topic whose change failed on a faulty disk, if a restart comes before the disk heals: the
//   change may or may not be read back, so the simulation deletes the topic.
//
// It finds each of these faults, if planted, within the first 120 seeds: a checkpoint that does not
// journal the messages in flight; a `synced` publish that does not wait for its sync; a cancel that
// writes nothing; a receive that ignores a ttl; a spill that does not cut the Producers' streams.
#pragma once

#include <deque>
#include <exception>
#include <memory>
#include <optional>
#include <span>

#include "innsq/broker.h"
#include "innsq/consumer.h"
#include "simulation/promise.h"
#include "simulation/script.h"
#include "simulation/topic_model.h"
#include "testing/simulated_file_system.h"

namespace innsq::simulation {

struct Totals {
  std::uint64_t operations = 0;
  std::uint64_t deliveries = 0;
  std::uint64_t handled = 0;
  std::uint64_t crashes = 0;
};

class Simulation {
 public:
  // `story`, unless null, gets a line for each call.
  Simulation(const Setup& setup, Totals& totals, std::string* story);

  // Ends by draining every channel, to see that all that is owed comes.
  void run(std::span<const Step> script);

 private:
  struct Sender {
    std::string topic{};
    Producer producer{};
    std::uint64_t identity = 0;  // 0: it has no Producer.
    MessageId last_id{};
  };

  // A Client, or a Consumer with no threads.
  struct Receiver {
    Client client{};
    Consumer consumer{};
    bool is_consumer = false;
    ConsumerOptions consumer_options{};
    ConsumerStats counts{};           // Without ready_count and in_flight_count.
    ChannelModel* channel = nullptr;  // Null once it is closed.
    TopicModel* topic = nullptr;
    std::string topic_name{};
    std::string channel_name{};
    std::string lane{};
    std::size_t number = 0;
    std::size_t window = 0;
    std::size_t in_flight = 0;
    Duration timeout{};
    bool samples = false;
    bool awaits_ring = false;  // Its on_ready is promised a call before the next message.
    bool listens = false;
    bool passed_over = false;  // Since it last received, on_ready may have called others instead.
    bool stopped = false;      // It stays subscribed until nothing of it is in flight.
    bool destroyed = false;
    std::set<const Sent*> failed_too_late{};  // On a last attempt, which had timed out.

    [[nodiscard]] absl::StatusCode call_code() const;
  };

  // One call of Consumer::poll.
  struct Poll {
    Receiver* receiver = nullptr;
    std::size_t max = 0;
    std::uint64_t mischief = 0;  // The odds that a handler does anything but succeed.
    std::uint64_t most_ready = 0;
    std::size_t taken = 0;
    bool stirred = false;            // Messages may have become ready since the call.
    const Sent* given_up = nullptr;  // It has failed its last attempt, so on_give_up is next.
    std::exception_ptr broken{};     // A Consumer swallows what its callbacks throw.
  };

  struct Delivery {
    Message message;
    Copy copy;
    std::shared_ptr<Receiver> receiver;
    Duration delivered;
    Duration deadline;
    bool in_flight = true;

    [[nodiscard]] absl::StatusCode answer_code() const;
    void end_flight();
  };

  static constexpr std::size_t kMostHeld = 60;

  // Once for each operation: a call to the broker, or an event of its world.
  template <class... Args>
  void tell(const absl::FormatSpec<Args...>& format, const Args&... args) {
    ++totals_.operations;
    if (story_ != nullptr) *story_ += "  " + absl::StrFormat(format, args...) + "\n";
  }
  void tell_outcome(const absl::Status& status) {
    if (story_ != nullptr && !status.ok()) *story_ += "    -> " + status.ToString() + "\n";
  }
  const std::string& pick(const std::vector<std::string>& names) {
    return names[dice_.below(names.size())];
  }

  // simulation.cc
  void play(Action action);
  void catch_up();  // With what the broker does by itself.
  void end_step();
  void drain_everything();

  // publishing.cc
  void publish();
  [[nodiscard]] PublishOptions some_publish_options(bool is_batch);
  Sent& compose(const PublishOptions& options, std::uint64_t producer);
  absl::Status send(Sender* sender, const std::string& topic, std::span<Sent* const> batch,
                    const PublishOptions& options, std::optional<MessageId>& id);
  void note_refusal(const absl::Status& status, const std::string& topic,
                    std::span<Sent* const> batch);
  [[nodiscard]] bool is_at_a_limit(const std::string& topic, std::span<Sent* const> batch);
  [[nodiscard]] bool is_past_quota(const std::string& topic);
  void check_limits_held(const std::string& topic, const Sent& sent);
  void replace_producer(Sender& sender);
  void cancel();

  // consuming.cc
  void subscribe();
  Receiver* subscribe(const std::string& topic, const std::string& channel,
                      const ClientOptions& options,
                      const std::optional<ConsumerOptions>& consumes = {});
  absl::Status connect(Receiver& receiver, const ClientOptions& options);
  [[nodiscard]] Receiver* some_receiver();
  void stop_or_close(Receiver& receiver);
  void close_client(Receiver& receiver);
  void note_left(Receiver& receiver);
  void note_closed(Receiver& receiver);
  void set_window(Receiver& receiver);
  void set_lane(Receiver& receiver);
  void receive_or_poll(Receiver& receiver);
  std::size_t receive(Receiver& receiver, std::size_t max);
  [[nodiscard]] Sent& sent_with(std::string_view body);
  [[nodiscard]] Copy take(Receiver& receiver, const Message& message);
  void note_delivery(Receiver& receiver, Message message);
  void check_nothing_is_due(Receiver& receiver);
  void drain(Receiver& receiver);
  void answer();
  void finish(Delivery& delivery);
  static void note_finished(Receiver& receiver, const Sent& sent);
  enum class Requeue : std::uint8_t { by_letting_go, plain, without_backoff };
  void requeue(Delivery& delivery, Requeue how);
  void note_requeued(Delivery& delivery, Duration delay) const;
  void touch(Delivery& delivery);
  void hand_back(Delivery& delivery, Duration delay) const;

  // ordering.cc
  void choose_order(PublishOptions& options, bool is_batch);
  // False if it has added nothing, for its key or its group.
  [[nodiscard]] bool check_admission(const absl::Status& status, const std::string& topic,
                                     const Sent& sent, std::optional<MessageId> id);
  [[nodiscard]] bool is_in_flight(const ChannelModel& channel, Ledger::Filter which) const;
  [[nodiscard]] bool may_wait_for_group(const Receiver& receiver, const Sent& sent) const;
  void check_turn(Receiver& receiver, const Sent& sent);
  void rewind(const std::string& topic, const std::string& channel);

  // polling.cc
  [[nodiscard]] ConsumerOptions some_consumer_options(const ClientOptions& client);
  absl::Status consume(Receiver& receiver);
  void poll(Receiver& receiver, std::size_t max, std::uint64_t mischief);
  [[nodiscard]] std::uint64_t most_ready(const Receiver& receiver) const;
  [[nodiscard]] std::uint64_t most_fetched(const ChannelModel& channel) const;
  void in_callback(const Receiver& receiver, absl::FunctionRef<void()> body);
  void note_started(Receiver& receiver);
  absl::Status handle(Receiver& receiver, Message& message);
  void act_in_handler(Receiver& receiver);
  void answer_another();
  absl::Status end_handler(Receiver& receiver, Message& message);
  void note_automatic_answer(Delivery& delivery, bool failed);
  void note_give_up(Receiver& receiver, const Message& message);
  void stop(Receiver& receiver);
  void note_drained();
  static void audit(const Receiver& receiver);

  // listening.cc
  void listen(Receiver& receiver);
  [[nodiscard]] static bool await_ring(Receiver& receiver);
  void note_passed_over();

  // administering.cc
  [[nodiscard]] TopicModel* find_topic(const std::string& topic);
  [[nodiscard]] ChannelModel* find_channel(const std::string& topic, const std::string& channel);
  TopicModel& ensure_topic(const std::string& topic);
  void note_failed_creation(const std::string& topic);
  enum class Target : std::uint8_t { is_created, must_exist, is_deleted };
  [[nodiscard]] bool administer(const std::string& topic, const std::string& channel, Target target,
                                absl::FunctionRef<absl::Status()> call);
  void configure_topic(const std::string& topic);
  void pause_topic(const std::string& topic, bool paused);
  void empty_topic(const std::string& topic);
  void delete_topic(const std::string& topic);
  void configure_channel(const std::string& topic, const std::string& channel);
  void pause_channel(const std::string& topic, const std::string& channel, bool paused);
  void empty_channel(const std::string& topic, const std::string& channel);
  void delete_channel(const std::string& topic, const std::string& channel);
  void note_channel_deleted(const std::string& topic, const std::string& channel);
  void note_expired_topics();
  void note_topic_deleted(const std::string& topic);

  // disrupting.cc
  [[nodiscard]] bool disk_fails() const { return faulty_ || disk_.power_failed(); }
  void advance(Duration by);
  void move_time(Duration by);
  void step_wall_clock();
  void break_disk();
  void heal_disk();
  void restart();
  enum class Audit : std::uint8_t { now, later };
  void crash(Audit when = Audit::now);
  void reopen(bool crashed, Audit when);
  void crash_disk();
  [[nodiscard]] absl::Status open();

  // auditing.cc
  void peek();
  void audit();
  void audit(const TopicStats& stats, TopicModel& topic);
  void audit(const ChannelStats& stats, ChannelModel& channel);

  const Setup& setup_;
  Totals& totals_;
  std::string* const story_;
  Dice dice_{0};

  // The model.
  Now now_;
  std::deque<Sent> sent_;
  std::map<std::string, TopicModel> topics_;
  std::set<std::string> in_doubt_;  // Topics where a failed change may be read back.
  std::set<std::string> undead_;    // Topics whose files could not be removed.
  bool change_repeated_ = false;    // Since the last audit.
  bool faulty_ = false;
  bool sync_may_have_failed_ = false;
  std::uint64_t producers_ever_ = 0;
  std::uint64_t clients_ever_ = 0;
  Poll poll_;  // Has no receiver between polls.

  // The real things.
  const std::shared_ptr<ManualClock> clock_ = std::make_shared<ManualClock>();
  internal::SimulatedFileSystem disk_;
  Broker broker_;
  std::array<Sender, 3> senders_;
  std::vector<std::shared_ptr<Receiver>> receivers_;
  std::vector<Delivery> held_;
};

}  // namespace innsq::simulation
