// Mamdani inference: minimum for "and" and for implication, maximum for aggregation.
#pragma once

#include "kernels/common/table.hpp"

namespace mammocad {

// Membership is 1 from low to high, and falls off on a Gaussian or straight side of each width.
struct FuzzySet {
  double low, high, left, right, gaussian;
};

// Fills `strengths` (outputs x samples, of the samples' type). `conditions` is rules x features, and
// `conclusions` rules x outputs.
void rule_strengths(const Table& samples, const FuzzySet* conditions, View<const double> conclusions,
                    void* strengths);

struct Universe {
  double start, end;
  Index cells;
};

// Fills one centroid per row of `strengths`, of its type. There is one set per column.
void rule_centroids(const Table& strengths, const FuzzySet* sets, const Universe& universe, void* centroids);

}  // namespace mammocad
