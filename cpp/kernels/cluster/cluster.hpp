// k-means, and fuzzy and possibilistic c-means.
#pragma once

#include <vector>

#include "kernels/common/table.hpp"

namespace mammocad {

// Arrays that kernels fill a block at a time have room for a multiple of this many samples.
constexpr Index kSamplePadding = 64;

struct ClusterProblem {
  Table samples;
  const double* weights;  // Null if all are 1.
  Index k;
  const double* init;  // k rows of features; null to draw them.
  Index max_iterations;
  double tolerance;
  std::uint64_t seed;
  void* scratch;  // Padded samples x (features + 2), of the samples' type.
};

struct ClusterFit {
  std::vector<double> centers;
  double objective = 0;
  Index iterations = 0;
};

// The number of distinct rows with a weight above 0, capped at `max_count`.
Index count_distinct(const Table& samples, const double* weights, Index max_count);

// Keeps the best of `restarts` runs. `labels` is padded.
ClusterFit kmeans(const ClusterProblem& problem, Index restarts, std::int32_t* labels);

struct Fuzziness {
  double a, b, m, eta;
};

// The outputs of c-means: padded labels, and k x samples of the samples' type.
struct Partition {
  std::int32_t* labels;
  void* membership;
  void* typicality;  // Null for FCM.
};

// FCM, or PFCM if the partition has typicalities. An empty `gamma` is then filled in from FCM.
ClusterFit cmeans(const ClusterProblem& problem, const Fuzziness& fuzziness, std::vector<double>& gamma,
                  const Partition& out);

}  // namespace mammocad
