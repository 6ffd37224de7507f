#include "broker/redrive.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>

#include <set>

#include "base/callbacks.h"
#include "base/catching.h"
#include "base/names.h"
#include "broker/access.h"
#include "consumer/dead_letters.h"
#include "message/track.h"

namespace innsq::internal {
namespace {

class Redrive {
 public:
  Redrive(Registry& registry, const RedriveOptions& options)
      : registry_(registry), options_(options) {}

  [[nodiscard]] bool wants_more() const { return result_.returned < options_.max; }

  void offer(const Ref<Segment>& lone) {
    const Frame& letter = lone->first_frame();
    const Home home{
        std::string(header_of(letter.extras(), dead_letter::topic_header).value_or("")),
        std::string(header_of(letter.extras(), dead_letter::channel_header).value_or("")),
        std::string(labels_of(letter.extras()).group)};
    if (held_back_.contains(home)) return;
    const absl::Status status = try_to_return(lone, home);
    if (!status.ok() && !home.group.empty()) held_back_.insert(home);
    result_.why_left.Update(with_context("dead letter " + to_string(letter.id()), status));
    CallScope::flush();
  }

  // The letters that their channels now keep.
  [[nodiscard]] Letters::IdsByTrack store() {
    Letters::IdsByTrack kept;
    for (const auto& [name, target] : targets_) {
      const absl::Status stored = target.topic->store_now();
      if (stored.ok()) {
        for (const auto& [track, ids] : target.letters) kept[track].insert(ids.begin(), ids.end());
        continue;
      }
      result_.why_left.Update(with_context(
          absl::StrFormat("the letters for topic %s stay, and may arrive too", quote(name)),
          stored));
      for (const auto& [track, ids] : target.letters) result_.returned -= ids.size();
    }
    return kept;
  }

  [[nodiscard]] const RedriveResult& result() const { return result_; }  // But for `left`.

 private:
  // Where a letter first failed.
  struct Home {
    std::string topic;
    std::string channel;
    std::string group;

    friend auto operator<=>(const Home&, const Home&) = default;
  };
  struct Target {
    std::shared_ptr<Topic> topic{};
    Letters::IdsByTrack letters{};
  };

  [[nodiscard]] absl::StatusOr<bool> is_wanted(const Ref<Segment>& lone) const {
    if (!options_.filter) return true;
    const Message message = HandleAccess::answered(lone);
    bool wanted = false;
    absl::Status called;
    run_callback([&] {
      called = catching([&] { return wanted = options_.filter(message), absl::OkStatus(); });
    });
    if (!called.ok()) return with_context("the filter failed", called);
    return wanted;
  }

  absl::Status try_to_return(const Ref<Segment>& lone, const Home& home) {
    if (const absl::StatusOr<bool> wanted = is_wanted(lone); !wanted.value_or(false))
      return wanted.status();
    const auto& [name, channel, group] = home;
    if (name.empty() || channel.empty()) {
      return absl::FailedPreconditionError("it has no headers that name its topic and channel");
    }
    auto target = targets_.find(name);
    const std::shared_ptr<Topic> topic =
        target != targets_.end() ? target->second.topic : registry_.find(name);
    if (topic == nullptr) return registry_.no_such_topic(name);

    const Origin& origin = *lone->origin();
    const MessageView letter = lone->first_frame().envelope().message;
    Track::Buffer track{};
    ExtrasBuffer extras;
    Publication publication(
        {.batch = {.timestamp = registry_.context().clock.wall(),
                   .bodies = {&letter.body, 1},
                   .extras = encode_extras(kNeverExpires, {}, {group},
                                           own_headers(headers_of(letter.extras)), extras),
                   .shared = letter.shared},
         .track = Track{origin.lane, origin.priority, !group.empty()}.name(track)});
    publication.group = group;
    publication.is_ordered = !group.empty();
    publication.explain = true;
    publication.load = Envelope{publication.batch[0]}.load();
    INNSQ_RETURN_IF_ERROR(topic->insert(channel, publication));
    if (target == targets_.end()) target = targets_.emplace(name, Target{topic}).first;
    target->second.letters[origin.track].insert(letter.id);
    ++result_.returned;
    return absl::OkStatus();
  }

  Registry& registry_;
  const RedriveOptions& options_;
  ByName<Target> targets_;
  std::set<Home> held_back_;  // Groups of which a letter could not return.
  RedriveResult result_;
};

}  // namespace

absl::StatusOr<RedriveResult> redrive(Registry& registry, std::string_view dead_letter_topic,
                                      const RedriveOptions& options) {
  const CallScope scope;
  const std::shared_ptr<Topic> topic = registry.find(dead_letter_topic);
  if (topic == nullptr) return registry.no_such_topic(dead_letter_topic);
  NameSet& under_way = registry.context().redrives;
  if (!under_way.insert(topic->name())) {
    return absl::AbortedError(absl::StrFormat(
        "a redrive of topic %s is under way; call again when it is done", quote(topic->name())));
  }
  const absl::Cleanup done = [&] { under_way.erase(topic->name()); };

  Redrive redrive(registry, options);
  const auto offer_all = [&] {
    LetterScan scan = topic->scan_letters();
    for (Ref<Segment> letter; (letter = scan.next()) && redrive.wants_more();)
      redrive.offer(letter);
    return std::pair(scan.count(), scan.status());
  };
  auto [count, status] = offer_all();
  if (const Letters::IdsByTrack returned = redrive.store(); !returned.empty()) {
    status.Update(topic->remove_letters(returned));
  }
  RedriveResult result = redrive.result();
  result.left = count - result.returned;
  if (status.ok()) return result;
  return with_context(
      absl::StrFormat("%d letters were returned, which may be there still", result.returned),
      status);
}

}  // namespace innsq::internal
