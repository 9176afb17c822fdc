#include "kernels/cluster/cluster_samples.hpp"

#include <span>

namespace mammocad {

template <class T>
ClusterSamples<T>::ClusterSamples(const ClusterProblem& source)
    : problem(source),
      count(source.samples.rows),
      features(source.samples.cols),
      k(source.k),
      blocks(ceil_div(count, kBlock<T>)),
      origin_(choose_origin<T>(source.samples)),
      values_(static_cast<T*>(source.scratch)),
      weights_(source.weights ? scratch() + blocks * kBlock<T> : unit_weights_.data()) {
  static_assert(kSamplePadding % kBlock<T> == 0);
  std::fill_n(unit_weights_.begin(), kBlock<T> + (count - 1) % kBlock<T> + 1, T(1));
  if (problem.weights) weight_unit_ = *std::max_element(problem.weights, problem.weights + count);
  parallel_for(blocks, 0.3 * static_cast<double>(features * kBlock<T>), [&](Index begin, Index end) {
    for (Index first = begin * kBlock<T>; first < end * kBlock<T>; first += kBlock<T>) {
      read_block(problem.samples, first, origin_.data(), "X", values_ + first * features);
      for (Index i = first; problem.weights && i < first + kBlock<T>; ++i)
        weights_[i] = i < count ? narrow<T>(problem.weights[i] / weight_unit_) : 0;
    }
  });
  if (would_underflow()) throw InputError(kTooClose);
}

// Whether the samples and any initial centres differ by so little that the squares would underflow. For
// ordinary data, this returns after the first values.
template <class T>
bool ClusterSamples<T>::would_underflow() const {
  constexpr T kMinExtent = static_cast<T>(sizeof(T) == 4 ? 1e-18 : 1e-150);
  T extent = 0;
  const auto include = [&](std::span<const T> values) {
    for (auto value = values.begin(); value != values.end() && extent < kMinExtent; ++value)
      extent = std::max(extent, std::abs(*value));
  };
  if (problem.init) include(get_initial_centers());
  include({values_, scratch()});
  return extent > 0 && extent < kMinExtent;
}

template <class T>
Centers<T> ClusterSamples<T>::get_initial_centers() const {
  Centers<T> centers(k * features);
  for (Index i = 0; i < k * features; ++i) {
    if (!(std::abs(problem.init[i]) <= kMaxValue<T>)) throw_invalid_values<T>("init");
    centers[i] = static_cast<T>(problem.init[i] - origin_[i % features]);
  }
  return centers;
}

template <class T>
bool ClusterSamples<T>::has_converged(const Centers<T>& before, const Centers<T>& after,
                                      double squared_radius) const {
  for (Index j = 0; j < k; ++j) {
    double squared_move = 0;
    for (Index i = j * features; i < (j + 1) * features; ++i) {
      const double move = after[i] - before[i];
      if (std::abs(move) > std::numeric_limits<T>::epsilon() * std::abs(after[i]))
        squared_move += move * move;
    }
    if (squared_move > problem.tolerance * problem.tolerance * squared_radius) return false;
  }
  return true;
}

template <class T>
ClusterFit ClusterSamples<T>::fit(const Centers<T>& centers, double objective, Index iterations) const {
  ClusterFit fit{{centers.begin(), centers.end()}, objective * weight_unit_, iterations};
  for (Index i = 0; i < k * features; ++i) fit.centers[i] += origin_[i % features];
  return fit;
}

template class ClusterSamples<float>;
template class ClusterSamples<double>;

}  // namespace mammocad
