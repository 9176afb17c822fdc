// Lloyd's k-means.
#include <bit>

#include "kernels/cluster/cluster_samples.hpp"

namespace mammocad {
namespace {

template <class T>
inline NearestCenter<T> find_nearest_centers(const T* block, const T* centers, Index k, Index features) {
  NearestCenter<T> nearest;
  for (Index j = 0; j < k; ++j) nearest.update(j, squared_distances(block, centers + j * features, features));
  return nearest;
}

// Each cluster's weight and weighted sum. Only the samples that change cluster touch them, and after the
// first iterations those are few.
template <class T>
class ClusterSums {
 public:
  ClusterSums(const ClusterSamples<T>& samples, std::int32_t* labels)
      : samples_(samples), labels_(labels), pitch_(samples.features + 1) {}

  // Moves every sample to its nearest centre, and returns the inertia.
  double assign(const Centers<T>& centers) {
    const Index k = samples_.k;
    const bool from_scratch = sums_.empty();
    if (from_scratch) {
      anchors_.assign(centers.begin(), centers.end());
      sums_.assign(k * pitch_, 0);
      peak_weights_.assign(k, 0);
    }
    const auto changes =
        samples_.sum(k * pitch_ + 1, k * (2 * pitch_ + 1) + 16, [&](Index begin, Index end, double* sums) {
          dispatch_feature_count(samples_.features, [&](auto features) {
            assign_blocks(begin, end, features, centers.data(), from_scratch, sums);
          });
        });

    bool depleted = false;
    for (Index i = 0; i < k * pitch_; ++i) sums_[i] += changes[i];
    for (Index j = 0; j < k; ++j) {
      peak_weights_[j] = std::max(peak_weights_[j], weight(j));
      depleted |= weight(j) < 1e-6 * peak_weights_[j];
    }
    if (!depleted || from_scratch) return changes.back();
    // The sums of a cluster that lost nearly all its weight are mostly rounding error.
    sums_.clear();
    return assign(centers);
  }

  double weight(Index j) const { return sums_[j * pitch_ + samples_.features]; }

  T mean(Index j, Index f) const {
    return static_cast<T>(anchors_[j * samples_.features + f] + sums_[j * pitch_ + f] / weight(j));
  }

 private:
  // Adds the changes of the clusters' sums to `sums`, and puts the inertia after them.
  void assign_blocks(Index begin, Index end, auto features, const T* centers, bool from_scratch,
                     double* sums) const {
    const Index k = samples_.k, pitch = features + 1;
    const double* anchors = anchors_.data();
    const bool accumulate = !samples_.problem.init || samples_.problem.max_iterations > 0;
    Batch<T> inertia(0);
    for (Index b = begin; b < end; ++b) {
      const T *block = samples_.block(b), *weights = samples_.weights(b);
      std::int32_t* labels = labels_ + b * kBlock<T>;
      const auto add = [&](Index i, double weight) {
        const double* anchor = anchors + labels[i] * features;
        double* sum = sums + labels[i] * pitch;
        for (Index f = 0; f < features; ++f) sum[f] += weight * (block[f * kBlock<T> + i] - anchor[f]);
        sum[features] += weight;
      };

      // Converted early: a vector cannot be loaded at once from narrower stores.
      T assigned[kBlock<T>] = {};
      if (!from_scratch)
        std::transform(labels, labels + kBlock<T>, assigned,
                       [](std::int32_t j) { return static_cast<T>(j); });
      const auto nearest = find_nearest_centers(block, centers, k, features);
      std::uint64_t moved = 0;
      for (int v = 0; v < kVectors; ++v) {
        const Index lane = v * lanes<T>;
        inertia = xsimd::fma(nearest.distance[v], load(weights + lane), inertia);
        moved |= (nearest.center[v] != load(assigned + lane)).mask() << lane;
        store(assigned + lane, nearest.center[v]);
      }
      if (from_scratch) {
        for (Index i = 0; i < kBlock<T>; ++i) labels[i] = static_cast<std::int32_t>(assigned[i]);
        for (Index i = 0; i < kBlock<T> && accumulate; ++i) add(i, weights[i]);
        continue;
      }
      for (; moved; moved &= moved - 1) {
        const int i = std::countr_zero(moved);
        add(i, -weights[i]);
        labels[i] = static_cast<std::int32_t>(assigned[i]);
        add(i, weights[i]);
      }
    }
    sums[k * pitch] = xsimd::reduce_add(inertia);
  }

  const ClusterSamples<T>& samples_;
  std::int32_t* labels_;
  Index pitch_;
  std::vector<double> anchors_;       // The sums are of differences from these, which keeps them small.
  std::vector<double> sums_;          // Per cluster: the features, then the weight.
  std::vector<double> peak_weights_;  // The maximum weight that each cluster has had.
};

// The sample, of those that have weight, that is farthest from its nearest centre.
template <class T>
Index find_farthest_sample(const ClusterSamples<T>& samples, const Centers<T>& centers) {
  T* distances = samples.scratch();
  parallel_for(
      samples.blocks, static_cast<double>(samples.k * (samples.features + 1)), [&](Index begin, Index end) {
        for (Index b = begin; b < end; ++b) {
          auto row =
              find_nearest_centers(samples.block(b), centers.data(), samples.k, samples.features).distance;
          for (int v = 0; v < kVectors; ++v)
            row[v] = xsimd::select(load(samples.weights(b) + v * lanes<T>) > T(0), row[v], Batch<T>(-1));
          store_row(distances + b * kBlock<T>, row);
        }
      });
  return std::max_element(distances, distances + samples.count) - distances;
}

template <class T>
ClusterFit fit_kmeans(const ClusterProblem& problem, Index restarts, std::int32_t* labels) {
  const ClusterSamples<T> samples(problem);
  SplitMix random(problem.seed);
  Centers<T> best_centers;
  ClusterFit best;
  bool labelled = false;
  for (Index start = 0; start < (problem.init ? 1 : restarts); ++start) {
    Centers<T> centers = problem.init ? samples.get_initial_centers() : seed_centers(samples, random);
    ClusterFit fit = run_lloyd(samples, centers, problem.max_iterations, labels);
    // The same clusters in another order must not win by rounding.
    labelled = start == 0 || fit.objective < best.objective * (1 - 1e-6);
    if (!labelled) continue;
    best = std::move(fit);
    best_centers = std::move(centers);
  }
  if (!labelled) run_lloyd(samples, best_centers, 0, labels);
  return best;
}

}  // namespace

template <class T>
ClusterFit run_lloyd(const ClusterSamples<T>& samples, Centers<T>& centers, Index max_iterations,
                     std::int32_t* labels) {
  const Index k = samples.k, features = samples.features;
  ClusterSums<T> cluster_sums(samples, labels);
  double inertia = cluster_sums.assign(centers);
  Centers<T> previous;
  Index iterations = 0;
  for (bool converged = false; !converged && iterations < max_iterations; ++iterations) {
    previous = centers;
    double total_weight = 0;
    for (Index j = 0; j < k; ++j) {
      total_weight += cluster_sums.weight(j);
      for (Index f = 0; f < features && cluster_sums.weight(j) > 0; ++f)
        centers[j * features + f] = cluster_sums.mean(j, f);
    }
    for (Index j = 0; j < k; ++j) {
      if (cluster_sums.weight(j) > 0) continue;
      check_interrupt();
      samples.copy_sample(find_farthest_sample(samples, centers), &centers[j * features]);
    }
    converged = samples.has_converged(previous, centers, inertia / total_weight);
    if (centers != previous) inertia = cluster_sums.assign(centers);
  }
  return samples.fit(centers, inertia, iterations);
}

template ClusterFit run_lloyd(const ClusterSamples<float>&, Centers<float>&, Index, std::int32_t*);
template ClusterFit run_lloyd(const ClusterSamples<double>&, Centers<double>&, Index, std::int32_t*);

ClusterFit kmeans(const ClusterProblem& problem, Index restarts, std::int32_t* labels) {
  return (problem.samples.is_float ? fit_kmeans<float> : fit_kmeans<double>)(problem, restarts, labels);
}

}  // namespace mammocad
