#include "queue/client_core.h"

#include <algorithm>
#include <mutex>

#include "base/callbacks.h"
#include "queue/channel.h"

namespace innsq::internal {
namespace {

// Shared, so that finding nothing allocates nothing. Never destroyed: a thread may outlive main.
const absl::Status& nothing_came() {
  static const absl::Status* const kStatus = new absl::Status(absl::DeadlineExceededError(
      "no message came, or the client's window stayed full; call again"));
  return *kStatus;
}

std::uint32_t one_more(std::uint32_t attempts) {
  return attempts + (attempts != UINT32_MAX ? 1 : 0);
}

}  // namespace

ClientCore::ClientCore(std::shared_ptr<Channel> channel, Settings settings, std::uint64_t serial)
    : channel_(std::move(channel)),
      topic_(channel_->topic()),
      clock_(topic_.broker->clock),
      latency_(channel_->latency()),
      settings_(std::move(settings)),
      connect_time_(clock_.wall()),
      max_in_flight_(settings_.max_in_flight),
      sampler_(static_cast<std::minstd_rand::result_type>(serial + 1)),  // Runs are repeatable.
      timer_(clock_.timers()) {
  std::ignore = nothing_came();
}

void ClientCore::start() {
  timer_.bind(weak_from_this(), [this] { time_out(); });
}

absl::Status ClientCore::receive(std::span<Delivery> out, Duration wait, std::size_t& count) {
  // Right behind a busy publisher it would get a few at a time, and take the cache lines that the
  // publisher writes. So it lets that get ahead first.
  if (wait > Duration::zero() && caught_up_.load(std::memory_order_relaxed)) Patience::step_back();
  if (!attempt(out, Stance::polling, count)) [[unlikely]] {
    return refusal();
  }
  if (count > 0) return absl::OkStatus();
  return wait > Duration::zero() ? receive_slowly(out, wait, count) : nothing_came();
}

absl::Status ClientCore::receive_slowly(std::span<Delivery> out, Duration wait,
                                        std::size_t& count) {
  Patience patience(wait);
  if (fake_ != nullptr) fake_->before_waiting();
  while (!patience.expired()) {
    CallScope::flush();
    // A channel with no memory takes a message only for a client that is known to wait.
    if (channel_->has_memory() &&
        patience.spin([&] { return channel_->has_baseline_messages(); })) {
      if (!attempt(out, Stance::polling, count)) return refusal();
    } else {
      const Signal::Epoch epoch = waiter_.signal.prepare();
      if (!attempt(out, Stance::will_sleep, count)) return refusal();
      if (count > 0) break;
      CallScope::flush();
      Chunk::release_gathered();  // So that its Producer can write the chunk again.
      patience.sleep(waiter_.signal, epoch);
      if (!attempt(out, Stance::has_slept, count)) return refusal();
    }
    if (count > 0) break;
  }
  return count > 0 ? absl::OkStatus() : nothing_came();
}

// False once closed or draining.
bool ClientCore::attempt(std::span<Delivery> out, Stance stance, std::size_t& count) {
  const std::lock_guard channel_lock(*channel_);
  if (stance == Stance::has_slept) --waiter_.blocked;
  if (is_closed() || draining_) return false;

  bool room = false;
  bool waits = false;
  {
    const std::lock_guard lock(lock_);
    count = fetches_ahead_ ? fill_ahead(out) : fill(out);
    caught_up_.store(
        shares_term_ && !fetches_ahead_ && count > 0 && count < out.size() && has_room(),
        std::memory_order_relaxed);
    if (count == 0 && stance == Stance::will_sleep) ++waiter_.blocked;
    room = has_room();
    waits = waiter_.blocked > 0 || waiter_.listener != nullptr;
    wants_room_ = waits && !room;
  }
  Dispatcher& dispatcher = channel_->dispatcher();
  // While there is more, a listener that got something is due to receive again unprompted.
  if (waits && room && (count == 0 || !dispatcher.has_work(waiter_))) dispatcher.offer(waiter_);
  dispatcher.pass_on();
  topic_.room.notify();
  return true;
}

[[gnu::flatten]] bool ClientCore::receive_plain(Delivery& out) {
  if (!expects_plain_.load(std::memory_order_relaxed)) return false;
  const std::lock_guard channel_lock(*channel_);
  const bool others_wait =
      waiter_.blocked > 0 || waiter_.listener != nullptr || channel_->dispatcher().has_waiters();
  if (others_wait || is_closed()) return false;
  const std::lock_guard lock(lock_);
  const std::size_t count = fill_plain({&out, 1});
  topic_.room.notify();
  return count > 0;
}

Window::Term ClientCore::start_timeout() { return shares_term_ ? term_ : read_term(); }

[[gnu::noinline]] Window::Term ClientCore::read_term() {
  constexpr std::uint32_t kBurst = 128;  // Receives within one tick of the coarse clock.
  const Instant start = clock_.start_of(settings_.timeout);
  same_starts_ = start == term_.start ? same_starts_ + 1 : 0;
  term_ = {start, plus(start, settings_.timeout)};
  // A coarse start lies ahead, so it serves until then, when the timer ends the sharing.
  shares_term_ = same_starts_ == kBurst && start > clock_.now();
  timer_.arm(shares_term_ ? start : term_.deadline);
  return term_;
}

[[gnu::flatten]] std::size_t ClientCore::fill_plain(std::span<Delivery> out) {
  LaneQueue* const queue = channel_->dispatcher().only_queue();
  if (queue == nullptr || !has_room() || settings_.sample_rate != 0 || fake_ != nullptr) return 0;
  MemoryQueue& memory = queue->memory();
  const std::size_t most =
      memory.count_fresh(std::min(out.size(), max_in_flight_ - window_.in_flight()));
  if (most == 0) return 0;
  Window::Filler filler(window_, most, start_timeout());
  auto next = out.begin();
  const std::size_t count =
      memory.take_plain(most, [&](const Record* record, const Record* upcoming) {
        *next++ = {record, filler.add(record, 1, upcoming), 1};
      });
  delivered_ += count;
  return count;
}

std::size_t ClientCore::fill(std::span<Delivery> out) {
  Dispatcher& dispatcher = channel_->dispatcher();
  std::size_t plain = 0;
  for (std::size_t more = 1; more > 0 && plain < out.size(); plain += more) {
    more = fill_plain(out.subspan(plain));
  }
  Window::Term term{};
  std::size_t count = plain;
  for (Envelope envelope; count < out.size() && has_room();) {
    LaneQueue* const queue = dispatcher.take(waiter_, envelope);
    if (queue == nullptr) break;
    if (settings_.sample_rate != 0 && static_cast<int>(sampler_() % 100) >= settings_.sample_rate) {
      queue->drop(envelope.ticket, &DropCounts::sampled);
      continue;
    }
    if (fake_ != nullptr && is_held_back(*queue, envelope)) [[unlikely]] {
      continue;
    }
    if (count == plain) term = start_timeout();
    if (is_journaled(envelope.ticket)) topic_.mark_dirty();  // For its attempts.
    const Record* const record = envelope.record.release();
    const std::uint32_t attempts = one_more(envelope.attempts);
    const Window::Index slot =
        Window::Filler(window_, 1, term)
            .add(record, attempts, queue->memory().upcoming(), envelope.ticket, queue->index());
    out[count++] = {record, slot, attempts};
  }
  delivered_ += count - plain;
  expects_plain_.store(count == plain, std::memory_order_relaxed);
  if (fake_ != nullptr) [[unlikely]] {
    for (const Delivery& made : out.first(count)) {
      fake_->delivered(*this, made.slot, *made.record, made.attempts);
    }
  }
  return count;
}

bool ClientCore::is_held_back(LaneQueue& queue, Envelope& envelope) {
  // Past the limit on deferred messages, a channel may drop it.
  if (!topic_.deferred.fits(DeferredBytes::cost(envelope.record->size()))) return false;
  const Duration delay = fake_->hold_back(*this, envelope);
  if (delay <= Duration::zero()) return false;
  channel_->restore(queue, std::exchange(envelope, {}), delay);
  return true;
}

void ClientCore::resume(bool afresh) {
  if (draining_) return check_drained();
  const bool waits = !is_closed() && (waiter_.blocked > 0 || waiter_.listener != nullptr);
  {
    const std::lock_guard lock(lock_);
    const bool wanted_room = std::exchange(wants_room_, waits && !has_room());
    if (!waits || wants_room_ || !(wanted_room || afresh)) return;
  }
  channel_->dispatcher().offer(waiter_);
}

absl::Status ClientCore::set_max_in_flight(std::size_t count) {
  const std::lock_guard channel_lock(*channel_);
  if (count < max_in_flight_) give_back();
  {
    const std::lock_guard lock(lock_);
    max_in_flight_ = count;
  }
  resume();
  return closed_;
}

void ClientCore::set_listener(std::function<void()> callback) {
  auto listener = callback ? std::make_shared<Listener>(std::move(callback)) : nullptr;
  const std::lock_guard channel_lock(*channel_);
  if (waiter_.listener != nullptr) {
    waiter_.listener->silence();
    CallScope::defer([old = std::move(waiter_.listener), waits = !in_callback()] {
      if (waits) old->await_return();
    });
  }
  waiter_.listener = std::move(listener);
  if (is_closed()) return waiter_.ring();
  resume(true);
}

absl::Status ClientCore::status() {
  const std::lock_guard lock(lock_);
  return closed_;
}

void ClientCore::close(absl::Status why) {
  {
    const std::lock_guard lock(lock_);
    closed_ = std::move(why);
    wants_room_ = false;
    give_back_fetched();
    while (window_.in_flight() > 0) {
      const Window::Index slot = window_.earliest();
      LaneQueue& queue = channel_->dispatcher().queue(window_[slot].lane);
      note_settled(slot, Settlement::returned);
      queue.add(LaneQueue::Line::retry, take_back(slot));
    }
    if (window_.is_held()) self_ = shared_from_this();
  }
  hand_over_counts();
  timer_.cancel();
  channel_->dispatcher().leave(waiter_);
  waiter_.ring();
}

void ClientCore::drop_in_flight(DropCause cause) {
  const std::lock_guard lock(lock_);
  give_back_fetched();  // To be dropped with the queue.
  while (window_.in_flight() > 0) {
    const Window::Index slot = window_.earliest();
    note_settled(slot, Settlement::dropped);
    channel_->dispatcher().queue(window_[slot].lane).drop(window_[slot].ticket, cause);
    window_.revoke(slot);
  }
}

void ClientCore::journal_owed() {
  const std::lock_guard lock(lock_);
  journal_fetched();
  window_.visit_in_flight([&](Window::Slot& slot) {
    // Or a message that makes the process crash would never reach max_attempts.
    const bool recount = slot.recount && std::ranges::none_of(fetched_, [&](const Delivery& ahead) {
                           return &window_[ahead.slot] == &slot;
                         });
    if (slot.ticket != kOwed && !recount) return;
    slot.recount = false;
    LaneQueue& queue = channel_->dispatcher().queue(slot.lane);
    slot.ticket = queue.journal(*slot.record, slot.attempts, slot.ticket);
  });
}

void ClientCore::hand_over_counts() {
  const std::lock_guard lock(lock_);
  for (std::size_t lane = 0; lane < finished_by_lane_.size(); ++lane) {
    if (finished_by_lane_[lane] == 0) continue;
    channel_->dispatcher().queues()[lane]->counts().finished += finished_by_lane_[lane];
    finished_by_lane_[lane] = 0;
  }
}

ClientStats ClientCore::stats(std::span<LaneStats> lanes) {
  ClientStats stats{.name = settings_.name,
                    .lane = channel_->dispatcher().queue(waiter_.lane).lane(),
                    .sample_rate = settings_.sample_rate,
                    .connect_time = connect_time_};
  const std::lock_guard lock(lock_);
  stats.ready_count = max_in_flight_;
  stats.in_flight_count = window_.in_flight();
  stats.message_count = delivered_;
  stats.finish_count = finished_;
  stats.requeue_count = requeued_;
  for (std::size_t lane = 0; lane < std::min(lanes.size(), finished_by_lane_.size()); ++lane) {
    lanes[lane].finish_count += finished_by_lane_[lane];
  }
  if (lanes.size() == 1) {
    lanes[kBaseline].in_flight_count += window_.in_flight();
  } else {
    window_.visit_in_flight([&](const Window::Slot& slot) { ++lanes[slot.lane].in_flight_count; });
  }
  return stats;
}

}  // namespace innsq::internal
