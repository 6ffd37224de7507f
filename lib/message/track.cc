#include "message/track.h"

#include "base/names.h"
#include "message/wire.h"

namespace innsq::internal {

std::string_view Track::name(Buffer& buffer) const {
  if (is_home()) return lane;
  static_assert(kLaneSeparator == '@');
  std::string_view suffix = "@g";
  if (priority == Priority::high) suffix = is_grouped ? "@hg" : "@h";
  if (priority == Priority::low) suffix = is_grouped ? "@lg" : "@l";
  if (lane.empty()) return suffix;  // Comparing bytes that were just written would stall.
  return {buffer.data(), write_at(write_at(buffer.data(), lane), suffix)};
}

std::optional<Track> Track::parse(std::string_view name) {
  Track track{name.substr(0, name.find(kLaneSeparator))};
  if (!check_lane_name(track.lane).ok()) return std::nullopt;
  const std::string_view rest = name.substr(track.lane.size());
  if (rest.starts_with("@h")) track.priority = Priority::high;
  if (rest.starts_with("@l")) track.priority = Priority::low;
  track.is_grouped = rest.ends_with('g');
  Buffer buffer{};
  return track.name(buffer) == name ? std::optional(track) : std::nullopt;
}

std::string_view name_of(Priority priority) {
  return priority == Priority::high ? "high" : priority == Priority::low ? "low" : "normal";
}

}  // namespace innsq::internal
