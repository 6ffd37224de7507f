#include "broker/publisher.h"

#include <absl/hash/hash.h>

#include <array>

#include "base/callbacks.h"
#include "base/names.h"

namespace innsq::internal {
namespace {

// The shared Writers of the topics that a thread has published to by name. One whose topic has
// ended keeps nothing else alive, and lets no publish through.
class RecentTopics {
 public:
  // Null if there is no such topic.
  [[nodiscard]] static const std::shared_ptr<Writer>& find(Registry& registry,
                                                           std::string_view name) {
    if (own != nullptr && own->last_->is(registry, name)) [[likely]] {
      return own->last_->writer;
    }
    return look_further(registry, name);
  }

  static void forget(std::string_view name) {
    if (own != nullptr) own->entry_for(name).registry = 0;
  }

  RecentTopics() { own = this; }
  RecentTopics(const RecentTopics&) = delete;
  RecentTopics& operator=(const RecentTopics&) = delete;
  ~RecentTopics() { own = nullptr; }  // A later destructor of the thread's may still publish.

 private:
  struct Entry {
    std::uint64_t registry = 0;
    std::string name;
    std::shared_ptr<Writer> writer;

    [[nodiscard]] bool is(const Registry& in, std::string_view topic) const {
      return registry == in.serial() && name == topic;
    }
  };

  [[nodiscard, gnu::noinline]] static const std::shared_ptr<Writer>& look_further(
      Registry& registry, std::string_view name) {
    static constinit const std::shared_ptr<Writer> kNone;
    static thread_local RecentTopics made;
    if (own == nullptr) return kNone;
    Entry& entry = *(own->last_ = &own->entry_for(name));
    if (entry.is(registry, name)) return entry.writer;
    entry.writer = registry.find_shared_writer(name);
    entry.registry = entry.writer != nullptr ? registry.serial() : 0;
    if (entry.writer != nullptr) entry.name = name;
    return entry.writer;
  }

  [[nodiscard]] Entry& entry_for(std::string_view name) {
    return entries_[absl::HashOf(to_absl(name)) % entries_.size()];
  }

  static inline thread_local constinit RecentTopics* own = nullptr;
  std::vector<Entry> entries_{64};
  Entry* last_ = entries_.data();
};

// Until it is accepted, has failed, or the topic has ended.
Outcome wait_for_room(Topic& topic, Writer& writer, Publication& publication, Instant deadline,
                      Observer* observer) {
  constexpr int kStepsBack = 4;  // A busy client makes room sooner than a sleep would end.
  Outcome outcome = Outcome::no_room;
  const auto try_again = [&] {
    publication.full_queue = nullptr;
    outcome = writer.is_abandoned()
                  ? publication.fail(absl::CancelledError("a callback has destroyed the Producer"))
                  : topic.publish(writer, publication);
    return outcome != Outcome::no_room;
  };
  if (observer != nullptr) {
    // Only its own at first: an earlier stage would wait, on top of this thread's handler, for it.
    for (const std::string_view handlers : {std::string_view(topic.name()), Observer::kAnyTopic}) {
      observer->before_waiting_for(handlers);
      if (try_again()) return outcome;
    }
  }
  Room::Wait wait(topic.room(), room_kind_of(publication));
  for (int step = 0; step < kStepsBack && wait.has_turn(); ++step) {
    step_back();
    if (try_again()) return outcome;
  }
  while (outcome == Outcome::no_room) {
    CallScope::flush();
    publication.explain = has_passed(deadline);
    if (publication.explain) return try_again() ? outcome : Outcome::failed;
    wait.sleep([&] { return try_again() || wait.turn_to(publication.full_queue); }, deadline);
  }
  return outcome;
}

absl::Status attach_to(Registry& registry, std::string_view name, std::shared_ptr<Writer>& writer,
                       bool own) {
  return registry.with_topic(name, {}, [&](const std::shared_ptr<Topic>& topic) {
    if (own) return topic->attach(writer) ? absl::OkStatus() : topic->ending();
    writer = topic->shared_writer();
    RecentTopics::forget(name);
    return absl::OkStatus();
  });
}

// Waits for room, finds the topic anew if it has ended, and tells a fake's observer.
absl::Status keep_sending(const Destination& to, Publication& publication,
                          std::shared_ptr<Topic> topic, Outcome outcome) {
  Observer* const observer = to.broker.observer.get();
  if (topic == nullptr) outcome = Outcome::detached;

  // Copies, since from here on a callback may run, and destroy the Producer or the Broker.
  const std::shared_ptr<Registry> registry = to.registry.shared_from_this();
  const std::string name(to.topic);
  std::shared_ptr<Writer> writer = to.writer;
  const Instant deadline = deadline_after(publication.wait);
  const auto send = [&] {
    while (true) {
      if (outcome == Outcome::no_room && !publication.explain) {
        outcome = wait_for_room(*topic, *writer, publication, deadline, observer);
      }
      if (outcome == Outcome::accepted) return absl::OkStatus();
      if (outcome == Outcome::failed || outcome == Outcome::no_room) return publication.error;
      if (outcome == Outcome::detached) {
        INNSQ_RETURN_IF_ERROR(attach_to(*registry, name, writer, to.own));
        topic = writer->topic();
      }
      outcome = topic != nullptr ? topic->publish(*writer, publication) : Outcome::detached;
    }
  };
  return publication.refused(observer != nullptr ? observer->publish(name, publication, send)
                                                 : send());
}

}  // namespace

std::uint32_t room_kind_of(const Publication& publication) {
  return static_cast<std::uint32_t>(
      absl::HashOf(to_absl(publication.track), publication.due.has_value()));
}

absl::Status send_patiently(const Destination& to, Publication& publication, Outcome outcome) {
  Observer* const observer = to.broker.observer.get();
  if (outcome == Outcome::untried && to.writer != nullptr && observer == nullptr &&
      !publication.due.has_value() && !publication.takes_turns()) {
    outcome = to.writer->publish(publication);
  }
  std::shared_ptr<Topic> topic =
      outcome != Outcome::accepted && to.writer != nullptr ? to.writer->topic() : nullptr;
  if (topic != nullptr && observer == nullptr)
    outcome = topic->publish(*to.writer, publication, outcome);
  if (outcome == Outcome::accepted) {
    // Asking for room at each message would take the cache line that the clients are claiming on.
    if (publication.is_close_behind && !publication.explain) keep_apart();
    return absl::OkStatus();
  }
  return keep_sending(to, publication, std::move(topic), outcome);
}

absl::StatusOr<MessageId> publish_by_name(Registry& registry, std::string_view name,
                                          Request& request) {
  const std::shared_ptr<Writer>& writer = RecentTopics::find(registry, name);
  if (writer == nullptr) INNSQ_RETURN_IF_ERROR(check_topic_name(name));
  const BrokerContext& broker = registry.context();
  INNSQ_RETURN_IF_ERROR(request.check(broker));
  return send_to({registry, broker, name, writer, false}, request);
}

Publisher::Publisher(std::shared_ptr<Registry> registry, std::string_view topic)
    : registry_(std::move(registry)), topic_(topic) {}

Publisher::~Publisher() {
  if (registry_->context().is_forked()) {
    keep_forever(registry_);
    keep_forever(completions_);
    return;
  }
  const CallScope scope;
  writer_->abandon();
  if (const std::shared_ptr<Topic> topic = writer_->topic()) topic->detach(writer_);
}

absl::Status Publisher::attach() {
  std::shared_ptr<Writer> writer = writer_;
  return attach_to(*registry_, topic_, writer, true);
}

const std::shared_ptr<Completions>& Publisher::completions() {
  std::call_once(completions_made_, [&] {
    const BrokerContext& broker = registry_->context();
    completions_ =
        std::make_shared<Completions>(broker.clock.is_manual() ? nullptr : broker.sync_thread);
  });
  return completions_;
}

}  // namespace innsq::internal
