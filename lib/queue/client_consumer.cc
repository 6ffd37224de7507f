// What a client does only for a Consumer: fetching ahead, and draining.
#include <algorithm>
#include <mutex>

#include "base/callbacks.h"
#include "queue/channel.h"
#include "queue/client_core.h"

namespace innsq::internal {
namespace {

// How long fetched messages may wait for a handler before other clients get their turn.
Duration longest_hold(Duration timeout) {
  return std::min<Duration>(timeout / 100, std::chrono::milliseconds(10));
}

}  // namespace

void ClientCore::serve_consumer(std::weak_ptr<AnswerObserver> observer) {
  const std::lock_guard channel_lock(*channel_);
  observer_ = std::move(observer);
  // A message that went back would be sampled twice, or be in a fake's records twice.
  fetches_ahead_ = settings_.sample_rate == 0 && fake_ == nullptr;
}

void ClientCore::observe(Answer answer) {
  if (const auto observer = observer_.lock()) observer->on_answer(answer);
}

Duration ClientCore::retry_delay(std::uint32_t attempts) const {
  const auto observer = observer_.lock();
  return observer != nullptr ? observer->retry_delay(attempts) : Duration::zero();
}

std::size_t ClientCore::fill_ahead(std::span<Delivery> out) {
  if (!fetched_.empty()) {
    take_fetched(out.front());
    return 1;
  }
  const std::size_t count = fill(out.first(std::min(out.size(), fetch_size_)));
  if (count == fetch_size_) fetch_size_ = std::min(2 * count, kLargestFetch);
  if (count <= 1) return count;

  fetched_.assign(out.rend() - static_cast<std::ptrdiff_t>(count), out.rend() - 1);
  fetched_until_ = plus(clock_.now(), longest_hold(settings_.timeout));
  timer_.arm(fetched_until_);
  waiter_.signal.notify();
  return 1;
}

// These have had no attempt yet.
void ClientCore::journal_fetched() {
  for (const Delivery& delivery : fetched_) {
    Window::Slot& slot = window_[delivery.slot];
    if (slot.ticket != kOwed) continue;
    LaneQueue& queue = channel_->dispatcher().queue(slot.lane);
    slot.ticket = queue.journal(*slot.record, slot.attempts - 1, kOwed);
    slot.recount = true;
  }
}

void ClientCore::give_back_fetched() {
  if (fetched_.empty()) return;
  journal_fetched();
  Dispatcher& dispatcher = channel_->dispatcher();
  for (const Delivery& delivery : fetched_) {
    const Window::Slot& slot = window_[delivery.slot];
    topic_.expiry_timer.arm(slot.record->expiry());
    dispatcher.queue(slot.lane).memory().push_front(
        {RecordRef(slot.record), slot.attempts - 1, slot.ticket});
    window_.revoke_and_free(delivery.slot);
  }
  delivered_ -= fetched_.size();
  fetched_.clear();
  fetch_size_ = 1;
}

void ClientCore::give_back() {
  {
    const std::lock_guard lock(lock_);
    if (fetched_.empty()) return;
    give_back_fetched();
  }
  channel_->dispatcher().pass_on();
}

std::uint64_t ClientCore::ready_count() {
  const std::lock_guard channel_lock(*channel_);
  if (is_closed()) return 0;
  const std::lock_guard lock(lock_);
  return fetched_.size() + channel_->dispatcher().depth(waiter_);
}

void ClientCore::end_poll() {
  const std::lock_guard channel_lock(*channel_);
  if (waiter_.listener != nullptr) resume(true);
}

ClientCore::Progress ClientCore::progress() {
  const std::lock_guard lock(lock_);
  return {max_in_flight_, window_.in_flight() - fetched_.size(), delivered_ - fetched_.size(),
          finished_, requeued_};
}

void ClientCore::drain(absl::AnyInvocable<void()> done) {
  const std::lock_guard channel_lock(*channel_);
  if (is_closed() || std::exchange(draining_, true)) return;
  on_drained_ = std::move(done);
  channel_->dispatcher().withdraw(waiter_);
  give_back();
  channel_->dispatcher().pass_on();  // It may have been woken for a message that it leaves.
  waiter_.signal.notify();
  resume();
}

void ClientCore::check_drained() {
  const std::lock_guard lock(lock_);
  wants_room_ = window_.in_flight() > 0;  // So that a finish comes here too.
  if (!wants_room_ && on_drained_) CallScope::defer(std::exchange(on_drained_, nullptr));
}

absl::Status ClientCore::refusal() {
  const absl::Status closed = status();
  return closed.ok() ? absl::CancelledError("the client is closing; subscribe again") : closed;
}

}  // namespace innsq::internal
