// Publishing to one topic.
//
//   auto producer = broker.producer("orders");
//   producer->publish(body, {.wait = innsq::forever});  // Waits for room rather than failing.
#pragma once

#include <absl/functional/any_invocable.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "innsq/clock.h"
#include "innsq/message.h"

namespace innsq {

namespace internal {
class HandleAccess;
class Publisher;
}  // namespace internal

// A message is scheduled when it has a positive `delay` or a `deliver_at`.
struct PublishOptions {
  Duration delay{};                  // DPUB. Runs from the call. Negative: refused.
  std::optional<Time> deliver_at{};  // Instead of a delay; a past time means now.
  // Names one scheduled message of the topic, to replace or cancel it. At most 1,024 bytes.
  // Not for a batch or an unscheduled message. A replacement is atomic, and a refused one leaves
  // the old message. The key is free again once its message is due or cancelled.
  std::string key{};
  Duration ttl{};                     // Runs from the due time. 0: never expires.
  std::optional<std::string> lane{};  // Default: the thread's lane. Empty: the baseline.
  std::vector<Header> headers{};      // At most 256, of 64 KiB in all.
  Duration wait{};                    // How long to wait for room before ResourceExhausted.

  // Each channel delivers a group's messages one at a time, in publish order: the next waits until
  // this one is finished, given up, expired or dropped. A scheduled one joins its group's end when
  // it is due. At most 1,024 bytes. See docs/reference/semantics.md for the corner cases.
  std::string group{};
  Priority priority = Priority::normal;  // Order holds within a priority.
  // A second publish of this key within the topic's dedup_window adds nothing, and returns the
  // first one's id once that is durable. A refusal or a cancel frees the key. At most 1,024 bytes,
  // and not for a batch.
  //
  // A key is as durable as its message. A close that discards the only copies frees it too; a
  // replacement or an empty does not. A failed sync keeps it, since the message may still arrive,
  // and duplicates get that error until the window ends or the broker restarts.
  std::string dedup_key{};
};

namespace internal {
// The same as `{}`, which would be cleared at each call, for a third of a publish's time.
[[nodiscard]] const PublishOptions& no_options();
}  // namespace internal

// Publishes to one topic, and creates it again if it was deleted. The undelayed messages of one
// Producer, in one lane and priority and with no group, leave each channel in order. Move-only.
// Thread-safe, and fastest with one Producer for each thread. May outlive its Broker; a
// default-constructed one acts closed.
//
// A publish reaches every channel or none. Errors:
//   InvalidArgument    an empty or oversize body, or a bad header or option.
//   ResourceExhausted  no room within `wait`; the message names the channel or limit.
//   FailedPrecondition its group has messages in another lane or priority.
//   Cancelled          the broker is closed.
//   the Backend's      the message needs the disk, which fails. After a failed sync, and only then,
//                      a refused message may still arrive.
//
// Beside its `wait` for room, a publish blocks as follows:
//   To memory with room, it takes no lock that another Producer or a client needs. Threads that
//     share a Producer take turns at its lock. An admin call, a new lane, or the start or end of a
//     spill stops the topic's publishers briefly, for no I/O.
//   To the log (at `written` or `synced`, or while a channel spills) or scheduled, it takes turns
//     with the topic's others of that kind, and can wait for the backend and for an admin call.
//   With a group or a dedup_key, it also takes turns with the topic's others that have one.
//   It is an admin call (see broker.h) if it creates the topic, or is its first after a restart.
//     So is a lane's first at `written` or `synced`, and one that replaces a retired lane.
//   Where groups use several lanes or priorities, the first grouped publish after a restart or an
//     admin call reads what waits in the others.
class Producer {
 public:
  Producer();
  Producer(Producer&&) noexcept;
  Producer& operator=(Producer&&) noexcept;
  ~Producer();  // Waits for no I/O: pending completions still run.

  // PUB and DPUB. Returns once the topic's durability is met.
  absl::StatusOr<MessageId> publish(std::string_view body,
                                    const PublishOptions& options = internal::no_options());

  // Like publish, but copies nothing: each channel reads `body` where it lies, so it must not
  // change. `owner` keeps it alive. That is released, under no lock and on any thread, once the
  // message is refused, or each channel has dropped it, stored a copy, or finished it and destroyed
  // its Message. At `written` and `synced` the copy is stored at once. The body counts toward every
  // limit.
  absl::StatusOr<MessageId> publish_shared(std::string_view body, std::shared_ptr<const void> owner,
                                           const PublishOptions& options = internal::no_options());

  // MPUB: all or none. The options apply to each body. It blocks as publish does.
  absl::Status publish_batch(std::span<const std::string_view> bodies,
                             const PublishOptions& options = internal::no_options());

  // Like publish, but does not wait for a sync. `done` runs exactly once, in publish order, when
  // the topic's durability is met or cannot be; it may run on any thread, also before this returns.
  // What it throws is ignored. With 4,096 completions pending, the call waits for them.
  void publish_async(std::string_view body,
                     absl::AnyInvocable<void(absl::StatusOr<MessageId>)> done,
                     const PublishOptions& options = internal::no_options());

  // Waits until the `done` of every earlier publish_async has run. Their errors go to `done` only.
  // FailedPrecondition from inside one of them.
  absl::Status flush();

 private:
  friend class Broker;
  friend class PendingPublish;
  friend class internal::HandleAccess;
  explicit Producer(std::shared_ptr<internal::Publisher> publisher);
  std::shared_ptr<internal::Publisher> publisher_;
};

}  // namespace innsq
