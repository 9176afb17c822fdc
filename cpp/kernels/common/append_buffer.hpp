// An append-only buffer for inner loops.
#pragma once

#include <algorithm>
#include <memory>

#include "core/image.hpp"

namespace mammocad {

// Unlike std::vector, it lets a loop reserve capacity once and then append through a local pointer.
template <class T>
class AppendBuffer {
 public:
  T* begin() const { return items_.get(); }
  T* end() const { return end_; }
  Index size() const { return end_ - begin(); }
  void set_end(T* end) { end_ = end; }

  // Returns where to write up to `count` more items.
  T* reserve(Index count) {
    if (limit_ - end_ < count) grow(count);
    return end_;
  }

  void push(T item) {
    *reserve(1) = item;
    ++end_;
  }

 private:
  void grow(Index count) {
    const Index capacity = std::max<Index>(2 * size() + count, 1024 / sizeof(T));
    std::unique_ptr<T[]> larger(new T[capacity]);
    end_ = std::copy_n(begin(), size(), larger.get());
    limit_ = larger.get() + capacity;
    items_ = std::move(larger);
  }

  std::unique_ptr<T[]> items_;
  T *end_ = nullptr, *limit_ = nullptr;
};

}  // namespace mammocad
