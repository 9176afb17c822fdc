#include "kernels/texture/texture_features.hpp"

#include <functional>

namespace mammocad {

using enum Feature;

const std::array<double, 4096> kCountLogs = [] {
  std::array<double, 4096> logs;
  for (std::size_t count = 0; count < logs.size(); ++count)
    logs[count] = count_log(static_cast<double>(count));
  return logs;
}();

Requirements::Requirements(Features features) {
  for (const Feature feature : features) bits_ |= bit(feature);
  const auto& any = *this;
  if (any(correlation, autocorrelation)) bits_ |= bit(joint_variance);
  if (any(autocorrelation)) bits_ |= bit(joint_average);
  if (any(joint_variance, difference_variance)) bits_ |= bit(contrast);
  if (any(joint_variance, cluster_tendency, cluster_shade, cluster_prominence)) bits_ |= bit(sum_variance);
  if (any(joint_average, sum_variance)) bits_ |= bit(sum_average);
  if (any(difference_variance)) bits_ |= bit(difference_average);
  if (marginal_entropies()) bits_ |= bit(joint_entropy);
}

void QuantityBatch::derive(const Requirements& needs, Index count, bool symmetric) {
  using Vector = Batch<double>;
  const Vector zero(0.0), one(1.0);
  // Sets a feature, if it is needed, to formula(a vector of each column).
  const auto set = [&](Feature feature, auto formula, const auto*... columns) {
    double* values = (*this)[feature];
    if (needs(feature))
      for (Index i = 0; i < count; i += lanes<double>) store(values + i, formula(load(columns + i)...));
  };
  QuantityBatch& of = *this;
  if (symmetric) {
    set(joint_average, [](Vector sum) { return 0.5 * sum; }, of[sum_average]);
    set(
        joint_variance, [](Vector sum, Vector difference) { return 0.25 * (sum + difference); },
        of[sum_variance], of[contrast]);
  }
  const double* other_variance = symmetric ? of[joint_variance] : column_variance;
  const double* other_entropy = symmetric ? row_entropy : column_entropy;

  const auto variance = [=](Vector square, Vector mean) { return xsimd::max(square - mean * mean, zero); };
  const auto covariance = [](Vector sum, Vector rows, Vector columns) {
    return 0.5 * (sum - rows - columns);
  };
  const auto pearson = [=](Vector sum, Vector rows, Vector columns) {
    const Vector spread = symmetric ? rows : xsimd::sqrt(rows * columns);
    return xsimd::select(spread > zero, xsimd::clip(covariance(sum, rows, columns) / spread, -one, one), one);
  };
  const auto mean_product = [=](Vector sum, Vector rows, Vector columns, Vector row_mean, Vector sum_mean) {
    return covariance(sum, rows, columns) + row_mean * (sum_mean - row_mean);
  };
  const auto information = [=](Vector joint, Vector rows, Vector columns) {
    return xsimd::max(rows + columns - joint, zero);
  };
  const auto first_measure = [=](Vector joint, Vector rows, Vector columns) {
    const Vector max_value = xsimd::max(rows, columns);
    return xsimd::select(max_value > zero, (zero - information(joint, rows, columns)) / max_value, zero);
  };
  set(cluster_tendency, std::identity{}, of[sum_variance]);
  set(difference_variance, variance, of[contrast], of[difference_average]);
  set(correlation, pearson, of[sum_variance], of[joint_variance], other_variance);
  set(autocorrelation, mean_product, of[sum_variance], of[joint_variance], other_variance, of[joint_average],
      of[sum_average]);
  set(information_correlation_1, first_measure, of[joint_entropy], row_entropy, other_entropy);
  // In steps, because the processor overlaps the iterations of a short loop better.
  const double* intermediate = of[information_correlation_2];
  set(information_correlation_2, information, of[joint_entropy], row_entropy, other_entropy);
  set(information_correlation_2, [](Vector bits) { return xsimd::exp(-2.0 * bits); }, intermediate);
  set(information_correlation_2, [=](Vector power) { return xsimd::sqrt(one - power); }, intermediate);
}

}  // namespace mammocad
