#include "channel/room.h"

#include <algorithm>

namespace innsq::internal {
namespace {

constexpr unsigned kKeyShift = 32;
// After it, a publisher that has not acted on its wake-up is taken to have stopped.
constexpr Duration kPatience = std::chrono::milliseconds(20);

// A callback that publishes does not wait for the call that it interrupts.
thread_local int first_places_held = 0;

std::uint64_t asleep_on(std::uint32_t epoch) { return 2 * std::uint64_t{epoch} + 1; }

// Two that have the same tag only cost wake-ups.
std::uint32_t tag_of(Room::Bottleneck bottleneck) {
  return static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(bottleneck));
}

}  // namespace

bool Room::Party::has_another(std::uint64_t word, std::uint32_t key) {
  return static_cast<std::uint32_t>(word) != 0 && word >> kKeyShift != key;
}

bool Room::Party::try_join(std::uint32_t key) {
  for (std::uint64_t word = word_.load(); !has_another(word, key);) {
    const std::uint64_t joined = static_cast<std::uint32_t>(word) + 1;
    if (word_.compare_exchange_weak(word, (std::uint64_t{key} << kKeyShift) + joined)) return true;
  }
  return false;
}

void Room::wake(std::uint64_t messages, Bottleneck from) {
  pending_.wake_all();
  // In this order: a wait joins the held up before it leaves the others.
  if (from != nullptr && not_held_up_.load() == 0 && held_up_.is_for_another(tag_of(from))) return;
  line_.notify(messages);
  others_.notify_all();
}

bool Room::has_first(std::uint32_t kind) const {
  const std::uint64_t holder = first_.at(kind % first_.size()).holder.load();
  return holder != 0 && holder >> kKeyShift == kind && first_places_held == 0;
}

Room::Wait::Wait(Room& room, std::uint32_t kind)
    : room_(room),
      kind_(kind),
      name_((std::uint64_t{kind} << kKeyShift) | (room.waits_.fetch_add(2) + 1)),
      first_(room.first_.at(kind % room.first_.size())),
      in_line_(room.line_users_.try_join(kind)) {
  room.not_held_up_.fetch_add(1);
}

Room::Wait::~Wait() {
  if (in_line_) room_.line_users_.leave();
  if (bottleneck_.has_value()) {
    room_.held_up_.leave();
  } else {
    room_.not_held_up_.fetch_sub(1);
  }
  if (!took_first_) return;
  --first_places_held;
  std::uint64_t holder = name_;
  first_.holder.compare_exchange_strong(holder, 0);
  room_.notify(1);
}

bool Room::Wait::turn_to(Bottleneck bottleneck) {
  const bool was_held_up = bottleneck_.has_value();
  if (was_held_up) {
    if (bottleneck != nullptr && bottleneck_ == tag_of(bottleneck)) return false;
    room_.not_held_up_.fetch_add(1);
    room_.held_up_.leave();
    bottleneck_.reset();
  }
  if (bottleneck != nullptr && room_.held_up_.try_join(tag_of(bottleneck))) {
    bottleneck_ = tag_of(bottleneck);
    room_.not_held_up_.fetch_sub(1);
  }
  return was_held_up;  // Otherwise it has heard of every queue since before its try.
}

bool Room::Wait::has_turn() {
  std::uint64_t holder = first_.holder.load();
  if (holder == 0 || holder >> kKeyShift != kind_ || first_places_held > 0) return true;
  const std::uint64_t progress = first_.progress.load();
  if (std::exchange(first_progress_, progress) != progress || seen_at_ == Instant::max() ||
      progress == asleep_on(room_.others_.epoch())) {
    seen_at_ = real_now();
    return false;
  }
  return between(seen_at_, real_now()) >= kPatience &&
         first_.holder.compare_exchange_strong(holder, 0);
}

void Room::Wait::sleep(absl::FunctionRef<bool()> try_again, Instant deadline) {
  if (std::uint64_t none = 0;
      wake_ups_ >= 2 && first_.holder.compare_exchange_strong(none, name_)) {
    if (!std::exchange(took_first_, true)) ++first_places_held;
  }
  Signal& signal = in_line_ && !is_first() ? room_.line_ : room_.others_;
  const Signal::Sleeper sleeper(signal);
  const bool tries = has_turn();
  if (tries && try_again()) return;

  if (is_first()) first_.progress.store(asleep_on(sleeper.epoch()));
  const std::uint32_t sleepers = room_.line_.sleepers();
  if (!tries || (&signal == &room_.line_ && sleepers > 1)) {
    deadline = std::min(deadline, plus(real_now(), kPatience * std::max(sleepers, 1U)));
  }
  if (sleeper.sleep_until(deadline)) ++wake_ups_;
  if (is_first()) first_.progress.store(2 * (name_ + wake_ups_));
}

}  // namespace innsq::internal
