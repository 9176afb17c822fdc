// Samples in blocks, one sample per vector lane. The loops over features and centres then need no shuffles,
// and run at full width however few the features are.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "core/simd.hpp"
#include "kernels/common/table.hpp"

namespace mammocad {

// Four independent vectors hide the latency of a multiply-add.
constexpr int kVectors = 4;

// The samples in a block. A block is stored as one row of this length per feature.
template <class T>
constexpr Index kBlock = kVectors * lanes<T>;

// One row of a block, in registers.
template <class T>
using BlockRow = std::array<Batch<T>, kVectors>;

template <class T>
BlockRow<T> broadcast_row(T value) {
  return {Batch<T>(value), Batch<T>(value), Batch<T>(value), Batch<T>(value)};
}

template <class T>
inline BlockRow<T> load_row(const T* from) {
  return {load(from), load(from + lanes<T>), load(from + 2 * lanes<T>), load(from + 3 * lanes<T>)};
}

template <class T>
inline void store_row(T* to, const BlockRow<T>& row) {
  // GCC would turn a loop into a copy in halves, which the next load must wait for.
  store(to, row[0]);
  store(to + lanes<T>, row[1]);
  store(to + 2 * lanes<T>, row[2]);
  store(to + 3 * lanes<T>, row[3]);
}

// Stores the first `count` samples of a row, or all if there are fewer.
template <class T>
inline void store_row(T* to, const BlockRow<T>& row, Index count) {
  if (count >= kBlock<T>) return store_row(to, row);
  T temporary[kBlock<T>];
  store_row(temporary, row);
  std::copy_n(temporary, count, to);
}

template <class T>
inline void prefetch_row(const T* row) {
  for (Index i = 0; i < kBlock<T>; i += 64 / sizeof(T)) prefetch(row, i);
}

template <class T>
inline BlockRow<T> multiply(const BlockRow<T>& a, const BlockRow<T>& b) {
  return {a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]};
}

template <class T>
inline BlockRow<T> subtract(const BlockRow<T>& a, const BlockRow<T>& b) {
  return {a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]};
}

template <class T>
inline BlockRow<T> minimum(const BlockRow<T>& a, const BlockRow<T>& b) {
  return {xsimd::min(a[0], b[0]), xsimd::min(a[1], b[1]), xsimd::min(a[2], b[2]), xsimd::min(a[3], b[3])};
}

// Calls `body` with the number of features: as a constant if it is so small that loops over it would cost as
// much as their work.
template <class Body>
void dispatch_feature_count(Index features, Body&& body) {
  if (features == 1) return body(std::integral_constant<Index, 1>{});
  if (features == 2) return body(std::integral_constant<Index, 2>{});
  if (features == 3) return body(std::integral_constant<Index, 3>{});
  body(features);
}

// The nearest finite T.
template <class T>
T narrow(double value) {
  return static_cast<T>(
      std::clamp<double>(value, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()));
}

// Below this, sums of squared distances stay finite.
template <class T>
constexpr T kMaxValue = static_cast<T>(sizeof(T) == 4 ? 1e15 : 1e100);

template <class T>
[[noreturn]] void throw_invalid_values(const char* name) {
  throw InputError(std::string(name) + " contains NaN, infinity or a value beyond " +
                   (sizeof(T) == 4 ? "1e15 (the limit for float32)" : "1e100") +
                   "; drop or replace such values");
}

// An origin to subtract. If a feature's distance from 0 is large relative to its spread, the origin is one of
// its values, so that subtraction is exact and no precision is lost. Otherwise it is 0.
template <class T>
std::vector<T> choose_origin(const Table& table) {
  constexpr Index kProbes = 32;
  std::vector<T> origin(table.cols);
  for (Index f = 0; f < table.cols; ++f) {
    const T first = *table.at<T>(0, f);
    bool is_far = std::abs(first) <= kMaxValue<T>;
    for (Index probe = 1; is_far && probe <= kProbes; ++probe)
      is_far = std::abs(*table.at<T>((table.rows - 1) * probe / kProbes, f) - first) < std::abs(first) / 16;
    origin[f] = is_far ? first : 0;
  }
  return origin;
}

// A block from packed samples. With a constant number of features, this becomes a few shuffles.
template <class T>
void transpose(const T* __restrict samples, auto features, T* __restrict block) {
  for (Index i = 0; i < kBlock<T>; ++i)
    for (Index f = 0; f < features; ++f) block[f * kBlock<T> + i] = samples[i * features + f];
}

// Reads the block that starts at row `first`, minus `origin` unless that is null. A partial block is padded
// with the last row.
template <class T>
void read_block(const Table& table, Index first, const T* origin, const char* name, T* block) {
  const Index count = std::min(kBlock<T>, table.rows - first), stride = table.row_stride;
  if (table.cols <= 3 && stride == table.cols && (table.col_stride == 1 || stride == 1) &&
      count == kBlock<T>) {
    dispatch_feature_count(table.cols,
                           [&](auto features) { transpose(table.at<T>(first, 0), features, block); });
  } else {
    for (Index f = 0; f < table.cols; ++f) {
      const T* from = table.at<T>(first, f);
      T* row = block + f * kBlock<T>;
      for (Index i = 0; i < count; ++i) row[i] = from[i * stride];
      std::fill(row + count, row + kBlock<T>, row[count - 1]);
    }
  }
  xsimd::batch_bool<T> valid(true);
  for (Index f = 0; f < table.cols; ++f)
    for (Index i = f * kBlock<T>; i < (f + 1) * kBlock<T>; i += lanes<T>) {
      valid = valid & (xsimd::abs(load(block + i)) <= Batch<T>(kMaxValue<T>));
      if (origin) store(block + i, load(block + i) - origin[f]);
    }
  if (!xsimd::all(valid)) throw_invalid_values<T>(name);
}

// Adds `bias`. Sums squared differences, because the expansion x² - 2xc + c² cancels far from the origin.
template <class T>
inline BlockRow<T> squared_distances(const T* block, const T* point, Index features, T bias = 0) {
  BlockRow<T> sums;
  for (int v = 0; v < kVectors; ++v) {
    const auto difference = point[0] - load(block + v * lanes<T>);
    sums[v] = xsimd::fma(difference, difference, Batch<T>(bias));
  }
  for (Index f = 1; f < features; ++f)
    for (int v = 0; v < kVectors; ++v) {
      const auto difference = point[f] - load(block + f * kBlock<T> + v * lanes<T>);
      sums[v] = xsimd::fma(difference, difference, sums[v]);
    }
  return sums;
}

}  // namespace mammocad
