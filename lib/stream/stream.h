// A chain of segments that one writer appends frames to, and any number of cursors follow.
//
// Segments have 512 bytes to 64 KiB: they grow while a cursor lags, and shrink while it keeps up.
// References are taken and released in runs. A broker's pool keeps at most 16 MiB, and each
// receiving thread may pin one segment.
#pragma once

#include <algorithm>
#include <memory>

#include "base/prefetch.h"
#include "stream/cursor.h"

namespace innsq::internal {

// For one thread at a time. Each cursor must be detached before it is destroyed.
class Stream {
 public:
  explicit Stream(std::shared_ptr<const Origin> origin);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { INNSQ_ASSERT(cursors_ == 0); }

  // These three need every frame to be published. A new cursor gets the frames from now on.
  [[nodiscard]] Ref<Cursor> attach(Cursor::Kind kind, Cursor::Owner owner);
  [[nodiscard]] bool reattach(Cursor& cursor);  // If it has missed nothing, and is not retired.
  void detach(Cursor& cursor);
  [[nodiscard]] bool has_cursors() const { return cursors_ > 0; }

  [[gnu::always_inline]] void write(const Envelope& envelope) {
    const Load load = envelope.load();
    const std::size_t footprint = Frame::footprint(load);
    if (envelope.message.shared != nullptr || footprint > kLargestAmongMany) [[unlikely]] {
      return write_lone(Envelope(envelope));  // A copy, so that the original may stay in registers.
    }
    if (footprint > capacity_ - used_) [[unlikely]] {
      extend(footprint);
    }
    char* const bytes = segment_->bytes();
    char* const at = bytes + Frame::align(used_);
    used_ += footprint;
    written_ = written_ + load;
    ++frames_;
    // An atomic operation waits for the stores before it, so their lines must be this core's.
    prefetcher_.ask_ahead(bytes + used_, bytes + capacity_);
    Frame::write(at, envelope);
  }

  // Shows what was written to every cursor at once.
  void publish() {
    end_->frames.store(frames_, std::memory_order_release);
    end_->offset.store(written_);
  }

  // Tells other writers how much this one may add unasked.
  void announce_credit(Load credit, std::uint64_t epoch) {
    end_->credit.store(written_ + credit);
    end_->credit_epoch.store(epoch);
  }
  [[nodiscard]] const StreamEnd& end() const { return *end_; }

 private:
  static constexpr std::size_t kLargestAmongMany = Segment::kLargestForMany - sizeof(Segment);
  // Thousands of topics whose clients keep up stay small.
  static constexpr std::size_t kQuietSize = 2048;

  [[gnu::noinline]] void write_lone(const Envelope& envelope);
  [[gnu::noinline]] void extend(std::size_t footprint);
  void move_on_to(Ref<Segment> next);
  [[nodiscard]] std::size_t next_capacity(std::size_t footprint);

  const std::shared_ptr<StreamEnd> end_ = std::make_shared<StreamEnd>();
  Ref<Segment> segment_;
  std::size_t capacity_;
  std::size_t used_ = 0;
  Prefetcher<Intent::write> prefetcher_;
  Offset written_ = Offset::first();
  std::uint64_t frames_ = 0;

  std::size_t cursors_ = 0;
  Cursor* pace_ = nullptr;  // One of them, whose lag sets the size of segments.
  std::size_t wanted_size_ = kQuietSize;
};

}  // namespace innsq::internal
