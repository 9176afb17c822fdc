// Fuzzy and possibilistic c-means.
#include "kernels/cluster/cluster_samples.hpp"
#include "kernels/common/powers.hpp"

namespace mammocad {
namespace {

// A cluster's sums over the samples.
enum Sum : Index {
  kWeight,  // w (a u^m + b t^eta); in the last pass, w a u^m.
  kSpread,  // w a u^m d². Per cluster only in a last pass without output; otherwise only the total is valid.
  kTypicalityCost,  // w (b t^eta d² + gamma (1 - t)^eta), which is w b t^(eta - 1) d²; in the last pass.
  kWeightedOffset   // From the centre, one per feature; before the last pass.
};

// The root of b t² for eta = 2, as a function of d². `scale` is b / gamma.
template <class T>
struct TypicalityCurve {
  TypicalityCurve(double scale, double b)
      : half_width(narrow<T>(std::min<double>(1 / scale, std::numeric_limits<T>::max() / 1000))),
        height(narrow<T>(half_width * std::sqrt(b))),
        intercept(narrow<T>(1 / std::sqrt(b))),
        slope(narrow<T>(scale * intercept)) {}

  Batch<T> at(Batch<T> square) const { return height / (square + half_width); }

  // Kept low enough to be multiplied by d².
  Batch<T> inverse_at(Batch<T> square) const {
    return xsimd::min(xsimd::fma(square, Batch<T>(slope), Batch<T>(intercept)), Batch<T>(narrow<T>(1e80)));
  }

  T half_width, height, intercept, slope;
};

// One thread's pass over a chunk of blocks. Its arrays hold one block row per cluster.
template <class T>
class UpdatePass {
 public:
  // Added to squared distances in the quadratic pass, so that their inverses have a finite sum.
  static constexpr T kMinSquare = std::numeric_limits<T>::min() * (1 << 24);

  // `scales` is b / gamma per cluster; empty for FCM.
  UpdatePass(const ClusterSamples<T>& samples, const Centers<T>& centers, const Fuzziness& fuzziness,
             const std::vector<T>& scales)
      : samples_(samples),
        centers_(centers.data()),
        scales_(scales.empty() ? nullptr : scales.data()),
        fuzziness_(fuzziness),
        pitch_((kWeightedOffset + samples.features) * lanes<T>),
        memory_(samples.k * (pitch_ + 4 * kBlock<T>)) {
    std::fill_n(memory_.data(), samples.k * pitch_, T(0));
  }

  // For any exponents; kSquares says that both are 2. The last pass writes to `out`, unless it is null.
  template <bool kSquares>
  void run_general(Index b, bool last, const Partition* out) const {
    const Index k = samples_.k, features = samples_.features;
    prefetch_block(b + kPrefetchBlocks, features);
    const T *block = samples_.block(b), *weights = samples_.weights(b);
    T *squares = rows(0), *typicality_weights = rows(1), *similarities = rows(2), *ratios = rows(3);
    const auto [weight_a, weight_b, m, eta] = fuzziness_;

    NearestCenter<T> nearest;
    for (Index j = 0; j < k; ++j) {
      const auto square = squared_distances(block, centers_ + j * features, features);
      nearest.update(j, square);
      store_row(squares + j * kBlock<T>, square);
    }
    if (out) {
      store_row(ratios, nearest.center);
      std::transform(ratios, ratios + kBlock<T>, out->labels + b * kBlock<T>,
                     [](T j) { return static_cast<std::int32_t>(j); });
    }
    for (Index j = 0; j < k && scales_; ++j) {
      const auto square = load_row(squares + j * kBlock<T>);
      auto t = raise_to_power<kSquares>(multiply(square, broadcast_row(scales_[j])), 1 / (eta - 1));
      for (auto& value : t) value = T(1) / (value + T(1));
      const auto factor =
          multiply(raise_to_power<kSquares>(t, eta - 1), broadcast_row(static_cast<T>(weight_b)));
      if (out) write_output(b, j, t, out->typicality);
      if (last)
        add_products(multiply(factor, square), weights, sum(j, kTypicalityCost));
      else
        store_row(typicality_weights + j * kBlock<T>, multiply(factor, t));
    }

    // Ratios to the minimum distance lie in 0..1 and include a 1, so no m can overflow them or zero their
    // sum.
    auto normaliser = broadcast_row<T>(0);
    for (Index j = 0; j < k; ++j) {
      auto ratio = load_row(squares + j * kBlock<T>);
      for (int v = 0; v < kVectors; ++v)
        ratio[v] =
            xsimd::select(ratio[v] == nearest.distance[v], Batch<T>(1), nearest.distance[v] / ratio[v]);
      if (!out) store_row(ratios + j * kBlock<T>, ratio);
      const auto similarity = raise_to_power<kSquares>(ratio, 1 / (m - 1));
      store_row(similarities + j * kBlock<T>, similarity);
      for (int v = 0; v < kVectors; ++v) normaliser[v] += similarity[v];
    }
    for (auto& value : normaliser) value = T(1) / value;

    // u = similarity x normaliser, so u^m = u x ratio x normaliser^(m - 1): one power per sample, not per
    // cluster.
    const auto factor = multiply(multiply(raise_to_power<kSquares>(normaliser, m - 1), load_row(weights)),
                                 broadcast_row(static_cast<T>(weight_a)));
    // As ratio x d² is the minimum d², and the u add up to 1, the total of u^m d² needs no loop.
    if (out) {
      store_row(ratios, nearest.distance);
      add_products(factor, ratios, sum(0, kSpread));
    }
    for (Index j = 0; j < k; ++j) {
      const auto u = multiply(load_row(similarities + j * kBlock<T>), normaliser);
      if (out) {
        write_output(b, j, u, out->membership);
        continue;
      }
      auto weight = multiply(multiply(u, load_row(ratios + j * kBlock<T>)), factor);
      add_products(weight, squares + j * kBlock<T>, sum(j, kSpread));
      for (int v = 0; v < kVectors && scales_ && !last; ++v)
        weight[v] = xsimd::fma(load(typicality_weights + j * kBlock<T> + v * lanes<T>),
                               load(weights + v * lanes<T>), weight[v]);
      add_weighted(weight, block, centers_ + j * features, last ? 0 : features, sum(j, kWeight));
    }
  }

  // For m = eta = 2, the usual case, where u is in proportion to 1 / d². a and b enter as square roots in the
  // numerators of the divisions. Summation lags two blocks behind the distances, which hides the latency of
  // division.
  template <bool kPossibilistic>
  void run_quadratic(Index begin, Index end, auto features) const {
    const Index k = samples_.k, pitch = (kWeightedOffset + features) * lanes<T>;
    const T* centers = centers_;
    const T root_a = narrow<T>(std::sqrt(fuzziness_.a));
    T* sums = sum(0, kWeight);
    std::vector<TypicalityCurve<T>> curves;
    for (Index j = 0; j < k && kPossibilistic; ++j) curves.emplace_back(scales_[j], fuzziness_.b);
    const auto get_weights = [&](Index b) {
      return samples_.problem.weights || b + 1 == samples_.blocks ? samples_.weights(b) : nullptr;
    };
    alignas(64) T normalisers[2][kBlock<T>] = {};
    Batch<T> spread(0);
    for (Index b = begin; b < end + 2; ++b) {
      const bool summing = b >= begin + 2, measuring = b < end;
      const T *block = samples_.block(b), *weights = summing ? get_weights(b - 2) : nullptr;
      T *inverses = rows(b & 1), *typicalities = rows(2 + (b & 1)), *normaliser = normalisers[b & 1];
      prefetch_block(b + kPrefetchBlocks, features);
      auto total = broadcast_row<T>(0);
      for (Index j = 0; j < k; ++j) {
        const T* center = centers + j * features;
        T *inverse = inverses + j * kBlock<T>, *typicality = typicalities + j * kBlock<T>;
        if (summing) {
          auto weight = multiply(load_row(inverse), load_row(normaliser));
          weight = multiply(weight, weight);
          for (int v = 0; v < kVectors && kPossibilistic; ++v)
            weight[v] =
                xsimd::fma(load(typicality + v * lanes<T>), load(typicality + v * lanes<T>), weight[v]);
          if (weights) weight = multiply(weight, load_row(weights));
          add_weighted(weight, block - 2 * features * kBlock<T>, center, features, sums + j * pitch);
        }
        if (!measuring) continue;
        const auto square = squared_distances(block, center, features, kMinSquare);
        const auto curve = kPossibilistic ? curves[j] : TypicalityCurve<T>(1, 1);
        for (int v = 0; v < kVectors; ++v) {
          Batch<T> reciprocal;
          if (kPossibilistic && sizeof(T) == 8 && v < kVectors / 2) {
            // Dividing doubles is slow, and they have the range for one division to yield two reciprocals.
            // Doing so for half the vectors keeps both the divider and the multipliers busy.
            const auto divisor = curve.inverse_at(square[v]), both = T(1) / (square[v] * divisor);
            reciprocal = both * divisor;
            store(typicality + v * lanes<T>, both * square[v]);
          } else {
            reciprocal = T(1) / square[v];
            if (kPossibilistic) store(typicality + v * lanes<T>, curve.at(square[v]));
          }
          total[v] += reciprocal;
          store(inverse + v * lanes<T>, reciprocal);
        }
      }
      if (!measuring) continue;
      for (auto& value : total) value = root_a / value;
      store_row(normaliser, total);
      if (get_weights(b)) total = multiply(total, load_row(get_weights(b)));
      spread += (total[0] + total[1]) + (total[2] + total[3]);
    }
    store(sum(0, kSpread), spread * root_a);
  }

  void reduce(double* sums) const {
    for (Index i = 0; i < samples_.k * pitch_; i += lanes<T>) *sums++ = xsimd::reduce_add(load(&memory_[i]));
  }

 private:
  static constexpr Index kPrefetchBlocks = 8;

  void prefetch_block(Index b, Index features) const {
    for (Index i = 0; i < features * kBlock<T>; i += 64 / sizeof(T))
      prefetch(samples_.block(0), b * features * kBlock<T> + i);
  }

  T* sum(Index j, Sum which) const { return memory_.data() + j * pitch_ + which * lanes<T>; }
  T* rows(Index which) const { return memory_.data() + samples_.k * (pitch_ + which * kBlock<T>); }

  static void add_products(const BlockRow<T>& row, const T* factors, T* sum) {
    auto total = load(sum);
    for (int v = 0; v < kVectors; ++v) total = xsimd::fma(row[v], load(factors + v * lanes<T>), total);
    store(sum, total);
  }

  static void add_weighted(const BlockRow<T>& weight, const T* block, const T* center, Index features,
                           T* sums) {
    store(sums, load(sums) + ((weight[0] + weight[1]) + (weight[2] + weight[3])));
    for (Index f = 0; f < features; ++f) {
      T* sum = sums + (kWeightedOffset + f) * lanes<T>;
      auto total = load(sum);
      for (int v = 0; v < kVectors; ++v)
        total = xsimd::fnma(weight[v], center[f] - load(block + f * kBlock<T> + v * lanes<T>), total);
      store(sum, total);
    }
  }

  void write_output(Index b, Index j, const BlockRow<T>& row, void* table) const {
    const Index first = b * kBlock<T>;
    T* to = static_cast<T*>(table) + j * samples_.count + first;
    // The hardware prefetcher cannot track this many output rows.
    if (first + 9 * kBlock<T> <= samples_.count) prefetch_row(to + 8 * kBlock<T>);
    store_row(to, row, samples_.count - first);
  }

  const ClusterSamples<T>& samples_;
  const T *centers_, *scales_;
  const Fuzziness fuzziness_;
  const Index pitch_;  // Of a cluster's sums, which are a vector each.
  Buffer<T> memory_;
};

struct Solution {
  std::vector<double> sums;  // At the final centres.
  Index iterations;
};

template <class T>
Solution iterate(const ClusterSamples<T>& samples, Centers<T>& centers, const Fuzziness& fuzziness,
                 const std::vector<double>& gamma, const Partition* out) {
  const Index k = samples.k, features = samples.features, pitch = kWeightedOffset + features;
  const bool squares = fuzziness.m == 2 && fuzziness.eta == 2;
  std::vector<T> scales;
  for (const double value : gamma) scales.push_back(fuzziness.b > 0 ? narrow<T>(fuzziness.b / value) : 0);
  const bool tiny_gamma =
      std::ranges::any_of(scales, [](T scale) { return scale * UpdatePass<T>::kMinSquare > T(1e-8); });

  bool converged = false;
  for (Index iterations = 0;; ++iterations) {
    const bool last = converged || iterations == samples.problem.max_iterations;
    // kMinSquare matters only if gamma is tiny, or if all samples are.
    const bool quadratic = squares && !last && !tiny_gamma && std::ranges::any_of(centers, [](T c) {
                             return c * c > UpdatePass<T>::kMinSquare * T(1e16);
                           });
    auto sums = samples.sum(k * pitch, k * (4 * features + (squares ? 12 : 100)),
                            [&](Index begin, Index end, double* chunk_sums) {
                              UpdatePass<T> pass(samples, centers, fuzziness, scales);
                              if (!squares)
                                for (Index b = begin; b < end; ++b)
                                  pass.template run_general<false>(b, last, last ? out : nullptr);
                              else if (!quadratic)
                                for (Index b = begin; b < end; ++b)
                                  pass.template run_general<true>(b, last, last ? out : nullptr);
                              else if (scales.empty() || fuzziness.b == 0)
                                dispatch_feature_count(features, [&](auto count) {
                                  pass.template run_quadratic<false>(begin, end, count);
                                });
                              else
                                dispatch_feature_count(features, [&](auto count) {
                                  pass.template run_quadratic<true>(begin, end, count);
                                });
                              pass.reduce(chunk_sums);
                            });
    if (last) return {std::move(sums), iterations};

    const Centers<T> previous = centers;
    double weight = 0, spread = 0;
    for (Index j = 0; j < k; ++j) {
      const double* sum = &sums[j * pitch];
      weight += sum[kWeight];
      spread += sum[kSpread];
      for (Index f = 0; f < features && sum[kWeight] > 0; ++f)
        centers[j * features + f] += static_cast<T>(sum[kWeightedOffset + f] / sum[kWeight]);
    }
    converged = samples.has_converged(previous, centers, spread / weight);
  }
}

template <class T>
ClusterFit fit_cmeans(const ClusterProblem& problem, const Fuzziness& fuzziness, std::vector<double>& gamma,
                      const Partition& out) {
  const ClusterSamples<T> samples(problem);
  const Index pitch = kWeightedOffset + samples.features;
  SplitMix random(problem.seed);
  Centers<T> centers = problem.init ? samples.get_initial_centers() : seed_centers(samples, random);
  // A centre that lies on a sample is a fixed point, so seeded centres first take one k-means step.
  if (!problem.init) run_lloyd(samples, centers, 1, out.labels);

  if (out.typicality && gamma.empty()) {
    const auto sums = iterate(samples, centers, {1, 0, fuzziness.m, 2}, {}, nullptr).sums;
    // In a cluster without spread, the rounding of its centre must not make every sample atypical.
    double min_spread = 0;
    for (const double value : centers)
      min_spread = std::max(min_spread, value * value * (sizeof(T) == 4 ? 1e-10 : 1e-22));
    for (Index i = 0; i < std::ssize(sums); i += pitch) {
      const double spread = sums[i + kWeight] > 0 ? sums[i + kSpread] / sums[i + kWeight] : 0;
      const bool is_rounding =
          spread < min_spread * std::min(1.0, 1e-3 * static_cast<double>(samples.features));
      gamma.push_back(is_rounding ? min_spread : spread);
    }
  }
  const auto [sums, iterations] = iterate(samples, centers, fuzziness, gamma, &out);
  double objective = 0;
  for (Index i = 0; i < std::ssize(sums); i += pitch)
    objective += sums[i + kSpread] + sums[i + kTypicalityCost];
  return samples.fit(centers, objective, iterations);
}

}  // namespace

ClusterFit cmeans(const ClusterProblem& problem, const Fuzziness& fuzziness, std::vector<double>& gamma,
                  const Partition& out) {
  return (problem.samples.is_float ? fit_cmeans<float> : fit_cmeans<double>)(problem, fuzziness, gamma, out);
}

}  // namespace mammocad
