// The groups that one queue has come to, by name and by how long each has been held up.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/errors.h"
#include "channel/parking.h"

namespace innsq::internal {

struct Group {
  enum class State : std::uint8_t {
    idle,     // Its next message may pass.
    out,      // Its first message is in flight, or awaits a retry.
    waiting,  // Its first message is parked, and waits for a client or a read.
  };

  std::string name{};
  State state = State::idle;
  std::uint32_t joiners = 0;
  MessageId out_id{};
  Time out_timestamp{};
  Parking::Row parked{};
  Group* earlier = nullptr;  // Among those that are not idle.
  Group* later = nullptr;

  [[nodiscard]] bool has_out(MessageId id) const { return state == State::out && out_id == id; }
};

// For one thread at a time.
class GroupTable {
 public:
  [[nodiscard]] Group* find(std::string_view name) const {
    const auto found = groups_.find(to_absl(name));
    return found != groups_.end() ? found->second.get() : nullptr;
  }
  // The group that has this message out, if any. Mostly it is the last that has changed.
  [[nodiscard]] Group* find_out(MessageId id, std::string_view extras) const {
    if (last_ != nullptr && last_->has_out(id)) return last_;
    Group* const named = find(labels_of(extras).group);
    return named != nullptr && named->has_out(id) ? named : nullptr;
  }
  [[nodiscard]] Group& find_or_add(std::string_view name) {
    Group* const found = find(name);
    return found != nullptr ? *found : add(name);
  }

  // These two put it last. The second may destroy it.
  void set_busy(Group& group, Group::State state) {
    if (std::exchange(group.state, state) != Group::State::idle) unlink(group);
    group.earlier = std::exchange(last_, &group);
    group.later = nullptr;
    (group.earlier != nullptr ? group.earlier->later : first_) = &group;
    ++busy_;
  }
  void set_idle(Group& group) {
    if (std::exchange(group.state, Group::State::idle) != Group::State::idle) unlink(group);
    if (groups_.size() > kMostKept && group.joiners == 0) erase(group);
  }

  [[nodiscard]] std::size_t busy_count() const { return busy_; }
  [[nodiscard]] Group* first_busy() const { return first_; }  // The longest without a change.

 private:
  static constexpr std::size_t kMostKept = 2048;  // So that regular groups allocate nothing.

  [[gnu::noinline]] Group& add(std::string_view name) {
    auto group = std::make_unique<Group>(Group{std::string(name)});
    Group& added = *group;
    groups_.emplace(to_absl(added.name), std::move(group));
    return added;
  }
  [[gnu::noinline]] void erase(const Group& group) {
    groups_.erase(groups_.find(to_absl(group.name)));
    if (groups_.size() < groups_.capacity() / 16) groups_.rehash(0);
  }
  void unlink(const Group& group) {
    (group.earlier != nullptr ? group.earlier->later : first_) = group.later;
    (group.later != nullptr ? group.later->earlier : last_) = group.earlier;
    --busy_;
  }

  absl::flat_hash_map<absl::string_view, std::unique_ptr<Group>> groups_;
  Group* first_ = nullptr;
  Group* last_ = nullptr;
  std::size_t busy_ = 0;
};

}  // namespace innsq::internal
