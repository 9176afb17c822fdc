// The reflected border of the window filters: d c b a | a b c d | d c b a.
#pragma once

#include <algorithm>

#include "core/image.hpp"

namespace mammocad {

// The index in 0..length-1 that `i` mirrors to, however far outside it lies.
inline Index reflect(Index i, Index length) {
  if (i >= 0 && i < length) return i;
  if (i < 0) i = -1 - i;
  if (i >= 2 * length) i %= 2 * length;
  return i < length ? i : 2 * length - 1 - i;
}

// Fills `margin` elements on each side of row[0..length).
template <class T>
void reflect_margins(T* row, Index length, Index margin) {
  for (Index i = 0; i < margin; ++i) {
    row[-1 - i] = row[reflect(i, length)];
    row[length + i] = row[reflect(length - 1 - i, length)];
  }
}

// Sets each element of `tile` to combine(element, pixel), with the mirrored image's pixels from (top, left)
// on. `tile` must overlap at least one column of `image`.
template <class T, class U, class Combine>
void read_mirrored(View<const T> image, Index top, Index left, View<U> tile, Combine combine) {
  const Index begin = std::max<Index>(-left, 0), end = std::min(tile.cols, image.cols - left);
  for (Index y = 0; y < tile.rows; ++y) {
    const T* from = image.row(reflect(top + y, image.rows));
    U* __restrict to = tile.row(y);
    for (Index x = 0; x < begin; ++x) to[x] = combine(to[x], from[reflect(left + x, image.cols)]);
    for (Index x = begin; x < end; ++x) to[x] = combine(to[x], from[left + x]);
    for (Index x = end; x < tile.cols; ++x) to[x] = combine(to[x], from[reflect(left + x, image.cols)]);
  }
}

}  // namespace mammocad
