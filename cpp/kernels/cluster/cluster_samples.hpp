// Shared by the clustering kernels: weighted samples in blocks, seeding and the convergence test.
#pragma once

#include "core/threads.hpp"
#include "kernels/cluster/cluster.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/common/splitmix.hpp"

namespace mammocad {

inline constexpr char kTooClose[] = "the samples are too close together to tell apart; scale them up";

// k rows of features, measured from the samples' origin.
template <class T>
using Centers = std::vector<T>;

template <class T>
class ClusterSamples {
 public:
  // Rejects NaN, infinity and values too large or too close together to square.
  explicit ClusterSamples(const ClusterProblem& problem);

  const ClusterProblem& problem;
  const Index count, features, k, blocks;

  const T* block(Index b) const { return values_ + b * features * kBlock<T>; }

  // Scaled so that none exceeds 1; 0 past the last sample.
  const T* weights(Index b) const { return weights_ + (problem.weights ? b : b == blocks - 1) * kBlock<T>; }

  // One value per sample, for temporary use.
  T* scratch() const { return values_ + blocks * features * kBlock<T>; }

  void copy_sample(Index i, T* to) const {
    for (Index f = 0; f < features; ++f) to[f] = block(i / kBlock<T>)[f * kBlock<T> + i % kBlock<T>];
  }

  // parallel_sum over the blocks, in chunks short enough to be summed in T. Wide sums take several passes,
  // which bounds the memory for partial sums.
  template <class Body>
  std::vector<double> sum(Index width, Index operations_per_vector, Body&& body) const {
    const Index chunk = 128, pass_size = chunk * std::max<Index>(64, (1 << 18) / width);
    std::vector<double> total;
    for (Index first = 0; first < blocks; first += pass_size) {
      check_interrupt();
      auto sums = parallel_sum(
          std::min(pass_size, blocks - first), chunk, width, 0.5 * static_cast<double>(operations_per_vector),
          [&](Index begin, Index end, double* to) { body(first + begin, first + end, to); });
      for (Index i = 0; i < std::ssize(total); ++i) sums[i] += total[i];
      total = std::move(sums);
    }
    return total;
  }

  Centers<T> get_initial_centers() const;

  // Whether no centre moved by more than the tolerance times the clusters' radius, or than its rounding
  // error.
  bool has_converged(const Centers<T>& before, const Centers<T>& after, double squared_radius) const;

  // Converts the result to the caller's origin and weight scale.
  ClusterFit fit(const Centers<T>& centers, double objective, Index iterations) const;

 private:
  bool would_underflow() const;

  std::vector<T> origin_;
  T *values_, *weights_;
  std::array<T, 2 * kBlock<T>> unit_weights_{};  // For a full block, and for the last.
  double weight_unit_ = 1;
};

template <class T>
struct NearestCenter {
  BlockRow<T> distance = broadcast_row(std::numeric_limits<T>::infinity()), center = broadcast_row<T>(0);

  // On a tie, the first centre is retained.
  void update(Index j, const BlockRow<T>& distances) {
    for (int v = 0; v < kVectors; ++v) {
      center[v] = xsimd::select(distances[v] < distance[v], Batch<T>(static_cast<T>(j)), center[v]);
      distance[v] = xsimd::min(distances[v], distance[v]);
    }
  }
};

// Greedy k-means++.
template <class T>
Centers<T> seed_centers(const ClusterSamples<T>& samples, SplitMix& random);

// Lloyd's iterations on `centers`, leaving each sample's nearest in `labels`.
template <class T>
ClusterFit run_lloyd(const ClusterSamples<T>& samples, Centers<T>& centers, Index max_iterations,
                     std::int32_t* labels);

}  // namespace mammocad
