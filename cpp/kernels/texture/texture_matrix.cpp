// The features of matrices that are provided as dense arrays, and need not be symmetric.
#include <functional>
#include <numeric>

#include "kernels/texture/texture_correlation.hpp"
#include "kernels/texture/texture_features.hpp"

namespace mammocad {
namespace {

using enum Feature;

// One of a dense matrix's histograms.
struct Histogram : std::vector<double> {
  using std::vector<double>::vector;

  double mode() const { return static_cast<double>(std::max_element(begin(), end()) - begin()); }

  Powers<> powers(double origin) const {
    Powers<> sums;
    for (std::size_t bin = 0; bin < size(); ++bin) sums.add(bin - origin, (*this)[bin]);
    return sums;
  }

  double entropy() const {
    const double total = std::accumulate(begin(), end(), 0.0);
    return std::accumulate(begin(), end(), 0.0,
                           [=](double sum, double count) { return sum - count_log(count / total); });
  }
};

template <class T>
void compute_dense(const T* matrix, Index levels, const Requirements& needs, QuantityBatch& batch,
                   Index slot) {
  Histogram rows(levels), columns(levels), sums(2 * levels - 1), differences(2 * levels - 1);
  std::vector<double> counts(round_up(levels, lanes<double>));
  Batch<double> squares(0.0), max_value(0.0), min_value(0.0);
  double logs = 0;
  for (Index i = 0; i < levels; ++i) {
    const T* row = matrix + i * levels;
    Index begin = 0, end = levels;
    while (begin < end && row[begin] == 0) ++begin;
    while (begin < end && row[end - 1] == 0) --end;
    std::fill(counts.begin(), counts.end(), 0);
    for (Index j = begin; j < end; ++j) counts[j] = row[j];
    for (double* bins : {columns.data(), &sums[i], &differences[levels - 1 - i]})
      for (Index j = begin; j < end; ++j) bins[j] += counts[j];
    Batch<double> row_total(0.0);
    for (Index j = begin - begin % lanes<double>; j < end; j += lanes<double>) {
      const auto values = load(&counts[j]);
      row_total += values;
      squares += values * values;
      max_value = xsimd::max(max_value, values);
      min_value = xsimd::min(min_value, values);
    }
    rows[i] = xsimd::reduce_add(row_total);
    if (needs(joint_entropy))
      logs += std::transform_reduce(row + begin, row + end, 0.0, std::plus{},
                                    [](T count) { return count_log(count); });
  }
  const double total = std::accumulate(rows.begin(), rows.end(), 0.0);
  if (!std::isfinite(total) || xsimd::any(min_value < 0.0))
    throw InputError("a GLCM must contain finite, non-negative counts");
  if (total == 0) throw InputError("a GLCM is empty: the image or mask has no pair of pixels at that offset");

  batch[joint_maximum][slot] = xsimd::reduce_max(max_value) / total;
  batch[angular_second_moment][slot] = xsimd::reduce_add(squares) / total / total;
  batch[joint_entropy][slot] = (count_log(total) - logs) / total;
  batch.set_sums(slot, sums.powers(sums.mode()), sums.mode(), 1 / total);
  const Moments of_rows(rows.powers(rows.mode()), 1 / total);
  batch[joint_average][slot] = rows.mode() + of_rows.mean + 1;
  batch[joint_variance][slot] = of_rows.variance;
  batch.column_variance[slot] = Moments(columns.powers(columns.mode()), 1 / total).variance;

  Histogram distances(levels);
  for (Index bin = 0; bin < 2 * levels - 1; ++bin) distances[std::abs(bin - levels + 1)] += differences[bin];
  DifferenceSums by_difference;
  for (Index d = 0; d < levels; ++d)
    if (distances[d] > 0) by_difference.add({d, levels}, distances[d]);
  by_difference.write(batch, slot, total);

  if (needs(sum_entropy)) batch[sum_entropy][slot] = sums.entropy();
  if (needs(difference_entropy)) batch[difference_entropy][slot] = distances.entropy();
  if (needs.marginal_entropies()) {
    batch.row_entropy[slot] = rows.entropy();
    batch.column_entropy[slot] = columns.entropy();
  }
  if (needs(maximal_correlation_coefficient)) {
    const auto occupied = [](const Histogram& marginal) {
      std::vector<Index> result;
      for (Index level = 0; level < std::ssize(marginal); ++level)
        if (marginal[level] > 0) result.push_back(level);
      return result;
    };
    const auto row_levels = occupied(rows), column_levels = occupied(columns);
    MaximalCorrelation correlation;
    const auto compact = correlation.start(std::ssize(row_levels), std::ssize(column_levels));
    for (Index i = 0; i < compact.rows; ++i)
      for (Index j = 0; j < compact.cols; ++j)
        compact.row(i)[j] = matrix[row_levels[i] * levels + column_levels[j]];
    batch[maximal_correlation_coefficient][slot] = correlation.finish();
  }
}

template <class T>
void dense_features(const T* matrices, Index levels, Features features, View<double> out) {
  const Requirements needs(features);
  const double eigenvalue_cost =
      needs(maximal_correlation_coefficient) ? MaximalCorrelation::nanoseconds(levels) : 0;
  for_each_matrix(
      needs, levels, out.cols, 500 + eigenvalue_cost + levels * levels, [&](Index begin, Index end) {
        const auto batch = std::make_unique<QuantityBatch>();
        for (Index start = begin; start < end; start += QuantityBatch::kCapacity) {
          const Index count = std::min(QuantityBatch::kCapacity, end - start);
          for (Index slot = 0; slot < count; ++slot)
            compute_dense(matrices + (start + slot) * levels * levels, levels, needs, *batch, slot);
          batch->derive(needs, count, false);
          for (Index k = 0; k < out.rows; ++k) std::copy_n((*batch)[features[k]], count, out.row(k) + start);
        }
      });
}

}  // namespace

void matrix_features(const std::uint32_t* matrices, int levels, Features features, View<double> out) {
  dense_features(matrices, levels, features, out);
}

void matrix_features(const double* matrices, int levels, Features features, View<double> out) {
  dense_features(matrices, levels, features, out);
}

}  // namespace mammocad
