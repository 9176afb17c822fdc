// Pixel values as unsigned integers in the same order, and sorting by them.
#pragma once

#include <bit>
#include <numeric>

#include "core/simd.hpp"
#include "core/threads.hpp"
#include "kernels/common/image_types.hpp"

namespace mammocad {

template <class T>
using Ordinal = xsimd::as_unsigned_integer_t<T>;

template <class T>
constexpr Ordinal<T> kSignBit = Ordinal<T>{1} << (8 * sizeof(T) - 1);

// -0 comes just before 0.
template <class T>
Ordinal<T> ordinal(T value) {
  const auto bits = std::bit_cast<Ordinal<T>>(value);
  if constexpr (std::is_floating_point_v<T>) return bits & kSignBit<T> ? ~bits : bits ^ kSignBit<T>;
  return std::is_signed_v<T> ? bits ^ kSignBit<T> : bits;
}

inline float ordinal_to_float(Ordinal<float> code) {
  return std::bit_cast<float>(code & kSignBit<float> ? code ^ kSignBit<float> : ~code);
}

// Equal pixels keep their order: a radix sort, a byte at a time.
template <class T>
void sort_brightest_first(View<const T> pixels, std::vector<Position>& positions) {
  const Index count = std::ssize(positions);
  std::vector<Position> sorted(count);
  std::vector<Ordinal<T>> keys(count), sorted_keys(count);
  std::transform(positions.begin(), positions.end(), keys.begin(), [=](Position at) -> Ordinal<T> {
    return ~ordinal<T>(pixels.row(at.row)[at.col] + T{0});  // The sum makes 0 of -0.
  });
  for (std::size_t shift = 0; shift < 8 * sizeof(T); shift += 8) {
    check_interrupt();
    Index next[256] = {};
    for (const auto key : keys) ++next[key >> shift & 255];
    std::exclusive_scan(next, next + 256, next, Index{0});
    for (Index from = 0; from < count; ++from) {
      const Index to = next[keys[from] >> shift & 255]++;
      sorted[to] = positions[from];
      sorted_keys[to] = keys[from];
    }
    positions.swap(sorted);
    keys.swap(sorted_keys);
  }
}

}  // namespace mammocad
