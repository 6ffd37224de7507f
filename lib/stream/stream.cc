#include "stream/stream.h"

#include <utility>

namespace innsq::internal {
namespace {

// Enough to spread the cost of a segment, and so few that an idle Producer of small messages keeps
// little.
constexpr std::size_t kMostFrames = 192;

}  // namespace

Stream::Stream(std::shared_ptr<const Origin> origin)
    : segment_(Segment::create(std::move(origin), 0, Offset::first(), 0)),
      capacity_(segment_->capacity()) {
  prefetcher_.restart(segment_->bytes());
}

Ref<Cursor> Stream::attach(Cursor::Kind kind, Cursor::Owner owner) {
  INNSQ_ASSERT(written_ == end_->offset.load());
  auto cursor = Ref<Cursor>::make(end_, *segment_, kind, owner);
  ++cursors_;
  if (pace_ == nullptr) pace_ = cursor.get();
  return cursor;
}

bool Stream::reattach(Cursor& cursor) {
  if (!cursor.reopen(*segment_)) return false;
  ++cursors_;
  if (pace_ == nullptr) pace_ = &cursor;
  return true;
}

void Stream::detach(Cursor& cursor) {
  INNSQ_ASSERT(written_ == end_->offset.load() && &cursor.stream() == end_.get());
  cursor.seal(*segment_);
  --cursors_;
  if (pace_ == &cursor) pace_ = nullptr;
}

std::size_t Stream::next_capacity(std::size_t footprint) {
  if (footprint == 0) return 0;
  const bool keeps_up = pace_ != nullptr && pace_->position() == written_;
  wanted_size_ = std::clamp(keeps_up ? wanted_size_ / 2 : wanted_size_ * 2, kQuietSize,
                            Segment::kLargestForMany);
  const std::size_t frames = (wanted_size_ - sizeof(Segment)) / footprint;
  return std::clamp<std::size_t>(frames, 1, kMostFrames) * footprint;
}

void Stream::write_lone(const Envelope& envelope) {
  move_on_to(Segment::lone(segment_->origin(), envelope, written_, segment_->number() + 1));
  written_ = written_ + envelope.load();
  ++frames_;
  extend(0);  // At once, so that it is freed as soon as it is finished.
}

void Stream::extend(std::size_t footprint) {
  move_on_to(Segment::create(segment_->origin(), next_capacity(footprint), written_,
                             segment_->number() + 1));
  capacity_ = segment_->capacity();
  used_ = 0;
  prefetcher_.restart(segment_->bytes());
}

void Stream::move_on_to(Ref<Segment> next) {
  next->retain(cursors_ * AtomicRef<Segment>::kShare);
  segment_->link(next.get(), written_);
  segment_ = std::move(next);
}

}  // namespace innsq::internal
