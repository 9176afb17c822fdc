// Central moments from sums of powers.
#pragma once

#include <cmath>

namespace mammocad {

// Sums of the first four powers of differences from some origin. An origin among the values keeps the moments
// accurate, and makes them exactly 0 for equal values. V is double, or a vector of them.
template <class V = double>
struct Powers {
  V first{0.0}, second{0.0}, third{0.0}, fourth{0.0};

  void add(V difference, V weight = V(1.0)) {
    const V weighted = weight * difference, square = difference * difference;
    first += weighted;
    second += weight * square;
    third += weighted * square;
    fourth += weight * square * square;
  }
};

struct Moments {
  // `mean` is relative to the origin of the sums.
  double mean, variance, third, fourth;

  // `inverse_weight` is one over the total weight.
  Moments(const Powers<>& sums, double inverse_weight) {
    const double second = sums.second * inverse_weight, cube = sums.third * inverse_weight;
    mean = sums.first * inverse_weight;
    const double square = mean * mean;
    variance = second - square;
    third = cube - mean * (3 * second - 2 * square);
    fourth = sums.fourth * inverse_weight - 4 * mean * cube + square * (6 * second - 3 * square);
  }

  double skewness() const { return variance == 0 ? 0 : third / (variance * std::sqrt(variance)); }
  double excess_kurtosis() const { return variance == 0 ? 0 : fourth / (variance * variance) - 3; }
};

}  // namespace mammocad
