// The model of one topic: which channel is owed which message.
#pragma once

#include <map>
#include <set>
#include <string>

#include "simulation/dedup_model.h"
#include "simulation/ledger.h"
#include "simulation/retention_model.h"

namespace innsq::simulation {

[[nodiscard]] inline bool is_ephemeral(std::string_view name) {
  return name.ends_with("#ephemeral");
}

struct ChannelModel {
  std::size_t mem_queue_size = 0;
  Overflow overflow = Overflow::reject;
  bool lanes_take_baseline = false;
  bool paused = false;
  bool spills = true;
  bool was_rewound = false;
  // An heir that could not be read off a log which now grows. What it has not read returns.
  bool may_be_stuck_on_log = false;
  bool was_volatile = false;  // Since the broker opened, so a restart may lose its messages.
  // Deliveries since the last of that priority, while one surely waited.
  std::map<Priority, int> passed_over{};
  Ledger ledger{};
  std::set<const Sent*> inherited{};   // By an ephemeral channel, from the backlog.
  std::set<const Sent*> may_return{};  // Its own scheduled ones, from before that or a crash.
  Ledger::Excuses excuses{};           // That it has had since the last audit.
  std::map<std::string, std::size_t> clients{};  // How many, by lane; no zeros.

  // Since the broker opened.
  struct Counts {
    std::uint64_t in_flight = 0;
    std::uint64_t finished = 0;
    std::uint64_t requeued = 0;
    std::uint64_t timed_out = 0;
  } counts{};

  void configure(const ChannelOptions& options);
  void let_scheduled_return();
  void leave(const std::string& lane);
  [[nodiscard]] std::size_t client_count() const;
  [[nodiscard]] bool routes(const Sent& sent, const std::string& client_lane) const;
};

class TopicModel {
 public:
  using Channels = std::map<std::string, ChannelModel>;

  Durability durability = Durability::spill;
  std::uint64_t quota = UINT64_MAX;
  std::uint64_t message_count = 0;  // Since the broker opened.
  std::uint64_t duplicate_count = 0;
  DedupModel keys;
  RetentionModel retention;

  [[nodiscard]] Durability level() const {
    return retention.is_on() ? std::max(durability, Durability::written) : durability;
  }
  [[nodiscard]] bool is_logged() const;
  void note_volatile_channels();

  [[nodiscard]] Channels& channels() { return channels_; }
  [[nodiscard]] Ledger& backlog() { return backlog_; }
  [[nodiscard]] bool paused() const { return paused_; }
  [[nodiscard]] bool is_holding() const { return paused_ || channels_.empty(); }
  [[nodiscard]] bool has_heir() const;

  ChannelModel& ensure_channel(const std::string& name, const BrokerOptions& defaults);
  void empty_channel(const std::string& name);
  void delete_channel(const std::string& name, const Now& now);
  void set_paused(bool paused);
  void empty();

  void publish(const Sent& sent, const Now& now);
  void publish_perhaps(const Sent& sent);  // The process died in the call.
  void note_id(Sent& sent, MessageId id);

  [[nodiscard]] bool surely_has_key(const std::string& key) const;
  [[nodiscard]] bool may_have_key(const std::string& key);
  void cancel(const std::string& key);
  void cancel_perhaps(const std::string& key);
  // After every step. A failing disk may put off what is due.
  void fire_due(const Now& now, bool failing_disk);

  void crash(Durability needed);
  void restart(const Now& now);

  template <class Visitor>
  void for_each_ledger(Visitor visit) {
    visit(backlog_);
    for (auto& [name, channel] : channels_) visit(channel.ledger);
  }

 private:
  struct Pending {
    const Sent* sent;
    Duration due;  // Monotonic; unused if it follows the wall clock.
    bool came_due = false;
  };

  template <class Visitor>
  void for_each_recipient(Visitor visit) {
    if (is_holding()) return visit(backlog_);
    for (auto& [name, channel] : channels_) visit(channel.ledger);
  }
  [[nodiscard]] const Sent* pending_with(const std::string& key) const;
  void release_backlog();
  [[nodiscard]] bool has_only_ephemeral_channels() const;
  void forget_unowed();

  bool paused_ = false;
  Channels channels_;
  Ledger backlog_;
  std::vector<Pending> schedule_;
  std::set<const Sent*> maybe_pending_;  // Keyed messages that a crash or fault has put in doubt.
  std::map<MessageId, Serial> ids_;
};

}  // namespace innsq::simulation
