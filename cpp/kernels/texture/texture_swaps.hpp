// The histograms of sliding windows over many levels: one set of them moves through the block in serpentine
// order, and replaces the leaving pairs with the entering ones.
#pragma once

#include "kernels/common/zeroed_buffer.hpp"
#include "kernels/texture/texture_totals.hpp"

namespace mammocad {

class SwappingHistograms {
 public:
  SwappingHistograms(int levels, Index size, const Requirements& needs, const CountTerms& terms)
      : pairs_(levels),
        terms_(terms),
        maximum_(needs(Feature::joint_maximum)),
        joint_(needs.joint_counts() ? pairs_.none : levels),
        others_(4 * levels),
        no_pairs_(size, pairs_.none),
        at_or_above_(2 * terms.diagonal + 1),
        swaps_(size * QuantityBatch::kCapacity) {
    std::fill_n(joint_.data(), levels, static_cast<Code>(terms.diagonal));
    // These stop the search for the highest count at 0.
    at_or_above_[0] = at_or_above_[terms.diagonal] = 1;
  }

  // Every row of the block must be done before the next start.
  void start(const WindowPairs& block, HistogramSelection requested) {
    block_ = block;
    requested_ = requested;
    row_ = 0;
  }

  void next_row(Totals& totals) {
    if (!requested_.joint && !requested_.others) return;
    const Index count = block_.cols(), stride = block_.codes.stride, height = block_.height * stride;
    const Index direction = row_ % 2 ? -1 : 1, first = direction > 0 ? 0 : count - 1,
                last = count - 1 - first;
    const Code* top = block_.codes.row(row_);
    if (row_) replace_row(top - stride + first, top + height - stride + first, first, totals);
    for (Index at = 0; !row_ && at < height; at += stride) replace_row(no_pairs_.data(), top + at, 0, totals);

    // Replacing a pair with an equal one changes nothing. Listing the other swaps first avoids an
    // unpredictable branch. A window without swaps equals the previous one.
    const Code *leaving = direction > 0 ? top : top + block_.width,
               *entering = direction > 0 ? top + block_.width : top;
    Swap* next = swaps_.data();
    Index unchanged[QuantityBatch::kCapacity], *next_unchanged = unchanged;
    for (Index col = first + direction; col != last + direction; col += direction) {
      const Swap* before = next;
      for (Index at = col - (direction > 0), end = at + height; at < end; at += stride) {
        const bool differs = leaving[at] != entering[at];
        *next = {static_cast<std::int32_t>(at), static_cast<std::int32_t>(col)};
        next += differs;
      }
      *next_unchanged = col;
      next_unchanged += next == before;
    }
    apply({{swaps_.data(), next}, leaving, entering}, totals);
    for (const Index col : std::span(unchanged, next_unchanged)) {
      const auto repeat = [&](auto*... total) { ((total[col] = total[col - direction]), ...); };
      if (requested_.joint) repeat(totals.joint, totals.max_count);
      if (requested_.others) repeat(totals.sum_logs, totals.difference_logs, totals.level_logs);
    }

    if (++row_ == block_.rows())
      for (Index at = 0; at < height; at += stride)
        replace_row(top + at + last, no_pairs_.data(), kScratchSlot, totals);
  }

 private:
  static constexpr Index kScratchSlot = QuantityBatch::kCapacity;

  // One pair replaces another, on the way to the window at `col`. `at` is the index of both.
  struct Swap {
    std::int32_t at, col;
  };
  struct Swaps {
    std::span<const Swap> list;
    const Code *leaving, *entering;
  };
  struct RunningSums {
    JointTerm joint;
    double sum_logs, difference_logs, level_logs;
    Index max_off_diagonal, max_on_diagonal;
  };

  void replace_row(const Code* leaving, const Code* entering, Index col, Totals& totals) {
    for (std::int32_t at = 0; at < block_.width; ++at) swaps_[at] = {at, static_cast<std::int32_t>(col)};
    apply({std::span(swaps_).first(block_.width), leaving, entering}, totals);
  }

  void apply(Swaps swaps, Totals& totals) {
    if (!requested_.joint) return apply<false, false, true>(swaps, totals);
    if (requested_.others)
      return maximum_ ? apply<true, true, true>(swaps, totals) : apply<true, false, true>(swaps, totals);
    maximum_ ? apply<true, true, false>(swaps, totals) : apply<true, false, false>(swaps, totals);
  }

  template <bool kJoint, bool kMaximum, bool kOthers>
  void apply(Swaps swaps, Totals& totals) {
    const PairCodes pairs = pairs_;
    const double* log_steps = terms_.log_steps.data();
    const JointTerm* joint_steps = terms_.joint_steps.data();
    Code *joint = joint_.data(), *others = others_.data(), *at_or_above = at_or_above_.data();
    const Code* diagonal_at_or_above = at_or_above + terms_.diagonal;
    RunningSums sums = sums_;
    const auto change = [&](Code code, auto adding) {
      const auto step = [=](Code& bin) { return adding ? ++bin : bin--; };
      const auto add = [=](auto& total, auto term) { total = adding ? total + term : total - term; };
      if (code == pairs.none) return;
      if (kJoint) {
        const Code index = step(joint[code]);
        add(sums.joint, joint_steps[index]);
        if (kMaximum) step(at_or_above[index]);
      }
      if (kOthers) {
        const Index low = pairs.low(code), difference = pairs.difference(code), high = low + difference;
        add(sums.sum_logs, log_steps[step(others[2 * (low + high)])]);
        add(sums.difference_logs, log_steps[step(others[4 * difference + 1])]);
        const double of_low = log_steps[step(others[4 * low + 3])];
        add(sums.level_logs, of_low + log_steps[step(others[4 * high + 3])]);
      }
    };
    // A swap moves a highest count by one at most.
    const auto update_max = [](Index& max_count, const Code* cells) {
      return max_count += (cells[max_count + 1] != 0) - (cells[max_count] == 0);
    };
    for (const auto [at, col] : swaps.list) {
      change(swaps.leaving[at], std::false_type{});
      change(swaps.entering[at], std::true_type{});
      if (kJoint) totals.joint[col] = sums.joint;
      if (kMaximum)
        totals.max_count[col] =
            static_cast<std::int32_t>(std::max(update_max(sums.max_off_diagonal, at_or_above),
                                               2 * update_max(sums.max_on_diagonal, diagonal_at_or_above)));
      if (kOthers) {
        totals.sum_logs[col] = sums.sum_logs;
        totals.difference_logs[col] = sums.difference_logs;
        totals.level_logs[col] = sums.level_logs;
      }
    }
    sums_ = sums;
  }

  const PairCodes pairs_;
  const CountTerms& terms_;
  const bool maximum_;
  ZeroedBuffer<Code> joint_;  // Indices of CountTerms::joint.
  std::vector<Code> others_;  // The bins of the sum, the difference and the level, interleaved.
  std::vector<Code> no_pairs_;
  std::vector<Code> at_or_above_;  // How many joint bins are at or above each index.
  std::vector<Swap> swaps_;
  RunningSums sums_{};
  WindowPairs block_;
  HistogramSelection requested_{};
  Index row_ = 0;
};

}  // namespace mammocad
