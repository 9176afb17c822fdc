#include <complex>
#include <concepts>

#include "core/threads.hpp"
#include "kernels/common/row_cache.hpp"
#include "kernels/common/streaming.hpp"
#include "kernels/filters/filters.hpp"
#include "kernels/filters/resize_axis.hpp"

namespace mammocad {
namespace {

// Output row y of vertical downsampling, from two input rows at a time.
template <class T, class R>
void average_rows(const AxisWeights<R>& axis, Index y, View<const T> image, R* __restrict to) {
  const R* weights = &axis.weights[y * axis.taps];
  for (Index t = 0, cols = image.cols; t < axis.taps; t += 2) {
    const Index next = std::min(t + 1, axis.taps - 1);
    const R a = weights[t], b = next > t ? weights[next] : 0;
    const T *upper = image.row(axis.first[y] + t), *lower = image.row(axis.first[y] + next);
    if (t == 0)
      for (Index x = 0; x < cols; ++x) to[x] = a * static_cast<R>(upper[x]) + b * static_cast<R>(lower[x]);
    else if (a != 0)
      for (Index x = 0; x < cols; ++x) to[x] += a * static_cast<R>(upper[x]) + b * static_cast<R>(lower[x]);
  }
}

// Horizontal resampling is the slower step, so `downsample` and `upsample` each do it where there are fewer
// rows.
template <class T, class R>
void downsample(View<const T> image, View<R> out) {
  const AxisWeights<R> vertical(image.rows, out.rows);
  const RowResizer<R> horizontal(image.cols, out.cols);
  parallel_for(out.rows, 0.04 * vertical.taps * image.cols + 0.3 * out.cols, [&](Index begin, Index end) {
    const PaddedRow<R> row(image.cols, 1);
    for (Index y = begin; y < end; ++y) {
      average_rows(vertical, y, image, row.data());
      if constexpr (std::is_floating_point_v<T>) require_finite(row.data(), image.cols);
      horizontal(row.data(), out.row(y));
    }
  });
}

template <class T, class R>
void upsample(View<const T> image, View<R> out) {
  const AxisWeights<R> vertical(image.rows, out.rows);
  const RowResizer<R> horizontal(image.cols, out.cols);
  const bool streamed = image.size() * sizeof(T) + out.size() * sizeof(R) >= kMinStreamedBytes;
  parallel_for(out.rows, 0.15 * out.cols, [&](Index begin, Index end) {
    const Index source_pitch = row_pitch<R>(image.cols + lanes<R>), pitch = row_pitch<R>(out.cols);
    const Buffer<R> memory(2 * source_pitch + 3 * pitch, 0);
    R *source = memory.data(), *next_source = source + source_pitch;
    R *upper = next_source + source_pitch, *lower = upper + pitch, *scratch = lower + pitch;
    // Rows are copied a step early: unaligned loads would must wait for stores that were just made.
    Index row = vertical.first[begin];
    copy_finite(image.row(row), image.cols, next_source);
    const auto read_next = [&] {
      std::swap(source, next_source);
      row = std::min(row + 1, image.rows - 1);
      copy_finite(image.row(row), image.cols, next_source);
      return source;
    };
    // An output row lies between two input rows, which move down by one at most.
    horizontal(read_next(), lower);
    for (Index y = begin; y < end; ++y) {
      const bool advanced = y == begin || vertical.first[y] != vertical.first[y - 1];
      if (advanced) std::swap(upper, lower);
      const R fraction = vertical.taps > 1 ? vertical.weights[2 * y + 1] : 0;
      R* to = streamed ? scratch : out.row(y);
      const auto blend = [=, ahead = streamed ? 0 : out.stride](Index x, auto count, Batch<R> below) {
        prefetch(to, x + ahead);
        const auto above = load(upper + x);  // As a step from one row, a flat patch stays exactly flat.
        store_first(to + x, xsimd::fma(below - above, Batch<R>(fraction), above), count);
      };
      if (advanced)
        horizontal(read_next(), lower, blend);
      else
        for_each_vector<R>(out.cols, [=](Index x, auto count) { blend(x, count, load(lower + x)); });
      if (streamed) stream(to, out.cols, out.row(y));
    }
    if (streamed) finish_streaming();
  });
}

// The commonest case needs no tables, and no row in between. `out` is at least a vector wide.
template <std::integral T>
void halve_rows(View<const T> image, Index begin, Index end, View<float> out) {
  for (Index y = begin; y < end; ++y) {
    const T* __restrict upper = image.row(2 * y);
    const T* __restrict lower = image.row(2 * y + 1);
    float* __restrict to = out.row(y);
    for (Index x = 0; x < out.cols; ++x)
      to[x] = 0.25f * static_cast<float>(upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]);
  }
}

template <std::floating_point R>
void halve_rows(View<const R> image, Index begin, Index end, View<R> out) {
  const Batch<R> quarter(R{0.25});
  Batch<R> nonfinite(0);
  for (Index y = begin; y < end; ++y) {
    const R *upper = image.row(2 * y), *lower = image.row(2 * y + 1);
    R* to = out.row(y);
    for (Index start = 0; start < out.cols; start += lanes<R>) {
      const Index x = std::min(start, out.cols - lanes<R>);
      // Scaled first, so that only NaN or infinity can give a mean that is not finite.
      R columns[2 * lanes<R>];
      for (const Index i : {Index{0}, lanes<R>})
        store(columns + i, xsimd::fma(load(upper + 2 * x + i), quarter, load(lower + 2 * x + i) * quarter));
      // Loading them as complex numbers separates the even columns from the odd.
      const auto pairs =
          Batch<std::complex<R>>::load_unaligned(reinterpret_cast<const std::complex<R>*>(columns));
      const auto means = pairs.real() + pairs.imag();
      nonfinite = nonfinite | (means - means);
      store(to + x, means);
    }
  }
  if (!xsimd::all(nonfinite == R{0})) throw InputError(kNotFinite);
}

template <class T, class R>
void halve(View<const T> image, View<R> out) {
  parallel_for(out.rows, 0.15 * out.cols,
               [&](Index begin, Index end) { halve_rows(image, begin, end, out); });
}

}  // namespace

void resize(const Image& image, const Image& out) {
  dispatch(image, [&]<class T>(View<const T> pixels) {
    const auto result = out.as<Real<T>>();
    if (image.rows == 2 * out.rows && image.cols == 2 * out.cols && out.cols >= lanes<Real<T>>)
      return halve(pixels, result);
    if (out.rows > image.rows) return upsample(pixels, result);
    downsample(pixels, result);
  });
}

}  // namespace mammocad
