#include "innsq/message.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "base/errors.h"
#include "broker/access.h"
#include "channel/receiver.h"
#include "innsq/typed.h"

namespace innsq {
namespace {

using internal::NsqCode;

bool can_answer(const internal::Receiver* receiver) {
  return receiver != nullptr && !receiver->is_forked();
}

[[gnu::noinline]] absl::Status cannot_answer(const internal::Receiver* receiver, NsqCode code,
                                             bool found_closed) {
  if (receiver != nullptr) return internal::forked_error();
  return internal::with_code(
      code,
      found_closed
          ? absl::CancelledError("the message's client is closed; subscribe again")
          : absl::FailedPreconditionError(
                "the message is not in flight: it was answered or moved from; answer it once"));
}

absl::Status remember(absl::Status result, bool& found_closed) {
  if (!result.ok()) [[unlikely]] {
    found_closed = absl::IsCancelled(result);
  }
  return result;
}

[[gnu::noinline]] absl::Status finish_patiently(internal::Receiver*& receiver, internal::Slot* slot,
                                                const internal::Frame* frame, bool& found_closed) {
  if (!can_answer(receiver)) return cannot_answer(receiver, NsqCode::fin_failed, found_closed);
  return remember(std::exchange(receiver, nullptr)->finish(*slot, *frame), found_closed);
}

[[gnu::noinline]] absl::Status requeue_as(internal::Answer answer, internal::Receiver*& receiver,
                                          internal::Slot* slot, bool& found_closed,
                                          Duration delay) {
  if (!can_answer(receiver)) return cannot_answer(receiver, NsqCode::req_failed, found_closed);
  if (delay < Duration::zero()) {
    return internal::with_code(NsqCode::invalid,
                               absl::InvalidArgumentError("the delay is negative; use 0 or more"));
  }
  return remember(std::exchange(receiver, nullptr)->requeue(*slot, delay, answer), found_closed);
}

}  // namespace

std::string to_string(MessageId id) {
  return absl::StrFormat("%016x", static_cast<std::uint64_t>(id));
}

Message& Message::operator=(Message&& other) noexcept {
  Message taken(std::move(other));
  swap(taken);
  return *this;
}

void Message::swap(Message& other) noexcept {
  std::swap(frame_, other.frame_);
  std::swap(segment_, other.segment_);
  std::swap(receiver_, other.receiver_);
  std::swap(slot_, other.slot_);
  std::swap(attempts_, other.attempts_);
  std::swap(found_closed_, other.found_closed_);
}

void Message::release() noexcept {
  if (receiver_ != nullptr) [[unlikely]] {
    requeue().IgnoreError();  // If it is stale, it has gone back already.
  }
  segment_->release_soon();
}

MessageId Message::id() const { return frame_ != nullptr ? frame_->id() : MessageId{}; }

std::string_view Message::body() const {
  if (frame_ == nullptr) return {};
  // A value that encodes to nothing may be passed on. An object that has no encoding may not.
  const std::string_view body = frame_->body();
  return body.empty() && body.data() != nullptr ? internal::encoded_nothing() : body;
}

const internal::Lent* internal::object_in(const Message& message) {
  const Lent* const lent = HandleAccess::shared_body(message);
  return lent != nullptr && lent->type != nullptr ? lent : nullptr;
}

absl::Status internal::no_such_object(const Message& message) {
  return absl::InvalidArgumentError(
      object_in(message) != nullptr
          ? "the message holds an object of another type than the handler takes as const T&"
          : "the message holds bytes, and no object; give typed_handler a codec");
}

std::string_view Message::topic() const {
  return frame_ != nullptr ? segment_->origin()->topic : std::string_view();
}

std::string_view Message::lane() const {
  return frame_ != nullptr ? segment_->origin()->lane : std::string_view();
}

std::string_view Message::group() const {
  return frame_ != nullptr ? internal::labels_of(frame_->extras()).group : std::string_view();
}

Priority Message::priority() const {
  return frame_ != nullptr ? segment_->origin()->priority : Priority::normal;
}

[[gnu::flatten]] std::optional<std::string_view> Message::header(std::string_view name) const {
  return frame_ != nullptr ? internal::header_of(frame_->extras(), name) : std::nullopt;
}

std::vector<Header> Message::headers() const {
  return frame_ != nullptr ? internal::headers_of(frame_->extras()) : std::vector<Header>();
}

Time Message::timestamp() const { return frame_ != nullptr ? frame_->timestamp() : Time(); }

[[gnu::flatten]] absl::Status Message::finish() {
  if (can_answer(receiver_) && !receiver_->is_observed()) [[likely]] {
    internal::Receiver* const receiver = std::exchange(receiver_, nullptr);
    if (receiver->try_finish(*slot_, *frame_)) [[likely]] {
      return absl::OkStatus();
    }
    receiver_ = receiver;
  }
  return finish_patiently(receiver_, slot_, frame_, found_closed_);
}

absl::Status Message::requeue(Duration delay) {
  return requeue_as(internal::Answer::requeue, receiver_, slot_, found_closed_, delay);
}

absl::Status Message::requeue_without_backoff(Duration delay) {
  return requeue_as(internal::Answer::requeue_without_backoff, receiver_, slot_, found_closed_,
                    delay);
}

absl::Status Message::postpone(Duration delay) {
  return requeue_as(internal::Answer::postpone, receiver_, slot_, found_closed_,
                    std::max(delay, Duration::zero()));
}

Duration Message::retry_delay() const {
  const auto consumer = receiver_ != nullptr ? receiver_->answer_observer() : nullptr;
  return consumer != nullptr ? consumer->retry_delay(*this) : Duration::zero();
}

absl::Status Message::touch() {
  return can_answer(receiver_) ? receiver_->touch(*slot_)
                               : cannot_answer(receiver_, NsqCode::touch_failed, found_closed_);
}

}  // namespace innsq
