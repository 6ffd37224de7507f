#include "message/chunk.h"

#include <mutex>
#include <new>
#include <utility>

namespace innsq::internal {

std::size_t ChunkPool::round_up(std::size_t bytes) {
  if (bytes <= kSmallest) return kSmallest;
  const std::size_t step = std::bit_floor(bytes) / 4;
  return (bytes + step - 1) & ~(step - 1);
}

ChunkPool::Spare*& ChunkPool::spares(std::size_t size) {
  const auto doublings = static_cast<std::size_t>(std::bit_width(size / kSmallest)) - 1;
  return spares_.at(4 * doublings + ((size >> doublings) - kSmallest) / (kSmallest / 4));
}

void* ChunkPool::take(std::size_t size) {
  {
    const std::lock_guard lock(lock_);
    if (Spare*& first = spares(size); first != nullptr) {
      room_ += size;
      return std::exchange(first, first->next);
    }
  }
  return ::operator new(size);
}

void ChunkPool::give(void* block, std::size_t size) {
  {
    const std::lock_guard lock(lock_);
    if (size <= room_) {
      room_ -= size;
      spares(size) = new (block) Spare{spares(size)};
      return;
    }
  }
  ::operator delete(block);
}

void ChunkPool::close() {
  const std::lock_guard lock(lock_);
  room_ = 0;
  for (Spare*& first : spares_) {
    while (first != nullptr) ::operator delete(std::exchange(first, first->next));
  }
}

Chunk* Chunk::create(std::shared_ptr<const Origin> origin, std::size_t size, bool pooled,
                     std::uint64_t references) {
  void* const block = pooled ? origin->pool->take(size) : ::operator new(size);
  return new (block) Chunk(std::move(origin), pooled ? size : 0, references);
}

void Chunk::start_gathering() {
  if (!is_pooled() || pooled_size_ > kLargestShared || gathered.thread_is_ending) return release(1);
  struct AtThreadEnd {
    ~AtThreadEnd() {
      release_gathered();
      gathered.thread_is_ending = true;
    }
  };
  static thread_local const AtThreadEnd at_thread_end;
  release_gathered();
  gathered = {this, 1, false};
}

void Chunk::release_gathered() {
  if (Chunk* const chunk = std::exchange(gathered.chunk, nullptr)) chunk->release(gathered.count);
}

void Chunk::destroy() {
  const std::shared_ptr<const Origin> origin = std::move(origin_);  // Keeps the pool alive.
  const std::size_t pooled_size = pooled_size_;
  void* const block = this;
  this->~Chunk();
  if (pooled_size != 0) {
    origin->pool->give(block, pooled_size);
  } else {
    ::operator delete(block);
  }
}

}  // namespace innsq::internal
