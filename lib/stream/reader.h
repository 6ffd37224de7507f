// Finding and claiming frames: in one cursor, in a whole line, and looking without claiming.
#pragma once

#include <algorithm>

#include "base/prefetch.h"
#include "stream/line.h"

namespace innsq::internal {

// Frames that lie side by side from a cursor's position to its reader's limit, and are readable
// until the reader's next call. Another thread may claim them first. It fits two registers.
struct Run {
  Segment* segment = nullptr;  // Null if there are none.
  Offset from{};

  explicit operator bool() const { return segment != nullptr; }
  [[nodiscard]] const Frame& first() const { return *segment->frame_at(from); }
};

// Pins the front segment of one cursor, which its user keeps alive. For one thread at a time.
class CursorReader {
 public:
  CursorReader() = default;
  explicit CursorReader(Cursor& cursor) : cursor_(&cursor) {}
  CursorReader(const CursorReader&) = delete;
  CursorReader& operator=(const CursorReader&) = delete;
  ~CursorReader() { unpin(); }

  [[nodiscard]] Cursor* cursor() const { return cursor_; }
  void switch_to(Cursor* cursor);

  // What it knows to be there, which takes no look at the writer's cache line.
  [[nodiscard, gnu::always_inline]] Run look_at_known() const {
    if (segment_ == nullptr) return {};
    const Offset at = cursor_->position();
    if (!at.is_before(limit_) || !cursor_->is_front(segment_)) return {};
    return {segment_, at};
  }
  [[nodiscard]] Run look();
  [[nodiscard]] Offset limit() const { return limit_; }

  // The caller gets the frames of `run` up to `to`, and a reference to its segment for each.
  [[nodiscard, gnu::always_inline]] bool claim(const Run& run, Offset to) {
    const bool is_won = cursor_->claim(run.from, to);
    if (is_won) references_ -= (to - run.from).count;
    if (run.segment->is_lone()) [[unlikely]] {
      leave_lone_segment();
    }
    return is_won;
  }
  // For a run that it will not claim. An idle reader must not keep a large or shared body alive.
  void pass_over() {
    if (segment_ != nullptr && segment_->is_lone()) unpin();
  }

  // Asks for the cache lines that follow `at`, as far as they are written.
  [[gnu::always_inline]] void prefetch(const Frame* at) {
    prefetcher_.ask_ahead(reinterpret_cast<const char*>(at), written_);
  }

  // It has claimed all that the writer had at the last look, and that was little.
  [[nodiscard]] bool is_close_behind(Offset at) const { return at == limit_ && was_close_; }

 private:
  [[gnu::noinline]] void leave_lone_segment();
  void unpin();

  Cursor* cursor_ = nullptr;
  Segment* segment_ = nullptr;
  std::uint64_t references_ = 0;  // A great many, so that handing one out is no atomic operation.
  Offset limit_;                  // The nearer of the segment's end and known_end_.
  Offset known_end_;
  const char* written_ = nullptr;  // The address of limit_.
  Prefetcher<Intent::read> prefetcher_;
  bool was_close_ = false;
};

// Gives each head of a line its turn, so that a busy Producer starves no other. A turn ends at each
// kTurn-th frame of a stream, so the order follows from the positions and the last cursor read. For
// one thread at a time, and always the same line.
class LineReader {
 public:
  static constexpr std::uint64_t kTurn = 64;

  [[nodiscard, gnu::always_inline]] Run look(Line& line) {
    // The position first: a cursor that was put before this one since then makes the claim fail.
    const Run run = reader_.look_at_known();
    if (run && (is_alone_ || is_in_turn(run)) && line.is_current(cursors_)) [[likely]] {
      return run;
    }
    return look_further(line);
  }
  [[nodiscard]] std::uint64_t left_of_turn(const Run& run) const {
    return is_alone_ ? UINT64_MAX : kTurn - run.from.frames_modulo(kTurn);
  }
  [[nodiscard, gnu::always_inline]] bool claim(const Run& run, Offset to) {
    if (last_ != reader_.cursor()) [[unlikely]] {
      line_->note_read(last_ = reader_.cursor());
    }
    return reader_.claim(run, to);
  }
  void look_anew() { reader_.switch_to(nullptr); }
  [[nodiscard]] CursorReader& current() { return reader_; }

 private:
  [[nodiscard]] bool is_in_turn(const Run& run) const {
    return reader_.cursor() == last_ && run.from.frames_modulo(kTurn) != 0;
  }
  [[nodiscard, gnu::noinline]] Run look_further(Line& line);
  [[nodiscard]] Run look_at_each(Line& line);
  [[nodiscard]] Run look_at(Cursor& cursor);

  Ref<Cursors> cursors_;
  CursorReader reader_;
  Line* line_ = nullptr;
  const Cursor* last_ = nullptr;  // For comparison only.
  std::size_t last_index_ = 0;    // Among the heads, if it is still there.
  bool is_alone_ = false;
};

// Visits the frames that a cursor has at the start, but for those that are claimed meanwhile.
class Walk {
 public:
  explicit Walk(Ref<Cursor> cursor);

  [[nodiscard]] const Frame* next();  // Readable until the next call; null at the end.
  [[nodiscard]] Offset offset() const { return at_; }  // After the last frame visited.
  [[nodiscard]] const Ref<Segment>& segment() const { return segment_; }
  [[nodiscard]] Cursor& cursor() const { return *cursor_; }

 private:
  Ref<Cursor> cursor_;
  Offset at_;
  Ref<Segment> segment_;
  Offset end_;
};

}  // namespace innsq::internal
