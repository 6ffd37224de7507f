#include "innsq/producer.h"

#include "base/callbacks.h"
#include "broker/access.h"
#include "broker/interception.h"
#include "broker/publisher.h"
#include "broker/registry.h"
#include "broker/send_async.h"

namespace innsq {
namespace {

using internal::CallScope;
using internal::Publisher;
using internal::Request;
using internal::SharedBody;

absl::Status check(const Publisher* publisher, Request& request) {
  if (publisher == nullptr || publisher->registry().is_closed()) [[unlikely]] {
    return internal::with_code(
        internal::failure_code(request.is_batch(), false),
        internal::why_closed(publisher != nullptr ? &publisher->registry() : nullptr));
  }
  return request.check(publisher->broker());
}

// A closed broker calls no interceptor.
bool is_intercepted(const Publisher* publisher) {
  return publisher != nullptr && publisher->is_intercepted() && !publisher->registry().is_closed();
}

absl::StatusOr<MessageId> send(Publisher* publisher, std::span<const std::string_view> bodies,
                               bool is_batch, const PublishOptions& options,
                               const SharedBody* shared = nullptr) {
  const CallScope scope;
  Request::Buffers buffers;
  Request request(bodies, is_batch, options, buffers, shared);
  INNSQ_RETURN_IF_ERROR(check(publisher, request));
  return internal::send_to(publisher->destination(), request);
}

// On a copy, since an interceptor may destroy the Producer.
[[gnu::noinline]] absl::StatusOr<MessageId> send_intercepted(
    std::shared_ptr<Publisher> publisher,  // NOLINT(performance-unnecessary-value-param)
    std::span<const std::string_view> bodies, bool is_batch, const PublishOptions& options,
    const SharedBody* shared = nullptr) {
  return internal::intercept_publish(
      publisher->broker(), publisher->topic(), bodies, options, [&](const PublishOptions& changed) {
        return send(publisher.get(), bodies, is_batch, changed, shared);
      });
}

}  // namespace

// Never destroyed: a thread may outlive main.
const PublishOptions& internal::no_options() {
  static const PublishOptions* const kOptions = new PublishOptions();
  return *kOptions;
}

Producer::Producer() = default;
Producer::Producer(std::shared_ptr<Publisher> publisher) : publisher_(std::move(publisher)) {}
Producer::Producer(Producer&&) noexcept = default;
Producer& Producer::operator=(Producer&&) noexcept = default;
Producer::~Producer() = default;

[[gnu::flatten]] absl::StatusOr<MessageId> Producer::publish(std::string_view body,
                                                             const PublishOptions& options) {
  if (is_intercepted(publisher_.get())) [[unlikely]] {
    return send_intercepted(publisher_, {&body, 1}, false, options);
  }
  return send(publisher_.get(), {&body, 1}, false, options);
}

[[gnu::flatten]] absl::Status Producer::publish_batch(std::span<const std::string_view> bodies,
                                                      const PublishOptions& options) {
  if (is_intercepted(publisher_.get())) [[unlikely]] {
    return send_intercepted(publisher_, bodies, true, options).status();
  }
  return send(publisher_.get(), bodies, true, options).status();
}

absl::Status internal::send_async(Publisher* publisher, std::string_view body,
                                  const PublishOptions& options, Completions& completions,
                                  Completions::Done& done,
                                  absl::FunctionRef<absl::Status(Publication&)> send) {
  const auto send_with = [&](const PublishOptions& final_options) -> absl::StatusOr<MessageId> {
    const CallScope scope;
    Request::Buffers buffers;
    Request request({&body, 1}, false, final_options, buffers);
    INNSQ_RETURN_IF_ERROR(innsq::check(publisher, request));
    Publication publication = request.publication(publisher->broker().clock);
    const auto enlist = [&] {
      completions.add(std::move(done), publication.batch.first_id, std::move(publication.sync));
    };
    publication.on_accepted.emplace(enlist);
    INNSQ_RETURN_IF_ERROR(send(publication));
    return publication.batch.first_id;
  };
  if (!is_intercepted(publisher)) return send_with(options).status();
  return intercept_one(publisher->broker(), publisher->topic(), body, options, send_with).status();
}

absl::StatusOr<MessageId> Producer::publish_shared(std::string_view body,
                                                   std::shared_ptr<const void> owner,
                                                   const PublishOptions& options) {
  return internal::publish_lent(*this, {std::move(owner), body, body.size()}, options);
}

absl::StatusOr<MessageId> internal::publish_lent(Producer& producer, Lent lent,
                                                 const PublishOptions& options) {
  const std::shared_ptr<Publisher>& publisher = HandleAccess::publisher(producer);
  const auto shared = Ref<SharedBody>::make(std::move(lent));
  return is_intercepted(publisher.get())
             ? send_intercepted(publisher, {&shared->body, 1}, false, options, shared.get())
             : send(publisher.get(), {&shared->body, 1}, false, options, shared.get());
}

bool internal::has_backend(const Producer& producer) {
  const std::shared_ptr<Publisher>& publisher = HandleAccess::publisher(producer);
  return publisher != nullptr && publisher->broker().store != nullptr;
}

void Producer::publish_async(std::string_view body,
                             absl::AnyInvocable<void(absl::StatusOr<MessageId>)> done,
                             const PublishOptions& options) {
  // Copies, since a completion may destroy this Producer.
  const std::shared_ptr<Publisher> publisher = publisher_;
  const auto completions = publisher != nullptr && !publisher->broker().is_forked()
                               ? publisher->completions()
                               : std::make_shared<internal::Completions>(nullptr);
  completions->wait_for_room();
  const auto send = [&](internal::Publication& publication) {
    return send_patiently(publisher->destination(), publication, internal::Outcome::untried);
  };
  absl::Status sent = send_async(publisher.get(), body, options, *completions, done, send);
  if (!sent.ok()) completions->add(std::move(done), std::move(sent), {});
  completions->dispatch();
}

absl::Status Producer::flush() {
  if (publisher_ == nullptr) return internal::broker_closed();
  if (publisher_->broker().is_forked()) return internal::forked_error();
  const std::shared_ptr<Publisher> publisher = publisher_;
  INNSQ_RETURN_IF_ERROR(publisher->completions()->flush());
  return publisher->registry().is_closed() ? internal::broker_closed() : absl::OkStatus();
}

}  // namespace innsq
