#include "broker/registry.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "base/callbacks.h"
#include "base/errors.h"
#include "base/names.h"
#include "broker/checks.h"
#include "innsq/producer.h"

namespace innsq::internal {
namespace {

void warn_of_discarding(std::span<const std::shared_ptr<Topic>> topics, const Logger& log) {
  std::uint64_t sum = 0;
  std::pair<std::uint64_t, std::string_view> most;
  for (const std::shared_ptr<Topic>& topic : topics) {
    const std::uint64_t unfinished = topic->unfinished();
    sum += unfinished;
    if (unfinished > most.first) most = {unfinished, topic->name()};
  }
  if (sum == 0) return;
  log(LogLevel::warning,
      absl::StrFormat("closing with no backend discards %d unfinished messages, %d of them in "
                      "topic %s; consume them and call drain first, or add a backend",
                      sum, most.first, quote(most.second)));
}

}  // namespace

absl::Status why_closed(const Registry* registry) {
  return registry != nullptr && registry->context().is_forked() ? forked_error() : broker_closed();
}

absl::StatusOr<std::shared_ptr<Registry>> Registry::open(BrokerOptions options) {
  std::ignore = no_options();  // So that no publish waits for another to make them.
  const bool is_durability_stated = options.durability.has_value();
  INNSQ_RETURN_IF_ERROR(check_and_adjust(options));
  Logger log(std::exchange(options.log, nullptr));
  Clock clock(options.clock.get());
  std::unique_ptr<Store> store;
  if (options.backend != nullptr) {
    auto opened = Store::open(std::move(options.backend), log, clock);
    if (!opened.ok()) return opened.status();
    store = *std::move(opened);
  }
  auto registry = std::make_shared<Registry>(std::make_shared<BrokerContext>(
      std::move(options), std::move(clock), std::move(log), std::move(store)));
  registry->context().registry = registry;
  registry->context().is_durability_stated = is_durability_stated;
  if (absl::Status recovered = registry->recover(); !recovered.ok()) {
    registry->close().IgnoreError();  // The first error is the cause.
    return recovered;
  }
  return registry;
}

absl::Status Registry::recover() {
  if (context_->store == nullptr) return absl::OkStatus();
  context_->tie_to_process();
  INNSQ_RETURN_IF_ERROR(context_->start_threads());
  const CallScope scope;
  const auto stored = TopicStore::list(*context_->store);
  if (!stored.ok()) return stored.status();

  // All are read before any is written, so that a newer format is refused untouched.
  std::vector<std::shared_ptr<Topic>> topics;
  for (const auto& [name, lanes] : *stored) {
    if (is_ephemeral(name)) continue;
    INNSQ_RETURN_IF_ERROR(topics.emplace_back(make_topic(name))->recover(lanes));
  }
  INNSQ_RETURN_IF_ERROR(context_->crash_log->recover());
  for (const auto& topic : topics) {
    INNSQ_RETURN_IF_ERROR(topic->resume());
    const Lock lock(map_lock_);
    topics_[topic->name()] = topic;
    topology_->announce_topic(topic->name());
  }
  for (const auto& [name, lanes] : *stored) {
    // A failure is logged, and tried again when the name is next used.
    if (is_ephemeral(name)) TopicStore(*context_->store, name).discard(lanes).IgnoreError();
  }
  return absl::OkStatus();
}

std::shared_ptr<Topic> Registry::make_topic(std::string_view name) {
  const auto forget = [weak = weak_from_this()](const Topic& topic) {
    CallScope::defer([weak, ended = topic.shared_from_this()] {
      if (const auto self = weak.lock()) self->forget_if_ended(*ended);
    });
  };
  return std::make_shared<Topic>(context_, topology_, std::string(name), forget);
}

std::shared_ptr<Topic> Registry::find(std::string_view name) {
  const Lock lock(map_lock_);
  const auto found = topics_.find(to_absl(name));
  return found != topics_.end() && !found->second->has_ended() ? found->second : nullptr;
}

std::shared_ptr<Writer> Registry::find_shared_writer(std::string_view name) {
  const Lock lock(map_lock_);
  const auto found = topics_.find(to_absl(name));
  return found != topics_.end() ? found->second->shared_writer() : nullptr;
}

absl::StatusOr<std::shared_ptr<Topic>> Registry::find_or_create(std::string_view name,
                                                                const TopicOptions& options) {
  if (auto topic = find(name)) return topic;
  std::shared_ptr<Topic> old;  // Destroyed outside the locks.
  const Lock lifecycle_lock(lifecycle_mutex_);
  if (is_closed()) return broker_closed();
  if (auto topic = find(name)) return topic;

  auto topic = make_topic(name);
  INNSQ_RETURN_IF_ERROR(topic->create(options));
  for (TopicFollower* const follower : followers_) {
    if (absl::Status followed = follower->on_topic(topic, true); !followed.ok()) {
      topic->remove().IgnoreError();  // Logged, and tried again with the name.
      return followed;
    }
  }
  const Lock lock(map_lock_);
  old = std::exchange(topics_[topic->name()], topic);
  // Under the map's lock: who hears of the topic finds it, and nobody has changed it yet.
  topology_->announce_topic(topic->name());
  return topic;
}

absl::Status Registry::follow(TopicFollower& follower) {
  const Lock lifecycle_lock(lifecycle_mutex_);
  if (is_closed()) return broker_closed();
  for (const auto& topic : topics()) {
    absl::Status followed = follower.on_topic(topic, false);
    if (!followed.ok() && !topic->has_ended()) return followed;
  }
  followers_.push_back(&follower);
  return absl::OkStatus();
}

void Registry::unfollow(TopicFollower& follower) {
  const Lock lifecycle_lock(lifecycle_mutex_);
  std::erase(followers_, &follower);
}

absl::Status Registry::with_topic(std::string_view name, const TopicOptions& options,
                                  TopicCall call) {
  while (true) {
    const auto topic = find_or_create(name, options);
    if (!topic.ok()) return topic.status();
    absl::Status result = call(*topic);
    if (result.ok() || !(*topic)->has_ended()) return result;
  }
}

absl::Status Registry::with_existing_topic(std::string_view name, TopicCall call) {
  if (const auto topic = find(name)) {
    absl::Status result = call(topic);
    forget_if_ended(*topic);
    return result;
  }
  return no_such_topic(name);
}

absl::Status Registry::no_such_topic(std::string_view name) const {
  if (is_closed()) return broker_closed();
  return with_code(NsqCode::topic_not_found,
                   absl::NotFoundError(absl::StrFormat("there is no topic %s", quote(name))));
}

void Registry::forget_if_ended(const Topic& topic) {
  if (!topic.has_ended()) return;
  std::shared_ptr<Topic> old;
  const Lock lock(map_lock_);
  const auto found = topics_.find(topic.name());
  if (found == topics_.end() || found->second.get() != &topic) return;
  old = std::move(found->second);
  topics_.erase(found);
}

std::vector<std::shared_ptr<Topic>> Registry::topics() {
  std::vector<std::shared_ptr<Topic>> topics;
  {
    const Lock lock(map_lock_);
    topics.reserve(topics_.size());
    for (const auto& [name, topic] : topics_) {
      if (!topic->has_ended()) topics.push_back(topic);
    }
  }
  std::ranges::sort(topics, {}, &Topic::name);
  return topics;
}

absl::Status Registry::close() {
  if (context_->is_forked()) return keep_forever(shared_from_this()), forked_error();
  absl::Status result = close_topics();
  context_->log.throttled(context_->clock).flush();
  context_->clock.stop();
  context_->sync_thread->stop();
  return result;
}

absl::Status Registry::close_topics() {
  const CallScope scope;
  std::shared_ptr<Backend> backend;
  const Lock lifecycle_lock(lifecycle_mutex_);
  if (closed_.exchange(true)) return close_result_;

  const std::vector<std::shared_ptr<Topic>> all = topics();
  if (context_->store == nullptr) warn_of_discarding(all, context_->log);
  for (const auto& topic : all) {
    const absl::Status stored = topic->close();
    if (!stored.ok()) context_->log(LogLevel::error, std::string(stored.message()));
    close_result_.Update(stored);
  }
  if (context_->store != nullptr) {
    context_->crash_log->close();
    backend = context_->store->close();
  }
  context_->pool->close();
  topology_->close();
  const Lock lock(map_lock_);
  topics_.clear();
  return close_result_;
}

}  // namespace innsq::internal
