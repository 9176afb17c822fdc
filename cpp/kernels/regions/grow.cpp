// Region growing. When pixels are compared with the seed, a region grows by words of 64 pixels. When they are
// compared with its mean, the order matters, so it grows pixel by pixel.
#include <cmath>
#include <limits>
#include <numeric>

#include "core/memory.hpp"
#include "core/threads.hpp"
#include "kernels/common/ordinal.hpp"
#include "kernels/regions/flood.hpp"

namespace mammocad {
namespace {

// The highest float within `tolerance` of `seed`, with the difference taken as a double.
float find_upper_bound(float seed, double tolerance) {
  using Limits = std::numeric_limits<float>;
  auto inside = ordinal(seed), outside = ordinal(Limits::infinity());
  const auto probe = [&](Ordinal<float> code) {
    if (code > inside && code < outside)
      (ordinal_to_float(code) - double{seed} <= tolerance ? inside : outside) = code;
  };
  const auto guess = ordinal(static_cast<float>(std::min<double>(seed + tolerance, Limits::max())));
  for (const auto code : {guess, guess + 1, guess - 1}) probe(code);
  while (outside - inside > 1) probe(std::midpoint(inside, outside));
  return ordinal_to_float(inside);
}

template <class T>
auto make_range_test(T low, T high) {
  return [=](Batch<T> values) {
    return xsimd::min(xsimd::max(values, Batch<T>(low)), Batch<T>(high)) == values;
  };
}

// A test for a vector of pixels: whether they are within `tolerance` of `seed`.
template <class T>
auto make_tolerance_test(T seed, double tolerance) {
  if constexpr (std::is_same_v<T, double>) {
    return [=](Batch<T> values) { return xsimd::abs(values - seed) <= tolerance; };
  } else if constexpr (std::is_same_v<T, float>) {
    return make_range_test(-find_upper_bound(-seed, tolerance), find_upper_bound(seed, tolerance));
  } else {
    const int radius = static_cast<int>(std::min(tolerance, 65536.0));
    return make_range_test(static_cast<T>(std::max<int>(seed - radius, std::numeric_limits<T>::min())),
                           static_cast<T>(std::min<int>(seed + radius, std::numeric_limits<T>::max())));
  }
}

// Grows the region around `seed`, whose row must be initialised, and calls on_added(row, col, bits) for its
// words.
template <class T, class OnAdded>
void grow_region(Flood& flood, View<const T> pixels, Position seed, GrowthRule rule, OnAdded on_added) {
  const T level = pixels.row(seed.row)[seed.col];
  if (!rule.to_mean) {
    const auto near_seed = make_tolerance_test(level, rule.tolerance);
    flood.add_seeds(seed.row, seed.col & ~63, column_bit(seed.col));
    return flood.spread_by_words(
        [=](Index row, Index col) { return test_pixels(pixels.row(row), col, pixels.cols, near_seed); },
        on_added);
  }
  // Summing differences from the seed keeps the mean of equal values exact.
  double total = 0, area = 1;
  on_added(seed.row, seed.col & ~63, column_bit(seed.col));
  flood.spread_by_pixels(seed, [&](Position next) {
    const double difference = static_cast<double>(pixels.row(next.row)[next.col]) - level;
    if (!(std::abs(difference - total / area) <= rule.tolerance)) return false;
    on_added(next.row, next.col & ~63, column_bit(next.col));
    total += difference;
    ++area;
    return true;
  });
}

template <class T>
void require_finite_inside(const T* values, const std::uint8_t* inside, Index count) {
  if constexpr (std::is_floating_point_v<T>) {
    int nonfinite = 0;
    for (Index i = 0; i < count; ++i) nonfinite |= (inside[i] != 0) & (values[i] - values[i] != 0);
    if (nonfinite) throw InputError(kNotFinite);
  }
}

// Row by row.
std::vector<Position> list_free_pixels(const Flood& flood, Index rows, Index cols) {
  std::vector<Position> positions;
  for (std::int32_t row = 0; row < rows; ++row)
    for (std::int32_t col = 0; col < cols; col += kWordBits)
      for (Word free = flood.free_bits(row, col); free; free &= free - 1)
        positions.push_back({row, col + std::countr_zero(free)});
  return positions;
}

void write_labels(std::int32_t* labels, Word bits, std::int32_t label) {
  if (bits == kAllBits) return void(std::fill_n(labels, kWordBits, label));
  for (; bits; bits &= bits - 1) labels[std::countr_zero(bits)] = label;
}

template <class T>
std::int32_t partition_pixels(View<const T> pixels, GrowthRule rule, Mask mask, Seeds seeds,
                              View<std::int32_t> out) {
  Flood flood(pixels.rows, pixels.cols, rule.diagonal);
  flood.init_rows(0, pixels.rows - 1);
  for (Index row = 0; row < pixels.rows; ++row) {
    if (!mask.data) {
      require_finite(pixels.row(row), pixels.cols);
      continue;
    }
    require_finite_inside(pixels.row(row), mask.row(row), pixels.cols);
    std::fill_n(out.row(row), out.cols, 0);
    for (Index col = 0; col < mask.cols; col += kWordBits)
      flood.free_bits(row, col) = nonzero_bits(mask.row(row), col, mask.cols);
  }
  std::int32_t count = 0;
  const auto grow_from = [&](Position seed) {
    grow_region(flood, pixels, seed, rule, [out, label = ++count](Index row, Index col, Word bits) {
      write_labels(out.row(row) + col, bits, label);
    });
    if (count % 4096 == 0) check_interrupt();
  };
  if (seeds == Seeds::brightest) {
    auto order = list_free_pixels(flood, pixels.rows, pixels.cols);
    sort_brightest_first(pixels, order);
    for (const Position seed : order)
      if (flood.is_free(seed)) grow_from(seed);
  }
  for (std::int32_t row = 0; row < pixels.rows; ++row)
    for (std::int32_t col = 0; col < pixels.cols; col += kWordBits)
      while (const Word free = flood.free_bits(row, col)) grow_from({row, col + std::countr_zero(free)});
  return count;
}

}  // namespace

void grow(const Image& image, Position seed, GrowthRule rule, View<std::uint8_t> out) {
  Flood flood(image.rows, image.cols, rule.diagonal);
  flood.init_rows(seed.row, seed.row);
  dispatch(image, [&](auto pixels) {
    if (!std::isfinite(static_cast<double>(pixels.row(seed.row)[seed.col])))
      throw InputError("the pixel at seed is NaN or infinite");
    grow_region(flood, pixels, seed, rule, [](Index, Index, Word) {});
  });
  parallel_for(out.rows, 0.01 * out.cols, [&flood, out](Index begin, Index end) {
    const Index top = std::clamp(flood.top(), begin, end), bottom = std::clamp(flood.bottom(), begin, end);
    clear(out.row(begin), (top - begin) * out.cols);
    for (Index row = top; row < bottom; ++row)
      unpack_row([free = flood.free_row(row)](Index col) { return ~free(col); }, out.cols, out.row(row));
    clear(out.row(bottom), (end - bottom) * out.cols);
  });
}

void fill_holes(Mask mask, View<std::uint8_t> out) {
  const Index words = ceil_div(mask.cols, kWordBits), last = mask.cols - 1;
  const Buffer<Word> packed(mask.rows * words);
  const auto inside = [bits = packed.data(), words](Index row, Index col) -> Word& {
    return bits[row * words + (col >> 6)];
  };
  parallel_for(mask.rows, 0.01 * mask.cols, [=](Index begin, Index end) {
    for (Index row = begin; row < end; ++row)
      for (Index col = 0; col < mask.cols; col += kWordBits)
        inside(row, col) = nonzero_bits(mask.row(row), col, mask.cols);
  });
  Flood outside(mask.rows, mask.cols, false);
  outside.init_rows(0, mask.rows - 1);
  for (Index col = 0; col < mask.cols; col += kWordBits)
    for (const Index row : {Index{0}, mask.rows - 1}) outside.add_seeds(row, col, ~inside(row, col));
  for (Index row = 0; row < mask.rows; ++row)
    for (const Index col : {Index{0}, last})
      outside.add_seeds(row, col & ~63, column_bit(col) & ~inside(row, col));
  outside.spread_by_words([=](Index row, Index col) { return ~inside(row, col); }, [](Index, Index, Word) {});
  parallel_for(out.rows, 0.01 * out.cols, [&outside, out](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) unpack_row(outside.free_row(row), out.cols, out.row(row));
  });
}

std::int32_t partition(const Image& image, GrowthRule rule, Mask mask, Seeds seeds, View<std::int32_t> out) {
  return dispatch(image, [&](auto pixels) { return partition_pixels(pixels, rule, mask, seeds, out); });
}

}  // namespace mammocad
