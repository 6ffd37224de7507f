#include "broker/request.h"

#include <absl/strings/str_format.h>

#include <utility>

#include "base/names.h"
#include "broker/checks.h"
#include "innsq/typed.h"

namespace innsq::internal {
namespace {

thread_local const LetterWaiver* innermost_waiver = nullptr;
thread_local const LanePreference* innermost_preference = nullptr;

[[gnu::noinline]] absl::Status check_deliver_at(Time due, Time now, Duration max_delay) {
  if (between(now, due) <= max_delay) return absl::OkStatus();
  return with_code(NsqCode::invalid,
                   absl::InvalidArgumentError(absl::StrFormat(
                       "deliver_at is more than max_delay (%d s) ahead; use an earlier time",
                       max_delay / std::chrono::seconds(1))));
}

Time wall_due_time(const PublishOptions& options, Time now) {
  return std::max(plus(now, options.delay), options.deliver_at.value_or(now));
}

[[gnu::noinline]] std::optional<DueTime> due_time_of(const PublishOptions& options, Time now,
                                                     const Clock& clock) {
  const Time due = wall_due_time(options, now);
  if (options.delay != Duration::zero()) return DueTime{due, plus(clock.now(), options.delay)};
  // With a key it passes through the schedule even when due, to replace what is pending.
  if (due == now && options.key.empty()) return std::nullopt;
  return DueTime{due, std::nullopt};
}

Time expiry_for(const PublishOptions& options, Time now) {
  if (options.ttl <= Duration::zero()) return kNeverExpires;
  return plus(wall_due_time(options, now), options.ttl);
}

absl::Status check_shared(const SharedBody& shared, const BrokerOptions& limits) {
  if (shared.owner.use_count() == 0) {
    return with_code(
        NsqCode::bad_message,
        absl::InvalidArgumentError("nothing owns the shared body; pass what keeps it alive"));
  }
  const bool is_empty = shared.size == 0 && shared.body.data() != encoded_nothing().data();
  if ((is_empty || shared.size > limits.max_msg_size) && !LetterWaiver::covers(shared.body)) {
    return bad_body(shared.size, limits);
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view encoded_nothing() {
  static char place = 0;  // Not const, or a linker may give "" the same address.
  return {&place, &place};
}

LetterWaiver::LetterWaiver(std::string_view body)
    : body_(body), outer_(std::exchange(innermost_waiver, this)) {}

LetterWaiver::~LetterWaiver() { innermost_waiver = outer_; }

bool LetterWaiver::covers(std::string_view body) {
  return innermost_waiver != nullptr && innermost_waiver->body_.data() == body.data() &&
         innermost_waiver->body_.size() == body.size();
}

LanePreference::LanePreference(const PublishOptions& options)
    : options_(options), lane_(options.lane), outer_(std::exchange(innermost_preference, this)) {}

LanePreference::~LanePreference() { innermost_preference = outer_; }

bool LanePreference::covers(const PublishOptions& options) {
  return innermost_preference != nullptr && &innermost_preference->options_ == &options &&
         innermost_preference->lane_ == options.lane;
}

absl::Status Request::check(const BrokerContext& broker) {
  Batch& batch = parcel_.batch;
  const bool is_later = options_.delay != Duration::zero() || options_.deliver_at.has_value();
  const bool is_timed = is_later || options_.ttl != Duration::zero();
  const bool has_labels = !options_.group.empty() || !options_.dedup_key.empty();
  const bool has_extras =
      is_timed || has_labels || !options_.key.empty() || !options_.headers.empty();
  needs_topic_ = is_later || has_labels;
  if (has_extras) INNSQ_RETURN_IF_ERROR(internal::check(options_, is_batch_, broker.options));
  parcel_.track = options_.lane.has_value() ? *options_.lane : current_lane();
  if (!parcel_.track.empty()) INNSQ_RETURN_IF_ERROR(check_lane_name(parcel_.track));
  if (has_labels || options_.priority != Priority::normal) [[unlikely]] {
    INNSQ_RETURN_IF_ERROR(check_track(options_, is_batch_));
    parcel_.track =
        Track{parcel_.track, options_.priority, !group_to_keep().empty()}.name(buffers_.track);
    if (!options_.dedup_key.empty()) INNSQ_RETURN_IF_ERROR(broker.start_threads());
  }
  if (is_timed) INNSQ_RETURN_IF_ERROR(broker.start_threads());
  // Nothing may come due early, and a short ttl would notice a shared reading.
  const bool is_precise = is_later || (is_timed && !Clock::is_far(options_.ttl));
  batch.timestamp = is_precise ? broker.clock.wall() : broker.clock.stamp();
  if (has_extras) {
    if (options_.deliver_at.has_value()) [[unlikely]] {
      INNSQ_RETURN_IF_ERROR(
          check_deliver_at(*options_.deliver_at, batch.timestamp, broker.options.max_delay));
    }
    batch.extras =
        encode_extras(expiry_for(options_, batch.timestamp), options_.key,
                      {options_.group, options_.dedup_key}, options_.headers, buffers_.extras);
  }
  if (batch.shared == nullptr) return check_bodies(broker.options);
  parcel_.load = Envelope{batch[0]}.load();
  return check_shared(*batch.shared, broker.options);
}

std::string_view Request::group_to_keep() const {
  const std::span<const std::string_view> bodies = parcel_.batch.bodies;
  const bool is_kept =
      !options_.group.empty() && (bodies.empty() || !LetterWaiver::covers(bodies.front()));
  return is_kept ? options_.group : std::string_view();
}

absl::Status Request::check_bodies(const BrokerOptions& limits) {
  const Batch& batch = parcel_.batch;
  std::uint64_t bytes = 0;
  for (const std::string_view body : batch.bodies) {
    if (body.empty() || body.size() > limits.max_msg_size) [[unlikely]] {
      const bool is_typed = body.data() == encoded_nothing().data();
      if (!is_typed && !LetterWaiver::covers(body)) return bad_body(body.size(), limits);
    }
    bytes += body.size();
  }
  parcel_.load = {batch.size(), bytes + batch.size() * batch.extras.size()};
  return is_batch_ ? check_batch(batch.size(), bytes, batch.extras.size(), limits)
                   : absl::OkStatus();
}

Publication Request::publication(const Clock& clock) const {
  Publication publication(parcel_);
  publication.is_batch = is_batch_;
  publication.wait = options_.wait;
  publication.explain = options_.wait <= Duration::zero();
  if (!needs_topic_) return publication;
  if (options_.delay != Duration::zero() || options_.deliver_at.has_value()) {
    publication.due = due_time_of(options_, parcel_.batch.timestamp, clock);
  }
  publication.group = group_to_keep();
  publication.is_ordered = !options_.group.empty();
  publication.dedup_key = options_.dedup_key;
  if (LanePreference::covers(options_)) publication.followed_track = &buffers_.track;
  return publication;
}

}  // namespace innsq::internal
