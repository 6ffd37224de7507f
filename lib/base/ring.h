// A first-in, first-out list that, unlike std::deque, allocates nothing while empty or steady.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace innsq::internal {

template <class T>
class Ring {
 public:
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] T& operator[](std::size_t index) { return items_[(head_ + index) & mask_]; }
  [[nodiscard]] const T& operator[](std::size_t index) const {
    return items_[(head_ + index) & mask_];
  }

  // The first items, as far as they lie side by side.
  [[nodiscard]] std::span<T> front_run() {
    return {items_.data() + head_, std::min(size_, mask_ + 1 - head_)};
  }

  void push(T&& item) {
    if (size_ == items_.size()) [[unlikely]] {
      grow();
    }
    (*this)[size_++] = std::move(item);
  }

  // Pushes make(0) to make(count - 1).
  template <class Make>
  void push_each(std::size_t count, Make make) {
    if (size_ == 0) head_ = 0;  // So that they make one run.
    while (size_ + count > items_.size()) grow();
    T* const items = items_.data();
    const std::size_t end = head_ + size_;
    const std::size_t mask = mask_;
    for (std::size_t i = 0; i < count; ++i) items[(end + i) & mask] = make(i);
    size_ += count;
  }

  void push_front(T&& item) {
    if (size_ == items_.size()) grow();
    head_ = (head_ - 1) & mask_;
    ++size_;
    items_[head_] = std::move(item);
  }

  T pop() {
    T item = std::move(items_[head_]);
    drop(1);
    return item;
  }

  // Passes over items at the front that have been moved from.
  void drop(std::size_t count) {
    head_ = (head_ + count) & mask_;
    size_ -= count;
    if (size_ == 0 && mask_ >= kLargestKept) [[unlikely]] {
      shrink();
    }
  }

  // Removes the items that `remove` accepts, and keeps the order of the rest.
  template <class Predicate>
  void remove_if(Predicate remove) {
    for (std::size_t left = size_; left > 0; --left) {
      T item = pop();
      if (!remove(item)) push(std::move(item));
    }
  }

 private:
  static constexpr std::size_t kLargestKept = std::size_t{1} << 14U;

  [[gnu::noinline]] void shrink() { *this = Ring(); }

  [[gnu::noinline]] void grow() {
    std::vector<T> larger(std::max<std::size_t>(4, 2 * items_.size()));
    for (std::size_t i = 0; i < size_; ++i) larger[i] = std::move((*this)[i]);
    items_ = std::move(larger);
    head_ = 0;
    mask_ = items_.size() - 1;
  }

  std::vector<T> items_;  // Its size is 0 or a power of two.
  std::size_t mask_ = 0;
  std::size_t head_ = 0;
  std::size_t size_ = 0;
};

}  // namespace innsq::internal
