#include "innsq/producer.h"

#include "base/callbacks.h"
#include "broker/interception.h"
#include "broker/publisher.h"
#include "broker/registry.h"

namespace innsq {
namespace {

using internal::CallScope;
using internal::Publisher;
using internal::Request;

absl::Status check(const Publisher* publisher, Request& request) {
  if (publisher == nullptr || publisher->registry().is_closed()) [[unlikely]] {
    return request.refused(internal::broker_closed());
  }
  return request.check(publisher->registry().context());
}

// A closed broker calls no interceptor.
bool is_intercepted(const Publisher* publisher) {
  return publisher != nullptr && internal::intercepts(publisher->registry()) &&
         !publisher->registry().is_closed();
}

// The shortest way, which most publishes take. If it gives no id, it has done nothing.
std::optional<MessageId> send_plain(const Publisher& publisher, std::string_view body,
                                    const PublishOptions& options) {
  if (!internal::may_take_short_path(publisher.registry(), body, options)) return std::nullopt;
  return internal::Topic::publish_plain(publisher.port(), body,
                                        publisher.registry().context().clock.stamp());
}

absl::StatusOr<MessageId> send_one(Publisher* publisher, std::string_view body,
                                   const PublishOptions& options) {
  const CallScope scope;
  Request request({&body, 1}, false, options);
  INNSQ_RETURN_IF_ERROR(check(publisher, request));
  INNSQ_RETURN_IF_ERROR(publisher->send_and_sync(request));
  return request.publication().batch.first_id;
}

[[gnu::noinline]] absl::StatusOr<MessageId> send_any(const std::shared_ptr<Publisher>& handle,
                                                     std::string_view body,
                                                     const PublishOptions& options) {
  if (!is_intercepted(handle.get())) return send_one(handle.get(), body, options);
  // NOLINTNEXTLINE(performance-unnecessary-copy-*): an interceptor may destroy the Producer.
  const std::shared_ptr<Publisher> publisher = handle;
  return internal::intercept_one(
      publisher->registry().context(), publisher->topic(), body, options,
      [&](const PublishOptions& changed) { return send_one(publisher.get(), body, changed); });
}

absl::StatusOr<MessageId> send_batch(Publisher* publisher, std::span<const std::string_view> bodies,
                                     const PublishOptions& options) {
  const CallScope scope;
  Request request(bodies, true, options);
  INNSQ_RETURN_IF_ERROR(check(publisher, request));
  INNSQ_RETURN_IF_ERROR(publisher->send_and_sync(request));
  return request.publication().batch.first_id;
}

}  // namespace

Producer::Producer() = default;
Producer::Producer(std::shared_ptr<Publisher> publisher) : publisher_(std::move(publisher)) {}
Producer::Producer(Producer&&) noexcept = default;
Producer& Producer::operator=(Producer&&) noexcept = default;
Producer::~Producer() = default;

[[gnu::flatten]] absl::StatusOr<MessageId> Producer::publish(std::string_view body,
                                                             const PublishOptions& options) {
  if (publisher_ != nullptr) [[likely]] {
    if (const auto id = send_plain(*publisher_, body, options)) return *id;
  }
  return send_any(publisher_, body, options);
}

absl::Status Producer::publish_batch(std::span<const std::string_view> bodies,
                                     const PublishOptions& options) {
  if (!is_intercepted(publisher_.get())) [[likely]] {
    return send_batch(publisher_.get(), bodies, options).status();
  }
  const std::shared_ptr<Publisher> publisher = publisher_;
  return internal::intercept_publish(publisher->registry().context(), publisher->topic(), bodies,
                                     options,
                                     [&](const PublishOptions& changed) {
                                       return send_batch(publisher.get(), bodies, changed);
                                     })
      .status();
}

void Producer::publish_async(std::string_view body,
                             absl::AnyInvocable<void(absl::StatusOr<MessageId>)> done,
                             const PublishOptions& options) {
  // Copies, since a completion may destroy this Producer.
  const std::shared_ptr<Publisher> publisher = publisher_;
  const auto completions = publisher != nullptr ? publisher->completions()
                                                : std::make_shared<internal::Completions>(nullptr);
  completions->wait_for_room();
  const auto send = [&](const PublishOptions& final_options) -> absl::StatusOr<MessageId> {
    const CallScope scope;
    Request request({&body, 1}, false, final_options);
    internal::Publication& publication = request.publication();
    const auto enlist = [&] {
      completions->add(std::move(done), publication.batch.first_id, std::move(publication.sync));
    };
    publication.on_accepted.emplace(enlist);
    INNSQ_RETURN_IF_ERROR(check(publisher.get(), request));
    INNSQ_RETURN_IF_ERROR(publisher->send(request));
    return publication.batch.first_id;
  };
  const absl::StatusOr<MessageId> sent =
      is_intercepted(publisher.get())
          ? internal::intercept_publish(publisher->registry().context(), publisher->topic(),
                                        {&body, 1}, options, send)
          : send(options);
  if (!sent.ok()) completions->add(std::move(done), sent.status(), {});
  completions->dispatch();
}

absl::Status Producer::flush() {
  if (publisher_ == nullptr) return internal::broker_closed();
  const std::shared_ptr<Publisher> publisher = publisher_;
  INNSQ_RETURN_IF_ERROR(publisher->completions()->flush());
  return publisher->registry().is_closed() ? internal::broker_closed() : absl::OkStatus();
}

}  // namespace innsq
