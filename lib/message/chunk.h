// The reference-counted memory that messages lie in, and the pool that it returns to.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "base/spin_lock.h"

namespace innsq::internal {

// Keeps blocks, in four sizes to each doubling, so that steady traffic allocates nothing.
// Thread-safe.
class ChunkPool {
 public:
  static constexpr std::size_t kSmallest = 512;
  static constexpr std::size_t kLargest = std::size_t{2} << 20U;

  ChunkPool() = default;
  ChunkPool(const ChunkPool&) = delete;
  ChunkPool& operator=(const ChunkPool&) = delete;
  ~ChunkPool() { close(); }

  // The size of the smallest block that holds `bytes`, which is at most kLargest.
  [[nodiscard]] static std::size_t round_up(std::size_t bytes);

  // `size` comes from round_up.
  [[nodiscard]] void* take(std::size_t size);
  void give(void* block, std::size_t size);

  void close();  // Frees what it keeps, and keeps nothing from now on.

 private:
  struct Spare {
    Spare* next;
  };
  [[nodiscard]] Spare*& spares(std::size_t size);

  SpinLock lock_;
  std::array<Spare*, 4 * std::size_t{std::bit_width(kLargest / kSmallest)}> spares_{};
  std::size_t room_ = std::size_t{16} << 20U;  // The bytes that it may still keep.
};

// Where the messages of a chunk were published. It outlives the topic if they do.
struct Origin {
  std::string topic;
  std::string lane;
  std::shared_ptr<ChunkPool> pool;
};

// The head of a block; records follow it.
class Chunk {
 public:
  static constexpr std::size_t kLargestShared = std::size_t{32} << 10U;

  // A block of `size` bytes in all, this head included. A pooled size is one that ChunkPool takes.
  [[nodiscard]] static Chunk* create(std::shared_ptr<const Origin> origin, std::size_t size,
                                     bool pooled, std::uint64_t references);

  [[nodiscard]] const std::shared_ptr<const Origin>& origin() const { return origin_; }
  [[nodiscard]] bool is_pooled() const { return pooled_size_ != 0; }

  // Relaxed: the caller holds a reference already.
  void retain(std::uint64_t count = 1) { references_.fetch_add(count, std::memory_order_relaxed); }

  // Whether the caller's `count` references are all. Acquire, for the same reason as release.
  [[nodiscard]] bool has_only(std::uint64_t count) const {
    return references_.load(std::memory_order_acquire) == count;
  }

  // Acquire-release: every reader is done before the block is written again.
  void release(std::uint64_t count) {
    if (references_.fetch_sub(count, std::memory_order_acq_rel) == count) [[unlikely]] {
      destroy();
    }
  }

  // Releases one reference, perhaps later. A thread gathers its releases of one small chunk, which
  // then take a single atomic operation; so it pins at most one chunk.
  void release_soon() {
    if (gathered.chunk == this) [[likely]] {
      ++gathered.count;
    } else {
      start_gathering();
    }
  }

  static void release_gathered();  // For a thread that goes idle, or ends.

 private:
  struct Gathered {
    Chunk* chunk;
    std::uint64_t count;
    bool thread_is_ending;
  };
  static inline thread_local constinit Gathered gathered{};
  [[gnu::noinline]] void start_gathering();

  Chunk(std::shared_ptr<const Origin> origin, std::size_t pooled_size, std::uint64_t references)
      : references_(references), origin_(std::move(origin)), pooled_size_(pooled_size) {}
  [[gnu::noinline]] void destroy();

  std::atomic<std::uint64_t> references_;
  std::shared_ptr<const Origin> origin_;
  const std::size_t pooled_size_;
};

}  // namespace innsq::internal
