// Quantisation of intensities into grey levels.
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>

#include "core/simd.hpp"
#include "core/threads.hpp"
#include "kernels/texture/texture.hpp"

namespace mammocad {
namespace {

constexpr Index kChunk = 512;

// Calls visit(row, count) for spans of pixels that cover some rows, as long as their layout allows.
template <class T, class Visit>
void for_each_span(View<const T> image, Mask mask, Index begin, Index end, Visit visit) {
  const bool contiguous = image.stride == image.cols && (!mask.data || mask.stride == mask.cols);
  const Index step = contiguous ? end - begin : 1;
  for (Index row = begin; row < end; row += step) visit(row, step * image.cols);
}

template <class T>
class RangeAccumulator {
 public:
  // `fill_value` is one of the values.
  explicit RangeAccumulator(T fill_value) : fill_value_(fill_value), low_(fill_value), high_(fill_value) {}

  void add(const T* values, const std::uint8_t* inside, Index count) {
    const Index direct = inside ? 0 : count / kStep * kStep;
    add_steps(values, direct);
    // What does not fill a step, or has a mask, is copied and padded with `fill_value`.
    for (Index done = direct; done < count; done += kChunk) {
      const Index length = std::min(kChunk, count - done);
      const T fill_value = fill_value_;
      T copy[kChunk];
      std::copy_n(values + done, length, copy);
      for (Index i = 0; inside && i < length; ++i) copy[i] = inside[done + i] ? copy[i] : fill_value;
      std::fill(copy + length, copy + round_up(length, kStep), fill_value);
      add_steps(copy, round_up(length, kStep));
    }
  }

  void merge_into(ValueRange& range) const {
    if (xsimd::any(fractions_ != fractions_)) throw InputError(kNotFinite);
    T lows[lanes<T>], highs[lanes<T>];
    store(lows, low_);
    store(highs, high_);
    range = {std::min<double>(range.low, *std::min_element(lows, lows + lanes<T>)),
             std::max<double>(range.high, *std::max_element(highs, highs + lanes<T>)),
             range.integral && xsimd::all(fractions_ == T{0})};
  }

 private:
  static constexpr Index kStep = 4 * lanes<T>;

  void add_steps(const T* values, Index count) {
    // Unlike a subtraction, a multiply-add does not compete with min and max for the adders.
    const auto fraction = [](auto x) { return xsimd::fnma(xsimd::nearbyint(x), Batch<T>(1), x); };
    auto low = low_, high = high_, fractions = fractions_;
    // Backwards, which leaves the start in the cache for the next kernel.
    for (const T* at = values + count; at > values;) {
      at -= kStep;
      const auto d = load(at + 3 * lanes<T>), c = load(at + 2 * lanes<T>), b = load(at + lanes<T>),
                 a = load(at);
      low = xsimd::min(low, xsimd::min(xsimd::min(a, b), xsimd::min(c, d)));
      high = xsimd::max(high, xsimd::max(xsimd::max(a, b), xsimd::max(c, d)));
      if constexpr (std::is_floating_point_v<T>)
        fractions |= (fraction(a) | fraction(b)) | (fraction(c) | fraction(d));
    }
    low_ = low, high_ = high, fractions_ = fractions;
  }

  T fill_value_;
  Batch<T> low_, high_;
  Batch<T> fractions_{T{0}};  // The bits of them all: NaN once a value was not finite, and only then.
};

template <class T>
ValueRange find_range(View<const T> image, Mask mask) {
  Index first = 0, column = 0;
  for (; mask.data && first < image.rows; ++first) {
    column = std::find_if(mask.row(first), mask.row(first) + mask.cols, [](auto in) { return in; }) -
             mask.row(first);
    if (column < mask.cols) break;
  }
  if (first == image.rows) return {1, 0, true};
  const T fill_value = image.row(first)[column];
  ValueRange range{static_cast<double>(fill_value), static_cast<double>(fill_value), true};
  std::mutex mutex;
  parallel_for(image.rows, 0.02 * sizeof(T) * image.cols, [&](Index begin, Index end) {
    RangeAccumulator<T> accumulator(fill_value);
    for_each_span(image, mask, begin, end, [&](Index row, Index count) {
      accumulator.add(image.row(row), mask.data ? mask.row(row) : nullptr, count);
    });
    const std::lock_guard lock(mutex);
    accumulator.merge_into(range);
  });
  return range;
}

bool is_integer(double value) { return value == std::floor(value); }

// Whether (value - low) * scale + 1 is an integer of 16 bits, and the divisor too.
template <class T>
bool fits_16_bits(const Binning& bins) {
  for (const double value : {bins.low, bins.high, bins.scale, bins.divisor})
    if (!is_integer(value) || std::abs(value) > 65535) return false;
  const double span = std::min<double>(bins.high, std::numeric_limits<T>::max()) - bins.low;
  return bins.low >= std::numeric_limits<T>::min() && span >= 0 && span * bins.scale < 65535;
}

// Divides by multiplying. The reciprocal is rounded up if that errs little enough; else it is rounded down,
// and the dividend raised by one.
template <class T, class Level>
void quantize_in_16_bits(const T* pixels, Index count, const Binning& bins, Level* __restrict out) {
  using Short = std::uint16_t;
  const auto scale = static_cast<Short>(bins.scale), divisor = static_cast<Short>(bins.divisor),
             max_level = static_cast<Short>(bins.max_level);
  const int shift = (std::bit_width(divisor) - 1) & 15;
  const std::uint32_t unit = 0x10000u << shift, below = (unit - 1) / divisor;
  const Short increment = below == 0xffff || (below + 1) * divisor - unit > 1u << shift;
  const auto reciprocal = static_cast<Short>(below + 1 - increment);
  const auto low = static_cast<T>(bins.low),
             high = static_cast<T>(std::min<double>(bins.high, std::numeric_limits<T>::max()));
  for (Index i = 0; i < count; ++i) {
    const auto above = static_cast<Short>(std::min(std::max(pixels[i], low), high) - low);
    const auto dividend = static_cast<Short>(std::uint32_t{above} * scale + increment);
    const auto product = static_cast<Short>(std::uint32_t{dividend} * reciprocal >> 16);
    out[i] = static_cast<Level>(std::min(static_cast<Short>(product >> shift), max_level));
  }
}

// Whether all parameters and values are integers, and so small that a float's error stays below half a step
// of (value - low) * scale.
bool fits_float(const Binning& bins) {
  return bins.integral && is_integer(bins.low) && is_integer(bins.scale) && is_integer(bins.divisor) &&
         (bins.max_level + 1) * bins.divisor + std::abs(bins.low) * bins.scale <= 1 << 20;
}

// An offset of half a step moves every value away from the bin edges.
template <class T, class Level>
void quantize_in_floats(const T* pixels, Index count, const Binning& bins, Level* __restrict out) {
  const auto origin = static_cast<float>(bins.low - 0.5 / bins.scale),
             slope = static_cast<float>(bins.scale / bins.divisor),
             max_level = static_cast<float>(bins.max_level);
  Index i = 0;
#if XSIMD_WITH_AVX2 && !XSIMD_WITH_AVX512F
  // Packing with saturation clips at 0 for free, and takes a third of the compiler's steps.
  if constexpr (std::is_same_v<T, float> && sizeof(Level) == 1)
    for (; i + 32 <= count; i += 32) {
      const auto levels = [&](Index at) {
        return xsimd::to_int(
            xsimd::min(xsimd::fms(load(pixels + at), Batch<float>(slope), Batch<float>(origin * slope)),
                       Batch<float>(max_level)));
      };
      const auto bytes = _mm256_packus_epi16(_mm256_packs_epi32(levels(i), levels(i + 8)),
                                             _mm256_packs_epi32(levels(i + 16), levels(i + 24)));
      store<Level>(out + i, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    }
#endif
  for (; i < count; ++i) {
    const float level = (static_cast<float>(pixels[i]) - origin) * slope;
    out[i] = static_cast<Level>(static_cast<int>(std::min(std::max(0.0f, level), max_level)));
  }
}

// Float arithmetic is exact except for values next to a bin edge. Returns true if there are no such values.
template <class T, class Level>
bool estimate_levels(const T* pixels, Index count, const Binning& bins, Level* __restrict out) {
  const double exact_slope = bins.scale / bins.divisor;
  const auto low = static_cast<Real<T>>(bins.low);
  if (low != bins.low || exact_slope < 1e-30 || exact_slope > 1e30) return false;
  const auto slope = static_cast<float>(exact_slope), max_value = bins.max_level + 0.5f;
  int ambiguous = 0;
  for (Index i = 0; i < count; ++i) {
    const float estimate = std::min(std::max(0.5f, static_cast<float>(pixels[i] - low) * slope), max_value);
    const auto level = static_cast<int>(estimate * (1 + 0x1p-21f));
    ambiguous |= level ^ static_cast<int>(estimate * (1 - 0x1p-21f));
    out[i] = static_cast<Level>(level);
  }
  return !ambiguous;
}

template <class T, class Level>
void quantize_exactly(const T* pixels, Index count, Binning bins, Level* __restrict out) {
  for (Index i = 0; i < count; ++i) {
    const double level = (pixels[i] - bins.low) * bins.scale / bins.divisor;
    out[i] = static_cast<Level>(static_cast<int>(std::min<double>(std::max(0.0, level), bins.max_level)));
  }
}

// Selects the fastest method that gives the exact levels.
template <class T, class Level>
void quantize_span(const T* pixels, Index count, const Binning& bins, Level* out) {
  if constexpr (std::is_integral_v<T>)
    if (fits_16_bits<T>(bins)) return quantize_in_16_bits(pixels, count, bins, out);
  if (fits_float(bins)) return quantize_in_floats(pixels, count, bins, out);
  for (Index done = 0; done < count; done += kChunk) {
    const Index length = std::min(kChunk, count - done);
    if (!estimate_levels(pixels + done, length, bins, out + done))
      quantize_exactly(pixels + done, length, bins, out + done);
  }
}

template <class T, class Level>
void quantize_rows(View<const T> image, Mask mask, const Binning& bins, View<Level> out, Index begin,
                   Index end) {
  for_each_span(image, mask, begin, end, [&](Index row, Index count) {
    Level* levels = out.row(row);
    quantize_span(image.row(row), count, bins, levels);
    if (!mask.data) return;
    const std::uint8_t* inside = mask.row(row);
    for (Index i = 0; i < count; ++i) levels[i] &= inside[i] ? ~0 : 0;
  });
}

}  // namespace

ValueRange find_value_range(const Image& image, Mask mask) {
  return dispatch(image, [&](auto pixels) { return find_range(pixels, mask); });
}

void quantize(const Image& image, Mask mask, Binning binning, const Image& out) {
  parallel_for(image.rows, 0.1 * image.cols, [&](Index begin, Index end) {
    dispatch(image, [&](auto pixels) {
      if (out.dtype == Dtype::uint8)
        return quantize_rows(pixels, mask, binning, out.as<std::uint8_t>(), begin, end);
      quantize_rows(pixels, mask, binning, out.as<std::uint16_t>(), begin, end);
    });
  });
}

}  // namespace mammocad
