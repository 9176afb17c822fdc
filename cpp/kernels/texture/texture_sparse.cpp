#include "kernels/texture/texture_sparse.hpp"

namespace mammocad {

using enum Feature;

SparseMatrix::SparseMatrix(int levels, Index max_pairs)
    : levels_(levels),
      pairs_(levels),
      counts_(Index{pairs_.none} + 1),
      cells_(std::min(max_pairs, levels_ * (levels + 1) / 2) + 1),
      sums_(2 * levels),
      differences_(levels),
      marginal_(levels) {
  for (Index difference = 0; difference < levels; ++difference) terms_.emplace_back(difference, levels);
  // A non-zero count keeps the code of excluded pairs out of `cells_`.
  counts_[pairs_.none] = 1;
}

void SparseMatrix::count_queued(Index queued) {
  Code *counts = counts_.data(), *next = &cells_[occupied_];
  // Repeated increments of one counter are slow, so codes are counted by comparison while they prove common,
  // as they are in tissue.
  Word remaining = low_bits(queued);
  counted_ += queued;
  for (int rare = 0; remaining && rare < 2;) {
    const Code code = queue_[std::countr_zero(remaining)];
    const Word same = remaining & gather_bits<Code>([&](Index i) { return load(queue_ + i) == code; });
    *next = code;
    next += std::exchange(counts[code], counts[code] + std::popcount(same)) == 0;
    rare += std::popcount(same) < 4;
    remaining ^= same;
  }
  // Listing the new cells in the loop that counts would make each load wait for the one before.
  Code codes[kWordBits], before[kWordBits];
  Index rest = 0;
  for (; remaining; remaining &= remaining - 1, ++rest)
    before[rest] = counts[codes[rest] = queue_[std::countr_zero(remaining)]]++;
  for (Index i = 0; i < rest; ++i) {
    *next = codes[i];
    next += before[i] == 0;
  }
  occupied_ = next - cells_.data();
}

double SparseMatrix::compute_correlation() {
  Code* rank = marginal_.data();
  Code occupied = 0;
  for (const Code code : cells())
    for (const Code level : {pairs_.low(code), pairs_.high(code)})
      if (!rank[level]) rank[level] = ++occupied;
  const auto matrix = correlation_.start(occupied, occupied);
  for (const Code code : cells()) {
    const Index i = rank[pairs_.low(code)] - 1, j = rank[pairs_.high(code)] - 1;
    matrix.row(i)[j] += counts_[code];
    matrix.row(j)[i] += counts_[code];
  }
  for (const Code code : cells()) rank[pairs_.low(code)] = rank[pairs_.high(code)] = 0;
  return correlation_.finish();
}

void SparseMatrix::flush_histograms(Code total, QuantityBatch& batch, Index slot) {
  const auto consume_log = [](Code& count) { return count_log(std::exchange(count, 0)); };
  Code *sums = sums_.data(), *differences = differences_.data(), *marginal = marginal_.data();
  double sum_logs = 0, difference_logs = 0, marginal_logs = 0;
  const PairCodes pairs = pairs_;
  if (levels_ < occupied_) {
    for (Index level = 0; level < levels_; ++level) {
      sum_logs += consume_log(sums[2 * level]) + consume_log(sums[2 * level + 1]);
      difference_logs += consume_log(differences[level]);
      marginal_logs += consume_log(marginal[level]);
    }
  } else {
    for (const Code code : cells()) {
      sum_logs += consume_log(sums[pairs.sum(code)]);
      difference_logs += consume_log(differences[pairs.difference(code)]);
      marginal_logs += consume_log(marginal[pairs.low(code)]) + consume_log(marginal[pairs.high(code)]);
    }
  }
  const double reciprocal = 1.0 / total;
  batch[sum_entropy][slot] = (count_log(total) - sum_logs) * reciprocal;
  batch[difference_entropy][slot] = (count_log(total) - difference_logs) * reciprocal;
  batch.row_entropy[slot] = (count_log(2 * total) - marginal_logs) * 0.5 * reciprocal;
}

void SparseMatrix::flush_correlation(QuantityBatch& batch, Index slot) {
  count_queued(std::exchange(queued_, 0));
  counts_[pairs_.none] = 1;
  batch[maximal_correlation_coefficient][slot] = compute_correlation();
  for (const Code code : cells()) counts_[code] = 0;
  occupied_ = counted_ = 0;
}

void SparseMatrix::flush(const Requirements& needs, QuantityBatch& batch, Index slot) {
  count_queued(std::exchange(queued_, 0));
  counts_[pairs_.none] = 1;
  batch.pairs[slot] = 0;
  if (!occupied_) return;
  if (needs(maximal_correlation_coefficient))
    batch[maximal_correlation_coefficient][slot] = compute_correlation();

  // A single loop computes everything, because each loop over the cells ends in a mispredicted branch.
  const bool joint = needs.joint_counts(), moments = needs(sum_average), histograms = needs.other_entropies();
  const PairCodes pairs = pairs_;
  const auto origin = static_cast<int>(pairs.sum(cells_[0]));
  Code *counts = counts_.data(), *sums = sums_.data(), *differences = differences_.data(),
       *marginal = marginal_.data();
  Code total = 0, max_value = 0, entries = 0;
  std::uint64_t squares = 0;
  // A call in the main loop would spill its sums from registers, so large counts come first.
  double logs = 0;
  if (counted_ >= std::ssize(kCountLogs))
    for (const Code code : cells())
      if (counts[code] >= kCountLogs.size()) logs += count_log(counts[code]);
  Powers<> powers;
  DifferenceSums by_difference;
  for (const Code code : cells()) {
    const Code count = std::exchange(counts[code], 0), difference = pairs.difference(code);
    total += count;
    by_difference.add(terms_[difference], count);
    if (moments) powers.add(static_cast<int>(pairs.sum(code)) - origin, count);
    if (joint) {
      // The symmetric matrix holds a count twice off the diagonal, and its double once on it.
      const Code entry = count << (difference == 0);
      max_value = std::max(max_value, entry);
      entries += entry;
      squares += std::uint64_t{entry} * count;
      logs += kCountLogs[count < kCountLogs.size() ? count : 0];
    }
    if (histograms) {
      sums[pairs.sum(code)] += count;
      differences[difference] += count;
      marginal[pairs.low(code)] += count;
      marginal[pairs.high(code)] += count;
    }
  }
  batch.pairs[slot] = total;
  by_difference.write(batch, slot, total);
  if (moments) batch.set_sums(slot, powers, origin, 1.0 / total);
  if (joint) {
    const Code off_diagonal = 2 * total - entries;
    batch[joint_maximum][slot] = max_value / (2.0 * total);
    batch[angular_second_moment][slot] = static_cast<double>(squares) / (2.0 * total * total);
    batch[joint_entropy][slot] = (count_log(total) - logs + off_diagonal) / total;
  }
  if (histograms) flush_histograms(total, batch, slot);
  occupied_ = counted_ = 0;
}

}  // namespace mammocad
