#include "innsq/client.h"

#include <array>

#include "base/callbacks.h"
#include "base/names.h"
#include "broker/checks.h"
#include "broker/subscription.h"

namespace innsq {
namespace {

using internal::CallScope;
using internal::ClientCore;

[[gnu::noinline]] absl::Status empty_client() {
  return absl::CancelledError("the client is closed: it is empty or moved from; subscribe first");
}

[[gnu::noinline]] absl::StatusOr<Message> receive_any(ClientCore& core, Duration wait) {
  const CallScope scope;
  ClientCore::Delivery delivery{};
  std::size_t count = 0;
  INNSQ_RETURN_IF_ERROR(core.receive({&delivery, 1}, wait, count));
  return core.message(delivery);  // Before the callbacks, which may destroy the Client.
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
  on_ready(nullptr);  // What the callback uses may be gone already.
  close();
}

[[gnu::flatten]] absl::StatusOr<Message> Client::receive(Duration wait) {
  if (subscription_ == nullptr) return empty_client();
  ClientCore& core = *subscription_->core;
  ClientCore::Delivery delivery{};
  if (!core.receive_plain(delivery)) [[unlikely]] {
    return receive_any(core, wait);
  }
  return core.message(delivery);
}

absl::Status Client::receive_batch(std::vector<Message>& out, std::size_t max, Duration wait) {
  if (subscription_ == nullptr) return empty_client();
  if (max == 0) return absl::InvalidArgumentError("max is 0; ask for at least one message");
  const CallScope scope;
  ClientCore& core = *subscription_->core;
  // In pieces, so that competing clients get the channel's lock in between.
  std::array<ClientCore::Delivery, 64> piece;  // NOLINT(*-member-init): written before it is read.
  for (std::size_t got = 0, count = piece.size(); got < max && count == piece.size();
       got += count) {
    const auto room = std::span(piece).first(std::min(piece.size(), max - got));
    const absl::Status received = core.receive(room, got == 0 ? wait : Duration::zero(), count);
    if (!received.ok()) return got == 0 ? received : absl::OkStatus();
    for (const ClientCore::Delivery& delivery : room.first(count)) {
      out.push_back(core.message(delivery));
    }
  }
  return absl::OkStatus();
}

absl::Status Client::set_max_in_flight(std::size_t count) {
  if (subscription_ == nullptr) return empty_client();
  const CallScope scope;
  INNSQ_RETURN_IF_ERROR(
      internal::check_max_in_flight(count, subscription_->registry->context().options));
  return subscription_->core->set_max_in_flight(count);
}

absl::Status Client::set_lane(std::string_view lane) {
  if (subscription_ == nullptr) return empty_client();
  const CallScope scope;
  INNSQ_RETURN_IF_ERROR(internal::check_lane_name(lane));
  return subscription_->topic->set_lane(*subscription_->core, lane);
}

void Client::on_ready(std::function<void()> callback) {
  const CallScope scope;
  if (subscription_ != nullptr) return subscription_->core->set_listener(std::move(callback));
  if (callback) CallScope::defer(std::move(callback));
}

void Client::close() {
  if (subscription_ == nullptr) return;
  const CallScope scope;
  subscription_->topic->unsubscribe(*subscription_->core);
  subscription_->registry->forget_if_ended(*subscription_->topic);
}

}  // namespace innsq
