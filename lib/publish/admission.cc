#include "publish/admission.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "base/errors.h"
#include "message/track.h"

namespace innsq::internal {
namespace {

bool is_backlog(const Queue& queue) { return queue.channel().empty(); }

std::string describe(const Queue& queue) {
  const std::string topic = quote(queue.topic().name);
  if (is_backlog(queue)) {
    return absl::StrFormat("topic %s is paused or has no channel, and its backlog", topic);
  }
  const Origin& origin = *queue.lane().origin;
  std::string name = origin.is_grouped ? "the queue for groups of " : "";
  if (origin.priority != Priority::normal) {
    absl::StrAppendFormat(&name, "priority %s of ", name_of(origin.priority));
  }
  if (!origin.lane.empty()) name += "lane " + quote(origin.lane) + " of ";
  return absl::StrFormat("%schannel %s of topic %s", name, quote(queue.channel()), topic);
}

std::string_view remedies_for(const Queue& queue) {
  return is_backlog(queue) ? "unpause it, create a channel" : "consume it, wait for room";
}

std::uint64_t stored_bytes_of(const Publication& publication) {
  return publication.load.bytes + publication.load.count * kStoredHeaderSize;
}

// It can neither store nor drop what it has no room for.
bool keeps_excess_in_memory(const Queue& queue) {
  return queue.policy().overflow == Overflow::reject &&
         !(queue.is_stored() && queue.policy().spills);
}

Outcome refuse_memory(const Queue& queue, Publication& publication, bool waiting_may_help) {
  publication.full_queue = &queue;
  return publication.refuse(waiting_may_help, [&] {
    const Load held = queue.load();
    const Load limit = queue.policy().limit;
    return absl::StrFormat(
        "%s has no room for %d more messages of %d bytes: it holds %d of %d (mem_queue_size) and "
        "%d of %d bytes (mem_queue_bytes); %s%s%s",
        describe(queue), publication.load.count, publication.load.bytes, held.count, limit.count,
        held.bytes, limit.bytes, remedies_for(queue), is_backlog(queue) ? "" : ", raise the limit",
        queue.is_ephemeral() || queue.is_stored() ? " or let it drop" : " or add a backend");
  });
}

Outcome check_quota(Queue& queue, Publication& publication, std::uint64_t quota, std::uint64_t more,
                    bool waiting_may_help) {
  if (quota == UINT64_MAX || queue.policy().overflow != Overflow::reject) return Outcome::accepted;
  const std::uint64_t stored = queue.stored_bytes();
  if (stored + more <= quota) return Outcome::accepted;
  return publication.refuse(waiting_may_help, [&] {
    return absl::StrFormat(
        "%s has %d stored bytes unfinished, and no room for %d more within max_backend_bytes (%d); "
        "%s or raise the quota",
        describe(queue), stored, stored_bytes_of(publication), quota, remedies_for(queue));
  });
}

// A queue drops from the front of the log, so a message that can never fit would take all the
// others with it.
Outcome check_each_fits(const Queue& queue, Publication& publication, std::uint64_t quota) {
  if (stored_bytes_of(publication) <= quota || queue.attached().bytes_behind() == 0) {
    return Outcome::accepted;
  }
  for (std::size_t i = 0; i < publication.batch.size(); ++i) {
    const std::uint64_t size = stored_size(publication.batch[i]);
    if (size <= quota) continue;
    return publication.refuse(false, [&] {
      return absl::StrFormat(
          "a message of %d stored bytes is above max_backend_bytes (%d), and would push all others "
          "out of %s; raise the quota",
          size, quota, describe(queue));
    });
  }
  return Outcome::accepted;
}

Outcome check_room_in(Queue& queue, const Lane& lane, Publication& publication) {
  const QueuePolicy& policy = queue.policy();
  if (!queue.is_on_log() || !policy.spills) return Outcome::accepted;  // It has room, or drops.
  const std::uint64_t quota = lane.policy().quota;
  if (policy.overflow == Overflow::drop_oldest) return check_each_fits(queue, publication, quota);
  const std::uint64_t size = stored_bytes_of(publication);
  const bool may_fit_memory =
      !is_backlog(queue) && !lane.is_durable() && publication.load.within(policy.limit);
  return check_quota(queue, publication, quota, size, size <= quota || may_fit_memory);
}

}  // namespace

Outcome refuse_full(const Queue& queue, Publication& publication) {
  return refuse_memory(queue, publication, publication.load.within(queue.policy().limit));
}

Outcome check_not_overrun(const Lane& lane, Publication& publication) {
  const TopicContext& topic = lane.topic();
  const TopicPolicy& policy = lane.policy();
  const bool scheduled = publication.due.has_value();
  if (!scheduled && !topic.has_deferred_room(0) &&
      (std::ranges::any_of(lane.queues(),
                           [](const auto& to) { return keeps_excess_in_memory(*to); }) ||
       (policy.holding && keeps_excess_in_memory(lane.backlog())))) {
    return publication.refuse(true, [&] {
      return absl::StrFormat(
          "the deferred messages of topic %s have passed mem_deferred_bytes (%d); wait "
          "for them, raise the limit or add a backend",
          quote(topic.name), topic.broker->options.mem_deferred_bytes);
    });
  }
  // A publish that goes to the log meets a stricter check there, which includes its own size.
  const auto check_stored = [&](Queue& queue) {
    return queue.is_on_log() && !scheduled ? Outcome::accepted
                                           : check_quota(queue, publication, policy.quota, 0, true);
  };
  for (const std::shared_ptr<Queue>& queue : lane.queues()) {
    if ((scheduled || policy.holding) && keeps_excess_in_memory(*queue) && !queue->fits({})) {
      return refuse_memory(*queue, publication, true);
    }
    if (const Outcome outcome = check_stored(*queue); outcome != Outcome::accepted) return outcome;
  }
  return policy.holding ? check_stored(lane.backlog()) : Outcome::accepted;
}

Outcome check_disk_room(TopicContext& topic, Publication& publication) {
  absl::Status room = topic.check_disk_room();
  if (room.ok()) return Outcome::accepted;
  if (!absl::IsResourceExhausted(room)) return publication.fail(std::move(room));
  return publication.refuse(true, [&] { return std::string(room.message()); });
}

Outcome check_room_for_insert(Queue& queue, Publication& publication) {
  if (!queue.may_evict(kNoTicket)) {
    return queue.fits(publication.load) ? Outcome::accepted
                                        : refuse_memory(queue, publication, false);
  }
  return check_quota(queue, publication, queue.topic().quota(), stored_bytes_of(publication),
                     false);
}

Outcome check_room_through_log(const Lane& lane, Publication& publication) {
  Outcome outcome = check_not_overrun(lane, publication);
  for (const std::shared_ptr<Queue>& queue : lane.targets()) {
    if (outcome == Outcome::accepted && !queue->policy().spills &&
        queue->policy().overflow == Overflow::reject &&
        (queue->is_on_log() || !queue->fits(publication.load))) {
      outcome = refuse_full(*queue, publication);
    }
  }
  if (lane.policy().quota == UINT64_MAX) return outcome;
  if (outcome == Outcome::accepted) outcome = check_room_in(lane.backlog(), lane, publication);
  for (const std::shared_ptr<Queue>& queue : lane.queues()) {
    if (outcome == Outcome::accepted) outcome = check_room_in(*queue, lane, publication);
  }
  return outcome;
}

}  // namespace innsq::internal
