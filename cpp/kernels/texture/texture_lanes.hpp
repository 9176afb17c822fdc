// Small tiles over few levels, each in one lane of a vector. Histograms are counted by comparing every pair
// with every bin, or with every earlier pair where that is less work.
#pragma once

#include "kernels/texture/texture_totals.hpp"

namespace mammocad {

class TileLanes {
 public:
  static constexpr Index kTiles = lanes<Count>, kMaxArea = 256;

  TileLanes(const Texture& texture, const Tiling& tiling, const Requirements& needs)
      : texture_(texture),
        tiling_(tiling),
        needs_(needs),
        terms_(tiling.area()),
        levels_(tiling.area() * kTiles),
        keys_((kKeys * tiling.area() + kTargetBatch) * kTiles, 0) {
    for (Index d = 0; d < std::min<Index>(kMaxSpan, texture.levels); ++d)
      by_difference_.emplace_back(d, texture.levels);
  }

  // Reads up to kTiles tiles. Returns false if one of them spans so many levels that SparseMatrix is faster.
  bool read(Index first, Index count) {
    std::fill_n(levels_.data(), tiling_.area() * kTiles, kNoKey);
    for (Index lane = 0; lane < count; ++lane) copy_tile(tiling_[first + lane], &levels_[lane]);
    // Adding one takes kNoKey to 0.
    Counts above(0);
    min_level_ = kNoKey;
    for (Index i = 0; i < tiling_.area(); ++i) {
      min_level_ = xsimd::min(min_level_, level(i));
      above = xsimd::max(above, level(i) + Count{1});
    }
    min_level_ = xsimd::min(min_level_, above);
    span_ = xsimd::reduce_max(above - min_level_);
    return span_ <= kMaxSpan;
  }

  void compute(Position offset, QuantityBatch& batch) {
    write_keys(offset, batch);
    totals_.set_pair_counts(batch, kTiles, terms_);
    const bool entropies = needs_.other_entropies();
    count_bins(difference_key, pairs_, differences_);
    compute_differences(batch);
    if (entropies) sum_terms(bins_, differences_, terms_.logs, totals_.difference_logs);
    if (entropies || needs_(Feature::sum_average)) {
      count_bins(sum_key, pairs_, sums_, min_sum_);
      compute_sums(batch);
    }
    if (entropies) {
      sum_terms(bins_, sums_, terms_.logs, totals_.sum_logs);
      count_bins(level_keys, 2 * pairs_, span_);
      sum_terms(bins_, span_, terms_.logs, totals_.level_logs);
    }
    const bool few_bins = 3 * span_ * differences_ < 2 * pairs_;
    if (needs_.joint_counts()) few_bins ? sum_joint_by_bins() : sum_joint_by_pairs();
    totals_.compute(needs_, kTiles, batch);
  }

 private:
  static constexpr Index kMaxSpan = 64;

  static constexpr auto kPowers = [] {
    std::array<std::array<double, 4>, 2 * kMaxSpan> powers;
    for (double s = 0; auto& of : powers) of = {s, s * s, s * s * s, s * s * s * s}, ++s;
    return powers;
  }();

  // A pair has one key of each kind, but two of its levels.
  enum Key { joint_key, sum_key, difference_key, level_keys, kKeys = level_keys + 2 };

  Counts level(Index pixel) const { return load(&levels_[pixel * kTiles]); }
  Count* keys(Key key) const { return &keys_[key * tiling_.area() * kTiles]; }

  void copy_tile(Box tile, Count* lane) const {
    const Index pitch = tiling_.width * kTiles;
    dispatch_levels(texture_.image, [=](auto image) {
      for (Index row = 0; row < tile.rows; ++row) {
        const auto* from = image.row(tile.top + row) + tile.left;
        Count* to = lane + row * pitch;
        Index col = 0;
        for (; col + 4 <= tile.cols; col += 4)
          for (Index i = col; i < col + 4; ++i) to[i * kTiles] = from[i];
        for (; col < tile.cols; ++col) to[col * kTiles] = from[col];
      }
    });
    const Mask mask = texture_.mask;
    for (Index row = 0; mask.data && row < tile.rows; ++row)
      for (Index col = 0; col < tile.cols; ++col)
        lane[row * pitch + col * kTiles] |= mask.row(tile.top + row)[tile.left + col] ? 0 : kNoKey;
  }

  // Levels are relative to the minimum in their tile. Where a pair is missing, every key is kNoKey.
  void write_keys(Position offset, QuantityBatch& batch) {
    const Box box = Box{0, 0, tiling_.height, tiling_.width}.paired(offset);
    const Index width = tiling_.width, step = offset.row * width + offset.col;
    Count *joint = keys(joint_key), *sums = keys(sum_key), *differences = keys(difference_key),
          *levels = keys(level_keys);
    Counts missing(0), min_sum(kNoKey), max_sum(0), max_difference(0);
    Index at = 0;
    for (Index row = box.top; row < box.top + box.rows; ++row)
      for (Index col = box.left; col < box.left + box.cols; ++col, at += kTiles) {
        const Counts first = level(row * width + col), second = level(row * width + col + step);
        const Counts none = xsimd::bitwise_cast(xsimd::max(first, second) == kNoKey);
        const Counts low = xsimd::min(first, second) - min_level_,
                     high = xsimd::max(first, second) - min_level_;
        store(joint + at, (high - low) << 8 | low | none);
        store(sums + at, (low + high) | none);
        store(differences + at, (high - low) | none);
        store(levels + 2 * at, low | none);
        store(levels + 2 * at + kTiles, high | none);
        missing -= none;
        min_sum = xsimd::min(min_sum, (low + high) | none);
        max_sum = xsimd::max(max_sum, (low + high) & ~none);
        max_difference = xsimd::max(max_difference, (high - low) & ~none);
      }
    pairs_ = box.rows * box.cols;
    (static_cast<Count>(pairs_) - missing).store_unaligned(batch.pairs);
    min_sum_ = xsimd::min(min_sum, max_sum);
    sums_ = xsimd::reduce_max(max_sum - min_sum_) + 1;
    differences_ = xsimd::reduce_max(max_difference) + 1;
  }

  // Sets `bins_` to how many of `count` keys equal `first`, `first` + 1, and so on.
  void count_bins(Key key, Index count, Index bins, Counts first = Counts(0)) {
    count_equal(keys(key), count, bins, [=](Count bin) { return first + bin; }, bins_);
  }

  // The sums over `bins_` of their counts times each of their four terms.
  template <class Terms>
  void sum_weighted(Index bins, Terms terms, double (*sums)[kTiles]) {
    // Two vectors of lanes at a time make enough independent sums to hide the latency.
    for (Index lane = 0; lane < kTiles; lane += 2 * lanes<double>) {
      Batch<double> sum[2][4] = {};
      for (Index bin = 0; bin < bins; ++bin)
        for (Index v = 0; v < 2; ++v)
          for (Index k = 0; k < 4; ++k)
            sum[v][k] = xsimd::fma(load(weights_ + bin * kTiles + lane + v * lanes<double>),
                                   Batch<double>(terms(bin)[k]), sum[v][k]);
      for (Index v = 0; v < 2; ++v)
        for (Index k = 0; k < 4; ++k) store(sums[k] + lane + v * lanes<double>, sum[v][k]);
    }
  }

  void compute_differences(QuantityBatch& __restrict batch) {
    double sums[std::ssize(kDifferenceMeans)][kTiles];
    std::copy_n(bins_, differences_ * kTiles, weights_);
    for (Index k = 0; k < std::ssize(kDifferenceMeans); k += 4)
      sum_weighted(differences_, [&](Index d) { return by_difference_[d].terms + k; }, sums + k);
    for (Index k = 0; k < std::ssize(kDifferenceMeans); ++k)
      for (Index x = 0; x < kTiles; x += lanes<double>)
        store(batch[kDifferenceMeans[k]] + x, load(sums[k] + x) * load(totals_.reciprocals + x));
  }

  void compute_sums(QuantityBatch& __restrict batch) {
    double powers[4][kTiles], origins[kTiles];
    std::copy_n(bins_, sums_ * kTiles, weights_);
    sum_weighted(sums_, [](Index s) { return kPowers[s].data(); }, powers);
    (min_level_ + min_level_ + min_sum_).store_unaligned(origins);
    for (Index x = 0; x < kTiles; ++x)
      batch.set_sums(x, {powers[0][x], powers[1][x], powers[2][x], powers[3][x]}, origins[x],
                     totals_.reciprocals[x]);
  }

  void sum_joint_by_bins() {
    Count* counts = bins_;
    for (Index d = 0; d < differences_; counts += (span_ - d++) * kTiles)
      count_equal(
          keys(joint_key), pairs_, span_ - d,
          [=](Count low) { return Counts(static_cast<Count>(d << 8 | low)); }, counts);
    Counts max_count(0);
    for (Count* at = bins_; at < counts; at += kTiles) {
      const bool diagonal = at < bins_ + span_ * kTiles;
      max_count = xsimd::max(max_count, load(at) << diagonal);
      if (diagonal) store(at, load(at) + static_cast<Count>(terms_.diagonal));
    }
    max_count.store_unaligned(totals_.max_count);
    sum_terms(bins_, (counts - bins_) / kTiles, terms_.joint, totals_.joint);
  }

  // The n-th of equal pairs increments their bin to n.
  void sum_joint_by_pairs() {
    const Count* joint = keys(joint_key);
    const Counts diagonal(static_cast<Count>(terms_.diagonal));
    Counts max_count(0);
    for (Index first = 0; first < pairs_; first += kTargetBatch) {
      const auto key = [=](Index k) { return load(joint + (first + k) * kTiles); };
      Count* steps = bins_ + first * kTiles;
      count_equal(joint, first, kTargetBatch, key, steps);
      for (Index k = 0; k < kTargetBatch && first + k < pairs_; ++k, steps += kTiles) {
        Counts count = load(steps) + Count{1};
        for (Index earlier = 0; earlier < k; ++earlier) count = xsimd::incr_if(count, key(earlier) == key(k));
        count &= xsimd::bitwise_cast(key(k) != kNoKey);
        const Counts equal_levels = xsimd::bitwise_cast(key(k) >> 8 == Count{0});
        max_count = xsimd::max(max_count, count + (count & equal_levels));
        store(steps, count + (diagonal & equal_levels));
      }
    }
    max_count.store_unaligned(totals_.max_count);
    sum_terms(bins_, pairs_, terms_.joint_steps, totals_.joint);
  }

  const Texture& texture_;
  const Tiling tiling_;
  const Requirements needs_;
  const CountTerms terms_;
  std::vector<DifferenceTerms> by_difference_;
  Buffer<Count> levels_, keys_;  // A vector for each pixel, and for each key.
  Counts min_level_, min_sum_;
  // The maximum over the lanes of the number of levels, pairs, sums and differences.
  Index span_ = 0, pairs_ = 0, sums_ = 0, differences_ = 0;
  alignas(64) Count bins_[kMaxArea * kTiles];
  alignas(64) double weights_[2 * kMaxSpan * kTiles];
  Totals totals_;
};

}  // namespace mammocad
