// The PNN's loss as an objective for the swarm.
#include <bit>
#include <optional>

#include "kernels/classify/pnn_patterns.hpp"

namespace mammocad {
namespace {

constexpr Index kWidth = kBlock<float>;
constexpr int kNodes = 8;

// Interpolation at the Chebyshev nodes of 1..2.
struct Lagrange {
  float nodes[kNodes], scales[kNodes], others[kNodes - 1][kNodes];

  Lagrange() {
    for (int n = 0; n < kNodes; ++n)
      nodes[n] = static_cast<float>(1.5 - 0.5 * std::cos(std::numbers::pi * (n + 0.5) / kNodes));
    for (int n = 0; n < kNodes; ++n) {
      double product = 1;
      for (int i = 0; i < kNodes - 1; ++i) {
        others[i][n] = nodes[i + (i >= n)];
        product *= double{nodes[n]} - others[i][n];
      }
      scales[n] = static_cast<float>(1 / product);
    }
  }

  // Adds each node's polynomial at x to its weight, but for the factor in `scales`.
  void accumulate(float x, float* weights) const {
    for (int n = 0; n < kNodes; ++n) {
      const auto delta = [&](int i) { return x - others[i][n]; };
      weights[n] += (delta(0) * delta(1)) * (delta(2) * delta(3)) * ((delta(4) * delta(5)) * delta(6));
    }
  }
};

// All the squared distances, summarised once for all sigmas. Within an octave of distances any kernel is a
// polynomial of degree 7, to 1e-7; so each distance can be distributed among eight nodes of its octave, and a
// class's sum becomes a short dot product of the nodes' weights with the kernel at the nodes.
class DistanceSummary {
 public:
  // Octave i holds the distances, beyond the class's nearest, for which 1 + distance x `unit` is 2^i to
  // 2^(i+1).
  DistanceSummary(const Patterns<float>& patterns, float unit, Index octaves)
      : unit_(unit), terms_(octaves * kNodes), blocks_(ceil_div(patterns.count, kWidth)) {
    parallel_for(std::ssize(blocks_),
                 static_cast<double>(patterns.count * (2 * kWidth + 2 * patterns.features)),
                 [&](Index begin, Index end) {
                   for (Index b = begin; b < end; ++b) blocks_[b] = summarise(patterns, b);
                 });
    for (const auto& block : blocks_) total_weight_ += block->held_out.total_weight();
  }

  void compute_losses(View<const double> log_sigmas, double* losses) const {
    const Index count = log_sigmas.rows, classes = blocks_[0]->sums.classes;
    std::vector<double> rates(count);
    std::vector<float> kernels(count * terms_);
    for (Index p = 0; p < count; ++p) {
      rates[p] = kernel_rate(std::exp(*log_sigmas.row(p)));
      for (Index t = 0; t < terms_; ++t) {
        const double distance =
            (lagrange_.nodes[t % kNodes] * static_cast<double>(Index{1} << t / kNodes) - 1) / unit_;
        // Smaller kernels add nothing, and would make subnormal products.
        const double exponent = rates[p] * distance;
        kernels[p * terms_ + t] = exponent < 64 ? std::exp2(static_cast<float>(-exponent)) : 0;
      }
    }
    const auto totals = parallel_sum(
        std::ssize(blocks_), 1, count, static_cast<double>(count * (classes * terms_ + 8 * kWidth)),
        [&](Index b, Index, double* total) {
          ClassSums<float> sums = blocks_[b]->sums;
          for (Index p = 0; p < count; ++p) {
            const float *weights = blocks_[b]->weights.data(), *kernel = &kernels[p * terms_];
            for (Index c = 0; c < classes; ++c) {
              auto sum = broadcast_row(0.0f);
              for (Index t = 0; t < terms_; ++t, weights += kWidth)
                for (int v = 0; v < kVectors; ++v)
                  sum[v] = xsimd::fma(load(weights + v * lanes<float>), Batch<float>(kernel[t]), sum[v]);
              store_row(&sums.sums[c * kWidth], sum);
            }
            total[p] = blocks_[b]->held_out.weighted_loss(sums, rates[p]);
          }
        });
    for (Index p = 0; p < count; ++p) losses[p] = mean_loss(totals[p], total_weight_);
  }

 private:
  struct Block {
    HeldOut<float> held_out;
    ClassSums<float> sums;
    Buffer<float> weights;  // A row per class and node.
  };

  Block summarise(const Patterns<float>& patterns, Index b) const {
    Block block{
        {patterns, b}, ClassSums<float>(patterns.classes), Buffer<float>(patterns.classes * terms_ * kWidth)};
    const float *queries = block.held_out.queries.data(), *groups = block.held_out.groups.data();
    const Lagrange lagrange = lagrange_;
    const Index pitch = terms_ + kNodes;  // One more octave takes the excluded patterns.
    const auto last_octave = static_cast<std::uint32_t>(terms_ / kNodes);
    const Buffer<float> by_query(kWidth * pitch);
    for (Index c = 0; c < patterns.classes; ++c) {
      auto nearest = broadcast_row(kExcluded<float>);
      for (Index i = patterns.starts[c]; i < patterns.starts[c + 1]; ++i)
        nearest = minimum(nearest, patterns.distances(queries, i, groups));
      store_row(&block.sums.nearest[c * kWidth], nearest);

      std::fill_n(by_query.data(), kWidth * pitch, 0.0f);
      for (Index i = patterns.starts[c]; i < patterns.starts[c + 1]; ++i) {
        float mantissas[kWidth];
        store_row(mantissas,
                  multiply(subtract(patterns.distances(queries, i, groups), nearest), broadcast_row(unit_)));
        std::uint32_t octaves[kWidth];
        for (Index q = 0; q < kWidth; ++q) {
          const auto bits = std::bit_cast<std::uint32_t>(mantissas[q] + 1);
          octaves[q] = std::min((bits >> 23) - 127, last_octave);
          mantissas[q] = std::bit_cast<float>((bits & 0x7FFFFF) | 0x3F800000);
        }
        for (Index q = 0; q < kWidth; ++q)
          lagrange.accumulate(mantissas[q], &by_query[q * pitch + octaves[q] * kNodes]);
      }
      for (Index t = 0; t < terms_; ++t)
        for (Index q = 0; q < kWidth; ++q)
          block.weights[(c * terms_ + t) * kWidth + q] =
              by_query[q * pitch + t] * lagrange.scales[t % kNodes];
    }
    block.sums.subtract_global_nearest();
    return block;
  }

  const Lagrange lagrange_;
  const float unit_;
  const Index terms_;
  std::vector<std::optional<Block>> blocks_;
  double total_weight_ = 0;
};

// No two patterns are farther apart than this, squared.
double squared_diameter(const Patterns<float>& patterns) {
  double max_value = 0;
  for (const float *row = patterns.rows.data(), *end = row + patterns.rows.size(); row != end;
       row += patterns.features)
    max_value = std::max(max_value, std::inner_product(row, row + patterns.features, row, 0.0));
  return 4.01 * max_value;
}

}  // namespace

Objective pnn_objective(const TrainingSet& training, bool per_feature, double min_sigma) {
  const auto patterns = std::make_shared<const Patterns<float>>(training);
  // The narrowest kernel halves over the first octave.
  const double unit = std::max(kernel_rate(min_sigma), 1.0),
               octaves = 1 + std::log2(1 + unit * squared_diameter(*patterns));
  const double terms = kNodes * octaves * static_cast<double>(patterns->classes),
               count = static_cast<double>(patterns->count);
  // With many classes or extreme bounds, the nodes would take more time or memory than they save.
  if (!per_feature && unit < 1e15 && octaves < 60 && terms < 16 * count && terms * count < 0x1p27) {
    const auto summary = std::make_shared<const DistanceSummary>(*patterns, static_cast<float>(unit),
                                                                 static_cast<Index>(octaves));
    return {1, [summary](View<const double> logs, double* losses) {
              constexpr Index kBatchSize = 256;
              for (Index first = 0; first < logs.rows; first += kBatchSize) {
                check_interrupt();
                summary->compute_losses(
                    {logs.row(first), std::min(kBatchSize, logs.rows - first), 1, logs.stride},
                    losses + first);
              }
            }};
  }
  return {per_feature ? patterns->features : 1, [patterns](View<const double> logs, double* losses) {
            std::vector<double> sigmas(patterns->features);
            for (Index p = 0; p < logs.rows; ++p) {
              check_interrupt();
              for (Index f = 0; f < patterns->features; ++f) sigmas[f] = std::exp(logs.row(p)[f % logs.cols]);
              losses[p] = compute_loss(*patterns, sigmas.data());
            }
          }};
}

}  // namespace mammocad
