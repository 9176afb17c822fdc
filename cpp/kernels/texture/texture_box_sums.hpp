// Sliding-window features that derive from sums over the pairs.
#pragma once

#include <variant>

#include "kernels/texture/sliding_sums.hpp"
#include "kernels/texture/texture_features.hpp"

namespace mammocad {

// Planes with the stride of a block's codes, that hold a sum for each window.
template <class T>
class BoxSums {
 public:
  BoxSums(Index planes, Index size, int levels)
      : pairs_(levels), pitch_(round_up(size + kPadding, kPadding)), values_((planes + 1) * pitch_, 0) {}

  T* operator[](Index plane) const { return &values_[(plane + 1) * pitch_]; }

  // Sums term(sum of the levels, their difference) over the pairs of each window.
  template <class Term>
  void sum(Index plane, const WindowPairs& block, Term term) const {
    const PairCodes pairs = pairs_;
    const Code* codes = block.codes.data;
    const Index stride = block.codes.stride, size = block.codes.rows * stride;
    T* __restrict terms = (*this)[plane];
    for (Index i = 0; i < size; ++i) {
      const auto value = static_cast<T>(
          term(static_cast<int>(pairs.sum(codes[i])), static_cast<int>(pairs.difference(codes[i]))));
      terms[i] = codes[i] == pairs.none ? 0 : value;
    }
    sum_sliding(terms, values_.data(), size, stride, block.height);
    sum_sliding(values_.data(), terms, block.rows() * stride, 1, block.width);
  }

 private:
  PairCodes pairs_;
  Index pitch_;
  Buffer<T> values_;
};

// The moments of the sum and the difference of the levels, from exact sums of their powers. Sum is unsigned,
// and may wrap around: moving the origin next to the mean is exact all the same, and leaves numbers that fit.
template <class Sum>
class WindowMoments {
 public:
  WindowMoments(const Requirements& needs, Index size, int levels)
      : needs_(needs), sums_(kPlanes, size, levels) {}

  void start(const WindowPairs& block) {
    using enum Feature;
    if (needs_(difference_average)) sums_.sum(d1, block, [](Code, Code d) { return d; });
    if (needs_(contrast)) sums_.sum(d2, block, [](Code, Code d) { return d * d; });
    if (needs_(sum_average)) sums_.sum(s1, block, [](Code s, Code) { return s; });
    if (needs_(sum_variance)) sums_.sum(s2, block, [](Code s, Code) { return s * s; });
    if (needs_(cluster_shade, cluster_prominence)) {
      sums_.sum(s3, block, [](Code s, Code) { return Sum{s * s} * s; });
      sums_.sum(s4, block, [](Code s, Code) { return Sum{s * s} * (s * s); });
    }
  }

  // Computes `count` windows from `start` on, given `batch.pairs` and their reciprocals.
  void compute(Index start, Index count, const double* reciprocals, QuantityBatch& __restrict batch) const {
    using enum Feature;
    const auto set = [&](Feature feature, auto formula) {
      if (needs_(feature))
        for (Index x = 0; x < count; ++x)
          batch[feature][x] = formula(start + x, batch.pairs[x], reciprocals[x]);
    };
    set(difference_average,
        [&](Index at, double, double reciprocal) { return to_double(sums_[d1][at]) * reciprocal; });
    set(contrast, [&](Index at, double, double reciprocal) { return to_double(sums_[d2][at]) * reciprocal; });
    set(sum_average,
        [&](Index at, double, double reciprocal) { return to_double(sums_[s1][at]) * reciprocal + 2; });
    set(sum_variance, [&](Index at, double pairs, double reciprocal) {
      const double sum = to_double(sums_[s1][at]);
      return (pairs * to_double(sums_[s2][at]) - sum * sum) * reciprocal * reciprocal;
    });
    if (needs_(cluster_shade, cluster_prominence)) compute_higher_moments(start, count, reciprocals, batch);
  }

 private:
  enum Plane { d1, d2, s1, s2, s3, s4, kPlanes };  // Powers of the difference and of the sum.

  static Sum to_sum(double value) { return static_cast<std::int32_t>(value); }
  static double to_double(Sum sum) { return static_cast<double>(static_cast<std::make_signed_t<Sum>>(sum)); }

  void compute_higher_moments(Index start, Index count, const double* reciprocals,
                              QuantityBatch& __restrict batch) const {
    const Sum *first = sums_[s1] + start, *second = sums_[s2] + start, *third = sums_[s3] + start,
              *fourth = sums_[s4] + start;
    for (Index x = 0; x < count; ++x) {
      const Sum o = to_sum(to_double(first[x]) * reciprocals[x] + 0.5), on = o * to_sum(batch.pairs[x]);
      const Sum quadratic = second[x] - o * (2 * first[x] - on);
      const Sum cubic = third[x] - o * (3 * second[x] - o * (3 * first[x] - on));
      const Sum quartic = fourth[x] - o * (4 * third[x] - o * (6 * second[x] - o * (4 * first[x] - on)));
      // In 64 bits, this one can need the sign bit too.
      const double largest = sizeof(Sum) == 8 ? static_cast<double>(quartic) : to_double(quartic);
      const Moments moments({to_double(first[x] - on), to_double(quadratic), to_double(cubic), largest},
                            reciprocals[x]);
      batch[Feature::cluster_shade][x] = moments.third;
      batch[Feature::cluster_prominence][x] = moments.fourth;
    }
  }

  const Requirements needs_;
  BoxSums<Sum> sums_;
};

// The narrower sums are faster, and give the same bits where they suffice.
using AnyWindowMoments = std::variant<WindowMoments<std::uint32_t>, WindowMoments<std::uint64_t>>;

inline AnyWindowMoments make_window_moments(const Requirements& needs, Index size, Index area, int levels) {
  const int power = needs(Feature::cluster_shade, Feature::cluster_prominence) ? 4 : 2;
  if (size * size * std::pow(2 * (levels - 1), power) < 0x1p31)
    return WindowMoments<std::uint32_t>(needs, area, levels);
  return WindowMoments<std::uint64_t>(needs, area, levels);
}

}  // namespace mammocad
