#include "base/callbacks.h"
#include "broker/send_async.h"
#include "innsq/pending.h"

namespace innsq {
namespace internal {

// The part of a pending publish that other threads reach. Thread-safe, under no lock.
class PublishBell {
 public:
  void ring(std::optional<PendingPublish::Result> result = std::nullopt) {
    Lock lock(mutex_);
    if (result.has_value()) result_ = std::move(result);
    is_rung_ = true;
    Wake wake = std::exchange(wake_, nullptr);
    lock.unlock();
    if (wake) run_callback([&] { std::exchange(wake, nullptr)(); });
  }

  void listen(Wake wake) {
    Lock lock(mutex_);
    std::swap(wake_, wake);
    const bool is_due = is_rung_;
    lock.unlock();
    if (is_due) ring();
  }

  // Forgets the rings so far.
  [[nodiscard]] std::optional<PendingPublish::Result> look() {
    const Lock lock(mutex_);
    is_rung_ = result_.has_value();
    return result_;
  }

 private:
  Mutex mutex_;  // A leaf.
  bool is_rung_ ABSL_GUARDED_BY(mutex_) = false;
  Wake wake_ ABSL_GUARDED_BY(mutex_);
  std::optional<PendingPublish::Result> result_ ABSL_GUARDED_BY(mutex_);
};

// The inside of a PendingPublish. For one thread at a time.
class PublishTask {
 public:
  PublishTask(std::shared_ptr<Publisher> publisher, std::string body, PublishOptions options);
  PublishTask(const PublishTask&) = delete;
  PublishTask& operator=(const PublishTask&) = delete;
  ~PublishTask();

  [[nodiscard]] std::optional<PendingPublish::Result> poll();
  void on_ready(Wake wake) { bell_->listen(std::move(wake)); }
  [[nodiscard]] bool needs_room() const { return needs_room_; }
  void cancel();

 private:
  void take_turn();
  [[nodiscard]] absl::Status try_once(bool is_last);
  [[nodiscard]] absl::Status send(Publication& publication, bool explains, bool is_last);
  [[nodiscard]] absl::Status join_line();
  void leave_room();
  void stop_waiting();
  void fail(absl::Status error);
  [[nodiscard]] std::function<void()> ringer() const;
  [[nodiscard]] const BrokerContext& broker() const { return publisher_->broker(); }

  const std::shared_ptr<Publisher> publisher_;  // Null for an empty Producer.
  const std::string body_;
  const PublishOptions options_;
  const std::string thread_lane_{current_lane()};
  const PublishTurns::Line line_;
  const std::shared_ptr<PublishBell> bell_ = std::make_shared<PublishBell>();

  bool needs_room_ = true;  // Neither accepted nor failed.
  PublishTurns::Place place_ = 0;
  std::shared_ptr<Topic> full_topic_;  // In whose Room it waits, under this ticket.
  WakeLine::Ticket ticket_ = 0;
  Instant deadline_ = Instant::max();
  std::optional<Timer> timer_;
};

PublishTask::PublishTask(std::shared_ptr<Publisher> publisher, std::string body,
                         PublishOptions options)
    : publisher_(std::move(publisher)),
      body_(std::move(body)),
      options_(std::move(options)),
      line_{options_.lane.value_or(thread_lane_), options_.priority, !options_.group.empty(),
            options_.delay > Duration::zero() || options_.deliver_at.has_value()} {
  if (publisher_ == nullptr) {
    fail(Producer().publish(body_).status());  // For its error.
  } else {
    take_turn();
  }
}

PublishTask::~PublishTask() {
  bell_->listen(nullptr);
  stop_waiting();
}

std::optional<PendingPublish::Result> PublishTask::poll() {
  if (auto result = bell_->look(); result.has_value() || !needs_room_) return result;
  take_turn();
  return needs_room_ ? std::nullopt : bell_->look();
}

void PublishTask::cancel() {
  if (needs_room_) fail(absl::AbortedError("the publish was cancelled, and published nothing"));
}

void PublishTask::take_turn() {
  if (broker().is_forked()) return fail(forked_error());
  const bool is_late = deadline_ != Instant::max() && broker().clock.now() >= deadline_;
  if (publisher_->turns().is_turn_of(line_, place_)) {
    absl::Status sent = try_once(is_late);
    if (sent.ok()) {
      stop_waiting();
      return publisher_->completions()->dispatch();
    }
    if (full_topic_ == nullptr || is_late) return fail(std::move(sent));
  } else if (is_late) {
    return fail(with_code(failure_code(false, line_.is_scheduled),
                          absl::ResourceExhaustedError(
                              "earlier publishes of this Producer still wait for room in topic " +
                              quote(publisher_->topic()) + "; consume it, or wait longer")));
  }
  if (place_ != 0) return;
  if (absl::Status joined = join_line(); !joined.ok()) fail(std::move(joined));
}

// After an error, full_topic_ says whether waiting may help.
absl::Status PublishTask::try_once(bool is_last) {
  leave_room();
  const LaneScope lane(thread_lane_);
  Completions::Done done = [bell = bell_](PendingPublish::Result id) { bell->ring(std::move(id)); };
  const auto send_observed = [&](Publication& publication) {
    Observer* const observer = broker().observer.get();
    // Putting a refusal in words costs more than a try.
    const bool is_read = is_last || observer != nullptr || publisher_->is_intercepted();
    const auto send_it = [&] { return send(publication, is_read, is_last); };
    absl::Status sent = observer != nullptr
                            ? observer->publish(publisher_->topic(), publication, send_it)
                            : send_it();
    return is_read || full_topic_ == nullptr ? publication.refused(std::move(sent)) : sent;
  };
  return send_async(publisher_.get(), body_, options_, *publisher_->completions(), done,
                    send_observed);
}

// It enters the Room before its last try, so that no room comes unnoticed. Like a thread that waits
// there, it lets the first place go first.
absl::Status PublishTask::send(Publication& publication, bool explains, bool is_last) {
  Writer& writer = publisher_->writer();
  const auto try_in = [&](Topic& topic) {
    if (place_ != 0 && !is_last && topic.room().has_first(room_kind_of(publication))) {
      return publication.refuse(true, [&] {
        return "an earlier publish waits for room in topic " + quote(topic.name());
      });
    }
    return topic.publish(writer, publication);
  };
  while (true) {
    const std::shared_ptr<Topic> topic = writer.topic();
    publication.explain = explains && topic == full_topic_;
    const Outcome outcome = topic != nullptr ? try_in(*topic) : Outcome::detached;
    if (outcome == Outcome::no_room && topic == full_topic_) {
      return explains ? publication.error : absl::ResourceExhaustedError("");
    }
    leave_room();
    if (outcome == Outcome::accepted) return absl::OkStatus();
    if (outcome == Outcome::failed) return publication.error;
    if (outcome == Outcome::detached) {
      INNSQ_RETURN_IF_ERROR(publisher_->attach());
    } else {
      full_topic_ = topic;
      ticket_ = topic->room().pending().add(ringer());
    }
  }
}

absl::Status PublishTask::join_line() {
  const CallScope scope;
  if (options_.wait > Duration::zero() && options_.wait != forever) {
    INNSQ_RETURN_IF_ERROR(broker().start_threads());
    deadline_ = plus(broker().clock.now(), options_.wait);
    timer_.emplace(broker().clock.timers()).bind(bell_, ringer());
    timer_->arm(deadline_);
  }
  place_ = publisher_->turns().join(line_, ringer());
  // Those that were ahead of it may have left just now.
  if (full_topic_ == nullptr && publisher_->turns().is_turn_of(line_, place_)) bell_->ring();
  return absl::OkStatus();
}

void PublishTask::leave_room() {
  if (full_topic_ == nullptr) return;
  const CallScope scope;
  std::exchange(full_topic_, nullptr)->room().pending().remove(ticket_);
}

void PublishTask::stop_waiting() {
  if (!std::exchange(needs_room_, false) || publisher_ == nullptr || broker().is_forked()) return;
  const CallScope scope;
  leave_room();
  timer_.reset();
  if (place_ != 0) publisher_->turns().leave(line_, place_);
}

void PublishTask::fail(absl::Status error) {
  stop_waiting();
  bell_->ring(std::move(error));
}

// Weak, so that a lock under which it is destroyed never covers the end of a user's Wake.
std::function<void()> PublishTask::ringer() const {
  return [weak = std::weak_ptr(bell_)] {
    if (const auto bell = weak.lock()) bell->ring();
  };
}

}  // namespace internal

PendingPublish::PendingPublish(Producer& producer, std::string body, PublishOptions options)
    : task_(std::make_unique<internal::PublishTask>(producer.publisher_, std::move(body),
                                                    std::move(options))) {}
PendingPublish::PendingPublish(PendingPublish&&) noexcept = default;
PendingPublish::~PendingPublish() = default;

std::optional<PendingPublish::Result> PendingPublish::poll() {
  if (task_ != nullptr) return task_->poll();
  return absl::CancelledError("the pending publish is moved from");
}

void PendingPublish::on_ready(Wake wake) {
  if (task_ != nullptr) task_->on_ready(std::move(wake));
}

bool PendingPublish::expects_to_wait() const { return task_ != nullptr && task_->needs_room(); }

void PendingPublish::cancel() {
  if (task_ != nullptr) task_->cancel();
}

}  // namespace innsq
