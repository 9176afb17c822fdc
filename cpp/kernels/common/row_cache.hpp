// Scratch rows, aligned and padded so that kernels need no code for edges or parts of a vector.
#pragma once

#include <limits>
#include <vector>

#include "core/border.hpp"
#include "core/simd.hpp"

namespace mammocad {

// The distance between rows that have room for `length` elements. An odd number of cache lines keeps the rows
// out of each other's cache sets.
template <class T>
Index row_pitch(Index length) {
  constexpr Index kLine = 64 / sizeof(T);
  return (ceil_div(length, kLine) | 1) * kLine;
}

// Holds any `height` consecutive rows of a mirrored image of `rows` rows. Each starts on a cache line, and
// has room for `length` elements rounded up to full vectors.
template <class T>
class RowCache {
 public:
  RowCache(Index rows, Index height, Index length)
      : rows_(rows),
        pitch_(row_pitch<T>(length)),
        cached_rows_(std::min(height, rows), -1),
        memory_(pitch_ * std::ssize(cached_rows_), T{}) {}

  // Row `y`, which may lie outside the image. On a cache miss, prepare(image_row, destination) computes it.
  template <class Prepare>
  const T* get(Index y, Prepare&& prepare) {
    const Index row = reflect(y, rows_), slot = row % std::ssize(cached_rows_);
    T* data = memory_.data() + slot * pitch_;
    if (cached_rows_[slot] != row) prepare(cached_rows_[slot] = row, data);
    return data;
  }

 private:
  Index rows_, pitch_;
  std::vector<Index> cached_rows_;
  Buffer<T> memory_;
};

// Copies of `height` consecutive rows of a mirrored image, each with a mirrored margin on both sides. NaN and
// infinity are rejected.
template <class T>
class RowWindow {
 public:
  RowWindow(View<const T> image, Index height, Index margin)
      : image_(image),
        margin_(margin),
        left_padding_(round_up(margin, lanes<T>)),
        cache_(image.rows, height, left_padding_ + round_up(image.cols, lanes<T>) + margin),
        rows_(height) {}

  // The rows from `top` down, which may lie outside the image. `top` must increase from call to call.
  const T* const* slide_to(Index top) {
    const Index height = std::ssize(rows_), retained = end_ > top ? end_ - top : 0;
    const auto copy = [&](Index row, T* to) {
      copy_finite(image_.row(row), image_.cols, to + left_padding_);
      reflect_margins(to + left_padding_, image_.cols, margin_);
    };
    std::copy(rows_.end() - retained, rows_.end(), rows_.begin());
    for (Index i = retained; i < height; ++i) rows_[i] = cache_.get(top + i, copy) + left_padding_;
    end_ = top + height;
    return rows_.data();
  }

 private:
  View<const T> image_;
  Index margin_, left_padding_, end_ = std::numeric_limits<Index>::min();
  RowCache<T> cache_;
  std::vector<const T*> rows_;
};

// One zeroed row with a margin on each side, and room to run two vectors past the right one.
template <class T>
class PaddedRow {
 public:
  PaddedRow(Index cols, Index margin)
      : cols_(cols),
        margin_(margin),
        left_padding_(round_up(margin, lanes<T>)),
        memory_(left_padding_ + cols + margin + 2 * lanes<T>, T{}) {}

  T* data() const { return memory_.data() + left_padding_; }
  void mirror() const { reflect_margins(data(), cols_, margin_); }

 private:
  Index cols_, margin_, left_padding_;
  Buffer<T> memory_;
};

}  // namespace mammocad
