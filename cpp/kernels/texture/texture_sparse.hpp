// A symmetric GLCM kept as the list of its occupied cells, so that its cost is proportional to the pairs, not
// to levels².
#pragma once

#include <cstring>

#include "kernels/common/bits.hpp"
#include "kernels/common/zeroed_buffer.hpp"
#include "kernels/texture/texture_correlation.hpp"
#include "kernels/texture/texture_features.hpp"

namespace mammocad {

class SparseMatrix {
 public:
  // How many codes `count` may read, and ignore, past the end of a row.
  static constexpr Index kOverread = 16;

  // Roughly how long the maximal correlation coefficient of this many pixels takes.
  static double correlation_nanoseconds(Index levels, Index pixels) {
    return 20.0 * pixels + MaximalCorrelation::nanoseconds(std::min(levels, pixels));
  }

  SparseMatrix(int levels, Index max_pairs);

  // Counts a block of PairCodes.
  void count(const Code* codes, Index rows, Index cols, Index stride) {
    constexpr Index kStep = std::min<Index>(lanes<Code>, kOverread);
    Index queued = queued_;
    for (Index row = 0; row < rows; ++row, codes += stride)
      for (Index col = 0; col < cols; col += kStep) {
        const Index length = std::min(kStep, cols - col);
        if (queued + length > kWordBits) count_queued(std::exchange(queued, 0));
        std::memcpy(queue_ + queued, codes + col, kStep * sizeof(Code));
        queued += length;
      }
    queued_ = queued;
  }

  // Writes the needed quantities, and empties the matrix.
  void flush(const Requirements& needs, QuantityBatch& batch, Index slot);
  // The same for the maximal correlation coefficient alone.
  void flush_correlation(QuantityBatch& batch, Index slot);

 private:
  std::span<const Code> cells() const { return {cells_.data(), static_cast<std::size_t>(occupied_)}; }
  void count_queued(Index queued);
  void flush_histograms(Code total, QuantityBatch& batch, Index slot);
  double compute_correlation();

  alignas(64) Code queue_[kWordBits + kOverread] = {};
  Index levels_, queued_ = 0, counted_ = 0, occupied_ = 0;
  PairCodes pairs_;
  ZeroedBuffer<Code> counts_;
  std::vector<Code> cells_, sums_, differences_, marginal_;
  std::vector<DifferenceTerms> terms_;
  MaximalCorrelation correlation_;
};

}  // namespace mammocad
