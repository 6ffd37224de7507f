// Turns a publish call's arguments into a Publication, or an error.
#pragma once

#include <span>
#include <string_view>

#include "base/errors.h"
#include "channel/context.h"
#include "innsq/lane.h"
#include "innsq/producer.h"
#include "message/track.h"
#include "publish/publication.h"

namespace innsq::internal {

// While it lives, this thread publishes this very body as a dead letter. The broker holds it
// already, so it may have any size: an imported one may be empty, and any may be above
// max_msg_size. Its group is only a label, so that it neither waits for other letters nor is
// refused for them.
class LetterWaiver {
 public:
  explicit LetterWaiver(std::string_view body);
  LetterWaiver(const LetterWaiver&) = delete;
  LetterWaiver& operator=(const LetterWaiver&) = delete;
  ~LetterWaiver();

  [[nodiscard]] static bool covers(std::string_view body);

 private:
  const std::string_view body_;
  const LetterWaiver* const outer_;  // An interceptor may poll another Consumer.
};

// While it lives, the lane of these very options is only a preference: a message whose group is in
// another lane goes there.
class LanePreference {
 public:
  explicit LanePreference(const PublishOptions& options);
  LanePreference(const LanePreference&) = delete;
  LanePreference& operator=(const LanePreference&) = delete;
  ~LanePreference();

  [[nodiscard]] static bool covers(const PublishOptions& options);

 private:
  const PublishOptions& options_;
  const std::optional<std::string> lane_;  // A later interceptor may insist on another.
  const LanePreference* const outer_;
};

// Refers to the arguments, to the thread's lane and to its buffers. Only inlined functions see it,
// so that it can stay in registers.
class Request {
 public:
  struct Buffers {  // NOLINT(*-member-init): clearing them would cost each publish.
    ExtrasBuffer extras;
    Track::Buffer track;
  };

  Request(std::span<const std::string_view> bodies, bool is_batch, const PublishOptions& options,
          Buffers& buffers, const SharedBody* shared = nullptr)
      : options_(options),
        buffers_(buffers),
        is_batch_(is_batch),
        parcel_{.batch = {.bodies = bodies, .shared = shared}} {}

  absl::Status check(const BrokerContext& broker);

  // These three after check.
  [[nodiscard]] Parcel& parcel() { return parcel_; }
  // It names a time or has labels, which a Parcel does not show.
  [[nodiscard]] bool needs_topic() const { return needs_topic_; }
  [[nodiscard]] Publication publication(const Clock& clock) const;

  [[nodiscard]] bool is_batch() const { return is_batch_; }

 private:
  [[nodiscard]] std::string_view group_to_keep() const;
  [[nodiscard]] absl::Status check_bodies(const BrokerOptions& limits);

  const PublishOptions& options_;
  Buffers& buffers_;
  const bool is_batch_;
  bool needs_topic_ = false;
  Parcel parcel_;
};

}  // namespace innsq::internal
