// Shared by the PNN kernels: the sorted training set, and the loss from kernel sums.
#pragma once

#include <numbers>
#include <numeric>

#include "core/threads.hpp"
#include "kernels/classify/pnn.hpp"
#include "kernels/common/powers.hpp"

namespace mammocad {

// A kernel is 2^(-rate x squared distance).
inline double kernel_rate(double sigma) { return narrow<double>(std::numbers::log2e / 2 / sigma / sigma); }

// The squared distance of a pattern that a query must ignore.
template <class T>
constexpr T kExcluded = std::numeric_limits<T>::max() / 4;

// Minus the rate, which is kept high enough that an excluded pattern contributes 0.
template <class T>
BlockRow<T> exponent_factor(double rate) {
  return broadcast_row(-std::max(narrow<T>(rate), 2048 / kExcluded<T>));
}

// The training set sorted by class, then by group.
template <class T>
struct Patterns {
  Index count, features, classes;
  std::vector<T> origin, rows;  // The rows are measured from the origin.
  std::vector<T> groups;        // As T, to be compared in the distances' lanes. May be empty.
  std::vector<Index> starts;    // Of each class, and the end.
  std::vector<double> priors;   // The maximum is 1.

  explicit Patterns(const TrainingSet& training)
      : count(training.samples.rows),
        features(training.samples.cols),
        classes(std::ssize(training.priors)),
        origin(choose_origin<T>(training.samples)),
        rows(count * features),
        starts(classes + 1),
        priors(training.priors) {
    const double max_value = *std::ranges::max_element(priors);
    for (double& prior : priors) prior = std::max(prior / max_value, 1e-200);

    for (Index i = 0; i < count; ++i) ++starts[training.classes[i] + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<Index> order(count), next = starts;
    for (Index i = 0; i < count; ++i) order[next[training.classes[i]]++] = i;
    if (const Index* group = training.groups) {
      for (Index c = 0; c < classes; ++c)
        std::sort(order.begin() + starts[c], order.begin() + starts[c + 1],
                  [&](Index a, Index b) { return group[a] != group[b] ? group[a] < group[b] : a < b; });
      for (const Index i : order) groups.push_back(static_cast<T>(group[i]));
    }

    bool valid = true;
    for (Index i = 0; i < count; ++i)
      for (Index f = 0; f < features; ++f) {
        const T value = *training.samples.at<T>(order[i], f);
        valid &= std::abs(value) <= kMaxValue<T>;
        rows[i * features + f] = value - origin[f];
      }
    if (!valid) throw_invalid_values<T>("train");
  }

  // From a block of queries to pattern i. With `query_groups`, a query ignores the patterns of its own group.
  BlockRow<T> distances(const T* queries, Index i, const T* query_groups) const {
    auto row = squared_distances(queries, &rows[i * features], features);
    for (int v = 0; v < kVectors && query_groups; ++v)
      row[v] = xsimd::select(load(query_groups + v * lanes<T>) == Batch<T>(groups[i]), Batch<T>(kExcluded<T>),
                             row[v]);
    return row;
  }

  Index size(Index c) const { return starts[c + 1] - starts[c]; }

  double weight(Index c) const { return priors[c] / static_cast<double>(size(c)); }

  Index size_without(Index c, T group) const {
    const auto [first, last] =
        std::equal_range(groups.begin() + starts[c], groups.begin() + starts[c + 1], group);
    return size(c) - (last - first);
  }
};

// For a block of queries, one row per class. A class's sum of kernels is relative to the kernel of its
// nearest pattern, so it is at least 1 however small sigma is.
template <class T>
struct ClassSums {
  explicit ClassSums(Index count) : classes(count), sums(count * kBlock<T>), nearest(count * kBlock<T>) {}

  Index classes;
  std::vector<T> sums, nearest;

  // Leaves in `nearest` how much farther each class is than the nearest class.
  void subtract_global_nearest() {
    auto min_value = broadcast_row(kExcluded<T>);
    for (Index c = 0; c < classes; ++c) min_value = minimum(min_value, load_row(&nearest[c * kBlock<T>]));
    for (Index c = 0; c < classes; ++c)
      store_row(&nearest[c * kBlock<T>], subtract(load_row(&nearest[c * kBlock<T>]), min_value));
  }

  // Call after `subtract_global_nearest`. Writes a class's sums relative to the nearest pattern overall; they
  // may underflow.
  void rescale_sums(Index c, double rate, T* to) const {
    const auto decay = fast_exp2(multiply(load_row(&nearest[c * kBlock<T>]), exponent_factor<T>(rate)));
    store_row(to, multiply(load_row(&sums[c * kBlock<T>]), decay));
  }
};

// A block of the patterns as queries, each to be classified by the other groups.
template <class T>
class HeldOut {
 public:
  std::vector<T> queries, groups;

  HeldOut(const Patterns<T>& patterns, Index block)
      : queries(patterns.features * kBlock<T>), groups(kBlock<T>), weights_(patterns.classes * kBlock<T>) {
    for (Index i = 0; i < kBlock<T>; ++i) {
      const Index sample = std::min(block * kBlock<T> + i, patterns.count - 1);
      for (Index f = 0; f < patterns.features; ++f)
        queries[f * kBlock<T> + i] = patterns.rows[sample * patterns.features + f];
      groups[i] = patterns.groups[sample];
      if (sample != block * kBlock<T> + i) continue;
      for (Index c = 0; c < patterns.classes; ++c)
        if (const Index others = patterns.size_without(c, groups[i]))
          weights_[c * kBlock<T> + i] = patterns.priors[c] / static_cast<double>(others);
      const Index true_class =
          std::ranges::upper_bound(patterns.starts, sample) - patterns.starts.begin() - 1;
      if (weights_[true_class * kBlock<T> + i] > 0)
        scored_.push_back({true_class * kBlock<T> + i, patterns.weight(true_class)});
    }
  }

  // The queries' weight in the mean loss.
  double total_weight() const {
    return std::accumulate(scored_.begin(), scored_.end(), 0.0,
                           [](double sum, const ScoredQuery& query) { return sum + query.weight; });
  }

  double weighted_loss(const ClassSums<T>& sums, double rate) const {
    double total[kBlock<T>] = {}, loss = 0;
    for (Index c = 0; c < sums.classes; ++c) {
      T rescaled[kBlock<T>];
      sums.rescale_sums(c, rate, rescaled);
      for (Index i = 0; i < kBlock<T>; ++i) total[i] += rescaled[i] * weights_[c * kBlock<T> + i];
    }
    for (const auto [index, weight] : scored_)
      loss += weight * (std::log(total[index % kBlock<T>] / (sums.sums[index] * weights_[index])) +
                        sums.nearest[index] * rate * std::numbers::ln2);
    return loss;
  }

 private:
  struct ScoredQuery {
    Index index;  // Its index in the row of its true class.
    double weight;
  };

  std::vector<double> weights_;  // A class's prior over its patterns in other groups; 0 if there are none.
  std::vector<ScoredQuery> scored_;  // The queries whose true class has patterns in other groups.
};

inline double mean_loss(double weighted_loss, double weight) {
  if (weight == 0)
    throw InputError("no class occurs in two groups, so no group can be left out; add samples or groups");
  return weighted_loss / weight;
}

// The leave-one-group-out loss with one sigma per feature.
template <class T>
double compute_loss(Patterns<T> patterns, const double* sigmas);

}  // namespace mammocad
