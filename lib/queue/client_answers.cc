// How a client's deliveries end: finish, requeue and timeout; and touch.
#include <algorithm>
#include <mutex>

#include "base/callbacks.h"
#include "queue/channel.h"
#include "queue/client_core.h"

namespace innsq::internal {

void ClientCore::settle_finished(Window::Index slot) {
  const Window::Slot& settled = window_[slot];
  if (needs_note(settled)) [[unlikely]] {
    note_finished(settled);
  }
  count_and_free(slot, settled.lane);
}

void ClientCore::count_and_free(Window::Index slot, LaneIndex lane) {
  if (const Record* const upcoming = window_[slot].upcoming) prefetch_body(upcoming);
  ++finished_by_lane_[lane];
  ++finished_;
  window_.revoke_and_free(slot);
}

void ClientCore::note_finished(const Window::Slot& settled) {
  if (settled.lane >= finished_by_lane_.size()) finished_by_lane_.resize(settled.lane + 1U);
  if (latency_ != nullptr) latency_->record(settled.record->timestamp());
  if (is_journaled(settled.ticket)) {
    topic_.journal->drop(settled.ticket);
    topic_.mark_dirty();
  }
}

[[gnu::flatten]] bool ClientCore::finish_and_take(Window::Index slot, Delivery& next) {
  if (!observes_finishes()) [[likely]] {
    const std::lock_guard lock(lock_);
    if (!fetched_.empty() && !wants_room_ && window_.is_live(slot)) [[likely]] {
      settle_finished(slot);
      take_fetched(next);
      return true;
    }
  }
  finish(slot).IgnoreError();  // If it came too late, the channel has counted that.
  return false;
}

[[gnu::flatten]] bool ClientCore::finish_plain(Window::Index slot) {
  if (observes_finishes() || fake_ != nullptr || !lock_.try_lock()) return false;
  const std::lock_guard lock(lock_, std::adopt_lock);
  if (wants_room_ || !window_.is_live(slot) || needs_note(window_[slot])) return false;
  count_and_free(slot, kBaseline);
  return true;
}

absl::Status ClientCore::finish(Window::Index slot) {
  if (observes_finishes()) observe(Answer::finish);
  return finish_unobserved(slot);
}

absl::Status ClientCore::finish_unobserved(Window::Index slot) {
  if (fake_ != nullptr && fake_->loses_finish(*this, slot)) [[unlikely]] {
    return absl::OkStatus();
  }
  std::shared_ptr<ClientCore> self;  // Declared first: it may destroy the lock.
  {
    const std::lock_guard lock(lock_);
    if (!window_.is_live(slot)) [[unlikely]] {
      self = free_stale(slot);
      return stale(NsqCode::fin_failed);
    }
    settle_finished(slot);
    if (!wants_room_) [[likely]] {
      return absl::OkStatus();
    }
    self = shared_from_this();
  }
  const CallScope scope;
  const std::lock_guard channel_lock(*channel_);
  resume();
  return absl::OkStatus();
}

absl::Status ClientCore::requeue(Window::Index slot, Duration delay, Answer answer) {
  observe(answer);
  std::shared_ptr<ClientCore> self;
  const CallScope scope;
  const std::lock_guard channel_lock(*channel_);
  {
    const std::lock_guard lock(lock_);
    if (!window_.is_live(slot)) {
      self = free_stale(slot);
      return stale(NsqCode::req_failed);
    }
    LaneQueue& queue = channel_->dispatcher().queue(window_[slot].lane);
    ++queue.counts().requeued;
    ++requeued_;
    delay = std::min(delay, topic_.broker->options.max_delay);
    note_settled(slot, Settlement::requeued, delay);
    channel_->restore(queue, take_back(slot), delay);
    window_.free(slot);
  }
  resume();
  channel_->dispatcher().pass_on();
  return absl::OkStatus();
}

absl::Status ClientCore::touch(Window::Index slot) {
  const std::lock_guard lock(lock_);
  if (!window_.is_live(slot)) return stale(NsqCode::touch_failed);
  const Instant latest = plus(window_[slot].delivered, topic_.broker->options.max_msg_timeout);
  const Instant wanted = plus(clock_.start_of(settings_.timeout), settings_.timeout);
  window_.postpone(slot, std::min(wanted, latest));
  return absl::OkStatus();
}

void ClientCore::force_timeout(Window::Index slot) {
  {
    const std::lock_guard lock(lock_);
    if (!window_.is_live(slot)) return;
    window_.postpone(slot, clock_.now());
  }
  time_out();
}

void ClientCore::time_out() {
  const std::lock_guard channel_lock(*channel_);
  if (is_closed()) return;
  {
    const std::lock_guard lock(lock_);
    const Instant now = clock_.now();
    if (std::exchange(shares_term_, false) && now > term_.start) {
      window_.restart(term_, {now, plus(now, settings_.timeout)});
    }
    if (fetched_until_ <= now) give_back_fetched();
    if (!fetched_.empty()) timer_.arm(fetched_until_);
    while (window_.in_flight() > 0) {
      const Window::Index slot = window_.earliest();
      if (window_[slot].deadline > now) {
        timer_.arm(window_[slot].deadline);
        break;
      }
      LaneQueue& queue = channel_->dispatcher().queue(window_[slot].lane);
      ++queue.counts().timed_out;
      note_settled(slot, Settlement::timed_out);
      queue.add(LaneQueue::Line::retry, take_back(slot));
    }
  }
  // Others first: this client has just failed to answer.
  channel_->dispatcher().pass_on();
  resume();
}

Envelope ClientCore::take_back(Window::Index slot) {
  const Window::Slot& delivery = window_[slot];
  Envelope envelope{copy_out(*delivery.record), delivery.attempts, delivery.ticket};
  window_.revoke(slot);
  return envelope;
}

absl::Status ClientCore::stale(NsqCode code) const {
  if (is_closed()) return with_code(code, closed_);
  return with_code(code, absl::FailedPreconditionError(
                             "the message is no longer in flight: it timed out, or its channel was "
                             "emptied; answer sooner, touch it, or raise msg_timeout"));
}

std::shared_ptr<ClientCore> ClientCore::free_stale(Window::Index slot) {
  window_.free(slot);
  // A share even while others are held: their answers may destroy the channel under our lock.
  if (window_.is_held()) return self_;
  return std::move(self_);
}

}  // namespace innsq::internal
