// Entropies and the other features that need a histogram, for windows and tiles of a known greatest size.
// Each is a sum over the bins of a term that is looked up by the bin's count.
#pragma once

#include <vector>

#include "kernels/texture/texture_features.hpp"

namespace mammocad {

// Where many windows or tiles are counted at once, each takes one lane of these.
using Count = std::uint16_t;
using Counts = Batch<Count>;
constexpr Count kNoKey = 0xffff;  // Represents the bin of a pair that is missing.

// The matrix itself; and the histograms of the sum, the difference and the level.
struct HistogramSelection {
  bool joint, others;
};

// What a pair of levels adds to half the symmetric matrix's sums of count * log2(count) and of count².
using JointTerm = xsimd::make_sized_batch_t<double, 2>;

// The terms of each count, and the steps up to them from the count before. They are rounded just enough that
// their sums are exact, so these neither drift nor depend on the order.
struct CountTerms {
  explicit CountTerms(Index max_pairs)
      : diagonal(max_pairs + 1),
        logs(2 * diagonal),
        log_steps(2 * diagonal),
        joint(2 * diagonal, 0.0),
        joint_steps(2 * diagonal, 0.0) {
    const double unit = std::ldexp(1.0, std::ilogb(count_log(2.0 * diagonal)) - 49);
    for (Index count = 1; count < 2 * diagonal; ++count) {
      logs[count] = std::rint(count_log(static_cast<std::uint32_t>(count)) / unit) * unit;
      log_steps[count] = logs[count] - logs[count - 1];
    }
    for (Index count = 1; count < diagonal; ++count) {
      // The matrix holds a count twice off the diagonal, and its double once on it.
      const auto c = static_cast<double>(count);
      joint[count] = {logs[count], c * c};
      joint[diagonal + count] = {logs[count] + c, 2 * c * c};
      for (const Index at : {count, diagonal + count}) joint_steps[at] = joint[at] - joint[at - 1];
    }
  }

  Index diagonal;  // Added to the count of a pair of equal levels, to index the joint terms.
  std::vector<double> logs, log_steps;
  std::vector<JointTerm> joint, joint_steps;
};

// For each lane, sums the terms that some vectors index.
template <class Term>
void sum_terms(const Count* indices, Index vectors, const std::vector<Term>& table, Term* __restrict sums) {
  constexpr Index kBatchSize = std::min<Index>(lanes<Count>, 128 / sizeof(Term));
  const Term* terms = table.data();
  for (Index lane = 0; lane < lanes<Count>; lane += kBatchSize) {
    Term sum[kBatchSize] = {};
    for (Index v = 0; v < vectors; ++v)
      for (Index i = 0; i < kBatchSize; ++i) sum[i] += terms[indices[v * lanes<Count> + lane + i]];
    for (Index i = 0; i < kBatchSize; ++i) sums[lane + i] = sum[i];
  }
}

// For each lane, counts the keys in some vectors that equal target(0), target(1), and so on. `counts` gets a
// vector for each target, and for as many more as make up a multiple of kTargetBatch.
constexpr Index kTargetBatch = 4;
template <class Target>
void count_equal(const Count* keys, Index vectors, Index targets, Target target, Count* counts) {
  for (Index first = 0; first < targets; first += kTargetBatch) {
    Counts target_keys[kTargetBatch], matches[kTargetBatch] = {};
    for (Index k = 0; k < kTargetBatch; ++k) target_keys[k] = target(static_cast<Count>(first + k));
    for (const Count* at = keys; at < keys + vectors * lanes<Count>; at += lanes<Count>)
      for (Index k = 0; k < kTargetBatch; ++k)
        matches[k] = xsimd::incr_if(matches[k], load(at) == target_keys[k]);
    for (Index k = 0; k < kTargetBatch; ++k) store(counts + (first + k) * lanes<Count>, matches[k]);
  }
}

// The sums of CountTerms for a batch of symmetric matrices.
class alignas(64) Totals {
 public:
  // Call it whenever `batch.pairs` has changed.
  void set_pair_counts(const QuantityBatch& batch, Index count, const CountTerms& terms) {
    for (Index x = 0; x < count; ++x) reciprocals[x] = 1 / std::max(batch.pairs[x], 1.0);
    for (Index x = 0; x < count; ++x) {
      const auto pairs = static_cast<Index>(batch.pairs[x]);
      pair_logs_[x] = terms.logs[pairs];
      pixel_logs_[x] = terms.logs[2 * pairs];
    }
  }

  void compute(const Requirements& needs, Index count, QuantityBatch& __restrict batch) const {
    using enum Feature;
    const auto* sums = reinterpret_cast<const double*>(joint);
    if (needs.joint_counts())
      for (Index x = 0; x < count; ++x) {
        const double half = 0.5 * reciprocals[x];
        batch[joint_entropy][x] = (pair_logs_[x] + batch.pairs[x] - sums[2 * x]) * reciprocals[x];
        batch[angular_second_moment][x] = sums[2 * x + 1] * half * reciprocals[x];
        batch[joint_maximum][x] = max_count[x] * half;
      }
    if (needs.other_entropies())
      for (Index x = 0; x < count; ++x) {
        batch[sum_entropy][x] = (pair_logs_[x] - sum_logs[x]) * reciprocals[x];
        batch[difference_entropy][x] = (pair_logs_[x] - difference_logs[x]) * reciprocals[x];
        batch.row_entropy[x] = (pixel_logs_[x] - level_logs[x]) * 0.5 * reciprocals[x];
      }
  }

  QuantityBatch::Column reciprocals = {};  // 1 / pairs, or 1 without any.
  QuantityBatch::Column sum_logs = {}, difference_logs = {}, level_logs = {};
  QuantityBatch::ColumnOf<JointTerm> joint = {};
  QuantityBatch::ColumnOf<std::int32_t> max_count = {};  // The highest entry of the matrix.

 private:
  QuantityBatch::Column pair_logs_ = {}, pixel_logs_ = {};
};

}  // namespace mammocad
