// Order statistics after Floyd and Rivest: a sample brackets the result, and one pass over the image counts
// what lies below the bracket and collects the few values inside it.
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>

#include "core/simd.hpp"
#include "core/threads.hpp"
#include "kernels/common/bits.hpp"
#include "kernels/common/ordinal.hpp"
#include "kernels/greys/greys.hpp"

namespace mammocad {
namespace {

// Repeatedly retains the one of 256 bins that contains `index`, until its values are equal. Unlike
// std::nth_element, it has no branch that depends on a value.
template <class T>
T select_nth(std::vector<T> values, Index index) {
  for (;;) {
    Ordinal<T> min_value = ordinal(values[0]), max_value = min_value;
    for (const T value : values)
      min_value = std::min(min_value, ordinal(value)), max_value = std::max(max_value, ordinal(value));
    if (min_value == max_value) return values[0];
    const int shift = std::max<int>(std::bit_width<Ordinal<T>>(max_value - min_value), 8) - 8;
    const auto bin_of = [=](T value) -> Index { return (ordinal(value) - min_value) >> shift; };
    std::int32_t counts[256] = {};
    for (const T value : values) ++counts[bin_of(value)];
    Index bin = 0, retained = 0;
    while (index >= counts[bin]) index -= counts[bin++];
    for (const T value : values) values[retained] = value, retained += bin_of(value) == bin;
    values.resize(retained);
  }
}

template <class T>
struct Bracket {
  T low = std::numeric_limits<T>::lowest(), high = std::numeric_limits<T>::max();
  // How many values lie below `low`, up to `low` and up to `high`. Ties at the ends are only counted.
  Index below = 0, to_low = 0, to_high = 0;
  std::vector<T> between;

  void add(const T* values, const std::uint8_t* mask, Index cols) {
    const Batch<T> from(low), to(high);
    Index under = 0, to_from = 0, to_to = 0;
    for (Index x = 0; x < cols; x += kWordBits) {
      const Word inside = nonzero_bits(mask, x, cols);
      if (!inside) continue;
      const auto where = [&](auto test) { return inside & test_pixels(values, x, cols, test); };
      const Word up_to_low = where([&](Batch<T> value) { return value <= from; });
      under += std::popcount(where([&](Batch<T> value) { return value < from; }));
      to_from += std::popcount(up_to_low);
      to_to += std::popcount(where([&](Batch<T> value) { return value <= to; }));
      Word strictly = where([&](Batch<T> value) { return value < to; }) & ~up_to_low;
      for (; strictly; strictly &= strictly - 1) between.push_back(values[x + std::countr_zero(strictly)]);
    }
    below += under, to_low += to_from, to_high += to_to;
  }

  void fill(View<const T> pixels, Mask mask) {
    const Bracket empty = *this;
    std::mutex mutex;
    parallel_for(pixels.rows, 0.1 * pixels.cols, [&](Index begin, Index end) {
      Bracket part = empty;
      for (Index y = begin; y < end; ++y) part.add(pixels.row(y), mask.row(y), pixels.cols);
      const std::lock_guard lock(mutex);
      below += part.below, to_low += part.to_low, to_high += part.to_high;
      between.insert(between.end(), part.between.begin(), part.between.end());
    });
  }
};

template <class T>
T select_rank(View<const T> pixels, Mask mask, Index rank, Index count, const std::vector<T>& sample) {
  const double fraction = static_cast<double>(rank) / count, index = fraction * sample.size();
  const double margin = 3 * std::sqrt(index * (1 - fraction)) + 2;
  Bracket<T> bracket;
  if (index - margin >= 0) bracket.low = select_nth(sample, static_cast<Index>(index - margin));
  if (index + margin < sample.size()) bracket.high = select_nth(sample, static_cast<Index>(index + margin));
  bracket.fill(pixels, mask);
  if (rank < bracket.below || rank >= bracket.to_high)
    (bracket = {}).fill(pixels, mask);  // The sample's bracket missed the rank.
  if (rank < bracket.to_low) return bracket.low;
  rank -= bracket.to_low;
  return rank < std::ssize(bracket.between) ? select_nth(std::move(bracket.between), rank) : bracket.high;
}

}  // namespace

std::vector<double> ranked(const Image& image, Mask mask, std::span<const std::int64_t> ranks) {
  const std::vector<std::uint8_t> ones(mask.data ? 0 : image.cols, 1);
  if (!mask.data) mask = {ones.data(), image.rows, image.cols, 0};
  return dispatch(image, [&]<class T>(View<const T> pixels) {
    const Index step = static_cast<Index>(2 * std::cbrt(pixels.size())) | 1;
    std::vector<T> sample;
    Index count = 0;
    for (Index y = 0, x = 0; y < pixels.rows; ++y, x -= pixels.cols) {
      const std::uint8_t* inside = mask.row(y);
      require_finite(pixels.row(y), pixels.cols);
      std::uint32_t in_row = 0;
      for (Index i = 0; i < pixels.cols; ++i) in_row += inside[i] != 0;
      count += in_row;
      for (; x < pixels.cols; x += step)
        if (inside[x]) sample.push_back(pixels.row(y)[x]);
    }
    std::vector<double> values;
    for (const Index rank : ranks) {
      if (rank < -count || rank >= count)
        throw InputError("ranks must lie within the number of pixels in mask");
      // Adding zero turns -0 into 0, so that the order of equal values does not affect the result.
      values.push_back(select_rank(pixels, mask, rank < 0 ? rank + count : rank, count, sample) + 0.0);
    }
    return values;
  });
}

}  // namespace mammocad
