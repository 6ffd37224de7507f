#include "stream/reader.h"

#include <utility>

namespace innsq::internal {
namespace {

constexpr std::uint64_t kReadersReferences = std::uint64_t{1} << 32U;
constexpr std::size_t kCloseBytes = 16384;

}  // namespace

void CursorReader::unpin() {
  if (segment_ != nullptr) std::exchange(segment_, nullptr)->release(references_);
}

void CursorReader::switch_to(Cursor* cursor) {
  if (std::exchange(cursor_, cursor) != cursor) unpin();
}

Run CursorReader::look() {
  if (const Run known = look_at_known()) return known;
  while (true) {
    Offset at = cursor_->position();
    const bool is_pinned = segment_ != nullptr && cursor_->is_front(segment_) &&
                           (segment_->next() == nullptr || at.is_before(segment_->end()));
    if (!is_pinned) {
      Ref<Segment> front = cursor_->pin_front(at);
      if (!front) return unpin(), Run();
      if (segment_ == nullptr || front->number() > segment_->number() + 1) known_end_ = at;
      unpin();
      front->retain(kReadersReferences - 1);
      references_ = kReadersReferences;
      segment_ = front.leak();
      prefetcher_.restart(segment_->bytes());
    }
    was_close_ = false;
    if (!at.is_before(known_end_)) {
      known_end_ = cursor_->end();
      was_close_ = Frame::footprint(known_end_ - at) < kCloseBytes;
    }
    // After the end was read: if that lies past this segment, the link is there.
    const bool is_cut = segment_->next() != nullptr && segment_->end().is_before(known_end_);
    limit_ = is_cut ? segment_->end() : known_end_;
    written_ = reinterpret_cast<const char*>(segment_->frame_at(limit_));
    if (at.is_before(limit_)) return {segment_, at};
    if (!is_cut) return pass_over(), Run();
  }
}

void CursorReader::leave_lone_segment() {
  unpin();
  Offset at;
  std::ignore = cursor_->pin_front(at);
}

Run LineReader::look_further(Line& line) {
  if (std::exchange(line_, &line) == nullptr) last_ = line.last_read();
  for (Backoff backoff;;) {
    const std::uint64_t moves = line.moves();
    if (!line.is_current(cursors_)) {
      Ref<Cursors> cursors = line.cursors();
      if (std::ranges::count(cursors->heads, reader_.cursor()) == 0) reader_.switch_to(nullptr);
      cursors_ = std::move(cursors);
      is_alone_ = cursors_->heads.size() == 1;
    }
    if (!cursors_) return {};
    const Run run = look_at_each(line);
    if (!line.is_current(cursors_)) {
      reader_.pass_over();
      continue;
    }
    if (run || (moves % 2 == 0 && line.moves() == moves)) return run;
    backoff.pause();
  }
}

Run LineReader::look_at(Cursor& cursor) {
  if (&cursor != reader_.cursor() && cursor.depth().count == 0) return {};
  reader_.switch_to(&cursor);
  const Run run = reader_.look();
  return run && cursor.is_stalled(run.from) ? look_anew(), Run() : run;
}

Run LineReader::look_at_each(Line& line) {
  const std::vector<Cursor*>& heads = cursors_->heads;
  if (last_index_ >= heads.size() || heads[last_index_] != last_) {
    last_index_ = static_cast<std::size_t>(std::ranges::find(heads, last_) - heads.begin());
  }
  const auto look_among = [&](std::size_t from, std::size_t to) {
    for (std::size_t index = from; index < std::min(to, heads.size()); ++index) {
      if (const Run run = look_at(*heads[index])) return last_index_ = index, run;
    }
    return Run();
  };
  const std::size_t last = last_index_;
  const bool goes_on =
      last < heads.size() && (is_alone_ || heads[last]->position().frames_modulo(kTurn) != 0);
  if (const Run run = look_among(goes_on ? last : last + 1, heads.size())) return run;
  // Once for each round, so that thousands of spent cursors cost one copy of the list.
  if (std::ranges::any_of(heads, &Cursor::is_spent)) return line.prune(), Run();
  return look_among(0, goes_on ? last : last + 1);
}

Walk::Walk(Ref<Cursor> cursor)
    : cursor_(std::move(cursor)), segment_(cursor_->pin_front(at_)), end_(cursor_->end()) {}

const Frame* Walk::next() {
  while (segment_ && at_.is_before(end_)) {
    if (segment_->next() == nullptr || at_ != segment_->end()) {
      const Frame* const frame = segment_->frame_at(at_);
      at_ = at_ + frame->load();
      return frame;
    }
    segment_ = cursor_->pin_after(*segment_);
    if (!segment_) segment_ = cursor_->pin_front(at_);
  }
  return nullptr;
}

}  // namespace innsq::internal
