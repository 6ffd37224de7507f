#include "message/record.h"

#include <algorithm>
#include <bit>

namespace innsq::internal {
namespace {

constexpr std::uint64_t kWritersReferences = std::uint64_t{1} << 62U;

// Readers write the reference count, so no record shares its cache line.
constexpr std::size_t kFirstRecord = kCacheLine;

}  // namespace

RecordRef lone_record(std::shared_ptr<const Origin> origin, const MessageView& message) {
  const std::size_t size = sizeof(Chunk) + Record::footprint(message);
  Chunk* const chunk = Chunk::create(std::move(origin), size, false, 1);
  return RecordRef(Record::write(*chunk, sizeof(Chunk), message));
}

RecordRef copy_out(const Record& record) {
  const Chunk& chunk = record.chunk();
  return chunk.is_pooled() ? lone_record(chunk.origin(), record.view()) : share(record);
}

const Record* ChunkWriter::write_elsewhere(MessageView message, std::uint64_t references) {
  const std::size_t needed = kFirstRecord + Record::footprint(message);
  if (needed > Chunk::kLargestShared / 2) {
    const bool pooled = needed <= ChunkPool::kLargest;
    Chunk* const own =
        Chunk::create(origin_, pooled ? ChunkPool::round_up(needed) : needed, pooled, references);
    return Record::write(*own, kFirstRecord, message);
  }
  if (needed <= size_ && chunk_->has_only(kWritersReferences - lent_)) {
    // Its readers keep up, so it need not grow, and thousands of quiet topics stay small.
    chunk_->retain(lent_);
  } else {
    retire();
    size_ = std::clamp(std::max(2 * size_, std::bit_ceil(needed)), ChunkPool::kSmallest,
                       Chunk::kLargestShared);
    chunk_ = Chunk::create(origin_, size_, true, kWritersReferences);
  }
  used_ = needed;
  lent_ = references;
  return Record::write(*chunk_, kFirstRecord, message);
}

void ChunkWriter::retire() {
  if (chunk_ != nullptr) std::exchange(chunk_, nullptr)->release(kWritersReferences - lent_);
}

}  // namespace innsq::internal
