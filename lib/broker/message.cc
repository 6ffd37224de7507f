#include "innsq/message.h"

#include <absl/strings/str_format.h>

#include "base/errors.h"
#include "queue/client_core.h"

namespace innsq {
namespace {

using internal::NsqCode;

// In place of the slot of a Message whose answer found its client closed.
constexpr std::uint32_t kClosed = UINT32_MAX;

[[gnu::noinline]] absl::Status answered(NsqCode code, std::uint32_t slot) {
  return internal::with_code(
      code,
      slot == kClosed
          ? absl::CancelledError("the message's client is closed; subscribe again")
          : absl::FailedPreconditionError(
                "the message is not in flight: it was answered or moved from; answer it once"));
}

absl::Status remember(absl::Status result, std::uint32_t& slot) {
  if (!result.ok() && absl::IsCancelled(result)) [[unlikely]] {
    slot = kClosed;
  }
  return result;
}

[[gnu::noinline]] absl::Status finish_any(internal::ClientCore*& client, std::uint32_t& slot) {
  if (client == nullptr) return answered(NsqCode::fin_failed, slot);
  return remember(std::exchange(client, nullptr)->finish(slot), slot);
}

absl::Status requeue_as(internal::Answer answer, internal::ClientCore*& client, std::uint32_t& slot,
                        Duration delay) {
  if (client == nullptr) return answered(NsqCode::req_failed, slot);
  if (delay < Duration::zero()) {
    return internal::with_code(NsqCode::invalid,
                               absl::InvalidArgumentError("the delay is negative; use 0 or more"));
  }
  return remember(std::exchange(client, nullptr)->requeue(slot, delay, answer), slot);
}

}  // namespace

std::string to_string(MessageId id) {
  return absl::StrFormat("%016x", static_cast<std::uint64_t>(id));
}

Message& Message::operator=(Message&& other) noexcept {
  Message taken(std::move(other));
  std::swap(record_, taken.record_);
  std::swap(client_, taken.client_);
  std::swap(slot_, taken.slot_);
  std::swap(attempts_, taken.attempts_);
  return *this;
}

void Message::release() noexcept {
  if (client_ != nullptr) [[unlikely]] {
    requeue().IgnoreError();  // If it is stale, it has gone back already.
  }
  record_->chunk().release_soon();
}

MessageId Message::id() const { return record_ != nullptr ? record_->id() : MessageId{}; }

std::string_view Message::body() const {
  return record_ != nullptr ? record_->body() : std::string_view();
}

std::string_view Message::topic() const {
  return record_ != nullptr ? record_->origin().topic : std::string_view();
}

std::string_view Message::lane() const {
  return record_ != nullptr ? record_->origin().lane : std::string_view();
}

std::optional<std::string_view> Message::header(std::string_view name) const {
  return record_ != nullptr ? internal::header_of(record_->extras(), name) : std::nullopt;
}

std::vector<Header> Message::headers() const {
  return record_ != nullptr ? internal::headers_of(record_->extras()) : std::vector<Header>();
}

Time Message::timestamp() const { return record_ != nullptr ? record_->timestamp() : Time(); }

[[gnu::flatten]] absl::Status Message::finish() {
  if (client_ == nullptr || !client_->finish_plain(slot_)) [[unlikely]] {
    return finish_any(client_, slot_);
  }
  client_ = nullptr;
  return absl::OkStatus();
}

absl::Status Message::requeue(Duration delay) {
  return requeue_as(internal::Answer::requeue, client_, slot_, delay);
}

absl::Status Message::requeue_without_backoff(Duration delay) {
  return requeue_as(internal::Answer::requeue_without_backoff, client_, slot_, delay);
}

Duration Message::retry_delay() const {
  return client_ != nullptr ? client_->retry_delay(attempts_) : Duration::zero();
}

absl::Status Message::touch() {
  return client_ != nullptr ? client_->touch(slot_) : answered(NsqCode::touch_failed, slot_);
}

}  // namespace innsq
