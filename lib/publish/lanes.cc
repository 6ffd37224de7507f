#include "publish/lanes.h"

#include <algorithm>

#include "base/names.h"
#include "innsq/lane.h"
#include "message/track.h"
#include "publish/admission.h"

namespace innsq::internal {

class ABSL_SCOPED_LOCKABLE Lanes::Freeze {
 public:
  // A Writer that is slow to leave may have stopped for good, so the others go on meanwhile.
  explicit Freeze(Lanes& lanes) ABSL_EXCLUSIVE_LOCK_FUNCTION(lanes) : lanes_(lanes) {
    lanes.lock();
    Duration patience = kLongestHoldUp;
    while (const std::shared_ptr<Writer> slow = lanes.stop_writers(plus(real_now(), patience))) {
      lanes.unlock();
      std::ignore = slow->await_exit(Instant::max());
      patience = plus(patience, patience);
      lanes.lock();
    }
  }
  Freeze(const Freeze&) = delete;
  Freeze& operator=(const Freeze&) = delete;
  ~Freeze() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    lanes_.resume_writers();
    lanes_.unlock();
    lanes_.topic_->room.notify_all();
  }

 private:
  Lanes& lanes_;
};

Lanes::Lanes(std::shared_ptr<TopicContext> topic)
    : topic_(std::move(topic)), table_{.lanes = {}, .next_id = topic_->broker->first_id.load()} {}

std::shared_ptr<Writer> Lanes::stop_writers(Instant deadline) {
  for (const std::shared_ptr<Writer>& writer : writers_) writer->set_gate(nullptr);
  const auto slow = std::ranges::find_if(
      writers_, [&](const auto& writer) { return !writer->await_exit(deadline); });
  if (slow == writers_.end()) return nullptr;
  for (const std::shared_ptr<Writer>& writer : writers_) {
    if (writer != *slow) writer->set_gate(&table_);
  }
  return *slow;
}

void Lanes::resume_writers() {
  topic_->void_credit();
  for (Writer::Belongings& spare : spares_) Writer::catch_up(spare, table_);
  for (const std::shared_ptr<Writer>& writer : writers_) {
    writer->catch_up(table_);
    writer->set_gate(&table_);
  }
}

std::vector<std::shared_ptr<Lane>> Lanes::all() {
  const Lock lock(*this);
  std::vector<std::shared_ptr<Lane>> lanes = table_.lanes;
  std::erase(lanes, nullptr);
  return lanes;
}

void Lanes::set_ids(std::uint64_t next, std::uint64_t limit) {
  table_.next_id.store(next, std::memory_order_relaxed);
  raise_id_limit(limit);
}

bool Lanes::attach(const std::shared_ptr<Writer>& writer, std::weak_ptr<Topic> topic) {
  const Lock lock(*this);
  if (ended_) return false;
  if (!writers_.insert(writer).second) return true;  // Another thread that shares it was quicker.
  writer->attach(std::move(topic),
                 spares_.empty() ? Writer::Belongings() : std::move(spares_.back()));
  if (!spares_.empty()) spares_.pop_back();
  writer->set_gate(&table_);
  return true;
}

void Lanes::detach(const std::shared_ptr<Writer>& writer) {
  constexpr std::size_t kMostSpares = 256;
  const Lock lock(*this);
  if (writers_.erase(writer) == 0) return;
  writer->set_gate(nullptr);
  messages_ += writer->messages();
  body_bytes_ += writer->body_bytes();
  // While a stream has frames, the next Producer goes on with it, and so adds no cursor.
  std::erase_if(spares_, [](const Writer::Belongings& spare) {
    return std::ranges::all_of(spare.streams, &LaneStream::is_drained);
  });
  Writer::Belongings left = writer->detach();
  if (spares_.size() < kMostSpares) spares_.push_back(std::move(left));
  if (writers_.size() < writers_.capacity() / 8) writers_.rehash(0);
}

[[gnu::flatten]] Outcome Lanes::publish_through_log(Writer& writer, Publication& publication) {
  const Lock disk(disk_mutex_);
  if (ended_) return Outcome::frozen;
  if (last_logged_ == nullptr || last_logged_->name() != publication.track) [[unlikely]] {
    last_logged_ = look_up(publication.track);
  }
  Lane* const lane = last_logged_;
  if (lane == nullptr || (policy_.durability != Durability::spill && !lane->is_durable())) {
    return Outcome::unprepared;
  }
  if (lane->needs_arranging(publication.load)) [[unlikely]] {
    arrange(*lane, publication.load);
  }
  if (!lane->uses_log()) return Outcome::frozen;
  Outcome outcome = check_room_through_log(*lane, publication);
  if (outcome == Outcome::accepted && lane->is_logged())
    outcome = check_disk_room(*topic_, publication);
  if (outcome != Outcome::accepted) return outcome;
  if (!take_ids(writer, publication)) return Outcome::unprepared;
  if (absl::Status appended = lane->append(publication); !appended.ok()) {
    return publication.fail(std::move(appended));
  }
  writer.count_accepted(publication);
  return Outcome::accepted;
}

void Lanes::arrange(Lane& lane, Load incoming) {
  {
    const Freeze freeze(*this);
    lane.arrange(incoming);
  }
  lane.settle();
}

void Lanes::add_own_stats(TopicStats& stats) const {
  stats.message_count += messages_;
  stats.message_bytes += body_bytes_;
  add_to(stats.drops, drops_);
  for (const std::shared_ptr<Writer>& writer : writers_) {
    stats.message_count += writer->messages();
    stats.message_bytes += writer->body_bytes();
  }
}

Lane* Lanes::find(std::string_view name) const {
  const std::shared_ptr<Lane>* const lane = table_.find(name);
  return lane != nullptr ? lane->get() : nullptr;
}

Lane* Lanes::look_up(std::string_view name) {
  const Lock lock(*this);
  return find(name);
}

void Lanes::set_in_doubt(bool in_doubt) {
  in_doubt_ = in_doubt;
  if (!in_doubt) return;
  for (const std::shared_ptr<Lane>& lane : all()) lane->set_durable(false);
  topic_->mark_dirty();
}

bool Lanes::is_full() const {
  const auto is_home = [](const auto& lane) { return lane != nullptr && lane->is_home(); };
  return std::ranges::count_if(table_.lanes, is_home) > std::ptrdiff_t{max_lanes};
}

bool Lanes::try_to_add(std::string_view name) {
  const Freeze freeze(*this);
  for (const std::string_view track : {Track::of(name).lane, name}) {
    if (ended_ || find(track) != nullptr) continue;
    if (Track::of(track).is_home() && is_full()) return false;
    auto log = topic_->store != nullptr ? topic_->store->log_unless_retired(track) : nullptr;
    if (topic_->store != nullptr && log == nullptr) return false;
    add_lane(track, std::move(log));
  }
  return true;
}

Lane& Lanes::ensure_lane(std::string_view name) {
  for (const std::string_view track : {Track::of(name).lane, name}) {
    if (find(track) != nullptr) continue;
    add_lane(track, topic_->store != nullptr ? topic_->store->log(track) : nullptr);
  }
  return *find(name);
}

Lane& Lanes::add_lane(std::string_view name, std::shared_ptr<MessageLog> log) {
  std::vector<std::shared_ptr<Lane>>& lanes = table_.lanes;
  const auto index =
      static_cast<LaneIndex>(std::find(lanes.begin(), lanes.end(), nullptr) - lanes.begin());
  if (index == lanes.size()) lanes.emplace_back();
  const Lane* const home = find(Track::of(name).lane);
  lanes[index] = std::make_shared<Lane>(topic_, policy_, index, home ? home->index() : index, name,
                                        std::move(log));
  Lane& lane = *lanes[index];
  for (const auto& [channel_name, channel] : channels_)
    lane.add_queue(channel->add_lane(lane.context()));
  reshaped_ = true;
  topic_->note_reshape();
  return lane;
}

bool Lanes::is_in_use(const Lane& lane) const {
  const auto uses = [&](const auto& entry) { return entry.second->uses_lane(lane.index()); };
  return lane.has_backlog() || std::ranges::any_of(channels_, uses);
}

void Lanes::remove_lane(std::shared_ptr<Lane>& lane) {
  add_to(drops_, lane->backlog().drops());
  for (const auto& [name, channel] : channels_) channel->remove_lane(lane->index());
  if (topic_->store != nullptr) {
    topic_->store->retire(lane->name());
    topic_->mark_dirty();
  }
  lane.reset();
}

bool Lanes::make_room_for_lane() {
  if (!is_full()) return true;
  last_logged_ = nullptr;
  std::vector<bool> stays(table_.lanes.size());  // By the index of the home track.
  stays[kBaseline] = true;
  for (const std::shared_ptr<Lane>& lane : table_.lanes) {
    if (lane != nullptr && is_in_use(*lane)) stays[lane->context()->home] = true;
  }
  for (const bool homes : {false, true}) {  // No track is ever without its home.
    for (std::shared_ptr<Lane>& lane : table_.lanes) {
      if (lane && lane->is_home() == homes && !stays[lane->context()->home]) remove_lane(lane);
    }
  }
  return !is_full();
}

void Lanes::add_channel(const std::shared_ptr<Channel>& channel) {
  channels_.emplace(channel->name(), channel);
  for (const std::shared_ptr<Lane>& lane : table_.lanes) {
    if (lane != nullptr) lane->add_queue(channel->add_lane(lane->context()));
  }
}

void Lanes::remove_channel(const Channel& channel) {
  channel.dispatcher().for_each_queue(
      [&](const Queue& queue) { table_.lanes[queue.lane().index]->remove_queue(queue); });
  if (LatencyWindow* const latency = channel.latency())
    departed_latency_.add_totals(latency->recent());
  if (channel.name() == policy_.heir) policy_.heir.clear();
  channels_.erase(channel.name());
}

void Lanes::change(absl::FunctionRef<void(TopicPolicy&)> edit) {
  const bool was_holding = policy_.holding;
  {
    const Freeze freeze(*this);
    edit(policy_);
    if (const bool holding = policy_.paused || channels_.empty(); holding != policy_.holding) {
      policy_.backlog_from = first_backlog_id();
      policy_.holding = holding;
      if (holding) give_up_spare_ids();
      if (!holding && policy_.heir.empty() && has_only_ephemeral_channels() && has_backlog() &&
          !is_ephemeral(topic_->name)) {
        policy_.heir = channels_.begin()->first;
      }
      reshaped_ = true;
    }
    topic_->note_backlog_from(policy_.holding ? policy_.backlog_from : MessageId{UINT64_MAX});
    for (const std::shared_ptr<Lane>& lane : table_.lanes) {
      if (lane != nullptr) lane->arrange({});
    }
  }
  for (const std::shared_ptr<Lane>& lane : all()) lane->settle();
  if (!unspill()) topic_->mark_dirty();  // The checkpoint tries again.
  was_holding == policy_.holding ? topic_->note_reshape() : topic_->note_shuffle();
}

// So that no id in the backlog is below its first.
void Lanes::give_up_spare_ids() {
  for (Writer::Belongings& spare : spares_) spare.end_id = spare.next_id;
  for (const std::shared_ptr<Writer>& writer : writers_) writer->give_up_spare_ids();
}

bool Lanes::unspill() {
  bool is_done = true;
  for (const std::shared_ptr<Lane>& lane : all()) {
    if (ended_ || !lane->must_unspill()) continue;
    lane->unspill();
    topic_->note_shuffle();
    arrange(*lane, {});
    is_done = is_done && !lane->must_unspill();
  }
  return is_done;
}

void Lanes::stop() {
  const Freeze freeze(*this);
  end_writers();
}

bool Lanes::has_backlog() const {
  return std::ranges::any_of(table_.lanes,
                             [](const auto& lane) { return lane && lane->has_backlog(); });
}

bool Lanes::stop_if_empty() {
  const Freeze freeze(*this);
  if (has_backlog()) return false;
  end_writers();
  return true;
}

void Lanes::end_writers() {
  ended_ = true;
  spares_.clear();
  for (const std::shared_ptr<Writer>& writer : std::exchange(writers_, {}))
    std::ignore = writer->detach();
}

void Lanes::clear() {
  Lock lock(*this);
  const Channels channels = std::exchange(channels_, {});
  const std::vector<std::shared_ptr<Lane>> lanes = std::exchange(table_.lanes, {});
  lock.unlock();
  for (const auto& [name, channel] : channels) channel->leave_logs();
}

bool Lanes::has_only_ephemeral_channels() const {
  return std::ranges::all_of(channels_, is_ephemeral, &Channels::value_type::first);
}

bool Lanes::awaits_return() const { return !policy_.heir.empty() && has_only_ephemeral_channels(); }

void Lanes::widen_backlog() {
  policy_.backlog_from = {};
  topic_->note_shuffle();
  reshaped_ = true;
}

bool Lanes::take_reshaped() {
  const Lock lock(*this);
  return std::exchange(reshaped_, false);
}

}  // namespace innsq::internal
