// The steps of clients, and their answers.
#include <algorithm>
#include <charconv>

#include "innsq/lane.h"
#include "simulation/simulation.h"

namespace innsq::simulation {
namespace {

using namespace std::chrono_literals;
using absl::StatusCode;

constexpr std::size_t kMostReceivers = 5;
constexpr std::size_t kMostHeld = 60;

std::size_t some_window(Dice& dice) { return one_of<std::size_t>(dice, {0, 1, 2, 5, 20, 20, 200}); }

}  // namespace

void Simulation::subscribe() {
  std::erase_if(receivers_, [](const auto& receiver) { return receiver->channel == nullptr; });
  if (receivers_.size() >= kMostReceivers) return;
  ClientOptions options{.max_in_flight = some_window(dice_)};
  if (dice_.toss()) options.msg_timeout = some_time(dice_);
  if (dice_.toss()) options.lane = pick(setup_.lanes);
  if (happens(dice_, setup_.odds.sampling)) options.sample_rate = 70;
  const std::string& topic = pick(setup_.topics);
  Receiver* const receiver = subscribe(topic, pick(setup_.channels), options);
  if (receiver == nullptr || !happens(dice_, setup_.odds.listener)) return;
  tell("client %d listens", receiver->number);
  receiver->listens = receiver->awaits_ring = true;
  receiver->client.on_ready([receiver] { receiver->awaits_ring = false; });
}

Simulation::Receiver* Simulation::subscribe(const std::string& topic, const std::string& channel,
                                            const ClientOptions& options) {
  const std::size_t window = options.max_in_flight.value_or(setup_.broker.max_rdy_count);
  const Duration timeout = options.msg_timeout.value_or(setup_.broker.msg_timeout);
  tell("client %d subscribes to %s/%s: lane '%s', window %d, timeout %d ns, sample_rate %d",
       clients_ever_ + 1, topic, channel, options.lane, window, timeout.count(),
       options.sample_rate);
  const ChannelModel* const existing = find_channel(topic, channel);
  if (existing != nullptr && setup_.broker.max_channel_consumers != 0 &&
      existing->client_count() == setup_.broker.max_channel_consumers) {
    require_code(broker_.subscribe(topic, channel, options).status(),
                 StatusCode::kResourceExhausted);
    return nullptr;
  }
  absl::StatusOr<Client> client;
  const bool done = administer(topic, channel, Target::is_created, [&] {
    client = broker_.subscribe(topic, channel, options);
    return client.status();
  });
  if (!done) return nullptr;

  TopicModel& topic_model = ensure_topic(topic);
  ChannelModel& channel_model = topic_model.ensure_channel(channel, setup_.broker);
  ++channel_model.clients[options.lane];
  receivers_.push_back(std::make_shared<Receiver>(Receiver{.client = *std::move(client),
                                                           .channel = &channel_model,
                                                           .topic = &topic_model,
                                                           .topic_name = topic,
                                                           .channel_name = channel,
                                                           .lane = options.lane,
                                                           .number = ++clients_ever_,
                                                           .window = window,
                                                           .timeout = timeout,
                                                           .samples = options.sample_rate != 0}));
  return receivers_.back().get();
}

Simulation::Receiver* Simulation::some_receiver() {
  return receivers_.empty() ? nullptr : receivers_[dice_.below(receivers_.size())].get();
}

void Simulation::close_client(Receiver& receiver) {
  tell("client %d closes", receiver.number);
  receiver.client.close();
  const ChannelModel* const channel = receiver.channel;
  note_closed(receiver);
  if (channel != nullptr && channel->clients.empty() && is_ephemeral(receiver.channel_name)) {
    note_channel_deleted(receiver.topic_name, receiver.channel_name);
  }
}

void Simulation::note_closed(Receiver& receiver) {
  if (receiver.channel == nullptr) return;
  for (Delivery& delivery : held_) {
    if (delivery.in_flight && delivery.receiver.get() == &receiver) hand_back(delivery, 0s);
  }
  std::exchange(receiver.channel, nullptr)->leave(receiver.lane);
}

void Simulation::set_window(Receiver& receiver) {
  receiver.window = some_window(dice_);
  tell("client %d sets its window to %d", receiver.number, receiver.window);
  require_code(receiver.client.set_max_in_flight(receiver.window),
               receiver.channel != nullptr ? StatusCode::kOk : StatusCode::kCancelled);
}

void Simulation::set_lane(Receiver& receiver) {
  const std::string& lane = pick(setup_.lanes);
  tell("client %d moves to lane '%s'", receiver.number, lane);
  const absl::Status status = receiver.client.set_lane(lane);
  if (receiver.channel == nullptr) return require_code(status, StatusCode::kCancelled);
  if (absl::IsResourceExhausted(status) && setup_.lanes.size() > max_lanes) return;
  require_ok(status);
  receiver.channel->leave(std::exchange(receiver.lane, lane));
  ++receiver.channel->clients[lane];
}

std::size_t Simulation::receive(Receiver& receiver, std::size_t max) {
  if (held_.size() >= kMostHeld) {
    answer();
    return 0;
  }
  tell("client %d receives up to %d", receiver.number, max);
  const bool awaited_ring = std::exchange(receiver.awaits_ring, receiver.listens);
  std::vector<Message> messages;
  absl::Status status;
  if (max > 1) {
    status = receiver.client.receive_batch(messages, max, 0s);
  } else if (auto message = receiver.client.receive(0s); message.ok()) {
    messages.push_back(*std::move(message));
  } else {
    status = message.status();
  }
  if (receiver.channel == nullptr) {
    require_code(status, StatusCode::kCancelled);
    return 0;
  }
  require_code(status, messages.empty() ? StatusCode::kDeadlineExceeded : StatusCode::kOk);
  require(messages.size() <= max, "a batch is larger than asked for");
  require(messages.empty() || !awaited_ring, "a message was ready, but on_ready was not called");
  if (!messages.empty()) receiver.awaits_ring = false;
  if (receiver.samples) receiver.channel->excuses.sampling = true;
  for (Message& message : messages) note_delivery(receiver, std::move(message));
  if (messages.size() < max) check_nothing_is_due(receiver);
  return messages.size();
}

Sent& Simulation::sent_with(std::string_view body) {
  Serial serial = sent_.size();
  std::from_chars(body.data(), body.data() + body.size(), serial);
  require(serial < sent_.size(), "a message came that nobody published");
  return sent_[serial];
}

void Simulation::note_delivery(Receiver& receiver, Message message) {
  const std::string_view body = message.body();
  Sent& sent = sent_with(body);
  const Serial serial = sent.serial;
  if (story_ != nullptr)
    *story_ += absl::StrFormat("    -> message %d, attempt %d\n", serial, message.attempts());
  require(body == sent.body && message.headers() == sent.headers && message.lane() == sent.lane &&
              message.timestamp() == sent.published.wall && message.topic() == receiver.topic_name,
          "message %d has changed on its way", serial);
  receiver.topic->note_id(sent, message.id());

  ChannelModel& channel = *receiver.channel;
  require(!channel.paused, "a paused channel delivered");
  require(channel.routes(sent, receiver.lane), "message %d went to the wrong lane", serial);
  require(receiver.in_flight++ < receiver.window, "a client got more than its window");
  const Copy copy = channel.ledger.take(sent, message.attempts(), now_);
  ++channel.counts.in_flight;
  ++totals_.deliveries;
  const auto owner =
      std::ranges::find_if(receivers_, [&](const auto& other) { return other.get() == &receiver; });
  held_.push_back(
      {std::move(message), copy, *owner, now_.monotonic, now_.monotonic + receiver.timeout});
}

void Simulation::check_nothing_is_due(Receiver& receiver) {
  ChannelModel& channel = *receiver.channel;
  if (channel.paused || receiver.in_flight >= receiver.window || disk_fails()) return;
  const auto readable = [&](const Sent& sent) { return channel.routes(sent, receiver.lane); };
  if (!channel.ledger.has_due(readable, now_)) return;
  audit();
  channel.ledger.write_off_due(readable, now_);
}

void Simulation::drain(Receiver& receiver) {
  while (held_.size() < kMostHeld) {
    const std::size_t count = receive(receiver, 70);
    if (count == 0) return;
    for (std::size_t i = 0; i < count; ++i) {
      finish(held_.back());
      held_.pop_back();
    }
  }
}

void Simulation::answer() {
  if (held_.empty()) return;
  const auto chosen = held_.begin() + static_cast<std::ptrdiff_t>(dice_.below(held_.size()));
  require(chosen->message.body() == chosen->copy.sent->body, "a held message's body has changed");
  const std::uint64_t kind = dice_.below(10);
  if (kind == 0) return touch(*chosen);
  const bool was_in_flight = chosen->in_flight;
  if (kind <= 3) {
    requeue(*chosen, static_cast<Requeue>(kind - 1));
  } else {
    finish(*chosen);
  }
  if (was_in_flight && one_in(dice_, 32)) {
    require_code(chosen->message.finish(), StatusCode::kFailedPrecondition);
  }
  std::swap(*chosen, held_.back());
  held_.pop_back();
}

StatusCode Simulation::Delivery::answer_code() const {
  if (in_flight) return StatusCode::kOk;
  return receiver->channel != nullptr ? StatusCode::kFailedPrecondition : StatusCode::kCancelled;
}

void Simulation::finish(Delivery& delivery) {
  tell("client %d finishes %d", delivery.receiver->number, delivery.copy.sent->serial);
  require_code(delivery.message.finish(), delivery.answer_code());
  if (!delivery.in_flight) return;
  ChannelModel& channel = *delivery.receiver->channel;
  ++channel.counts.finished;
  channel.ledger.note_gone(*delivery.copy.sent);
  delivery.end_flight();
}

void Simulation::requeue(Delivery& delivery, Requeue how) {
  const bool by_dropping_it = how == Requeue::by_letting_go;
  const Duration delay = by_dropping_it || dice_.toss() ? 0s : some_time(dice_);
  tell("client %d %s %d, delay %d ns", delivery.receiver->number,
       by_dropping_it ? "lets go of" : "requeues", delivery.copy.sent->serial, delay.count());
  if (by_dropping_it) {
    const Message dropped = std::move(delivery.message);
  } else if (how == Requeue::without_backoff) {
    require_code(delivery.message.requeue_without_backoff(delay), delivery.answer_code());
  } else {
    require_code(delivery.message.requeue(delay), delivery.answer_code());
  }
  if (!delivery.in_flight) return;
  ++delivery.receiver->channel->counts.requeued;
  hand_back(delivery, delay);
}

void Simulation::touch(Delivery& delivery) {
  tell("client %d touches %d", delivery.receiver->number, delivery.copy.sent->serial);
  require_code(delivery.message.touch(), delivery.answer_code());
  delivery.deadline = std::min(now_.monotonic + delivery.receiver->timeout,
                               delivery.delivered + setup_.broker.max_msg_timeout);
}

void Simulation::Delivery::end_flight() {
  in_flight = false;
  --receiver->in_flight;
  --receiver->channel->counts.in_flight;
}

void Simulation::hand_back(Delivery& delivery, Duration delay) const {
  Copy copy = delivery.copy;
  copy.not_before = now_.monotonic + delay;
  copy.due_by = std::max(copy.due_by, copy.not_before);
  copy.was_delayed = copy.was_delayed || delay > 0s;
  delivery.receiver->channel->ledger.add(copy);
  delivery.end_flight();
}

}  // namespace innsq::simulation
