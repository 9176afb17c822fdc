// Powers and logarithms of a block's row.
#pragma once

#include <bit>
#include <numbers>

#include "kernels/common/blocks.hpp"

namespace mammocad {

// Highest power first: 1 + x p(x), where p interpolates (2^x - 1) / x at the Chebyshev nodes of -0.5..0.5.
template <class T>
constexpr auto exp2_polynomial() {
  if constexpr (sizeof(T) == 4)
    return std::array{0.00133813025f, 0.00966636852f, 0.0555038101f, 0.24022349f, 0.693147181f, 1.0f};
  else
    return std::array{1.0203121063391729e-07, 1.3255224878668817e-06,
                      1.525268684626772e-05,  0.00015403455852453838,
                      0.0013333558179043112,  0.009618129159402558,
                      0.055504108664760424,   0.2402265069581299,
                      0.6931471805599453,     1.0};
}

// 2^x + `addend`; the power is within 3e-7 for float and 4e-14 for double, and 0 where it would underflow. It
// takes half the instructions of xsimd's, which also handles overflow and NaN.
template <class T>
inline BlockRow<T> fast_exp2(const BlockRow<T>& x, const BlockRow<T>& addend = broadcast_row<T>(0)) {
  using Limits = std::numeric_limits<T>;
  using Bits = xsimd::as_unsigned_integer_t<T>;
  constexpr int kBias = Limits::max_exponent - 1, kMantissa = Limits::digits - 1;
  // Adding this rounds to an integer, and leaves its biased exponent in the lowest bits.
  constexpr T kRounder = static_cast<T>((Bits{3} << (kMantissa - 1)) + kBias);
  constexpr auto kPolynomial = exp2_polynomial<T>();

  BlockRow<T> sum;
  for (int v = 0; v < kVectors; ++v) {
    const auto bounded = xsimd::max(x[v], Batch<T>(-kBias));
    const auto rounded = bounded + kRounder, fraction = bounded - (rounded - kRounder);
    Batch<T> series(kPolynomial[0]);
    for (std::size_t i = 1; i < kPolynomial.size(); ++i)
      series = xsimd::fma(series, fraction, Batch<T>(kPolynomial[i]));
    sum[v] = xsimd::fma(series, xsimd::bitwise_cast<T>(xsimd::bitwise_cast<Bits>(rounded) << kMantissa),
                        addend[v]);
  }
  return sum;
}

// For x of 0 or more; several times faster than xsimd's, which converts between integers and doubles.
template <class T>
inline Batch<T> fast_log2(Batch<T> x) {
  using Limits = std::numeric_limits<T>;
  using Bits = xsimd::as_unsigned_integer_t<T>;
  constexpr int kMantissa = Limits::digits - 1, kTerms = sizeof(T) == 4 ? 4 : 9;
  constexpr auto kIntegerUnit =
      static_cast<T>(Bits{1} << kMantissa);  // Its last mantissa bit has the value 1.
  constexpr Bits kOne = std::bit_cast<Bits>(T(1)),
                 kRootHalf = std::bit_cast<Bits>(std::numbers::sqrt2_v<T> / 2);

  // x = 2^exponent y, with y within a factor of root 2 from 1.
  const auto bits = xsimd::bitwise_cast<Bits>(x), biased = (bits + (kOne - kRootHalf)) >> kMantissa;
  const auto exponent = xsimd::bitwise_cast<T>(biased + std::bit_cast<Bits>(kIntegerUnit)) -
                        (kIntegerUnit + (Limits::max_exponent - 1));
  const auto y = xsimd::bitwise_cast<T>(bits - (biased << kMantissa) + kOne);
  // ln y = 2 (s + s^3 / 3 + s^5 / 5 + ...)
  const auto s = (y - T(1)) / (y + T(1)), square = s * s;
  Batch<T> series(0);
  for (int i = 2 * kTerms - 1; i > 0; i -= 2)
    series = xsimd::fma(series, square, Batch<T>(2 * std::numbers::log2e_v<T> / static_cast<T>(i)));
  return xsimd::select(x == T(0), Batch<T>(-Limits::infinity()), xsimd::fma(series, s, exponent));
}

template <class T>
void raise_by_logarithm(T* row, double power) {
  BlockRow<T> exponent = load_row(row);
  for (auto& value : exponent)
    value =
        xsimd::min(fast_log2(value) * narrow<T>(power), Batch<T>(std::numeric_limits<T>::max_exponent - 2));
  store_row(row, fast_exp2(exponent));
}

// Values of 0 or more to a positive power, which may be known to be 1.
template <bool kIsOne, class T>
XSIMD_INLINE BlockRow<T> raise_to_power(const BlockRow<T>& row, double power) {
  if constexpr (kIsOne) return row;
  T values[kBlock<T>];
  store_row(values, row);
  if (power != 1) raise_by_logarithm(values, power);
  return load_row(values);
}

}  // namespace mammocad
