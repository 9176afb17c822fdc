// The median of a small window by sorting networks, a vector of pixels at a time.
//
// Each line of a window is sorted once, and each pair of lines is merged once. Two windows, one above the
// other, then share the merge of the pairs that both cover.
#pragma once

#include "core/threads.hpp"
#include "kernels/common/row_cache.hpp"
#include "kernels/common/streaming.hpp"
#include "kernels/filters/sorting_network.hpp"

namespace mammocad {

// The median of a window, from one sorted line and all its other pixels in order.
template <class T, int kSize>
XSIMD_INLINE Batch<T> select_median(const Batch<T> (&line)[kSize],
                                    const Batch<T> (&others)[kSize * (kSize - 1)]) {
  constexpr int kMiddle = kSize * kSize / 2;
  Batch<T> median = others[kMiddle];
  unrolled<kSize>([&](auto i) { median = xsimd::min(median, xsimd::max(others[kMiddle - 1 - i], line[i])); });
  return median;
}

// The median as a Line for `filter_3x3`.
template <class T>
struct Median3x3 {
  Batch<T> sorted[3];

  XSIMD_INLINE void reduce(const Batch<T> (&line)[3]) {
    sort_into<1>(sorted, [&](int i) { return line[i]; });
  }

  XSIMD_INLINE static void finish(const Median3x3* lines, Batch<T>& upper, Batch<T>& lower) {
    Batch<T> shared[6];
    sort_into<3>(shared, [&](int i) { return lines[1 + i / 3].sorted[i % 3]; });
    upper = select_median(lines[0].sorted, shared), lower = select_median(lines[3].sorted, shared);
  }
};

// Rows are done in blocks, one vector of columns after another, so that all that is sorted stays in the L1
// cache.
constexpr Index kMedianRows = 16;

// `rows` starts a radius above the block's first. `count` rows of `out`, an even number, are written.
template <int kSize, class T>
MAMMOCAD_FLATTEN void median_block(const T* const* rows, Index count, View<T> out) {
  constexpr int kPairs = kSize / 2;
  Batch<T> lines[kMedianRows + kSize - 1][kSize], pairs[kMedianRows / 2 + kPairs - 1][2 * kSize];
  for (Index x = 0; x < out.cols; x += lanes<T>) {
    for (Index y = 0; y < count + kSize - 1; ++y)
      sort_into<1>(lines[y], [row = rows[y] + x](int i) { return load_once(row + i - kSize / 2); });
    for (Index c = 0; c < count / 2 + kPairs - 1; ++c)
      sort_into<kSize>(pairs[c], [&](int i) { return lines[2 * c + 1 + i / kSize][i % kSize]; });
    for (Index y = 0; y < count; y += 2) {
      Batch<T> shared[2 * kSize * kPairs];
      sort_into<2 * kSize>(shared, [&](int i) { return pairs[y / 2 + i / (2 * kSize)][i % (2 * kSize)]; });
      store(out.row(y) + x, select_median(lines[y], shared));
      store(out.row(y + 1) + x, select_median(lines[y + kSize], shared));
    }
  }
}

template <int kSize, class T>
void median_by_network(View<const T> image, View<T> out) {
  const Index cols = image.cols;
  const bool streamed = out.size() * Index{sizeof(T)} >= kMinStreamedBytes;
  const auto band = [&](Index begin, Index end) {
    RowWindow<T> window(image, kMedianRows + kSize - 1, kSize / 2);
    const Buffer<T> memory(kMedianRows * row_pitch<T>(cols));
    const View<T> block{memory.data(), kMedianRows, cols, row_pitch<T>(cols)};
    for (Index top = begin; top < end; top += kMedianRows) {
      const Index count = std::min(kMedianRows, end - top);
      median_block<kSize>(window.slide_to(top - kSize / 2), round_up(count, 2), block);
      for (Index y = 0; y < count; ++y) {
        if (streamed)
          stream(block.row(y), cols, out.row(top + y));
        else
          std::copy_n(block.row(y), cols, out.row(top + y));
      }
    }
    if (streamed) finish_streaming();
  };
  parallel_for(image.rows, 0.3 * kSize * kSize * cols / lanes<T>, band);
}

}  // namespace mammocad
