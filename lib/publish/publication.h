// One publish call on its way through a topic.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <optional>
#include <string_view>

#include "base/errors.h"
#include "base/time.h"
#include "message/extras.h"
#include "message/load.h"
#include "message/message_view.h"
#include "message/track.h"
#include "store/log_file.h"

namespace innsq::internal {

enum class Outcome : std::uint8_t {
  untried,
  accepted,
  failed,      // See Publication::error.
  no_room,     // Waiting may help. The error is set only if Publication::explain is.
  needs_log,   // It cannot stay in memory.
  unprepared,  // It needs a new lane, or a commit.
  frozen,      // The topic is changing; try again.
  detached,    // The topic is deleted or closed.
};

struct DueTime {
  Time wall;
  std::optional<Instant> monotonic;  // Of a delay; a deliver_at follows the wall clock.
};

[[nodiscard]] inline NsqCode failure_code(bool is_batch, bool is_scheduled) {
  if (is_batch) return NsqCode::mpub_failed;
  return is_scheduled ? NsqCode::dpub_failed : NsqCode::pub_failed;
}

// The messages of one publish, and where they go.
struct Parcel {
  Batch batch{};  // The topic fills in the first id.
  Load load{};
  std::string_view track{};  // Its name.
};

struct Publication : Parcel {
  explicit Publication(const Parcel& parcel) : Parcel(parcel) {}

  std::optional<DueTime> due{};  // Of a scheduled message.
  std::string_view group{};      // That it must keep the order of.
  std::string_view dedup_key{};
  // If set, it follows its group to another lane, and `track` is then named here.
  Track::Buffer* followed_track = nullptr;
  bool is_ordered = false;  // It has a group, if only as a label: its id must rise.

  bool is_batch = false;  // Even of one message.
  Duration wait{};        // For room.
  bool explain = false;   // Putting a refusal in words allocates, so only the last try does.
  // Called under the Producer's lock, so in publish order.
  std::optional<absl::FunctionRef<void()>> on_accepted{};

  const void* full_queue = nullptr;  // If that is why it was refused; see Room::Bottleneck.
  bool is_close_behind = false;      // It has taken nearly the last room of a long queue.
  bool is_logged = false;
  bool is_duplicate = false;
  absl::Status error{};
  SyncPoint sync{};  // What the topic's durability still needs.

  [[nodiscard]] bool takes_turns() const { return is_ordered || !dedup_key.empty(); }

  [[nodiscard]] Outcome fail(absl::Status status) {
    error = std::move(status);
    return Outcome::failed;
  }

  // Adds NSQ's name for it.
  [[nodiscard]] absl::Status refused(absl::Status why) const {
    return with_code(failure_code(is_batch, due.has_value()), std::move(why));
  }

  // For want of room. `describe` returns the message.
  template <class Describe>
  [[nodiscard, gnu::noinline]] Outcome refuse(bool waiting_may_help, Describe describe) {
    if (waiting_may_help && !explain) return Outcome::no_room;
    error = absl::ResourceExhaustedError(describe());
    return waiting_may_help ? Outcome::no_room : Outcome::failed;
  }
};

}  // namespace innsq::internal
