#include "channel/receiver.h"

#include <algorithm>

#include "base/callbacks.h"

namespace innsq::internal {
namespace {

// So many messages with no sleep between are a burst, in which the next is worth a short spin.
constexpr std::uint64_t kBurst = 64;
constexpr int kSpinsInBurst = 4;
constexpr std::uint64_t kBetweenVainPauses = 256;
// Setting so many aside costs their priority a turn, and the client lets go of its window.
constexpr std::uint64_t kParkedInATurn = 64;

// Shared, so that finding nothing allocates nothing. Never destroyed: a thread may outlive main.
const absl::Status& nothing_came() {
  static const absl::Status* const kStatus = new absl::Status(absl::DeadlineExceededError(
      "no message came, or the client's window stayed full; call again"));
  return *kStatus;
}

}  // namespace

Receiver::Receiver(std::shared_ptr<Channel> channel, std::shared_ptr<ClientState> client)
    : channel_(std::move(channel)),
      client_(std::move(client)),
      dispatcher_(channel_->dispatcher()),
      window_(client_->window),
      topic_(channel_->topic()),
      clock_(topic_.broker->clock),
      latency_(channel_->latency()),
      observer_(topic_.broker->observer.get()),
      sample_rate_(client_->settings.sample_rate),
      waiter_(client_->waiter),
      sampler_(static_cast<std::minstd_rand::result_type>(client_->serial + 1)) {  // Runs repeat.
  std::ignore = nothing_came();
}

[[gnu::flatten]] absl::StatusOr<Message> Receiver::receive(Duration wait) {
  const CallScope scope;
  let_publisher_ahead(wait);
  Delivery taken;
  std::unique_ptr<Errand> errand;
  if (take(
          1, [&](const Delivery& delivery) { taken = delivery; }, errand) == 0) [[unlikely]] {
    return keep_trying_for_one(wait, std::move(errand));
  }
  return message(taken);
}

absl::StatusOr<Message> Receiver::keep_trying_for_one(Duration wait,
                                                      std::unique_ptr<Errand> errand) {
  Delivery taken;
  INNSQ_RETURN_IF_ERROR(keep_trying(
      1, 0, wait, [&](const Delivery& delivery) { taken = delivery; }, std::move(errand)));
  return message(taken);
}

[[gnu::flatten]] absl::Status Receiver::receive_batch(std::vector<Message>& out, std::size_t max,
                                                      Duration wait) {
  const CallScope scope;
  let_publisher_ahead(wait);
  const auto sink = [&](const Delivery& delivery) { out.push_back(message(delivery)); };
  std::unique_ptr<Errand> errand;
  const std::size_t got = take(max, sink, errand);
  return got > 0 && errand == nullptr ? absl::OkStatus()
                                      : keep_trying(max, got, wait, sink, std::move(errand));
}

// Right behind a busy publisher it would take the cache lines that the publisher is writing.
void Receiver::let_publisher_ahead(Duration wait) const {
  if (is_close_behind_.load(std::memory_order_relaxed) && wait > Duration::zero()) [[unlikely]] {
    keep_apart();
  }
}

template <class Sink>
std::size_t Receiver::take(std::size_t max, Sink sink, std::unique_ptr<Errand>& errand) {
  const Lock lock(window_);
  if (client_->phase.load() != ClientState::Phase::open) [[unlikely]] {
    return 0;
  }
  std::size_t got = 0;
  do {
    const std::size_t room = window_.room(max - got);
    if (room == 0) break;
    const Run run = picker_.pick();
    // After the pick, so that what was published after a pause or a change of lane stays.
    if (!dispatcher_.is_current(picker_.routing())) [[unlikely]] {
      follow_routing();
    } else if (run || picker_.is_gated()) [[likely]] {
      got += claim(run, max == 1 ? 1 : std::min<std::uint64_t>(room, picker_.left_of_turn(run)),
                   sink, errand);
    } else {
      if (Queue* const unfed = picker_.take_unfed()) send_to_feed(*unfed, errand);
      break;
    }
  } while (got < max && errand == nullptr);
  since_sleep_.store(since_sleep_.load(std::memory_order_relaxed) + got, std::memory_order_relaxed);
  if (errand != nullptr) return got;
  if (waiter_.is_waiting()) [[unlikely]] {
    keep_offer_open(got > 0);
  }
  picker_.pass_on();
  return got;
}

void Receiver::note_distance(bool is_close, std::size_t claimed) {
  if (is_close) [[unlikely]] {
    const std::uint64_t taken = since_sleep_.load(std::memory_order_relaxed);
    // A pause that brought one message was in vain: the publisher is slow, or is this thread.
    if (claimed == 1 && is_close_behind_.load(std::memory_order_relaxed))
      paused_in_vain_at_ = taken;
    is_close = taken >= kBurst && taken - paused_in_vain_at_ >= kBetweenVainPauses;
  }
  is_close_behind_.store(is_close, std::memory_order_relaxed);
}

// While there is more, a listener that got something is due to receive again unprompted.
void Receiver::keep_offer_open(bool got_some) {
  if (!got_some || waiter_.signal.sleepers() > 0 || waiter_.pending.has_any() ||
      !window_.has_room() || !picker_.has_work()) {
    dispatcher_.offer(*client_);
  }
}

void Receiver::follow_routing() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  picker_.follow(dispatcher_, *client_);
}

void Receiver::send_to_feed(Queue& queue, std::unique_ptr<Errand>& errand) {
  errand = std::make_unique<Errand>(queue.shared_from_this());
}

void Receiver::send_to_groups(Queue& queue, std::unique_ptr<Errand>& errand) {
  errand =
      std::make_unique<Errand>(Errand{.queue = queue.shared_from_this(), .is_for_groups = true});
}

template <class Sink>
std::size_t Receiver::claim(Run run, std::size_t most, Sink sink, std::unique_ptr<Errand>& errand) {
  std::size_t count = 1;
  const bool is_plain = !picker_.is_gated() && !run.first().is_stub();
  if (!is_plain) [[unlikely]] {
    run = claim_one(run, errand);
    if (!run) return 0;
  }
  FrameSteps steps(*run.segment, run.from);
  if (is_plain) [[likely]] {
    CursorReader& reader = picker_.reader().current();
    reader.prefetch(&steps.frame());
    Load load = steps.frame().load();
    Offset end = run.from + load;
    for (FrameSteps ahead = steps; count < most && end != reader.limit(); ++count) {
      ahead.pass(load);
      reader.prefetch(&ahead.frame());
      if (ahead.frame().is_stub()) break;
      load = ahead.frame().load();
      end = end + load;
    }
    note_distance(reader.is_close_behind(end), count);
    if (!picker_.reader().claim(run, end)) return 0;
  }
  picker_.took(count);
  topic_.room.notify(count, picker_.source().queue);

  const Term term = client_->timeouts.begin_term();
  Segment& segment = *run.segment;
  Tally& tally = *picker_.source().tally;
  std::size_t delivered = count;
  for (; count > 0; --count) {
    const Frame& frame = steps.frame();
    steps.pass(frame.load());
    if (lets_through(segment, frame, term.start)) [[likely]] {
      Slot& slot = window_.add(segment, frame, tally, term);
      if (observer_ != nullptr) [[unlikely]] {
        observer_->delivered(*this, slot, segment, frame, frame.next_attempt());
      }
      sink({&slot, &segment, &frame});
    } else {
      segment.release();
      --delivered;
    }
  }
  return delivered;
}

// For a stub, or a message that has a group. Returns it if this thread may deliver it.
[[gnu::flatten]] Run Receiver::claim_one(Run run, std::unique_ptr<Errand>& errand) {
  using Passage = Groups::Passage;
  Queue& queue = *picker_.source().queue;
  if (!run) return take_from_groups(queue, errand);
  LineReader& reader = picker_.reader();
  Cursor& cursor = *reader.current().cursor();
  const Frame& first = run.first();
  Ref<Segment> loaded = first.is_stub() ? find_loaded(run, errand) : Ref<Segment>();
  if (first.is_stub() && !loaded) return {};

  const Offset end = run.from + first.load();
  reader.current().prefetch(&first);
  note_distance(reader.current().is_close_behind(end), 1);
  const auto claim = [&] { return reader.claim(run, end); };
  Passage passage = Passage::lost;
  if (picker_.is_gated()) {
    passage = queue.groups()->admit(loaded ? loaded->first_frame() : first, claim);
  } else if (claim()) {
    passage = Passage::passed;
  }
  if (passage == Passage::lost) return reader.current().pass_over(), Run();
  if (loaded) {
    std::ignore = cursor.loaded().replace(loaded.get(), {});
    queue.count_stubs(-1);
    std::exchange(run.segment, loaded.leak())->release();
  }
  if (passage == Passage::passed) return run;
  if (run.first().ticket() != kNoTicket) topic_.mark_dirty();
  run.segment->release_soon();
  topic_.room.notify(1);  // It may have moved to the journal.
  if (++parked_ % kParkedInATurn == 0) {
    picker_.took(1);
    send_to_groups(queue, errand);
  }
  return {};
}

// The message that a stub stands for, if that has been read.
Ref<Segment> Receiver::find_loaded(Run run, std::unique_ptr<Errand>& errand) {
  Cursor& cursor = *picker_.reader().current().cursor();
  Ref<Segment> loaded = cursor.loaded().load();
  if (loaded && loaded->start() == run.from) return loaded;
  if (cursor.try_stall(run.from)) {
    errand = std::make_unique<Errand>(picker_.source().queue->shared_from_this(),
                                      Ref<Cursor>::share(&cursor), run.from,
                                      PinnedFrame{Ref<Segment>::share(run.segment), &run.first()});
  }
  picker_.reader().look_anew();  // So that it sees the stall.
  return {};
}

Run Receiver::take_from_groups(Queue& queue, std::unique_ptr<Errand>& errand) {
  if (queue.groups()->wants_load()) return send_to_groups(queue, errand), Run();
  Segment* const lone = queue.groups()->take().leak();
  return lone != nullptr ? Run{lone, lone->start()} : Run();
}

bool Receiver::lets_through(Segment& segment, const Frame& frame, Instant now) {
  // For the place in the log, or the attempts in the journal.
  if (frame.ticket() != kNoTicket) [[unlikely]] {
    topic_.mark_dirty();
  }
  const Time expiry = expiry_of(frame.extras());
  if (expiry != kNeverExpires && has_expired(expiry, now)) [[unlikely]] {
    return drop(frame, DropCause::expired), false;
  }
  return (sample_rate_ == 0 && observer_ == nullptr) || is_chosen(segment, frame);
}

bool Receiver::has_expired(Time expiry, Instant now) {
  if (std::exchange(wall_bound_at_, now) != now) wall_bound_ = clock_.wall_bound();
  return expiry <= wall_bound_ && expiry <= clock_.wall();
}

bool Receiver::is_chosen(Segment& segment, const Frame& frame) {
  if (sample_rate_ != 0 && !picker_.source().queue->inherited(frame.ticket()) &&
      static_cast<int>(sampler_() % 100) >= sample_rate_) {
    return drop(frame, DropCause::sampled), false;
  }
  // Past the limit on deferred messages, a channel might drop one that is put off.
  if (observer_ == nullptr || !topic_.has_deferred_room(TopicContext::deferred_cost(frame.load())))
    return true;
  const Duration delay = observer_->hold_back(*this, segment, frame);
  if (delay > Duration::zero()) channel_->defer(*picker_.source().queue, frame.envelope(), delay);
  return delay <= Duration::zero();
}

void Receiver::drop(const Frame& frame, DropCause cause) {
  picker_.source().queue->discard(frame.envelope(), cause);
}

absl::Status Receiver::keep_trying(std::size_t max, std::size_t got, Duration wait, AnySink sink,
                                   std::unique_ptr<Errand> errand) {
  const bool waits = wait > Duration::zero();
  const auto self = waits ? shared_from_this() : nullptr;  // A callback may destroy the handle.
  const Instant deadline = waits ? deadline_after(wait) : Instant::min();
  bool has_told_observer = observer_ == nullptr;
  for (int spins = 0;; got += got < max ? take(max - got, sink, errand) : 0) {
    if (const std::unique_ptr<Errand> due = std::move(errand)) {
      run_errand(*due);
    } else if (got > 0) {
      return absl::OkStatus();
    } else if (client_->phase.load() != ClientState::Phase::open) {
      dispatcher_.wake();  // It may have been woken for a message that it now leaves.
      const absl::Status closed = status();
      return closed.ok() ? absl::CancelledError("the client is closing; subscribe again") : closed;
    } else if (!waits) {
      return nothing_came();
    } else if (!std::exchange(has_told_observer, true)) {
      observer_->before_waiting();
    } else if (has_passed(deadline)) {
      dispatcher_.offer(*client_);  // It waits no longer.
      return nothing_came();
    } else if (since_sleep_.load(std::memory_order_relaxed) >= kBurst && ++spins <= kSpinsInBurst &&
               dispatcher_.routing()->has_memory) {
      step_back();
    } else {
      sleep_until(deadline);
    }
  }
}

void Receiver::run_errand(const Errand& errand) {
  Queue& queue = *errand.queue;
  if (errand.is_for_groups) {
    queue.groups()->merge_scraps();
    queue.groups()->load();
    queue.wake();
  } else if (errand.cursor) {
    load_stub(queue, *errand.cursor, errand.at, *errand.stub.frame);
  } else if (const Ref<Feeder> feeder = queue.feeder()) {
    feed(queue, *feeder);
  }
}

void Receiver::sleep_until(Instant deadline) {
  since_sleep_.store(0, std::memory_order_relaxed);
  is_close_behind_.store(false, std::memory_order_relaxed);
  const Signal::Sleeper sleeper(waiter_.signal);
  dispatcher_.offer(*client_);
  CallScope::flush();
  if (client_->phase.load() == ClientState::Phase::open) sleeper.sleep_until(deadline);
}

absl::Status Receiver::set_max_in_flight(std::size_t count) {
  window_.resize(count);
  if (window_.take_want() || waiter_.enlisted.look()) dispatcher_.offer(*client_);
  dispatcher_.wake();  // It may have been woken for a message that it now leaves.
  return status();
}

void Receiver::set_listener(std::function<void()> callback) {
  const auto self = shared_from_this();
  const Ref<Listener> listener = Listener::make(std::move(callback));
  Waiter& waiter = client_->waiter;
  Ref<Listener> old = waiter.listener.load();
  while (!waiter.listener.replace(old.get(), listener)) old = waiter.listener.load();
  if (old) old->stop();
  const CallScope scope;
  if (!status().ok()) return waiter.ring();
  dispatcher_.offer(*client_);
  if (old) dispatcher_.wake();  // It may have been rung for a message that it leaves.
}

std::uint64_t Receiver::ready_count() const {
  std::uint64_t count = 0;
  dispatcher_.routing()->for_each_readable(client_->lane.load(), client_->takes_only_groups.load(),
                                           [&](const Queue& queue) { count += queue.depth(); });
  return count;
}

bool Receiver::try_finish(Slot& slot, const Frame& frame) {
  Tally& tally = slot.tally();  // While the slot is still its own.
  Ticket ticket = kNoTicket;
  if (!slot.try_finish(ticket)) [[unlikely]] {
    return false;
  }
  if (is_journaled(ticket)) [[unlikely]] {
    finish_journaled(tally, frame, ticket);
  } else {
    count_finish(tally, frame);
  }
  return true;
}

absl::Status Receiver::finish(Slot& slot, const Frame& frame) {
  if (observes_finishes_.load(std::memory_order_relaxed)) observe(Answer::finish);
  return finish_unobserved(slot, frame);
}

absl::Status Receiver::finish_unobserved(Slot& slot, const Frame& frame) {
  if (observer_ != nullptr && observer_->loses_finish(*this, slot)) return absl::OkStatus();
  while (!try_finish(slot, frame)) {
    if (!slot.is_in_flight()) return answer_stale(slot, NsqCode::fin_failed);
  }
  return absl::OkStatus();
}

// Its entry makes room, which may wake a pending publish.
void Receiver::finish_journaled(Tally& tally, const Frame& frame, Ticket ticket) {
  const CallScope scope;
  topic_.drop_entry(ticket);
  count_finish(tally, frame);
}

inline void Receiver::count_finish(Tally& tally, const Frame& frame) {
  if (latency_ != nullptr || tally.grouped != nullptr) [[unlikely]] {
    return note_and_count_finish(tally, frame);
  }
  if (!tally.finished.add_unless_marked()) [[unlikely]] {
    count_noticed(tally.finished);
  }
}

// Callbacks run last: one may close the client, which waits for the count.
void Receiver::note_and_count_finish(Tally& tally, const Frame& frame) {
  const CallScope scope;
  if (latency_ != nullptr) latency_->record(frame.timestamp());
  Queue* const queue = tally.grouped;
  if (queue != nullptr && queue->groups()->release(frame.id(), frame.extras())) queue->wake();
  if (!tally.finished.add_unless_marked()) count_noticed(tally.finished);
}

absl::Status Receiver::requeue(Slot& slot, Duration delay, Answer answer) {
  const Settlement how = answer == Answer::postpone   ? Settlement::postponed
                         : answer == Answer::put_back ? Settlement::put_back
                                                      : Settlement::requeued;
  if (how == Settlement::requeued) observe(answer);
  const CallScope scope;
  if (how != Settlement::put_back) delay = std::min(delay, topic_.broker->options.max_delay);
  if (!channel_->take_back(*client_, slot, how, delay)) {
    return answer_stale(slot, NsqCode::req_failed);
  }
  slot.free_revoked();
  if (!window_.other_answers().add_unless_marked()) count_noticed(window_.other_answers());
  return absl::OkStatus();
}

absl::Status Receiver::touch(Slot& slot) {
  const Instant wanted = client_->timeouts.term_from_now().deadline;
  return slot.touch(wanted, topic_.broker->options.max_msg_timeout) ? absl::OkStatus()
                                                                    : stale(NsqCode::touch_failed);
}

absl::Status Receiver::answer_stale(Slot& slot, NsqCode code) {
  absl::Status error = stale(code);
  slot.free_revoked();
  if (!window_.other_answers().add_unless_marked()) count_noticed(window_.other_answers());
  return error;
}

absl::Status Receiver::stale(NsqCode code) const {
  if (absl::Status closed = status(); !closed.ok()) return with_code(code, std::move(closed));
  return with_code(code, absl::FailedPreconditionError(
                             "the message is no longer in flight: it timed out, or its channel was "
                             "emptied; answer sooner, touch it, or raise msg_timeout"));
}

void Receiver::count_noticed(AnswerCount& count) {
  const auto self = shared_from_this();
  const CallScope scope;
  if (!count.add_and_find_orphaned()) return dispatcher_.resume(*client_);
  if (unanswered_.fetch_sub(1) == 1) self_.reset();
}

void Receiver::orphan() {
  self_ = shared_from_this();
  const std::uint64_t unanswered = window_.orphan();
  if (unanswered_.fetch_add(unanswered) + unanswered == 0) self_.reset();
}

void Receiver::observe(Answer answer) const {
  if (const auto observer = answers_.lock()) observer->on_answer(answer);
}

}  // namespace innsq::internal
