#include "channel/picker.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

namespace innsq::internal {

void Picker::follow(const Dispatcher& dispatcher, ClientState& client) {
  for (Source& source : sources_) {
    source.fresh.current().pass_over();
    source.retries.current().pass_over();
  }
  Ref<Routing> routing = dispatcher.routing();  // Before the lane, whose change replaces it.
  std::vector<Queue*> queues;
  routing->for_each_readable(client.lane.load(), client.takes_only_groups.load(),
                             [&](Queue& queue) { queues.push_back(&queue); });
  const auto priority_of = [](const Queue* queue) { return queue->lane().origin->priority; };
  std::ranges::stable_sort(queues, std::greater(), priority_of);
  if (!std::ranges::equal(queues, sources_, {}, {}, &Source::queue)) {
    sources_ = std::vector<Source>(queues.size());
    tiers_.clear();
    for (std::size_t i = 0; i < queues.size(); ++i) {
      Source& source = sources_[i];
      source.queue = queues[i];
      source.tally = &client.window.tally(queues[i]->lane().index);
      // A finish may be reading it, but not while its index passes to another track.
      Queue* const grouped = queues[i]->groups() != nullptr ? queues[i] : nullptr;
      if (source.tally->grouped != grouped) source.tally->grouped = grouped;
      if (tiers_.empty() || tiers_.back().priority != priority_of(queues[i])) {
        tiers_.push_back({priority_of(queues[i]), {&source, 0}, 0});
      }
      Tier& tier = tiers_.back();
      tier.last = tier.sources.size();
      tier.sources = {tier.sources.data(), tier.last + 1};
    }
    only_ = queues.size() == 1 ? queues.front() : nullptr;
    source_ = sources_.empty() ? nullptr : &sources_.back();
  }
  turns_ = &dispatcher.turns();
  turns_left_ = kNoRival;
  is_gated_ = alternates_ = false;
  unfed_ = nullptr;
  routing_ = std::move(routing);
}

[[gnu::flatten]] Run Picker::pick_in_turn() {
  turns_left_ = kNoRival;
  is_gated_ = false;
  if (tiers_.size() == 1) return pick_in(tiers_.front());
  for (const bool has_turns : {true, false}) {
    for (Tier& tier : tiers_) {
      if (has_turns && turns_->left(tier.priority) == 0) continue;
      const Run run = pick_in(tier);
      if (!has_found(run)) continue;
      if (!has_turns) turns_->begin_round();
      turns_left_ = std::clamp<std::uint64_t>(turns_->left(tier.priority), 1, turns_left_);
      return run;
    }
  }
  return {};
}

Run Picker::pick_in(Tier& tier) {
  std::size_t index = tier.last;
  for (std::size_t left = tier.sources.size(); left > 0; --left) {
    if (++index == tier.sources.size()) index = 0;
    source_ = &tier.sources[index];
    const Run run = pick_line();
    if (!has_found(run)) continue;
    if (unfed_ == nullptr) tier.last = index;  // A track keeps its turn while it is fed.
    if (alternates_) turns_left_ = 1;
    return run;
  }
  return {};
}

void Picker::count_turns(std::uint64_t count) {
  Queue& queue = *source_->queue;
  if (std::exchange(alternates_, false)) queue.set_retry_next(reader_ == &source_->fresh);
  if (tiers_.size() > 1) turns_->take(queue.lane().origin->priority, count);
  turns_left_ = kNoRival;
}

Run Picker::pick_line() {
  Queue& queue = *source_->queue;
  Line& retries = queue.line(Queue::Kind::retry);
  const Flag::Look seen = queue.has_retries().look();
  const Run retry = seen ? source_->retries.look(retries) : Run();
  if (seen && !retry && retries.load().count == 0) {
    queue.has_retries().lower(seen);
    queue.set_retry_next(false);
  }
  alternates_ = static_cast<bool>(retry);
  absl::Cleanup pass_over = [&] { source_->retries.current().pass_over(); };
  const auto was_put_back = [&] {
    return queue.was_put_back(*source_->retries.current().cursor(), retry.first());
  };
  if (!retry || !(queue.is_retry_next() || was_put_back())) {
    reader_ = &source_->fresh;
    const Groups* const groups = queue.groups();
    if (groups != nullptr && groups->is_ready_next()) return is_gated_ = true, Run();
    if (const Run fresh = reader_->look(queue.line(Queue::Kind::fresh))) {
      return is_gated_ = groups != nullptr, fresh;
    }
    if (queue.is_on_log() && queue.can_feed()) return unfed_ = &queue, alternates_ = false, Run();
    if (queue.has_work_in_groups()) return is_gated_ = true, Run();
  }
  std::move(pass_over).Cancel();
  reader_ = &source_->retries;
  return retry;
}

bool Picker::has_work() const {
  return std::ranges::any_of(sources_,
                             [](const Source& source) { return source.queue->has_work(); });
}

}  // namespace innsq::internal
