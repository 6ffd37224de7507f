// Decides which stream a client reads next.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "channel/dispatcher.h"

namespace innsq::internal {

// Priorities take their turns; within one, tracks do; within a track, fresh messages and retries;
// within those, Producers. For one thread at a time.
class Picker {
 public:
  // One queue that the client may read.
  struct Source {
    Queue* queue = nullptr;
    Tally* tally = nullptr;
    LineReader fresh{};
    LineReader retries{};
  };

  [[nodiscard]] const Ref<Routing>& routing() const { return routing_; }
  [[gnu::noinline]] void follow(const Dispatcher& dispatcher, ClientState& client)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(client.window);

  // The frames that are next. With none, a log or a group may be next: see take_unfed and is_gated.
  [[nodiscard, gnu::always_inline]] Run pick() {
    if (only_ != nullptr && !only_->has_retries().look()) [[likely]] {
      reader_ = &source_->fresh;
      if (const Run run = reader_->look(only_->line(Queue::Kind::fresh))) [[likely]] {
        return run;
      }
    }
    return pick_in_turn();
  }
  [[nodiscard]] Queue* take_unfed() { return std::exchange(unfed_, nullptr); }

  // Of the last pick.
  // It has to go through its queue's Groups, and with no frames, it is one that they have ready.
  [[nodiscard]] bool is_gated() const { return is_gated_; }
  [[nodiscard]] Source& source() const { return *source_; }
  [[nodiscard]] LineReader& reader() const { return *reader_; }
  [[nodiscard]] std::uint64_t left_of_turn(const Run& run) const {
    return std::min(turns_left_, reader_->left_of_turn(run));
  }
  [[gnu::always_inline]] void took(std::uint64_t count) {
    if (turns_left_ != kNoRival) [[unlikely]] {
      count_turns(count);
    }
  }

  // Wakes other clients for what this one has left.
  [[gnu::always_inline]] void pass_on() const {
    if (only_ != nullptr) [[likely]] {
      only_->wake();
    } else {
      for (const Source& source : sources_) source.queue->wake();
    }
  }

  [[nodiscard, gnu::noinline]] bool has_work() const;

 private:
  static constexpr std::uint64_t kNoRival = UINT64_MAX;

  // The sources of one priority.
  struct Tier {
    Priority priority;
    std::span<Source> sources;
    std::size_t last;
  };

  [[nodiscard, gnu::noinline]] Run pick_in_turn();
  [[nodiscard]] Run pick_in(Tier& tier);
  [[nodiscard]] Run pick_line();
  [[nodiscard]] bool has_found(const Run& run) const {
    return run || is_gated_ || unfed_ != nullptr;
  }
  [[gnu::noinline]] void count_turns(std::uint64_t count);

  Ref<Routing> routing_;
  std::vector<Source> sources_;
  Queue* only_ = nullptr;  // If there is just one source, its queue.
  Source* source_ = nullptr;
  LineReader* reader_ = nullptr;
  std::uint64_t turns_left_ = kNoRival;
  bool is_gated_ = false;
  bool alternates_ = false;  // Both lines have frames.
  std::vector<Tier> tiers_;  // The highest first.
  PriorityTurns* turns_ = nullptr;
  Queue* unfed_ = nullptr;
};

}  // namespace innsq::internal
