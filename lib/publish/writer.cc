#include "publish/writer.h"

#include <algorithm>

namespace innsq::internal {

const std::shared_ptr<Lane>* LaneTable::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(lanes, [&](const auto& lane) { return lane && lane->name() == name; });
  return found != lanes.end() ? &*found : nullptr;
}

bool Writer::switch_lane(const LaneTable& table, std::string_view name) {
  const auto found = std::ranges::find(own_.streams, name, &LaneStream::name);
  if (found != own_.streams.end()) {
    current_ = found->get();
  } else if (const std::shared_ptr<Lane>* const lane = table.find(name)) {
    current_ = own_.streams.emplace_back(std::make_unique<LaneStream>(*lane)).get();
  } else {
    return false;
  }
  return true;
}

bool Writer::fetch_ids(LaneTable& table, std::uint64_t count, std::uint64_t spare) {
  std::uint64_t first = table.next_id.load(std::memory_order_relaxed);
  std::uint64_t end = 0;
  do {
    const std::uint64_t limit = std::max(first, table.id_limit.load(std::memory_order_relaxed));
    if (limit - first < count) return false;
    end = first + std::min(count + spare, limit - first);
  } while (!table.next_id.compare_exchange_weak(first, end, std::memory_order_relaxed));
  own_.next_id = first;
  own_.end_id = end;
  return true;
}

bool Writer::take_ids(LaneTable& table, Publication& publication) {
  const std::uint64_t count = publication.load.count;
  const Lock lock(lock_);
  const bool has = publication.due ? fetch_ids(table, count, 0) : has_ids(table, count, kIdsAtOnce);
  if (has) use_ids(publication);
  return has;
}

void Writer::count_accepted(Publication& publication) {
  const Lock lock(lock_);
  count(publication, &publication);
}

std::shared_ptr<Topic> Writer::topic() {
  const Lock lock(lock_);
  return topic_.lock();
}

void Writer::attach(std::weak_ptr<Topic> topic, Belongings belongings) {
  const Lock lock(lock_);
  topic_ = std::move(topic);
  own_ = std::move(belongings);
  messages_.set(0);
  body_bytes_.set(0);
}

Writer::Belongings Writer::detach() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  current_ = nullptr;
  for (const std::unique_ptr<LaneStream>& stream : own_.streams) stream->rest();
  return std::exchange(own_, {});
}

void Writer::catch_up(const LaneTable& table) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  current_ = nullptr;
  catch_up(own_, table);
}

void Writer::catch_up(Belongings& belongings, const LaneTable& table) {
  std::erase_if(belongings.streams, [&](const std::unique_ptr<LaneStream>& stream) {
    return table.lanes[stream->lane().index()].get() != &stream->lane();
  });
  for (const std::unique_ptr<LaneStream>& stream : belongings.streams) stream->end_cut_links();
}

}  // namespace innsq::internal
