// The counted memory that frames lie in.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "base/counted.h"
#include "message/frame.h"
#include "message/segment_pool.h"

namespace innsq::internal {

using LaneIndex = std::uint8_t;  // Within a topic.
inline constexpr LaneIndex kBaseline = 0;

// Where the messages of a segment were published. It outlives the topic if they do.
struct Origin {
  std::string topic;
  std::string lane;
  std::shared_ptr<SegmentPool> pool;
  Priority priority = Priority::normal;
  bool is_grouped = false;
  std::string track{};  // Its name.
};

// The head of a block; frames follow it. It does not keep the next segment alive, so a Message that
// is held for long pins only its own.
class Segment : public Counted<Segment> {
 public:
  static constexpr std::size_t kLargestForMany = std::size_t{64} << 10U;

  // From the pool, with room for at least `capacity` bytes of frames.
  [[nodiscard]] static Ref<Segment> create(std::shared_ptr<const Origin> origin,
                                           std::size_t capacity, Offset start,
                                           std::uint64_t number);
  // One frame in an allocation of its own: for a message that is large, has a shared body, or may
  // wait long.
  [[nodiscard]] static Ref<Segment> lone(std::shared_ptr<const Origin> origin,
                                         const Envelope& envelope, Offset start = {},
                                         std::uint64_t number = 0);
  [[gnu::noinline]] void destroy() const;

  [[nodiscard]] const std::shared_ptr<const Origin>& origin() const { return origin_; }
  [[nodiscard]] Offset start() const { return start_; }
  [[nodiscard]] std::uint64_t number() const { return number_; }  // Within its stream.
  [[nodiscard]] std::size_t capacity() const { return pooled_size_ - sizeof(Segment); }
  [[nodiscard]] bool is_lone() const { return pooled_size_ - 1 >= kLargestForMany; }

  [[nodiscard]] char* bytes() { return reinterpret_cast<char*>(this + 1); }
  [[nodiscard]] const char* bytes() const { return reinterpret_cast<const char*>(this + 1); }
  [[nodiscard]] const Frame* frame_at(Offset offset) const {
    return reinterpret_cast<const Frame*>(bytes() +
                                          Frame::align(Frame::footprint(offset - start_)));
  }
  [[nodiscard]] const Frame& first_frame() const { return *frame_at(start_); }

  // Release and acquire, for `end` and the next one's head.
  void link(Segment* next, Offset end) {
    end_ = end;
    next_.store(next, std::memory_order_release);
  }
  [[nodiscard]] Segment* next() const { return next_.load(std::memory_order_acquire); }
  [[nodiscard]] Offset end() const { return end_; }  // Once it has a next.

  // Releases one reference, perhaps later. A thread gathers its releases of one segment of many
  // frames, which then take a single atomic operation; so it pins at most one segment.
  void release_soon() const {
    if (gathered.segment == this) [[likely]] {
      ++gathered.count;
    } else {
      start_gathering();
    }
  }

 private:
  struct Gathered {
    const Segment* segment;
    std::uint64_t count;
    bool thread_is_ending;
  };
  static inline thread_local constinit Gathered gathered{};
  [[gnu::noinline]] void start_gathering() const;

  Segment(std::shared_ptr<const Origin> origin, std::size_t pooled_size, Offset start,
          std::uint64_t number)
      : origin_(std::move(origin)), pooled_size_(pooled_size), start_(start), number_(number) {}

  mutable std::shared_ptr<const Origin> origin_;  // Only destroy takes it.
  const std::size_t pooled_size_;                 // 0 for a small lone one.
  const Offset start_;
  const std::uint64_t number_;
  Offset end_;
  std::atomic<Segment*> next_{nullptr};
};

// Goes from one frame of a segment to the next.
class FrameSteps {
 public:
  FrameSteps(const Segment& segment, Offset from)
      : bytes_(segment.bytes()), used_(Frame::footprint(from - segment.start())) {}

  [[nodiscard]] const Frame& frame() const {
    return *reinterpret_cast<const Frame*>(bytes_ + Frame::align(used_));
  }
  void pass(Load load) { used_ += Frame::footprint(load); }

 private:
  const char* bytes_;
  std::size_t used_;
};

// A frame, and the reference that keeps it readable.
struct PinnedFrame {
  Ref<Segment> segment{};
  const Frame* frame = nullptr;
};

}  // namespace innsq::internal
