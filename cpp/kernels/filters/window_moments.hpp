// The mean and variance under a square window, row by row. Both classes give exactly zero variance on a flat
// patch, stay accurate far from zero, and give the same bits wherever a band starts.
//
// next(visit) moves to the next row, and calls visit(x, count, mean, variance) on each vector of it.
#pragma once

#include <cmath>

#include "kernels/filters/window_hierarchy.hpp"

namespace mammocad {

// The minimum and the maximum pixel that an integer image may hold.
struct PixelRange {
  double min_value, max_value;
};

// For integer pixels: exact running sums of the values and their squares, which may wrap on the way.
template <class T>
class RunningMoments {
 public:
  static bool is_exact(Index size, PixelRange range) {
    const auto pixels = static_cast<double>(size * size);
    return pixels * std::max(-range.min_value, range.max_value) < 0x1p31 && fits(pixels, range);
  }

  RunningMoments(View<const T> image, Index size, PixelRange range, Index first_row)
      : image_(image),
        size_(size),
        y_(first_row),
        direct_(size <= kMaxDirectSize && fits(std::pow(size, 4), range)),
        hierarchy_(image.cols, size) {
    for (Index i = -size / 2 - 1; i < size / 2; ++i) slide<false>(y_ + i, 0);
  }

  template <class Visit>
  void next(Visit visit) {
    slide<true>(y_ + size_ / 2, y_ - size_ / 2 - 1);
    ++y_;
    const auto add = [](const Tap& tap, Index x) {
      return Total{{load(tap.first + x), load(tap.second + x)}};
    };
    const auto pixels = static_cast<std::uint32_t>(size_ * size_);
    const float inverse = 1 / static_cast<float>(pixels);
    const auto visit_direct = [=](Index x, Index count, Index, const Pair& sums) {
      const auto sum = as_signed(sums.first);
      visit(x, count, xsimd::to_float(sum) / static_cast<float>(pixels),
            scatter_to_float(sums.second * pixels - sums.first * sums.first) * (inverse * inverse));
    };
    // Taken about the integer nearest the mean, the sums are small, and nothing cancels.
    const auto visit_centred = [=](Index x, Index count, Index, const Pair& sums) {
      const auto sum = as_signed(sums.first);
      const auto level = xsimd::nearbyint_as_int(xsimd::to_float(sum) * inverse);
      const auto wrapping_level = xsimd::bitwise_cast<std::uint32_t>(level);
      const auto residual = sums.first - wrapping_level * pixels;
      const auto scatter = scatter_to_float(sums.second - wrapping_level * (sums.first + residual));
      const auto offset = xsimd::to_float(as_signed(residual)) * inverse;
      visit(x, count, xsimd::to_float(level) + offset, xsimd::fnma(offset, offset, scatter * inverse));
    };
    if (direct_)
      hierarchy_.for_each_window(add, visit_direct);
    else
      hierarchy_.for_each_window(add, visit_centred);
  }

 private:
  using Pair = WindowHierarchy<std::uint32_t>::Pair;
  using Tap = WindowHierarchy<std::uint32_t>::Tap;

  struct Total {
    Pair sums;
    void add(const Tap& tap, Index x) {
      sums.first += load(tap.first + x), sums.second += load(tap.second + x);
    }
    Pair result() const { return sums; }
  };

  // The widest window in which a sum of 16-bit pixels is exact as a float.
  static constexpr Index kMaxDirectSize = 15;
  // The sign bit lets 12-bit images have direct windows of 5, and others of 31.
  static constexpr bool kUnsignedScatter = sizeof(T) > 1;

  // Whether this many times a variance fits in a scatter. A deviation is at most half the range.
  static bool fits(double multiply, PixelRange range) {
    return multiply * (std::pow(range.max_value - range.min_value, 2) / 4 + 1) <
           (kUnsignedScatter ? 0x1p32 : 0x1p31);
  }

  static Batch<std::int32_t> as_signed(Batch<std::uint32_t> sums) {
    return xsimd::bitwise_cast<std::int32_t>(sums);
  }

  static Batch<float> scatter_to_float(Batch<std::uint32_t> bits) {
    const auto scatter = as_signed(bits);
    if constexpr (!kUnsignedScatter) return xsimd::to_float(scatter);
    return xsimd::to_float(scatter) + (xsimd::bitwise_cast<float>(scatter >> 31) & Batch<float>(0x1p32f));
  }

  template <bool kRemove>
  void slide(Index added_row, Index removed_row) {
    const T* __restrict added = image_.row(reflect(added_row, image_.rows));
    const T* __restrict removed = image_.row(reflect(removed_row, image_.rows));
    std::uint32_t* __restrict values = hierarchy_.first();
    std::uint32_t* __restrict squares = hierarchy_.second();
    for (Index x = 0, cols = image_.cols; x < cols; ++x) {
      const int in = added[x], out = kRemove ? removed[x] : 0;
      const auto change = static_cast<std::uint32_t>(in - out);
      values[x] += change;
      squares[x] += change * static_cast<std::uint32_t>(in + out);
    }
  }

  View<const T> image_;
  Index size_, y_;
  bool direct_;
  WindowHierarchy<std::uint32_t> hierarchy_;
};

// For any pixels. Running sums of floats would drift, so nothing is subtracted from a sum: each group of
// pixels has a variance, and a mean that is kept as an offset from one of them, its anchor.
//
// Vertically, the rows are split into blocks as high as the window. A window is then the tail of one block
// and the head of the next, and is anchored on the row where they meet.
template <class T>
class AnchoredMoments {
  using R = Real<T>;
  using Pair = typename WindowHierarchy<R>::Pair;
  using Tap = typename WindowHierarchy<R>::Tap;

 public:
  AnchoredMoments(View<const T> image, Index size, Index first_row, Index end_row)
      : image_(image),
        size_(size),
        first_row_(first_row),
        end_row_(end_row),
        y_(first_row),
        pitch_(round_up(image.cols, lanes<R>)),
        hierarchy_(image.cols, size),
        anchors_(image.cols, size / 2),
        parts_(size > kMaxDirectSize ? 2 * pitch_ * (1 + std::min(size, end_row - first_row)) : 0) {}

  template <class Visit>
  void next(Visit visit) {
    if (size_ > kMaxDirectSize)
      join_blocks();
    else if (size_ == 5)
      sum_directly<5>();
    else if (size_ == 3)
      sum_directly<3>();
    else
      sum_directly<1>();
    ++y_;
    const R* anchors = anchors_.data();
    const auto pool = [anchors](const Tap& tap, Index x) {
      return Total{anchors, load(anchors + x + tap.col), load(tap.first + x), R{0},
                   load(tap.second + x) * tap.fraction};
    };
    hierarchy_.for_each_window(pool, [=](Index x, Index count, Index col, const Pair& window) {
      visit(x, count, load(anchors + col) + window.first, xsimd::abs(window.second));
    });
  }

 private:
  static constexpr Index kMaxDirectSize = 5;

  // Pools groups by the differences of their means from the first group's. That group has a large weight, so
  // cancellation is small.
  struct Total {
    const R* anchors;
    Batch<R> anchor, offset, shift, squares;

    void add(const Tap& tap, Index x) {
      const auto delta = (load(anchors + x + tap.col) - anchor) + (load(tap.first + x) - offset);
      shift = xsimd::fma(delta, Batch<R>(tap.fraction), shift);
      squares = xsimd::fma(xsimd::fma(delta, delta, load(tap.second + x)), Batch<R>(tap.fraction), squares);
    }
    Pair result() const { return {offset + shift, xsimd::fnma(shift, shift, squares)}; }
  };

  // Row i of the window of output row y.
  const T* row(Index y, Index i) const { return image_.row(reflect(y - size_ / 2 + i, image_.rows)); }

  template <int kSize>
  void sum_directly() {
    const T* rows[kSize];
    for (int i = 0; i < kSize; ++i) rows[i] = row(y_, (i + kSize / 2) % kSize);
    R *anchors = anchors_.data(), *offsets = hierarchy_.first(), *variances = hierarchy_.second();
    for_each_vector<R>(image_.cols, [=](Index x, auto count) {
      const auto anchor = load_first_as<R>(rows[0] + x, count);
      Batch<R> sum = anchor - anchor, squares = sum;
      for (int i = 1; i < kSize; ++i) {
        const auto delta = load_first_as<R>(rows[i] + x, count) - anchor;
        sum += delta, squares = xsimd::fma(delta, delta, squares);
      }
      const auto offset = sum * (R{1} / kSize);
      store(anchors + x, anchor), store(offsets + x, offset);
      store(variances + x, xsimd::fnma(offset, offset, squares * (R{1} / kSize)));
    });
    anchors_.mirror();
  }

  // A part holds a row of offsets, then a row of sums of squared deviations.
  R* head() const { return parts_.data(); }
  R* tail(Index y) const { return parts_.data() + 2 * pitch_ * (1 + y - tails_from_); }

  // Welford's update of the part `from`, whose `number`th row this is. The next row is `ahead` pixels on.
  void add_row(const T* pixels, Index ahead, Index number, const R* from, R* to) const {
    const R fraction = R{1} / static_cast<R>(number), *anchors = anchors_.data();
    for_each_vector<R>(image_.cols, [=, pitch = pitch_](Index x, auto count) {
      prefetch(pixels + x, ahead);
      const auto offset = load(from + x);
      const auto delta = load_first_as<R>(pixels + x, count) - load(anchors + x) - offset;
      store(to + x, xsimd::fma(delta, Batch<R>(fraction), offset));
      store(to + pitch + x, xsimd::fma(delta, delta * (1 - fraction), load(from + pitch + x)));
    });
  }

  // Computes the tails for the rest of the block, from the shortest up, and the head so far.
  void start_block() {
    const Index top = y_ - y_ % size_, last = std::min(top + size_, end_row_) - 1;
    tails_from_ = y_;
    std::copy_n(row(top, size_ - 1), image_.cols, anchors_.data());
    anchors_.mirror();
    std::fill_n(head(), 2 * pitch_, R{0});
    const R* shorter = head();
    for (Index y = top + size_ - 1; y >= y_; --y) {
      R* longer = tail(std::min(y, last));
      add_row(row(y, 0), -image_.stride, top + size_ - y, shorter, longer);
      shorter = longer;
    }
    for (Index y = top + 1; y < y_; ++y) add_row(row(y, size_ - 1), image_.stride, y - top, head(), head());
  }

  void join_blocks() {
    const Index in_head = y_ % size_;
    if (y_ == first_row_ || !in_head) start_block();
    if (in_head) add_row(row(y_, size_ - 1), image_.stride, in_head, head(), head());
    const R inverse = R{1} / static_cast<R>(size_), fraction = static_cast<R>(in_head) * inverse;
    const R *upper = tail(y_), *lower = head();
    R *offsets = hierarchy_.first(), *variances = hierarchy_.second();
    for (Index x = 0, pitch = pitch_; x < pitch; x += lanes<R>) {
      const auto offset = load(upper + x), delta = load(lower + x) - offset;
      const auto within = (load(upper + pitch + x) + load(lower + pitch + x)) * inverse;
      store(offsets + x, xsimd::fma(delta, Batch<R>(fraction), offset));
      store(variances + x, xsimd::fma(delta, delta * (fraction * (1 - fraction)), within));
    }
  }

  View<const T> image_;
  Index size_, first_row_, end_row_, y_, pitch_, tails_from_ = 0;
  WindowHierarchy<R> hierarchy_;
  PaddedRow<R> anchors_;
  Buffer<R> parts_;
};

}  // namespace mammocad
