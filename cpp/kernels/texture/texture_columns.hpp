// The histograms of sliding windows over few levels: every bin is counted in every column of the block, and
// sums along the row give its count in each window.
#pragma once

#include "kernels/common/bits.hpp"
#include "kernels/texture/texture_totals.hpp"

namespace mammocad {

// One histogram. Where counts fit in a byte, two bins share each Count; a "slot" is one or two bins.
class ColumnHistogram {
 public:
  // `max_bin_count` is the highest count that a bin can reach.
  void start(const WindowPairs& block, Index bins, Index max_bin_count) {
    width_ = block.width;
    paired_ = max_bin_count < 256;
    slots_ = std::max<Index>(paired_ ? ceil_div(bins, 2) : bins, 1);
    words_ = ceil_div(slots_, kWordBits);
    // Lanes past the last window read a vector further.
    pitch_ = round_up(block.codes.cols, lanes<Count>);
    columns_.assign(slots_ * pitch_ + lanes<Count>, 0);
    occupied_.assign((pitch_ / lanes<Count> + 1) * words_, 0);
  }

  // Moves the vector of columns at `x` down a row. A key is a bin's number, or kNoKey.
  template <std::size_t kKeys>
  void slide(Index x, std::array<Counts, kKeys> entering, std::array<Counts, kKeys> leaving) {
    Counts increments[kKeys], decrements[kKeys];
    const auto split = [&](Counts& key, Counts& step) {
      step = Counts(1);
      if (paired_) step += Count{255} * (key & step), key >>= 1;
    };
    for (std::size_t k = 0; k < kKeys; ++k)
      split(entering[k], increments[k]), split(leaving[k], decrements[k]);
    const Index pitch = pitch_, slots = slots_;
    Count* column = &columns_[x];
    Word* occupied = &occupied_[x / lanes<Count> * words_];
    Counts slot(0);
    for (Index first = 0; first < slots; first += kWordBits) {
      Word bits = 0;
      for (Index bit = 0; bit < std::min(kWordBits, slots - first);
           ++bit, column += pitch, slot += Count{1}) {
        Counts counts = load(column);
        for (std::size_t k = 0; k < kKeys; ++k)
          counts += (increments[k] & xsimd::bitwise_cast(entering[k] == slot)) -
                    (decrements[k] & xsimd::bitwise_cast(leaving[k] == slot));
        store(column, counts);
        bits |= Word{!xsimd::all(counts == Count{0})} << bit;
      }
      *occupied++ = bits;
    }
  }

  struct CountResult {
    Index bins;
    Counts max_count;
  };

  // For the vector of windows at `x`, writes the counts plus `shift` of the bins that they use. In tissue
  // these are few.
  CountResult count(Index x, Count* counts, Count shift = 0) const {
    const Index width = width_, pitch = pitch_, words = words_,
                extra_vectors = ceil_div(width - 1, lanes<Count>);
    const bool paired = paired_;
    Count* next = counts;
    Counts max_count(0);
    const auto write = [&](Counts sums) {
      store(next, sums + shift);
      next += lanes<Count>;
      max_count = xsimd::max(max_count, sums);
    };
    for (Index word = 0; word < words; ++word) {
      Word used = 0;
      for (Index v = 0; v <= extra_vectors; ++v) used |= occupied_[(x / lanes<Count> + v) * words + word];
      for (const Count* columns = &columns_[word * kWordBits * pitch + x]; used; used &= used - 1) {
        const Counts sums = sum_row(columns + std::countr_zero(used) * pitch, width);
        if (paired) write(sums >> 8);
        write(paired ? sums & Counts(0xff) : sums);
      }
    }
    return {(next - counts) / lanes<Count>, max_count};
  }

 private:
  static Counts sum_row(const Count* row, Index width) {
    const auto two = [=](Index i) { return load(row + i) + load(row + i + 1); };
    Counts sums = width & 1 ? load(row + width - 1) : Counts(0);
    if (width & 2) sums += two(width & -4);
    if (width & 4) sums += two(width & -8) + two((width & -8) + 2);
    for (Index i = 0; i + 8 <= width; i += 8) sums += (two(i) + two(i + 2)) + (two(i + 4) + two(i + 6));
    return sums;
  }

  Index width_ = 0, slots_ = 0, words_ = 0, pitch_ = 0;
  bool paired_ = false;
  Aligned<Count> columns_;      // A row of `pitch_` for each slot.
  std::vector<Word> occupied_;  // For each vector of columns, a bit for each slot that is not empty there.
};

class ColumnHistograms {
 public:
  ColumnHistograms(int levels, const Requirements& needs, const CountTerms& terms)
      : pairs_(levels), terms_(terms), joint_bins_per_swap_(needs(Feature::joint_maximum) ? 24 : 11) {}

  // Handles those of the requested histograms that have few bins in this block, and returns the rest.
  HistogramSelection start(const WindowPairs& block, HistogramSelection requested) {
    block_ = block;
    const auto [min_level, span, max_difference] = measure_extent();
    span_ = static_cast<Count>(span);
    const Index off_diagonal = max_difference * (2 * span - max_difference - 1) / 2,
                pairs = block.height * block.width;
    const bool fits = span < 256 && 2 * terms_.diagonal <= kNoKey;
    handled_ = {requested.joint && fits && span + off_diagonal <= joint_bins_per_swap_ * block.height,
                requested.others && fits && 3 * span + max_difference <= other_bins_per_swap_ * block.height};
    if (handled_.joint) {
      on_diagonal_.start(block, span, pairs);
      off_diagonal_.start(block, off_diagonal, pairs);
    }
    if (handled_.others) {
      sums_.start(block, 2 * span - 1, pairs);
      differences_.start(block, max_difference + 1, pairs);
      levels_.start(block, span, 2 * pairs);
    }
    if (handled_.joint || handled_.others) {
      counts_.resize((2 * span + (handled_.joint ? off_diagonal : 0) + 2) * lanes<Count>);
      narrow_codes(min_level);
      for (row_ = 0; row_ + 1 < block.height; ++row_)
        for (Index x = 0; x < pitch_; x += lanes<Count>) slide(x);
    }
    return {requested.joint && !handled_.joint, requested.others && !handled_.others};
  }

  void next_row(Totals& totals) {
    if (!handled_.joint && !handled_.others) return;
    for (Index x = 0; x < pitch_; x += lanes<Count>) slide(x);
    ++row_;
    for (Index x = 0; x < block_.cols(); x += lanes<Count>) {
      const auto total = [&](const ColumnHistogram& histogram, double* logs) {
        sum_terms(counts_.data(), histogram.count(x, counts_.data()).bins, terms_.logs, logs + x);
      };
      if (handled_.joint) sum_joint(x, totals);
      if (handled_.others) {
        total(sums_, totals.sum_logs);
        total(differences_, totals.difference_logs);
        total(levels_, totals.level_logs);
      }
    }
  }

 private:
  static constexpr Count kMaxLowCount = 12;

  struct Extent {
    Index min_level, span, max_difference;  // Of the levels, and of their difference.
  };

  Extent measure_extent() const {
    const PairCodes pairs = pairs_;
    Code min_level = pairs.none, max_value = 0, max_difference = 0;
    for (Index row = 0; row < block_.codes.rows; ++row)
      for (const Code code : std::span(block_.codes.row(row), block_.codes.cols)) {
        const Code inside = code == pairs.none ? 0 : ~Code{0};
        min_level = std::min(min_level, pairs.low(code) | ~inside);
        max_value = std::max(max_value, pairs.high(code) & inside);
        max_difference = std::max(max_difference, pairs.difference(code) & inside);
      }
    min_level = std::min(min_level, max_value);
    return {min_level, max_value - min_level + 1, max_difference};
  }

  // Gives each pair a byte for its difference, and one for its lower level, counted from `min_level`. A row
  // without pairs comes first.
  void narrow_codes(Index min_level) {
    pitch_ = round_up(block_.codes.cols, lanes<Count>);
    narrow_.assign((block_.codes.rows + 1) * pitch_, kNoKey);
    const PairCodes pairs = pairs_;
    for (Index row = 0; row < block_.codes.rows; ++row) {
      const Code* codes = block_.codes.row(row);
      Count* narrow = &narrow_[(row + 1) * pitch_];
      for (Index x = 0, cols = block_.codes.cols; x < cols; ++x)
        narrow[x] = static_cast<Count>(codes[x] == pairs.none ? kNoKey
                                                              : pairs.difference(codes[x]) << 8 |
                                                                    (pairs.low(codes[x]) - min_level));
    }
  }

  // Moves a vector of columns down to end at `row_`.
  void slide(Index x) {
    const Counts entering = load(&narrow_[(row_ + 1) * pitch_ + x]),
                 leaving = load(&narrow_[std::max<Index>(row_ + 1 - block_.height, 0) * pitch_ + x]);
    const auto slide_by = [&](ColumnHistogram& histogram, auto... key) {
      const auto keys = [=](Counts code) {
        return std::array{(key(code & Counts(0xff), code >> 8) | xsimd::bitwise_cast(code == kNoKey))...};
      };
      histogram.slide(x, keys(entering), keys(leaving));
    };
    if (handled_.joint) {
      slide_by(on_diagonal_, [](Counts low, Counts d) { return low | xsimd::bitwise_cast(d != Count{0}); });
      // One diagonal follows the other, each shorter by one.
      slide_by(off_diagonal_, [span = span_](Counts low, Counts d) {
        const Counts before = d - Count{1};
        return (before * span - (before * d >> 1) + low) | xsimd::bitwise_cast(d == Count{0});
      });
    }
    if (handled_.others) {
      slide_by(sums_, [](Counts low, Counts d) { return low + low + d; });
      slide_by(differences_, [](Counts, Counts d) { return d; });
      slide_by(levels_, [](Counts low, Counts) { return low; }, [](Counts low, Counts d) { return low + d; });
    }
  }

  void sum_joint(Index x, Totals& totals) {
    const auto on = on_diagonal_.count(x, counts_.data(), static_cast<Count>(terms_.diagonal));
    Count* off_counts = &counts_[on.bins * lanes<Count>];
    const auto off = off_diagonal_.count(x, off_counts);
    xsimd::max(on.max_count + on.max_count, off.max_count).store_unaligned(totals.max_count + x);
    // In noise, many bins share a few low counts. Then each count's term is taken once, times its bins.
    const bool low_counts = off.bins > 2 * kMaxLowCount && xsimd::all(off.max_count <= kMaxLowCount);
    sum_terms(counts_.data(), on.bins + (low_counts ? 0 : off.bins), terms_.joint, totals.joint + x);
    if (!low_counts) return;
    Count bins[kMaxLowCount * lanes<Count>];
    const Index max_count = xsimd::reduce_max(off.max_count);
    count_equal(off_counts, off.bins, max_count, [](Count k) { return Counts(k + 1); }, bins);
    for (Index lane = 0; lane < lanes<Count>; ++lane) {
      JointTerm sum = totals.joint[x + lane];
      for (Index k = 0; k < max_count; ++k)
        sum += terms_.joint[k + 1] * static_cast<double>(bins[k * lanes<Count> + lane]);
      totals.joint[x + lane] = sum;
    }
  }

  const PairCodes pairs_;
  const CountTerms& terms_;
  // This many bins cost as much as SwappingHistograms takes for each row of a window.
  const Index joint_bins_per_swap_, other_bins_per_swap_ = 30;
  WindowPairs block_;
  HistogramSelection handled_{};
  Index pitch_ = 0, row_ = 0;
  Count span_ = 0;
  Aligned<Count> narrow_, counts_;
  ColumnHistogram on_diagonal_, off_diagonal_, sums_, differences_, levels_;
};

}  // namespace mammocad
