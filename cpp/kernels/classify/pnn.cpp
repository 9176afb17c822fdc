#include "kernels/classify/pnn_patterns.hpp"

namespace mammocad {
namespace {

// One sigma per feature, as the minimum of them and a factor of at most 1 on each feature. Dividing by the
// sigmas instead could overflow.
template <class T>
struct Metric {
  std::vector<T> factors;
  double rate;

  // Scales the patterns.
  Metric(Patterns<T>& patterns, const double* sigmas) {
    const Index features = patterns.features;
    const double min_value = *std::min_element(sigmas, sigmas + features);
    rate = kernel_rate(min_value);
    for (Index f = 0; f < features; ++f) factors.push_back(narrow<T>(min_value / sigmas[f]));
    for (Index i = 0; i < patterns.count; ++i)
      for (Index f = 0; f < features; ++f) patterns.rows[i * features + f] *= factors[f];
  }
};

// Processes the patterns by tiles, and rescales the running sum when a tile contains a nearer pattern.
template <class T>
void sum_kernels(const Patterns<T>& patterns, const T* queries, const T* query_groups, double rate,
                 ClassSums<T>& out) {
  constexpr Index kTile = 64;
  const auto factor = exponent_factor<T>(rate);
  alignas(64) T distances[kTile][kBlock<T>];
  for (Index c = 0; c < patterns.classes; ++c) {
    auto nearest = broadcast_row(kExcluded<T>), total = broadcast_row<T>(0);
    for (Index first = patterns.starts[c], end = patterns.starts[c + 1]; first < end; first += kTile) {
      const Index count = std::min(kTile, end - first);
      const auto before = nearest;
      for (Index i = 0; i < count; ++i) {
        const auto row = patterns.distances(queries, first + i, query_groups);
        nearest = minimum(nearest, row);
        store_row(distances[i], row);
      }
      auto sum = broadcast_row<T>(0);
      for (Index i = 0; i < count; ++i)
        sum = fast_exp2(multiply(subtract(load_row(distances[i]), nearest), factor), sum);
      const auto decay = fast_exp2(multiply(subtract(before, nearest), factor));
      for (int v = 0; v < kVectors; ++v) total[v] = xsimd::fma(total[v], decay[v], sum[v]);
    }
    store_row(&out.sums[c * kBlock<T>], total);
    store_row(&out.nearest[c * kBlock<T>], nearest);
  }
  out.subtract_global_nearest();
}

template <class T>
double nanoseconds_per_block(const Patterns<T>& patterns) {
  return static_cast<double>(patterns.count * (patterns.features + 8) + patterns.classes * kBlock<T>);
}

template <class T>
void predict(const TrainingSet& training, const Table& queries, const double* sigmas, T* probabilities) {
  Patterns<T> patterns(training);
  const Metric<T> metric(patterns, sigmas);
  parallel_for(ceil_div(queries.rows, kBlock<T>), nanoseconds_per_block(patterns),
               [&](Index begin, Index end) {
                 const Buffer<T> block(patterns.features * kBlock<T>);
                 ClassSums<T> sums(patterns.classes);
                 for (Index first = begin * kBlock<T>; first < end * kBlock<T>; first += kBlock<T>) {
                   read_block(queries, first, patterns.origin.data(), "queries", block.data());
                   for (Index i = 0; i < patterns.features * kBlock<T>; i += lanes<T>)
                     store(&block[i], load(&block[i]) * metric.factors[i / kBlock<T>]);
                   sum_kernels<T>(patterns, block.data(), nullptr, metric.rate, sums);

                   double total[kBlock<T>] = {};
                   for (Index c = 0; c < patterns.classes; ++c) {
                     T* rescaled = &sums.sums[c * kBlock<T>];
                     sums.rescale_sums(c, metric.rate, rescaled);
                     for (Index i = 0; i < kBlock<T>; ++i) total[i] += rescaled[i] * patterns.weight(c);
                   }
                   for (Index c = 0; c < patterns.classes; ++c)
                     for (Index i = 0; i < std::min(kBlock<T>, queries.rows - first); ++i)
                       probabilities[c * queries.rows + first + i] =
                           static_cast<T>(sums.sums[c * kBlock<T> + i] * patterns.weight(c) / total[i]);
                 }
               });
}

}  // namespace

template <class T>
double compute_loss(Patterns<T> patterns, const double* sigmas) {
  const Metric<T> metric(patterns, sigmas);
  const auto totals = parallel_sum(ceil_div(patterns.count, kBlock<T>), 1, 2, nanoseconds_per_block(patterns),
                                   [&](Index block, Index, double* total) {
                                     const HeldOut<T> held_out(patterns, block);
                                     ClassSums<T> sums(patterns.classes);
                                     sum_kernels(patterns, held_out.queries.data(), held_out.groups.data(),
                                                 metric.rate, sums);
                                     total[0] = held_out.weighted_loss(sums, metric.rate);
                                     total[1] = held_out.total_weight();
                                   });
  return mean_loss(totals[0], totals[1]);
}

template double compute_loss(Patterns<float>, const double*);

void pnn_probabilities(const TrainingSet& training, const Table& queries, const double* sigmas,
                       void* probabilities) {
  if (queries.is_float) return predict(training, queries, sigmas, static_cast<float*>(probabilities));
  predict(training, queries, sigmas, static_cast<double*>(probabilities));
}

double pnn_loss(const TrainingSet& training, const double* sigmas) {
  if (training.samples.is_float) return compute_loss(Patterns<float>(training), sigmas);
  return compute_loss(Patterns<double>(training), sigmas);
}

}  // namespace mammocad
