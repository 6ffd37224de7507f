// A message in memory: immutable, and shared by every channel that it reaches.
#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <string_view>
#include <utility>

#include "message/chunk.h"
#include "message/extras.h"
#include "message/message_view.h"

namespace innsq::internal {

// Lies in a Chunk, followed by its body and extras. Its references are the chunk's.
class Record {
 public:
  // The bytes that it takes in a chunk.
  [[nodiscard]] static std::size_t footprint(const MessageView& message) {
    constexpr std::size_t kMask = alignof(Record) - 1;
    return (sizeof(Record) + message.body.size() + message.extras.size() + kMask) & ~kMask;
  }

  [[gnu::always_inline]] static const Record* write(Chunk& chunk, std::size_t offset,
                                                    const MessageView& message) {
    char* const at = reinterpret_cast<char*>(&chunk) + offset;
    const Record* const record = new (at) Record(message, offset);
    write_at(write_at(at + sizeof(Record), message.body), message.extras);
    return record;
  }

  [[nodiscard]] MessageId id() const { return id_; }
  [[nodiscard]] Time timestamp() const { return timestamp_; }
  [[nodiscard]] std::string_view body() const { return {bytes(), body_size_}; }
  [[nodiscard]] std::string_view extras() const { return {bytes() + body_size_, extras_size_}; }
  [[nodiscard]] Time expiry() const { return expiry_of(extras()); }
  [[nodiscard]] std::uint64_t size() const { return std::uint64_t{body_size_} + extras_size_; }
  [[nodiscard]] MessageView view(std::uint32_t attempts = 0) const {
    return {id_, timestamp_, body(), extras(), attempts};
  }

  [[nodiscard]] Chunk& chunk() const {
    return *reinterpret_cast<Chunk*>(reinterpret_cast<char*>(const_cast<Record*>(this)) - offset_);
  }
  [[nodiscard]] const Origin& origin() const { return *chunk().origin(); }

 private:
  Record(const MessageView& message, std::size_t offset)
      : id_(message.id),
        timestamp_(message.timestamp),
        body_size_(static_cast<std::uint32_t>(message.body.size())),
        extras_size_(static_cast<std::uint32_t>(message.extras.size())),
        offset_(offset) {}

  [[nodiscard]] const char* bytes() const { return reinterpret_cast<const char*>(this + 1); }

  const MessageId id_;
  const Time timestamp_;
  const std::uint32_t body_size_;
  const std::uint32_t extras_size_;
  const std::size_t offset_;  // From its chunk.
};

// The three cache lines after a record's first. It does not read the record.
inline void prefetch_body(const Record* record) {
  const char* const head = reinterpret_cast<const char*>(record);
  __builtin_prefetch(head + kCacheLine);
  __builtin_prefetch(head + 2 * kCacheLine);
  __builtin_prefetch(head + 3 * kCacheLine);
}

struct ReleaseRecord {
  void operator()(const Record* record) const { record->chunk().release(1); }
};

// One reference.
using RecordRef = std::unique_ptr<const Record, ReleaseRecord>;

[[nodiscard]] inline RecordRef share(const Record& record) {
  record.chunk().retain();
  return RecordRef(&record);
}

// A record in an allocation of its own, for a message that may wait long.
[[nodiscard]] RecordRef lone_record(std::shared_ptr<const Origin> origin,
                                    const MessageView& message);

// A reference that pins no pooled chunk: to a copy, unless the record is lone already.
[[nodiscard]] RecordRef copy_out(const Record& record);

// Copies messages into pooled chunks, which start small and grow. For one thread at a time.
class ChunkWriter {
 public:
  explicit ChunkWriter(std::shared_ptr<const Origin> origin) : origin_(std::move(origin)) {}
  ChunkWriter(const ChunkWriter&) = delete;
  ChunkWriter& operator=(const ChunkWriter&) = delete;
  ~ChunkWriter() { retire(); }

  // The caller gets `references` references to the record.
  [[nodiscard, gnu::always_inline]] const Record* write(const MessageView& message,
                                                        std::uint64_t references) {
    const std::size_t size = Record::footprint(message);
    if (size > size_ - used_) [[unlikely]] {
      return write_elsewhere(message, references);
    }
    lent_ += references;
    // The next lock would otherwise wait for lines that a reader's core had last.
    const char* const next = reinterpret_cast<const char*>(chunk_) + used_ + size;
    for (std::size_t at = 0; at < std::min(size, kMostPrefetched); at += kCacheLine) {
      prefetch_for_write(next + at + kCacheLine);
    }
    return Record::write(*chunk_, std::exchange(used_, used_ + size), message);
  }

 private:
  static constexpr std::size_t kMostPrefetched = 512;
  static void prefetch_for_write(const char* line) {
#ifdef __x86_64__
    asm("prefetchw (%0)" : : "r"(line));  // Compilers emit it only when told the processor.
#else
    __builtin_prefetch(line, 1);
#endif
  }

  // By value, or each write would store the view for it.
  [[nodiscard, gnu::noinline]] const Record* write_elsewhere(MessageView message,
                                                             std::uint64_t references);
  void retire();

  const std::shared_ptr<const Origin> origin_;
  Chunk* chunk_ = nullptr;
  std::size_t size_ = 0;
  std::size_t used_ = 0;
  // The writer holds a great many references to its chunk and lends them out, so that writing a
  // record takes no atomic operation.
  std::uint64_t lent_ = 0;
};

}  // namespace innsq::internal
