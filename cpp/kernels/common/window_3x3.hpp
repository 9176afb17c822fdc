// Rank filters of 3 x 3 pixels, without intermediate buffers. They are so cheap that a copy of each row into
// a padded buffer would double their time.
//
// A filter is a class Line<T> that only compares pixels. reduce(three neighbours) reduces one line of a
// window, and finish(four lines, upper, lower) gives the results for the upper three and for the lower three.
#pragma once

#include "core/threads.hpp"
#include "kernels/common/row_vectors.hpp"

namespace mammocad {
namespace detail {

constexpr int kRows3x3 = 4;

enum class Edge { left, none, right };

// The neighbours of the pixels in a vector that touches an edge. The outermost pixel is replicated.
template <Edge kEdge, class T>
Batch<T> shift_at_edge(Batch<T> pixels) {
  using Bits = xsimd::as_unsigned_integer_t<T>;
  const auto slide = [](Batch<Bits> bits) {
    return kEdge == Edge::left ? xsimd::slide_left<sizeof(T)>(bits) : xsimd::slide_right<sizeof(T)>(bits);
  };
  const auto bits = xsimd::bitwise_cast<Bits>(pixels), inner = slide(Batch<Bits>(static_cast<Bits>(-1)));
  return xsimd::bitwise_cast<T>(slide(bits) | (bits & ~inner));
}

// Also folds the pixels with state = check(state, vector), and returns the final state.
template <template <class> class Line, class T, class Check>
MAMMOCAD_FLATTEN Batch<T> filter_rows_3x3(View<const T> image, Index top, View<T> out, Check check) {
  const T* from[kRows3x3 + 2];
  T* to[kRows3x3];
  for (Index i = 0; i < kRows3x3 + 2; ++i)
    from[i] = image.row(std::clamp(top + i - 1, Index{0}, image.rows - 1));
  for (Index i = 0; i < kRows3x3; ++i) to[i] = out.row(std::min(top + i, image.rows - 1));
  Batch<T> state(T{0});
  const auto column = [&]<Edge kEdge>(Index x) {
    Line<T> lines[kRows3x3 + 2];
    // From the bottom up, so that rows past the image's end are overwritten by its last.
    unrolled<kRows3x3 + 2>([&](auto step) {
      constexpr int kRow = kRows3x3 + 1 - step;
      const T* at = from[kRow] + x;
      const Batch<T> centre = load_once(at);
      const Batch<T> line[] = {kEdge == Edge::left ? shift_at_edge<kEdge>(centre) : load_once(at - 1), centre,
                               kEdge == Edge::right ? shift_at_edge<kEdge>(centre) : load_once(at + 1)};
      state = check(state, centre);
      lines[kRow].reduce(line);
      if constexpr (kRow < kRows3x3 && kRow % 2 == 0) {
        Batch<T> upper, lower;
        Line<T>::finish(lines + kRow, upper, lower);
        store(to[kRow + 1] + x, lower), store(to[kRow] + x, upper);
      }
    });
  };
  const Index last = image.cols - lanes<T>;
  column.template operator()<Edge::left>(0);
  for (Index x = lanes<T>; x < last; x += lanes<T>) {
    column.template operator()<Edge::none>(x);
    for (int i = 0; i < kRows3x3; ++i)
      prefetch(from[i + 2], x + kRows3x3 * image.stride), prefetch(to[i], x + kRows3x3 * out.stride);
  }
  column.template operator()<Edge::right>(last);
  return state;
}

// Finite non-negative floats are ordered like their bit patterns, and integers compare twice as fast. Returns
// whether all pixels were finite and non-negative, and so whether the output is valid.
template <template <class> class Line>
bool filter_bits_3x3(View<const float> image, Index top, View<float> out) {
  using Bits = std::uint32_t;
  constexpr Bits kInfinity = 0x7f800000;
  const View<const Bits> from{reinterpret_cast<const Bits*>(image.data), image.rows, image.cols,
                              image.stride};
  const View<Bits> to{reinterpret_cast<Bits*>(out.data), out.rows, out.cols, out.stride};
  const auto greater = [](Batch<Bits> a, Batch<Bits> b) { return xsimd::max(a, b); };
  return xsimd::all(filter_rows_3x3<Line>(from, top, to, greater) < kInfinity);
}

}  // namespace detail

template <class T>
bool can_filter_3x3(View<const T> image) {
  return image.cols > lanes<T>;
}

template <template <class> class Line, class T>
void filter_3x3(View<const T> image, View<T> out) {
  using detail::kRows3x3;
  // x - x is zero for a finite x, and NaN otherwise.
  const auto accumulate_nonfinite = [](Batch<T> bits, Batch<T> x) { return bits | (x - x); };
  const auto blocks = [&](Index begin, Index end) {
    [[maybe_unused]] bool as_integers = true;
    for (Index top = begin * kRows3x3; top < end * kRows3x3; top += kRows3x3) {
      // SSE2 has no minimum of 32-bit integers.
      if constexpr (std::is_same_v<T, float> && XSIMD_WITH_AVX2) {
        as_integers = as_integers && detail::filter_bits_3x3<Line>(image, top, out);
        if (as_integers) continue;
      }
      const auto nonfinite = detail::filter_rows_3x3<Line>(image, top, out, accumulate_nonfinite);
      if (std::is_floating_point_v<T> && !xsimd::all(nonfinite == T{0})) throw InputError(kNotFinite);
    }
  };
  parallel_for(ceil_div(image.rows, kRows3x3), 0.04 * kRows3x3 * image.cols * sizeof(T), blocks);
}

}  // namespace mammocad
