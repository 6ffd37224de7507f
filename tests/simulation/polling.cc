// The steps of Consumers, and what their handlers do.
#include <algorithm>
#include <stdexcept>

#include "innsq/lane.h"
#include "simulation/simulation.h"

namespace innsq::simulation {
namespace {

using namespace std::chrono_literals;

enum class Act : std::uint8_t {
  touch,
  outlast_timeout,
  advance,
  publish,
  answer_another,
  set_window,
  set_lane,
  stop_or_close,
  audit,
};

enum class Ending : std::uint8_t { succeed, fail, finish, requeue, move_away };

Duration retry_delay(const ConsumerOptions& options, std::uint32_t attempts) {
  return std::min(options.default_requeue_delay * attempts, options.max_requeue_delay);
}

}  // namespace

ConsumerOptions Simulation::some_consumer_options(const ClientOptions& client) {
  return {.concurrency = 0,
          .max_in_flight = client.max_in_flight,
          .msg_timeout = client.msg_timeout,
          .sample_rate = client.sample_rate,
          .lane = client.lane,
          .max_attempts = one_of<std::uint32_t>(dice_, {0, 0, 1, 2, 4}),
          .default_requeue_delay = one_in(dice_, 3) ? 0s : some_time(dice_),
          .max_requeue_delay = one_of<Duration>(dice_, {300ms, 5s})};
}

absl::Status Simulation::consume(Receiver& receiver) {
  ConsumerOptions options = receiver.consumer_options;
  tell("client %d is a Consumer: max_attempts %d, requeue delay %d ns, at most %d ns",
       receiver.number, options.max_attempts, options.default_requeue_delay.count(),
       options.max_requeue_delay.count());
  options.on_give_up = [this, &receiver](const Message& message) {
    in_callback(receiver, [&] { note_give_up(receiver, message); });
  };
  const auto handler = [this, &receiver](Message& message) {
    absl::Status result;
    in_callback(receiver, [&] { result = handle(receiver, message); });
    if (!result.ok() && one_in(dice_, 8)) throw std::runtime_error("the handler throws");
    return result;
  };
  auto consumer = broker_.consume(receiver.topic_name, receiver.channel_name, handler, options);
  if (!consumer.ok()) return consumer.status();
  receiver.consumer = *std::move(consumer);
  return absl::OkStatus();
}

void Simulation::poll(Receiver& receiver, std::size_t max, std::uint64_t mischief) {
  tell("client %d polls up to %d", receiver.number, max);
  const bool awaited_ring = await_ring(receiver);
  poll_ = {
      .receiver = &receiver, .max = max, .mischief = mischief, .most_ready = most_ready(receiver)};
  const std::size_t count = receiver.consumer.poll(max);
  const Poll done = std::exchange(poll_, {});
  if (done.broken) std::rethrow_exception(done.broken);
  require(done.given_up == nullptr, "a last attempt failed, but on_give_up was not called");
  require_count("what poll returns", count, done.taken);
  require(count == 0 || !awaited_ring, "a message was ready, but on_ready was not called");

  if (receiver.destroyed) note_left(receiver);
  audit(receiver);
  if (receiver.call_code() != absl::StatusCode::kOk) return;
  if (receiver.samples) receiver.channel->excuses.sampling = true;
  if (count < max && !done.stirred) check_nothing_is_due(receiver);
}

std::uint64_t Simulation::most_ready(const Receiver& receiver) const {
  if (!setup_.looks || receiver.channel == nullptr || disk_fails()) return UINT64_MAX;
  const Stats stats = broker_.stats();
  const ChannelStats* const channel = stats.find(receiver.topic_name, receiver.channel_name);
  return channel != nullptr ? channel->depth : 0;
}

// A Consumer may fetch ahead or not, but only within its window and what the poll may still take.
std::uint64_t Simulation::most_fetched(const ChannelModel& channel) const {
  const Receiver* const receiver = poll_.receiver;
  if (receiver == nullptr || receiver->channel != &channel || receiver->stopped) return 0;
  const std::size_t room = receiver->window - std::min(receiver->in_flight, receiver->window);
  return std::min(room, poll_.max - poll_.taken);
}

void Simulation::in_callback(const Receiver& receiver, absl::FunctionRef<void()> body) {
  if (poll_.broken) return;
  try {
    require(poll_.receiver == &receiver, "a handler ran outside its Consumer's poll");
    body();
  } catch (const BrokenPromise&) {
    poll_.broken = std::current_exception();
  }
}

void Simulation::note_started(Receiver& receiver) {
  require(poll_.given_up == nullptr, "a last attempt failed, but on_give_up was not called");
  require(receiver.call_code() == absl::StatusCode::kOk, "a stopped Consumer took a message");
  ++poll_.taken;
  require(poll_.taken <= poll_.max, "poll took more than it was asked for");
  require(poll_.taken <= poll_.most_ready, "poll took more than was ready at the call");
  if (receiver.samples) receiver.channel->excuses.sampling = true;
}

// While it runs, its message is the last of held_, where time and other steps find it.
absl::Status Simulation::handle(Receiver& receiver, Message& message) {
  tell("client %d runs its handler", receiver.number);
  ++totals_.handled;
  note_started(receiver);
  const ConsumerOptions& options = receiver.consumer_options;
  const std::uint32_t attempts = message.attempts();
  // A crash may have used up the last attempt of a message that did not cause it.
  const bool is_recovered = sent_with(message.body()).published.restarts != now_.restarts;
  require(options.max_attempts == 0 || attempts <= options.max_attempts || is_recovered,
          "a handler ran past max_attempts");
  require(current_lane() == message.lane(), "a handler ran outside its message's lane");
  require(message.retry_delay() == retry_delay(options, attempts), "retry_delay is wrong");
  note_delivery(receiver, std::move(message));
  // The API leaves open when a Consumer that is destroyed in its handler lets go of other messages.
  while (!receiver.destroyed && happens(dice_, 2 * poll_.mischief)) {
    act_in_handler(receiver);
    catch_up();
  }
  return end_handler(receiver, message);
}

void Simulation::act_in_handler(Receiver& receiver) {
  // Stopping is the rarest, or Consumers would not live long.
  const Act act = one_in(dice_, 30)
                      ? Act::stop_or_close
                      : one_of(dice_, {Act::touch, Act::outlast_timeout, Act::advance, Act::publish,
                                       Act::publish, Act::answer_another, Act::set_window,
                                       Act::set_lane, Act::audit});
  poll_.stirred =
      poll_.stirred || (act != Act::touch && act != Act::set_window && act != Act::audit);
  // clang-format off
  switch (act) {
    case Act::touch: return touch(held_.back());
    case Act::outlast_timeout: return advance(receiver.timeout - (one_in(dice_, 4) ? 1ns : 0ns));
    case Act::advance: return advance(some_time(dice_));
    case Act::publish: return publish();
    case Act::answer_another: return answer_another();
    case Act::set_window: return set_window(receiver);
    case Act::set_lane: return set_lane(receiver);
    case Act::stop_or_close: return stop_or_close(receiver);
    case Act::audit: audit(receiver); return audit();
  }
  // clang-format on
}

void Simulation::answer_another() {
  Delivery own = std::move(held_.back());
  held_.pop_back();
  answer();
  held_.push_back(std::move(own));
}

// What a handler returns after it has answered, or moved the message away, must change nothing.
absl::Status Simulation::end_handler(Receiver& receiver, Message& message) {
  Ending ending = Ending::succeed;
  if (happens(dice_, poll_.mischief)) {
    ending =
        one_of(dice_, {Ending::succeed, Ending::fail, Ending::fail, Ending::finish, Ending::requeue,
                       held_.size() < kMostHeld ? Ending::move_away : Ending::finish});
  }
  const bool is_automatic = ending == Ending::succeed || ending == Ending::fail;
  const bool fails = is_automatic ? ending == Ending::fail : one_in(dice_, 4);
  Delivery& delivery = held_.back();
  if (ending == Ending::finish) finish(delivery);
  if (ending == Ending::requeue) {
    requeue(delivery,
            one_of(dice_, {Requeue::by_letting_go, Requeue::plain, Requeue::without_backoff}));
    poll_.stirred = true;
  }
  tell("the handler %s%s", ending == Ending::move_away ? "moves its message away and " : "",
       fails ? "fails" : "succeeds");
  const bool was_stale = !delivery.in_flight;
  if (is_automatic && !was_stale) note_automatic_answer(delivery, fails);
  if (ending == Ending::fail && was_stale &&
      delivery.copy.attempts >= receiver.consumer_options.max_attempts) {
    receiver.failed_too_late.insert(delivery.copy.sent);
  }
  if (ending != Ending::move_away) {
    message = std::move(delivery.message);
    held_.pop_back();
  }
  if (!fails) return absl::OkStatus();
  ++receiver.counts.error_count;
  return absl::UnavailableError("the handler fails");
}

void Simulation::note_automatic_answer(Delivery& delivery, bool failed) {
  Receiver& receiver = *delivery.receiver;
  const ConsumerOptions& options = receiver.consumer_options;
  if (failed && (options.max_attempts == 0 || delivery.copy.attempts < options.max_attempts)) {
    const Duration delay = retry_delay(options, delivery.copy.attempts);
    poll_.stirred = poll_.stirred || delay == 0s;
    return note_requeued(delivery, delay);
  }
  if (failed) poll_.given_up = delivery.copy.sent;
  note_finished(receiver, *delivery.copy.sent);
  delivery.end_flight();
}

void Simulation::note_give_up(Receiver& receiver, const Message& message) {
  const Sent& sent = sent_with(message.body());
  tell("client %d gives up %d", receiver.number, sent.serial);
  ++receiver.counts.give_up_count;
  if (poll_.given_up == &sent) {
    poll_.given_up = nullptr;
    return;
  }
  const std::uint32_t max_attempts = receiver.consumer_options.max_attempts;
  // A crash may have left a second copy, with fewer attempts.
  const bool has_failed = receiver.failed_too_late.erase(&sent) > 0;
  require(max_attempts != 0 && (message.attempts() > max_attempts || has_failed),
          "message %d was given up, though no last attempt had failed", sent.serial);
  note_started(receiver);
  note_finished(receiver, *take(receiver, message).sent);
}

void Simulation::stop(Receiver& receiver) {
  tell("client %d stops", receiver.number);
  receiver.consumer.stop();
  receiver.stopped = true;
}

void Simulation::note_drained() {
  if (setup_.odds.consumer == 0) return;
  for (const auto& receiver : receivers_) {
    if (receiver->stopped && receiver->in_flight == 0) note_left(*receiver);
  }
}

void Simulation::audit(const Receiver& receiver) {
  require_code(receiver.consumer.status(), receiver.call_code());
  if (receiver.destroyed) return;
  const ConsumerStats stats = receiver.consumer.stats();
  const ConsumerStats& counts = receiver.counts;
  require_count("a Consumer's in_flight_count", stats.in_flight_count, receiver.in_flight);
  require_count("a Consumer's message_count", stats.message_count, counts.message_count);
  require_count("a Consumer's finish_count", stats.finish_count, counts.finish_count);
  require_count("a Consumer's requeue_count", stats.requeue_count, counts.requeue_count);
  require_count("a Consumer's error_count", stats.error_count, counts.error_count);
  require_count("a Consumer's give_up_count", stats.give_up_count, counts.give_up_count);
  if (receiver.channel == nullptr) return;
  require_count("a Consumer's ready_count", stats.ready_count,
                receiver.stopped ? 0 : receiver.window);
}

}  // namespace innsq::simulation
