// Sums over a sliding span of an array.
#pragma once

#include <bit>

#include "core/simd.hpp"

namespace mammocad {

// Both arrays need this many scratch elements at their ends.
constexpr Index kPadding = 32;

// to[i] = from[i] + from[i + step] + ..., with `length` terms, for each i at which they all lie below `size`.
// Each pass doubles the terms, so the cost grows with log(length), and nothing is ever subtracted.
template <class T>
void sum_sliding(const T* from, T* to, Index size, Index step, Index length) {
  if (length == 1) std::copy_n(from, size, to);
  const T* sums = from;
  for (int bit = std::bit_width(static_cast<std::size_t>(length)) - 2; bit >= 0; --bit, sums = to) {
    const Index terms = length >> bit, half = terms / 2 * step;
    for (Index i = 0; i < size - (terms - 1) * step; i += lanes<T>) {
      const auto doubled = load(sums + i) + load(sums + i + half);
      store(to + i, terms % 2 ? doubled + load(from + i + 2 * half) : doubled);
    }
  }
}

}  // namespace mammocad
