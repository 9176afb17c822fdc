// The median of a large window by sliding histograms, one tile of the image at a time. A tile holds the
// pixels under all the windows of `out`, so it is size - 1 larger each way.
#pragma once

#include <array>
#include <bit>
#include <span>
#include <vector>

#include "core/simd.hpp"

namespace mammocad {

// Huang's method: the window moves in serpentine order, and the median is updated from its previous value.
// `keys` are below `bins`; to_value(key) is the pixel value of a key.
template <class Key, class T, class ToValue>
void huang_median(View<const Key> keys, Index bins, Index size, View<T> out, ToValue to_value) {
  constexpr Index kBlock = 32;
  std::vector<std::int32_t> counts(round_up(bins, kBlock)), block_counts(ceil_div(bins, kBlock));
  const Index rank = size * size / 2;
  Index median = 0, below = 0;
  const auto count_line = [&](Index row, Index col, Index step, int change) {
    const Key* line = keys.row(row) + col;
    Index lower = 0;
    for (Index i = 0; i < size; ++i) {
      const std::size_t key = line[i * step];
      counts[key] += change, block_counts[key / kBlock] += change;
      lower += static_cast<Index>(key) < median;
    }
    below += lower * change;
  };
  const auto update_median = [&] {
    while (below > rank) {
      if (median % kBlock == 0 && below - block_counts[median / kBlock - 1] > rank)
        below -= block_counts[(median -= kBlock) / kBlock];
      else
        below -= counts[--median];
    }
    while (below + counts[median] <= rank) {
      if (median % kBlock == 0 && below + block_counts[median / kBlock] <= rank)
        below += block_counts[median / kBlock], median += kBlock;
      else
        below += counts[median++];
    }
    return to_value(median);
  };

  for (Index row = 0; row + 1 < size; ++row) count_line(row, 0, 1, +1);
  for (Index y = 0, x = 0; y < out.rows; ++y) {
    if (y) count_line(y - 1, x, 1, -1);
    count_line(y + size - 1, x, 1, +1);
    out.row(y)[x] = update_median();
    for (Index moves = 1; moves < out.cols; ++moves) {
      const bool leftwards = y % 2;
      count_line(y, leftwards ? x + size - 1 : x, keys.stride, -1);
      count_line(y, leftwards ? x - 1 : x + size, keys.stride, +1);
      x += leftwards ? -1 : 1;
      out.row(y)[x] = update_median();
    }
  }
}

// Sixteen running totals: entry i counts the values up to and including i.
template <class Count>
class CumulativeHistogram {
 public:
  CumulativeHistogram() { std::fill_n(parts_, kParts, Part(0)); }

  // Of one value.
  static CumulativeHistogram from_value(int value) {
    static constexpr auto kStep = [] {
      std::array<Count, 32> step{};
      std::fill(step.begin() + 16, step.end(), Count{1});
      return step;
    }();
    CumulativeHistogram one;
    for (int i = 0; i < kParts; ++i)
      one.parts_[i] = Part::load_unaligned(&kStep[16 - value + i * Part::size]);
    return one;
  }

  void operator+=(const CumulativeHistogram& other) {
    for (int i = 0; i < kParts; ++i) parts_[i] += other.parts_[i];
  }
  void operator-=(const CumulativeHistogram& other) {
    for (int i = 0; i < kParts; ++i) parts_[i] -= other.parts_[i];
  }

  // The value that has `rank` others before it; `rank` becomes its rank among its equals.
  int select(int& rank) const {
    Count totals[17] = {0};
    std::uint64_t bytes_within = 0;
    for (int i = 0; i < kParts; ++i) {
      parts_[i].store_unaligned(totals + 1 + i * Part::size);
      const auto excess = xsimd::ssub(parts_[i], Part(static_cast<Count>(rank)));
      bytes_within |= (xsimd::bitwise_cast<std::uint8_t>(excess) == 0).mask() << 16 * i;
    }
    const int value = std::countr_one(bytes_within) / kParts;
    rank -= totals[value];
    return value;
  }

 private:
  static constexpr int kParts = sizeof(Count);
  using Part = xsimd::make_sized_batch_t<Count, 16 / kParts>;
  Part parts_[kParts];
};

// Perreault and Hébert's method, whose cost does not grow with the window: a histogram per column, coarse
// (high four bits) and fine (low four). The window's fine histograms are updated lazily. A Count must hold
// size².
template <class Count>
void perreault_median(View<const std::uint8_t> tile, Index size, View<std::uint8_t> out) {
  using Histogram = CumulativeHistogram<Count>;
  const Index cols = tile.cols;
  std::vector<Histogram> histograms(17 * cols);
  Histogram *coarse = histograms.data(), *fine = coarse + cols;
  const auto count_row = [&](Index row, auto change) {
    const std::uint8_t* values = tile.row(row);
    for (Index x = 0; x < cols; ++x) {
      const int high = values[x] >> 4, low = values[x] & 15;
      change(coarse[x], Histogram::from_value(high));
      change(fine[high * cols + x], Histogram::from_value(low));
    }
  };
  const auto add = [](Histogram& to, const Histogram& one) { to += one; };
  const auto remove = [](Histogram& from, const Histogram& one) { from -= one; };

  for (Index row = 0; row + 1 < size; ++row) count_row(row, add);
  for (Index y = 0; y < out.rows; ++y) {
    count_row(y + size - 1, add);
    Histogram window, fine_windows[16];
    Index fine_at[16];
    std::fill_n(fine_at, 16, -size);
    for (Index x = 0; x + 1 < size; ++x) window += coarse[x];
    std::uint8_t* medians = out.row(y);
    for (Index x = 0; x < out.cols; ++x) {
      window += coarse[x + size - 1];
      int rank = static_cast<int>(size * size / 2);
      const int high = window.select(rank);
      window -= coarse[x];

      const Histogram* columns = fine + high * cols;
      Histogram within;
      if (2 * (x - fine_at[high]) > size) {
        for (Index i = x; i < x + size; ++i) within += columns[i];
      } else {
        within = fine_windows[high];
        for (Index i = fine_at[high]; i < x; ++i) within += columns[i + size], within -= columns[i];
      }
      fine_windows[high] = within, fine_at[high] = x;
      medians[x] = static_cast<std::uint8_t>(16 * high + within.select(rank));
    }
    count_row(y, remove);
  }
}

// `tile` is contiguous, and may be overwritten.
template <class T>
void median_by_histogram(View<T> tile, Index size, View<T> out) {
  const auto to_tile_view = [&]<class Key>(const Key* keys) {
    return View<const Key>{keys, tile.rows, tile.cols, tile.cols};
  };
  if constexpr (std::is_integral_v<T>) {
    if constexpr (sizeof(T) == 1) {
      if (size <= 15) return perreault_median<std::uint8_t>(to_tile_view(tile.data), size, out);
      if (size <= 255) return perreault_median<std::uint16_t>(to_tile_view(tile.data), size, out);
    }
    using Key = std::make_unsigned_t<T>;
    const auto [min_value, max_value] = std::ranges::minmax(std::span(tile.data, tile.size()));
    const int base = min_value;
    Key* keys = reinterpret_cast<Key*>(tile.data);
    for (Index i = 0; i < tile.size(); ++i) keys[i] = static_cast<Key>(tile.data[i] - base);
    huang_median(to_tile_view(keys), max_value - base + 1, size, out,
                 [&](Index key) { return static_cast<T>(key + base); });
  } else {
    // Floats are replaced by their ranks within the tile. Adding zero makes -0 and 0 one value.
    std::vector<std::pair<T, std::uint32_t>> sorted(tile.size());
    for (Index i = 0; i < tile.size(); ++i) sorted[i] = {tile.data[i] + T{0}, static_cast<std::uint32_t>(i)};
    std::ranges::sort(sorted, {}, [](const auto& pixel) { return pixel.first; });
    std::vector<std::uint32_t> ranks(tile.size());
    for (Index i = 0; i < tile.size(); ++i) ranks[sorted[i].second] = static_cast<std::uint32_t>(i);
    huang_median(to_tile_view(ranks.data()), tile.size(), size, out,
                 [&](Index rank) { return sorted[rank].first; });
  }
}

}  // namespace mammocad
