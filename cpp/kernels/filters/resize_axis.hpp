// Resizing along one axis.
#pragma once

#include <vector>

#include "kernels/common/row_vectors.hpp"

namespace mammocad {

// Output i of an axis is the sum over t below `taps` of weights[i * taps + t] * input[first[i] + t].
template <class R>
struct AxisWeights {
  AxisWeights(Index from, Index to)
      : taps(std::min(from, to > from ? 2 : from / to + (from % to ? 2 : 0))), first(to), weights(to * taps) {
    // Positions are integer multiples of 1 / (2 * to) input pixels, so mirrored outputs get equal weights.
    const Index pixel = 2 * to, width = 2 * std::max(from, to);
    for (Index i = 0, input = 0; i < to; ++i) {
      // Linear interpolation is the mean over a span one input pixel wide.
      const Index start = std::clamp((2 * i + 1) * from - width / 2, Index{0}, from * pixel - width);
      while ((input + 1) * pixel <= start) ++input;
      first[i] = std::min(input, from - taps);
      for (Index t = 0; t < taps; ++t) {
        const Index edge = (first[i] + t) * pixel;
        const Index overlap = std::min(start + width, edge + pixel) - std::max(start, edge);
        weights[i * taps + t] = static_cast<R>(std::max(overlap, Index{0})) / static_cast<R>(width);
      }
    }
  }

  Index taps;
  std::vector<Index> first;
  std::vector<R> weights;
};

// With AVX2, xsimd takes eight instructions for this shuffle.
template <class R>
Batch<R> shuffle_words(Batch<R> values, Batch<std::uint32_t> order) {
  const auto words = xsimd::bitwise_cast<std::uint32_t>(values);
#if XSIMD_WITH_AVX2 && !XSIMD_WITH_AVX512F
  return xsimd::bitwise_cast<R>(Batch<std::uint32_t>(_mm256_permutevar8x32_epi32(words, order)));
#else
  return xsimd::bitwise_cast<R>(xsimd::swizzle(words, order));
#endif
}

// Resamples single rows. It may read a vector past the end of one.
template <class R>
class RowResizer {
 public:
  RowResizer(Index from, Index to) : axis_(from, to), from_(from), to_(to) {
    if (to <= from || from == 1) return;
    // When a row grows, a vector of outputs is a shuffle of one vector of inputs.
    fractions_.resize(round_up(to, lanes<R>)), shuffles_.resize(kWords * fractions_.size());
    starts_.resize(ceil_div(to, lanes<R>));
    for (Index i = 0; i < to; ++i) fractions_[i] = axis_.weights[2 * i + 1];
    for (Index x = 0; x < to; x += lanes<R>) {
      const Index* first = &axis_.first[x];
      starts_[x / lanes<R>] = first[0];
      for (Index word = 0, words = kWords * std::min(lanes<R>, to - x); word < words; ++word)
        shuffles_[kWords * x + word] =
            static_cast<Word>(kWords * (first[word / kWords] - first[0]) + word % kWords);
    }
  }

  // Also calls visit(x, count, values) on each vector of `to`, which then needs room for full vectors.
  template <class Visit>
  void operator()(const R* from, R* to, Visit visit) const {
    if (!shuffles_.empty())
      return interpolate(from, [=](Index x, auto count, Batch<R> values) {
        store(to + x, values), visit(x, count, values);
      });
    (*this)(from, to);
    for_each_vector<R>(to_, [=](Index x, auto count) { visit(x, count, load(to + x)); });
  }

  void operator()(const R* from, R* to) const {
    if (!shuffles_.empty())
      return interpolate(from,
                         [=](Index x, auto count, Batch<R> values) { store_first(to + x, values, count); });
    if (from_ == to_) return average<1>(from, to);
    if (from_ == 2 * to_) return average<2>(from, to);
    if (from_ == 4 * to_) return average<4>(from, to);
    // The usual counts are constants, so that their loops unroll.
    if (axis_.taps == 3) return apply_weights(std::integral_constant<Index, 3>{}, from, to);
    if (axis_.taps == 4) return apply_weights(std::integral_constant<Index, 4>{}, from, to);
    if (axis_.taps == 5) return apply_weights(std::integral_constant<Index, 5>{}, from, to);
    apply_weights(axis_.taps, from, to);
  }

 private:
  using Word = std::uint32_t;
  static constexpr Index kWords = sizeof(R) / sizeof(Word);

  template <class Visit>
  MAMMOCAD_FLATTEN void interpolate(const R* from, Visit visit) const {
    const Index* start = starts_.data();
    const Word* shuffles = shuffles_.data();
    const R* fractions = fractions_.data();
    for_each_vector<R>(to_, [=](Index x, auto count) mutable {
      const R* inputs = from + *start++;
      const auto shuffle = load(shuffles + kWords * x);
      const auto left = shuffle_words(load(inputs), shuffle),
                 right = shuffle_words(load(inputs + 1), shuffle);
      visit(x, count, xsimd::fma(right - left, load(fractions + x), left));
    });
  }

  template <Index kFactor>
  void average(const R* __restrict from, R* __restrict to) const {
    for (Index x = 0, cols = to_; x < cols; ++x) {
      R sum = from[kFactor * x];
      for (Index t = 1; t < kFactor; ++t) sum += from[kFactor * x + t];
      to[x] = sum / kFactor;
    }
  }

  template <class Count>
  void apply_weights(Count taps, const R* __restrict from, R* __restrict to) const {
    const R* weights = axis_.weights.data();
    for (const Index first : axis_.first) {
      R sum = weights[0] * from[first];
      for (Index t = 1; t < taps; ++t) sum += weights[t] * from[first + t];
      *to++ = sum;
      weights += taps;
    }
  }

  AxisWeights<R> axis_;
  Index from_, to_;
  std::vector<Index> starts_;
  Aligned<Word> shuffles_;
  Aligned<R> fractions_;
};

}  // namespace mammocad
