#include "kernels/filters/deconvolve.hpp"

#include <limits>
#include <numbers>
#include <vector>

#include "core/threads.hpp"
#include "kernels/common/row_vectors.hpp"

namespace mammocad {
namespace {

template <class R>
using Complexes = Batch<std::complex<R>>;

template <class R>
XSIMD_INLINE Complexes<R> load_complexes(const std::complex<R>* from, Index count) {
  if (count >= lanes<R>) return Complexes<R>::load_unaligned(from);
  std::complex<R> padded[lanes<R>];
  std::copy_n(from, count, padded);
  return Complexes<R>::load_unaligned(padded);
}

// A table of exp(iπ k / n).
template <class R>
class TwiddleTable {
 public:
  explicit TwiddleTable(Index n) : values_(2 * n) {
    for (Index k = 0; 2 * k <= n; ++k) {
      values_[k] = std::complex<R>(std::polar(1.0, std::numbers::pi * k / n));
      values_[n - k] = -std::conj(values_[k]);
    }
    for (Index k = 0; k < n; ++k) values_[n + k] = -values_[k];
  }

  std::complex<R> operator()(Index k) const {
    k %= std::ssize(values_);
    return values_[k < 0 ? k + std::ssize(values_) : k];
  }

 private:
  std::vector<std::complex<R>> values_;
};

// Each frequency (k, l) of the samples represents four of the period: (k + aN, l + bM), for a and b of 0 and
// 1.
template <class R>
class Restorer {
 public:
  using Aliases = std::array<std::array<Complexes<R>, 2>, 2>;

  Restorer(const Deconvolution<R>& problem, Index first_row, Index first_col)
      : problem_(problem),
        first_row_(first_row),
        first_col_(first_col),
        vertical_(problem.spectrum.rows),
        summed_rows_(problem.blur.rows == 2 * problem.spectrum.rows ? 0 : problem.blur.rows) {
    const TwiddleTable<R> horizontal(problem.cols);
    const Index width = problem.spectrum.cols;
    columns_.reserve(ceil_div(width, lanes<R>) * (2 + 2 * summed_rows_));
    for (Index l = 0; l < width; l += lanes<R>) {
      for (const Index step : {Index{1}, first_col}) {
        std::complex<R> twiddles[lanes<R>];
        for (Index i = 0; i < lanes<R>; ++i) twiddles[i] = horizontal((l + i) * step);
        columns_.push_back(load_complexes(twiddles, lanes<R>));
      }
      for (Index i = 0; i < summed_rows_; ++i)
        for (const Index alias : {l, l + problem.cols})
          columns_.push_back(load_complexes(problem.blur.row(i) + alias, width - l));
    }
  }

  MAMMOCAD_FLATTEN void restore_rows(Index begin, Index end, View<std::complex<R>> out) const {
    const Index rows = problem_.spectrum.rows;
    std::vector<std::complex<R>> blur_twiddles(summed_rows_);
    for (Index k = begin; k < end; ++k) {
      for (Index i = 0; i < summed_rows_; ++i) blur_twiddles[i] = vertical_(-k * i);
      const Complexes<R> twiddle(vertical_(k)), shift(vertical_(k * first_row_) * R{0.25});
      const std::complex<R>*current = problem_.spectrum.row(k),
            *opposite = problem_.spectrum.row((rows - k) % rows);
      const Complexes<R>* column = columns_.data();
      for_each_vector<R>(problem_.spectrum.cols, [&](Index l, auto count) {
        const Aliases blur = summed_rows_ ? sum_blur(blur_twiddles, column + 2) : load_blur(k, l, count);
        const auto even = load_complexes(current + l, count),
                   odd = twiddle * load_complexes(opposite + l, count);
        const auto restored = restore(even, odd, twiddle * column[0], blur) * (shift * column[1]);
        std::complex<R> temporary[lanes<R>];
        restored.store_unaligned(count == lanes<R> ? out.row(k) + l : temporary);
        if (count < lanes<R>) std::copy_n(temporary, Index{count}, out.row(k) + l);
        column += 2 + 2 * summed_rows_;
      });
    }
  }

 private:
  XSIMD_INLINE Aliases load_blur(Index k, Index l, Index count) const {
    Aliases blur;
    for (int a = 0; a < 2; ++a)
      for (int b = 0; b < 2; ++b)
        blur[a][b] =
            load_complexes(problem_.blur.row(k + a * problem_.spectrum.rows) + l + b * problem_.cols, count);
    return blur;
  }

  // Adding N to a frequency negates the terms of the kernel's odd rows.
  XSIMD_INLINE static Aliases sum_blur(const std::vector<std::complex<R>>& twiddles,
                                       const Complexes<R>* rows) {
    const Complexes<R> zero(std::complex<R>{});
    std::array even{zero, zero}, odd{zero, zero};
    const auto add = [&](std::array<Complexes<R>, 2>& sums, std::size_t i) {
      const Batch<R> c(twiddles[i].real()), s(twiddles[i].imag());
      for (int b = 0; b < 2; ++b) {
        const Batch<R> real = rows[2 * i + b].real(), imag = rows[2 * i + b].imag();
        sums[b] = {xsimd::fnma(s, imag, xsimd::fma(c, real, sums[b].real())),
                   xsimd::fma(s, real, xsimd::fma(c, imag, sums[b].imag()))};
      }
    };
    for (std::size_t i = 0; i < twiddles.size(); i += 2) {
      add(even, i);
      if (i + 1 < twiddles.size()) add(odd, i + 1);
    }
    return {{{even[0] + odd[0], even[1] + odd[1]}, {even[0] - odd[0], even[1] - odd[1]}}};
  }

  // `even` and `odd` are the contributions of the period's even and odd rows, in its even columns. Those of
  // its odd columns are their conjugates times `twiddle`.
  XSIMD_INLINE Complexes<R> restore(Complexes<R> even, Complexes<R> odd, Complexes<R> twiddle,
                                    const Aliases& blur) const {
    Complexes<R> sum(std::complex<R>{});
    for (int a = 0; a < 2; ++a) {
      const auto half = a ? even - odd : even + odd, other_half = twiddle * xsimd::conj(half);
      for (int b = 0; b < 2; ++b) {
        const Batch<R> power = xsimd::norm(blur[a][b]);
        const R sign = (a * first_row_ + b * first_col_) % 2 ? -1 : 1;
        const auto gain =
            xsimd::select(power < problem_.cutoff * problem_.cutoff, Batch<R>(0),
                          sign / xsimd::max(power + problem_.noise, Batch<R>(std::numeric_limits<R>::min())));
        sum += (a == b ? half + other_half : half - other_half) *
               Complexes<R>(blur[a][b].real() * gain, -blur[a][b].imag() * gain);
      }
    }
    return sum;
  }

  Deconvolution<R> problem_;
  Index first_row_, first_col_;
  TwiddleTable<R> vertical_;
  Index summed_rows_;
  // For each vector of columns: its twiddle factor, its shift, then both aliases of each row of the blur.
  std::vector<Complexes<R>> columns_;
};

}  // namespace

template <class R>
void restore_spectrum(const Deconvolution<R>& problem, Index first_row, Index first_col,
                      View<std::complex<R>> out) {
  const Restorer<R> restorer(problem, first_row, first_col);
  parallel_for(out.rows, 30.0 * ceil_div(out.cols, lanes<R>),
               [&](Index begin, Index end) { restorer.restore_rows(begin, end, out); });
}

template void restore_spectrum(const Deconvolution<float>&, Index, Index, View<std::complex<float>>);
template void restore_spectrum(const Deconvolution<double>&, Index, Index, View<std::complex<double>>);

}  // namespace mammocad
