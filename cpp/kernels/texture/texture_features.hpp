// Shared by matrices, tiles, regions and sliding windows. Each computes a few basic quantities with its own
// algorithm; the features are derived from those here.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "core/simd.hpp"
#include "kernels/common/moments.hpp"
#include "kernels/texture/glcm.hpp"

namespace mammocad {

// The features that are the mean of a term of d = |i - j|.
constexpr std::array kDifferenceMeans = {Feature::difference_average,
                                         Feature::dissimilarity,
                                         Feature::contrast,
                                         Feature::inverse_difference,
                                         Feature::normalised_inverse_difference,
                                         Feature::inverse_difference_moment,
                                         Feature::normalised_inverse_difference_moment,
                                         Feature::inverse_variance};

// Calls use(term) with the function of d, a float or a double, for one of them.
template <class Use>
void dispatch_difference_term(Feature mean, Index levels, Use use) {
  const auto l = static_cast<float>(levels);
  switch (mean) {
    using enum Feature;
    case contrast:
      return use([](auto d) { return d * d; });
    case inverse_difference:
      return use([](auto d) { return 1 / (1 + d); });
    case normalised_inverse_difference:
      return use([l](auto d) { return l / (l + d); });
    case inverse_difference_moment:
      return use([](auto d) { return 1 / (1 + d * d); });
    case normalised_inverse_difference_moment:
      return use([l](auto d) { return l * l / (l * l + d * d); });
    case inverse_variance:
      return use([](auto d) { return d > 0 ? 1 / (d * d) : 0; });
    default:
      return use([](auto d) { return d; });
  }
}

// The basic quantities behind a list of features.
class Requirements {
 public:
  explicit Requirements(Features features);

  // Whether any of these is needed.
  template <class... More>
  bool operator()(Feature feature, More... more) const {
    return bits_ & (bit(feature) | ... | bit(more));
  }
  bool joint_counts() const {
    return (*this)(Feature::joint_maximum, Feature::joint_entropy, Feature::angular_second_moment);
  }
  bool other_entropies() const {
    return marginal_entropies() || (*this)(Feature::sum_entropy, Feature::difference_entropy);
  }
  bool marginal_entropies() const {
    return (*this)(Feature::information_correlation_1, Feature::information_correlation_2);
  }

 private:
  static constexpr std::uint32_t bit(Feature feature) { return 1u << static_cast<int>(feature); }
  std::uint32_t bits_ = 0;
};

// The quantities of a batch of matrices: a column for each quantity, and in it a slot for each matrix.
class alignas(64) QuantityBatch {
 public:
  static constexpr Index kCapacity = 256;
  // Padded, or all columns would compete for the same cache sets.
  template <class T>
  using ColumnOf = T[kCapacity + 8];
  using Column = ColumnOf<double>;

  double* operator[](Feature feature) { return columns_[static_cast<int>(feature)]; }

  // Sets the features of i + j, from sums about `origin`. Levels count from 0 here, but from 1 in features.
  void set_sums(Index slot, const Powers<>& powers, double origin, double reciprocal) {
    const Moments moments(powers, reciprocal);
    (*this)[Feature::sum_average][slot] = origin + moments.mean + 2;
    (*this)[Feature::sum_variance][slot] = moments.variance;
    (*this)[Feature::cluster_shade][slot] = moments.third;
    (*this)[Feature::cluster_prominence][slot] = moments.fourth;
  }

  // Fills in the features that follow from the others. Of the marginals of a symmetric matrix, only
  // `row_entropy` must be provided.
  void derive(const Requirements& needs, Index count, bool symmetric);

  Column pairs, column_variance, row_entropy, column_entropy;

 private:
  Column columns_[static_cast<int>(Feature::maximal_correlation_coefficient) + 1];
};

// The terms of all the means of a difference, at one difference.
struct alignas(64) DifferenceTerms {
  double terms[kDifferenceMeans.size()];

  DifferenceTerms(Index difference, Index levels) {
    double* next = terms;
    for (const Feature mean : kDifferenceMeans)
      dispatch_difference_term(mean, levels,
                               [&](auto term) { *next++ = term(static_cast<double>(difference)); });
  }
};

// Weighted sums of DifferenceTerms.
class DifferenceSums {
 public:
  void add(const DifferenceTerms& of, double weight) {
    for (Index v = 0; v < kVectors; ++v) sums_[v] += weight * load(of.terms + v * lanes<double>);
  }

  void write(QuantityBatch& batch, Index slot, double total) const {
    double means[kDifferenceMeans.size()];
    for (Index v = 0; v < kVectors; ++v) store(means + v * lanes<double>, sums_[v] / total);
    const double* next = means;
    for (const Feature mean : kDifferenceMeans) batch[mean][slot] = *next++;
  }

 private:
  static constexpr Index kVectors = kDifferenceMeans.size() / lanes<double>;
  Batch<double> sums_[kVectors] = {};
};

// count * log2(count), looked up for the small counts of a window.
extern const std::array<double, 4096> kCountLogs;
inline double count_log(double count) { return count > 0 ? count * std::log2(count) : 0; }
inline double count_log(std::uint32_t count) {
  return count < kCountLogs.size() ? kCountLogs[count] : count_log(static_cast<double>(count));
}

}  // namespace mammocad
