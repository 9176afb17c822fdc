// Haralick's fourteenth feature.
#pragma once

#include "core/threads.hpp"
#include "kernels/texture/texture_features.hpp"

namespace mammocad {

// Reuses its memory from one matrix to the next.
class MaximalCorrelation {
 public:
  // A matrix with more occupied levels can take seconds. It is solved on all threads.
  static constexpr Index kMaxSerialLevels = 1024;

  // Roughly how long a matrix with this many occupied levels takes.
  static double nanoseconds(Index levels) {
    return 0.25 * static_cast<double>(levels * levels * std::min<Index>(levels, 64));
  }

  // A matrix of zeros for the caller to fill.
  View<double> start(Index rows, Index cols);
  double finish();

 private:
  static constexpr Index kBand = 4;  // Rows that are multiplied together.

  // The columns outside which a band is zero, in full vectors.
  struct Extent {
    Index begin, end;
  };

  void normalise();
  void add_products(const double* vector, Index first_band, Index end_band, double* product) const;
  void multiply(const double* vector, double* product) const;

  View<double> matrix_;
  Aligned<double> cells_, basis_;
  std::vector<double> diagonal_, off_diagonal_;
  std::vector<Extent> extents_;
};

// A parallel_for over matrices of up to `levels` occupied levels. Interrupts are not checked inside a
// parallel loop, so slow matrices are processed serially.
template <class Body>
void for_each_matrix(const Requirements& needs, Index levels, Index count, double nanoseconds_per_item,
                     Body body) {
  if (needs(Feature::maximal_correlation_coefficient) && levels > MaximalCorrelation::kMaxSerialLevels)
    return body(0, count);
  parallel_for(count, nanoseconds_per_item, body);
}

}  // namespace mammocad
