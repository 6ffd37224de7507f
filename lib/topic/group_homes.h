// Keeps each group in one track for as long as it has messages.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "topic/scheduler.h"

namespace innsq::internal {

// It costs nothing while a topic has one grouped track. With more, it reads what each queue has yet
// to come to, once, and then follows the publishes. For one thread at a time, in a CallScope.
class GroupHomes {
 public:
  GroupHomes(Lanes& lanes, const Scheduler& scheduler) : lanes_(lanes), scheduler_(scheduler) {}

  // FailedPrecondition if its group has messages in another track, unless it follows them there.
  // It may wait for the disk.
  absl::Status check(Publication& publication) {
    const bool is_alone =
        reshapes_ == lanes_.topic().reshapes() && only_track_ == publication.track;
    return is_alone ? absl::OkStatus() : check_others(publication);
  }
  void note(const Publication& accepted);
  void forget_queues() { watched_.clear(); }  // Once the topic has ended.

 private:
  // A queue of a grouped track.
  struct Watched {
    std::shared_ptr<Queue> queue;
    bool is_target;
    bool is_read = false;
    absl::flat_hash_map<std::string, MessageId> last_ids{};  // Of what its Groups have yet to see.
    std::size_t pruned_size = 0;
    std::uint64_t overflowed = 0;  // Its count of those, when it was read.
  };

  [[gnu::noinline]] absl::Status check_others(Publication& publication);
  void list_queues();
  [[nodiscard]] static absl::StatusOr<bool> has(Watched& watched, std::string_view group);
  static absl::Status read(Watched& watched);
  [[nodiscard]] static MessageId last_admitted(const Watched& watched);

  Lanes& lanes_;
  const Scheduler& scheduler_;
  std::uint64_t reshapes_ = 0;  // Of the topic, when the queues were listed;
  std::uint64_t shuffles_ = 0;  // and so is this.
  std::string only_track_;      // That is grouped; or else empty.
  std::vector<Watched> watched_;
};

}  // namespace innsq::internal
