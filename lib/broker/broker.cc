#include "innsq/broker.h"

#include "base/callbacks.h"
#include "base/names.h"
#include "broker/checks.h"
#include "broker/idle.h"
#include "broker/interception.h"
#include "broker/publisher.h"
#include "broker/redrive.h"
#include "broker/subscription.h"

namespace innsq {
namespace {

using internal::CallScope;
using internal::Registry;
using internal::Topic;

absl::Status check_call(const Registry* registry, std::string_view topic) {
  if (registry == nullptr || registry->is_closed()) return internal::why_closed(registry);
  return internal::check_topic_name(topic);
}

absl::Status check_call(const Registry* registry, std::string_view topic,
                        std::string_view channel) {
  INNSQ_RETURN_IF_ERROR(check_call(registry, topic));
  return internal::check_channel_name(channel);
}

absl::Status on_topic(Registry* registry, std::string_view name,
                      absl::FunctionRef<absl::Status(Topic&)> call) {
  const CallScope scope;
  INNSQ_RETURN_IF_ERROR(check_call(registry, name));
  return registry->with_existing_topic(name, [&](const auto& topic) { return call(*topic); });
}

absl::Status on_channel(Registry* registry, std::string_view topic, std::string_view channel,
                        absl::FunctionRef<absl::Status(Topic&)> call) {
  INNSQ_RETURN_IF_ERROR(check_call(registry, topic, channel));
  return on_topic(registry, topic, call);
}

using Peeked = absl::StatusOr<std::vector<PeekedMessage>>;

Peeked peek_in(Registry* registry, std::string_view topic, std::string_view channel,
               const PeekOptions& options) {
  INNSQ_RETURN_IF_ERROR(internal::check(options));
  Peeked messages;
  INNSQ_RETURN_IF_ERROR(on_topic(registry, topic, [&](Topic& found) {
    return (messages = found.peek(channel, options)).status();
  }));
  return messages;
}

[[gnu::flatten]] absl::StatusOr<MessageId> publish_one(Registry* registry, std::string_view topic,
                                                       std::string_view body,
                                                       const PublishOptions& options) {
  const CallScope scope;
  if (registry == nullptr || registry->is_closed()) return internal::why_closed(registry);
  internal::Request::Buffers buffers;
  internal::Request request({&body, 1}, false, options, buffers);
  return internal::publish_by_name(*registry, topic, request);
}

}  // namespace

Broker::Broker() : registry_(*Registry::open({})) {}
Broker::Broker(std::shared_ptr<Registry> registry) : registry_(std::move(registry)) {}
Broker::Broker(Broker&&) noexcept = default;

Broker& Broker::operator=(Broker&& other) noexcept {
  Broker taken(std::move(other));
  registry_.swap(taken.registry_);
  return *this;
}

Broker::~Broker() { close().IgnoreError(); }  // It has been logged.

absl::StatusOr<Broker> Broker::open(BrokerOptions options) {
  auto registry = Registry::open(std::move(options));
  if (!registry.ok()) return registry.status();
  return Broker(*std::move(registry));
}

absl::StatusOr<MessageId> Broker::publish(std::string_view topic, std::string_view body,
                                          const PublishOptions& options) {
  if (registry_ == nullptr || !internal::intercepts(*registry_)) [[likely]] {
    return publish_one(registry_.get(), topic, body, options);
  }
  INNSQ_RETURN_IF_ERROR(check_call(registry_.get(), topic));
  const std::shared_ptr<Registry> registry = registry_;  // An interceptor may destroy this Broker.
  return internal::intercept_one(registry->context(), topic, body, options,
                                 [&](const PublishOptions& changed) {
                                   return publish_one(registry.get(), topic, body, changed);
                                 });
}

absl::StatusOr<Producer> Broker::producer(std::string_view topic) {
  const CallScope scope;
  INNSQ_RETURN_IF_ERROR(check_call(registry_.get(), topic));
  auto publisher = std::make_shared<internal::Publisher>(registry_, topic);
  INNSQ_RETURN_IF_ERROR(publisher->attach());
  return Producer(std::move(publisher));
}

absl::StatusOr<Client> Broker::subscribe(std::string_view topic, std::string_view channel,
                                         const ClientOptions& options) {
  const CallScope scope;
  INNSQ_RETURN_IF_ERROR(check_call(registry_.get(), topic, channel));
  const auto settings = internal::resolve(options, registry_->context().options);
  if (!settings.ok()) return settings.status();

  std::unique_ptr<internal::Subscription> subscription;
  const auto join = [&](const std::shared_ptr<Topic>& found) {
    const auto joined = found->subscribe(channel, *settings, options.lane);
    if (joined.ok())
      subscription = std::make_unique<internal::Subscription>(registry_, found, *joined);
    return joined.status();
  };
  INNSQ_RETURN_IF_ERROR(
      internal::with_code(internal::NsqCode::sub_failed, registry_->with_topic(topic, {}, join)));
  return Client(std::move(subscription));
}

absl::Status Broker::cancel(std::string_view topic, std::string_view key) {
  INNSQ_RETURN_IF_ERROR(check_call(registry_.get(), topic));
  INNSQ_RETURN_IF_ERROR(internal::check_key(key));
  return on_topic(registry_.get(), topic, [&](Topic& found) { return found.cancel(key); });
}

absl::Status Broker::create_topic(std::string_view topic, const TopicOptions& options) {
  const CallScope scope;
  INNSQ_RETURN_IF_ERROR(check_call(registry_.get(), topic));
  INNSQ_RETURN_IF_ERROR(internal::check(options, topic, registry_->context().store != nullptr));
  return registry_->with_topic(topic, options,
                               [&](const auto& found) { return found->configure(options); });
}

absl::Status Broker::pause_topic(std::string_view topic) {
  return on_topic(registry_.get(), topic, [](Topic& found) { return found.set_paused(true); });
}

absl::Status Broker::unpause_topic(std::string_view topic) {
  return on_topic(registry_.get(), topic, [](Topic& found) { return found.set_paused(false); });
}

absl::Status Broker::empty_topic(std::string_view topic) {
  return on_topic(registry_.get(), topic, [](Topic& found) { return found.empty(); });
}

absl::Status Broker::delete_topic(std::string_view topic) {
  return on_topic(registry_.get(), topic, [](Topic& found) { return found.remove(); });
}

absl::Status Broker::create_channel(std::string_view topic, std::string_view channel,
                                    const ChannelOptions& options) {
  const CallScope scope;
  INNSQ_RETURN_IF_ERROR(check_call(registry_.get(), topic, channel));
  INNSQ_RETURN_IF_ERROR(internal::check(options));
  return registry_->with_topic(
      topic, {}, [&](const auto& found) { return found->create_channel(channel, options); });
}

absl::Status Broker::pause_channel(std::string_view topic, std::string_view channel) {
  return on_channel(registry_.get(), topic, channel,
                    [&](Topic& found) { return found.set_channel_paused(channel, true); });
}

absl::Status Broker::unpause_channel(std::string_view topic, std::string_view channel) {
  return on_channel(registry_.get(), topic, channel,
                    [&](Topic& found) { return found.set_channel_paused(channel, false); });
}

absl::Status Broker::empty_channel(std::string_view topic, std::string_view channel) {
  return on_channel(registry_.get(), topic, channel,
                    [&](Topic& found) { return found.empty_channel(channel); });
}

absl::Status Broker::delete_channel(std::string_view topic, std::string_view channel) {
  return on_channel(registry_.get(), topic, channel,
                    [&](Topic& found) { return found.delete_channel(channel); });
}

absl::Status Broker::rewind_channel(std::string_view topic, std::string_view channel, Time from) {
  return on_channel(registry_.get(), topic, channel,
                    [&](Topic& found) { return found.rewind_channel(channel, from); });
}

absl::StatusOr<RedriveResult> Broker::redrive(std::string_view dead_letter_topic,
                                              const RedriveOptions& options) {
  INNSQ_RETURN_IF_ERROR(check_call(registry_.get(), dead_letter_topic));
  // On a copy, since the filter may destroy this Broker.
  return internal::redrive(*std::shared_ptr(registry_), dead_letter_topic, options);
}

Stats Broker::stats() const {
  if (registry_ == nullptr || registry_->is_closed())
    return {.health = internal::why_closed(registry_.get())};
  const CallScope scope;
  Stats stats{.start_time = registry_->start_time()};
  const auto topics = registry_->topics();
  stats.topics.reserve(topics.size());
  for (const auto& topic : topics) stats.topics.push_back(topic->stats());
  stats.health = health();
  return stats;
}

absl::Status Broker::health() const {
  if (registry_ == nullptr || registry_->is_closed()) return internal::why_closed(registry_.get());
  const auto& store = registry_->context().store;
  return store != nullptr ? store->health() : absl::OkStatus();
}

Peeked Broker::peek_topic(std::string_view topic, const PeekOptions& options) const {
  return peek_in(registry_.get(), topic, "", options);
}

Peeked Broker::peek_channel(std::string_view topic, std::string_view channel,
                            const PeekOptions& options) const {
  INNSQ_RETURN_IF_ERROR(check_call(registry_.get(), topic, channel));
  return peek_in(registry_.get(), topic, channel, options);
}

absl::Status Broker::wait_until_idle(Duration wait) {
  if (registry_ == nullptr) return internal::why_closed(registry_.get());
  return internal::wait_until_idle(*std::shared_ptr(registry_), wait);
}

absl::Status Broker::drain(Duration wait) {
  if (registry_ == nullptr) return internal::why_closed(registry_.get());
  return internal::drain(*std::shared_ptr(registry_), wait);
}

absl::Status Broker::close() {
  // On a copy, since a callback may destroy this Broker.
  return registry_ != nullptr ? std::shared_ptr(registry_)->close() : absl::OkStatus();
}

}  // namespace innsq
