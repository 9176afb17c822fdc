#include <array>
#include <cmath>

#include "core/threads.hpp"
#include "kernels/common/row_cache.hpp"
#include "kernels/common/row_vectors.hpp"
#include "kernels/filters/filters.hpp"

namespace mammocad {
namespace {

// The weights at offsets 0..radius, truncated at 4 sigma.
template <class R>
std::vector<R> make_half_kernel(double sigma) {
  std::vector<double> weights(static_cast<std::size_t>(4 * sigma + 0.5) + 1, 1);
  double total = 1;
  for (Index i = 1; i < std::ssize(weights); ++i)
    total += 2 * (weights[i] = std::exp(-0.5 * std::pow(i / sigma, 2)));
  std::vector<R> normalised(weights.size());
  std::transform(weights.begin(), weights.end(), normalised.begin(),
                 [&](double w) { return static_cast<R>(w / total); });
  return normalised;
}

// Outputs that are computed together. Each takes three registers.
constexpr int kUnroll = lanes<float> == 16 ? 8 : 4;

// A sigma of about 1 is the commonest, and has specialised loops.
constexpr Index kCommonRadius = 4;

// Adds weights[m * step] * (before(v - m) + after(v + m)) to sums[v], for each m below `count`. Neighbouring
// outputs share all their inputs but one, so these are rotated through registers.
template <class R, class Before, class After>
XSIMD_INLINE void add_taps(Batch<R> (&sums)[kUnroll], const R* weights, Index step, Index count,
                           Before before, After after) {
  Batch<R> befores[kUnroll], afters[kUnroll];
  unrolled<kUnroll>([&](auto v) { befores[v] = before(v), afters[v] = after(v); });
  for (Index m = 1;; ++m, weights += step) {
    const Batch<R> weight(*weights);
    unrolled<kUnroll>([&](auto v) { sums[v] = xsimd::fma(befores[v] + afters[v], weight, sums[v]); });
    if (m == count) return;
    unrolled<kUnroll - 1>(
        [&](auto v) { befores[kUnroll - 1 - v] = befores[kUnroll - 2 - v], afters[v] = afters[v + 1]; });
    befores[0] = before(-m), afters[kUnroll - 1] = after(kUnroll - 1 + m);
  }
}

// Blurs rows[0] to rows[kUnroll - 1] vertically. `rows` extends `radius` entries further in each direction.
template <class T, class R, class Radius>
MAMMOCAD_FLATTEN void blur_vertical(const R* __restrict weights, Radius radius, const T* const* rows,
                                    Index cols, std::array<R*, kUnroll> out) {
  for (Index x = 0; x < cols; x += lanes<R>) {
    const auto pixels = [=](Index row) { return load_as<R>(rows[row] + x); };
    Batch<R> sums[kUnroll];
    unrolled<kUnroll>([&](auto v) { sums[v] = pixels(v) * weights[0]; });
    if (radius)
      add_taps(
          sums, weights + 1, 1, radius, [=](Index v) { return pixels(v - 1); },
          [=](Index v) { return pixels(v + 1); });
    unrolled<kUnroll>([&](auto v) { store(out[v] + x, sums[v]); });
  }
}

// Reads `row` up to a multiple of kUnroll vectors. Taps a vector apart share their inputs.
template <class R>
MAMMOCAD_FLATTEN void blur_horizontal(const std::vector<R>& kernel, const R* row, Index cols, R* out) {
  const R* weights = kernel.data();
  const Index radius = std::ssize(kernel) - 1;
  for (Index x = 0; x < cols; x += kUnroll * lanes<R>) {
    const auto from = [=](Index col) {
      return [first = row + x + col](Index v) { return load(first + v * lanes<R>); };
    };
    Batch<R> sums[kUnroll];
    unrolled<kUnroll>([&](auto v) { sums[v] = from(0)(v) * weights[0]; });
    for (Index i = 1; i <= std::min(radius, lanes<R>); ++i)
      add_taps(sums, weights + i, lanes<R>, (radius - i) / lanes<R> + 1, from(-i), from(i));
    if (x + kUnroll * lanes<R> <= cols) {
      unrolled<kUnroll>([&](auto v) { store(out + x + v * lanes<R>, sums[v]); });
    } else {
      R last[kUnroll * lanes<R>];
      unrolled<kUnroll>([&](auto v) { store(last + v * lanes<R>, sums[v]); });
      std::copy_n(last, cols - x, out + x);
    }
  }
}

template <class R>
MAMMOCAD_FLATTEN void blur_horizontal_radius4(const std::vector<R>& kernel, const R* row, Index cols,
                                              R* out) {
  std::array<Batch<R>, kCommonRadius + 1> weights;
  std::copy(kernel.begin(), kernel.end(), weights.begin());
  for_each_vector<R>(cols, [=](Index x, auto count) {
    auto sum = load_shifted<0>(row + x) * weights[0];
    unrolled<kCommonRadius>([&](auto before) {
      constexpr int kTap = before + 1;
      sum = xsimd::fma(load_shifted<-kTap>(row + x) + load_shifted<kTap>(row + x), weights[kTap], sum);
    });
    store_first(out + x, sum, count);
  });
}

}  // namespace

void gaussian(const Image& image, double row_sigma, double col_sigma, const Image& out) {
  dispatch(image, [&]<class T>(View<const T> pixels) {
    using R = Real<T>;
    const auto vertical = make_half_kernel<R>(row_sigma), horizontal = make_half_kernel<R>(col_sigma);
    const Index radius = std::ssize(vertical) - 1, margin = std::ssize(horizontal) - 1, cols = pixels.cols;
    const auto blur_row = margin == kCommonRadius ? blur_horizontal_radius4<R> : blur_horizontal<R>;
    const auto blocks = [&](Index begin, Index end) {
      const Index left_padding = round_up(margin, lanes<R>),
                  pitch = row_pitch<R>(left_padding + round_up(cols, kUnroll * lanes<R>) + margin);
      const Buffer<R> memory(kUnroll * pitch, 0);
      std::array<R*, kUnroll> blurred;
      for (int v = 0; v < kUnroll; ++v) blurred[v] = memory.data() + v * pitch + left_padding;
      RowWindow<T> window(pixels, kUnroll + 2 * radius, 0);
      for (Index y = begin * kUnroll; y < end * kUnroll; y += kUnroll) {
        const T* const* rows = window.slide_to(y - radius) + radius;
        if (radius == kCommonRadius)
          blur_vertical(vertical.data(), std::integral_constant<Index, kCommonRadius>{}, rows, cols, blurred);
        else
          blur_vertical(vertical.data(), radius, rows, cols, blurred);
        for (R* row : blurred) reflect_margins(row, cols, margin);
        for (Index v = 0; v < std::min<Index>(kUnroll, pixels.rows - y); ++v)
          blur_row(horizontal, blurred[v], cols, out.as<R>().row(y + v));
      }
    };
    parallel_for(ceil_div(pixels.rows, kUnroll),
                 0.5 * (vertical.size() + horizontal.size() + 2) * kUnroll * cols / lanes<R>, blocks);
  });
}

}  // namespace mammocad
