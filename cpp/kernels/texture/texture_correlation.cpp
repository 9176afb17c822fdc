// The maximal correlation coefficient is the second singular value of A[i][j] = p(i, j) / sqrt(px(i) py(j)).
// The first is 1, with the vector sqrt(py), so Lanczos' iteration on A'A away from that vector finds it.
#include "kernels/texture/texture_correlation.hpp"

#include <cmath>
#include <utility>

namespace mammocad {
namespace {

constexpr Index kLanes = lanes<double>;

// Here and below, `begin` and `end` are multiples of the vector width.
double dot(const double* a, const double* b, Index begin, Index end) {
  Batch<double> sum(0.0);
  for (Index i = begin; i < end; i += kLanes) sum = xsimd::fma(load(a + i), load(b + i), sum);
  return xsimd::reduce_add(sum);
}

void add_multiple(double* to, const double* from, Batch<double> factor, Index begin, Index end) {
  for (Index i = begin; i < end; i += kLanes) store(to + i, xsimd::fma(load(from + i), factor, load(to + i)));
}

// The top eigenvalue of a symmetric tridiagonal matrix, by Laguerre's method, which converges from above.
double find_max_eigenvalue(const std::vector<double>& diagonal, const std::vector<double>& before) {
  struct Polynomial {
    double value, slope, curvature;
  };
  const auto n = static_cast<double>(diagonal.size());
  double x = *std::max_element(diagonal.begin(), diagonal.end()) +
             2 * *std::max_element(before.begin(), before.end());
  for (int iteration = 0; iteration < 100; ++iteration) {
    // The characteristic polynomials of the leading blocks, each time divided by the latest value.
    Polynomial older{0, 0, 0}, last{1, 0, 0};
    for (std::size_t i = 0; i < diagonal.size(); ++i) {
      const double a = x - diagonal[i], b = before[i] * before[i], value = a - b * older.value;
      if (!(value > 0)) return x;
      const double scale = 1 / value;
      const Polynomial next{1, (a * last.slope + 1 - b * older.slope) * scale,
                            (a * last.curvature + 2 * last.slope - b * older.curvature) * scale};
      older = {scale, last.slope * scale, last.curvature * scale};
      last = next;
    }
    const double spread = (n - 1) * ((n - 1) * last.slope * last.slope - n * last.curvature);
    const double step = n / (last.slope + std::sqrt(std::max(spread, 0.0)));
    if (!(step > 1e-14 * x)) break;
    x -= step;
  }
  return x;
}

}  // namespace

View<double> MaximalCorrelation::start(Index rows, Index cols) {
  const Index stride = round_up(cols, kLanes);
  cells_.assign(round_up(rows, kBand) * stride, 0);
  return matrix_ = {cells_.data(), rows, cols, stride};
}

// Turns the counts into A, and starts the basis with sqrt(py).
void MaximalCorrelation::normalise() {
  const auto [data, rows, cols, stride] = matrix_;
  basis_.assign(2 * stride, 0);
  // The factors are first ones, then 1 / sqrt(py).
  double *first_vector = basis_.data(), *factors = first_vector + stride;
  std::fill_n(factors, cols, 1);
  extents_.assign(ceil_div(rows, kBand), {stride, 0});
  for (Index i = 0; i < rows; ++i) {
    double* row = matrix_.row(i);
    auto& [begin, end] = extents_[i / kBand];
    Index first = 0, last = stride;
    while (first < begin && xsimd::all(load(row + first) == 0.0)) first += kLanes;
    while (last > end && xsimd::all(load(row + last - kLanes) == 0.0)) last -= kLanes;
    begin = first, end = last;
    add_multiple(first_vector, row, 1.0, begin, end);
    const double scale = 1 / std::sqrt(dot(row, factors, begin, end));
    for (Index j = begin; j < end; j += kLanes) store(row + j, load(row + j) * scale);
  }
  const double total = dot(first_vector, factors, 0, stride);
  for (Index j = 0; j < cols; ++j) factors[j] = 1 / std::sqrt(first_vector[j]);
  for (Index i = 0; i < rows; ++i) {
    double* row = matrix_.row(i);
    const auto [begin, end] = extents_[i / kBand];
    for (Index j = begin; j < end; j += kLanes) store(row + j, load(row + j) * load(factors + j));
  }
  for (Index j = 0; j < cols; ++j) first_vector[j] = std::sqrt(first_vector[j] / total);
}

// Adds the contribution of some bands to A'A · vector.
void MaximalCorrelation::add_products(const double* vector, Index first_band, Index end_band,
                                      double* product) const {
  const Index stride = matrix_.stride;
  for (Index band = first_band; band < end_band; ++band) {
    const double* rows = matrix_.row(band * kBand);
    const auto [begin, end] = extents_[band];
    Batch<double> dots[kBand] = {};
    for (Index j = begin; j < end; j += kLanes)
      for (Index i = 0; i < kBand; ++i)
        dots[i] = xsimd::fma(load(rows + i * stride + j), load(vector + j), dots[i]);
    for (auto& sum : dots) sum = xsimd::reduce_add(sum);
    for (Index j = begin; j < end; j += kLanes) {
      auto sum = load(product + j);
      for (Index i = 0; i < kBand; ++i) sum = xsimd::fma(load(rows + i * stride + j), dots[i], sum);
      store(product + j, sum);
    }
  }
}

// `product` starts as zeros.
void MaximalCorrelation::multiply(const double* vector, double* product) const {
  const Index bands = std::ssize(extents_), stride = matrix_.stride;
  if (matrix_.rows <= kMaxSerialLevels / 2) return add_products(vector, 0, bands, product);
  check_interrupt();
  const auto sums =
      parallel_sum(bands, 32, stride, 0.2 * kBand * stride,
                   [&](Index begin, Index end, double* part) { add_products(vector, begin, end, part); });
  std::copy(sums.begin(), sums.end(), product);
}

double MaximalCorrelation::finish() {
  const auto [data, rows, cols, stride] = matrix_;
  if (std::min(rows, cols) < 2) return 1;
  normalise();

  // In tissue the singular vector is close to a ramp; the irregular term adds a component of every other
  // vector.
  for (Index j = 0; j < cols; ++j) basis_[stride + j] = basis_[j] * j + 1e-3 / (1.618 + j * 7919 % 101);
  diagonal_.clear();
  off_diagonal_.clear();
  double eigenvalue = 0;
  for (Index step = 1; step < cols; ++step) {
    basis_.resize((step + 2) * stride);
    double *vector = &basis_[step * stride], *product = vector + stride;
    const double before = dot(vector, vector, 0, stride);
    // The two latest vectors have the largest components and are subtracted first, so that the others remove
    // their rounding error.
    for (Index k = step - 1; k >= 0; --k) {
      const double* earlier = &basis_[k * stride];
      add_multiple(vector, earlier, -dot(vector, earlier, 0, stride), 0, stride);
    }
    const double squared = dot(vector, vector, 0, stride), length = std::sqrt(squared);
    if (step > 1 && squared <= 1e-16 * before + 1e-30) break;
    for (Index j = 0; j < stride; j += kLanes) store(vector + j, load(vector + j) / length);
    multiply(vector, product);
    off_diagonal_.push_back(step > 1 ? length : 0);
    diagonal_.push_back(dot(product, vector, 0, stride));
    if (step < 12 || step % 4) continue;
    const double previous = std::exchange(eigenvalue, find_max_eigenvalue(diagonal_, off_diagonal_));
    if (eigenvalue - previous <= 1e-12 * eigenvalue) break;
  }
  return std::sqrt(std::clamp(find_max_eigenvalue(diagonal_, off_diagonal_), 0.0, 1.0));
}

}  // namespace mammocad
