#include "innsq/client.h"

#include <array>

#include "base/callbacks.h"
#include "base/names.h"
#include "broker/checks.h"
#include "broker/subscription.h"

namespace innsq {
namespace {

using internal::CallScope;

using Subscription = std::unique_ptr<internal::Subscription>;

bool is_usable(const Subscription& subscription) {
  return subscription != nullptr && !subscription->receiver->is_forked();
}

[[gnu::noinline]] absl::Status refusal(const Subscription& subscription) {
  if (subscription != nullptr) return internal::forked_error();
  return absl::CancelledError("the client is closed: it is empty or moved from; subscribe first");
}

}  // namespace

Client::Client() = default;
Client::Client(std::unique_ptr<internal::Subscription> subscription)
    : subscription_(std::move(subscription)) {}
Client::Client(Client&&) noexcept = default;

Client& Client::operator=(Client&& other) noexcept {
  Client taken(std::move(other));
  subscription_.swap(taken.subscription_);
  return *this;
}

Client::~Client() {
  if (subscription_ == nullptr) return;
  if (!is_usable(subscription_)) {
    internal::keep_forever(std::move(subscription_));
    return;
  }
  on_ready(nullptr);  // What the callback uses may be gone already.
  close();
  subscription_->receiver->orphan();
}

[[gnu::flatten]] absl::StatusOr<Message> Client::receive(Duration wait) {
  if (!is_usable(subscription_)) return refusal(subscription_);
  return subscription_->receiver->receive(wait);
}

absl::Status Client::receive_batch(std::vector<Message>& out, std::size_t max, Duration wait) {
  if (!is_usable(subscription_)) return refusal(subscription_);
  if (max == 0) return absl::InvalidArgumentError("max is 0; ask for at least one message");
  return subscription_->receiver->receive_batch(out, max, wait);
}

absl::Status Client::set_max_in_flight(std::size_t count) {
  if (!is_usable(subscription_)) return refusal(subscription_);
  const CallScope scope;
  INNSQ_RETURN_IF_ERROR(
      internal::check_max_in_flight(count, subscription_->registry->context().options));
  return subscription_->receiver->set_max_in_flight(count);
}

absl::Status Client::set_lane(std::string_view lane) {
  if (!is_usable(subscription_)) return refusal(subscription_);
  const CallScope scope;
  INNSQ_RETURN_IF_ERROR(internal::check_lane_name(lane));
  const internal::Receiver& receiver = *subscription_->receiver;
  return subscription_->topic->set_lane(receiver.channel(), receiver.client(), lane);
}

void Client::on_ready(std::function<void()> callback) {
  if (is_usable(subscription_)) return subscription_->receiver->set_listener(std::move(callback));
  const CallScope scope;
  if (callback) CallScope::defer(std::move(callback));
}

void Client::close() {
  if (!is_usable(subscription_)) return;
  const CallScope scope;
  subscription_->topic->unsubscribe(subscription_->receiver->channel(),
                                    subscription_->receiver->client());
  subscription_->registry->forget_if_ended(*subscription_->topic);
}

}  // namespace innsq
