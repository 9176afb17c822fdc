// Averages the features of tiles or regions over the offsets.
#pragma once

#include <functional>

#include "kernels/texture/texture_sparse.hpp"

namespace mammocad {

// For one thread, a batch of tiles or regions at a time.
class OffsetAverager {
 public:
  static constexpr Index kBatch = 64;

  OffsetAverager(const Texture& texture, Features features, View<double> out)
      : offsets_(texture.offsets),
        features_(features),
        needs_(features),
        out_(out),
        totals_(out.rows * kBatch) {}

  // For up to kBatch items from `start` on, whose quantities compute(offset, batch) writes. Returns whether
  // there was any pair.
  template <class Compute>
  bool average(Index start, Index count, Compute compute) {
    QuantityBatch& batch = *batch_;
    double offset_counts[kBatch] = {};
    for (Index k = 0; k < out_.rows; ++k)
      std::fill_n(&totals_[k * kBatch], round_up(count, lanes<double>), 0.0);
    for (const Position offset : offsets_) {
      check_interrupt();
      compute(offset, batch);
      batch.derive(needs_, count, true);
      for (Index i = 0; i < count; i += lanes<double>) {
        const auto has_pairs = load(batch.pairs + i) > 0.0;
        const auto add = [&](double* total, Batch<double> values) {
          store(total, load(total) + xsimd::select(has_pairs, values, Batch<double>(0.0)));
        };
        add(offset_counts + i, 1.0);
        for (Index k = 0; k < out_.rows; ++k) add(&totals_[k * kBatch + i], load(batch[features_[k]] + i));
      }
    }
    for (Index k = 0; k < out_.rows; ++k)
      std::transform(&totals_[k * kBatch], &totals_[k * kBatch + count], offset_counts, out_.row(k) + start,
                     std::divides{});
    return std::any_of(offset_counts, offset_counts + count, [](double offsets) { return offsets > 0; });
  }

 private:
  const std::span<const Position> offsets_;
  const Features features_;
  const Requirements needs_;
  const View<double> out_;
  Buffer<double> totals_;
  std::unique_ptr<QuantityBatch> batch_ = std::make_unique<QuantityBatch>();
};

// For one tile or region of this many pixels.
inline double estimate_nanoseconds(Index pixels, const Texture& texture, const Requirements& needs) {
  const bool needs_eigenvalue = needs(Feature::maximal_correlation_coefficient);
  return (2.0 * pixels +
          (needs_eigenvalue ? SparseMatrix::correlation_nanoseconds(texture.levels, pixels) : 0)) *
         texture.offsets.size();
}

}  // namespace mammocad
