#include "kernels/masks/masks.hpp"

#include <atomic>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/simd.hpp"
#include "core/threads.hpp"
#include "kernels/filters/filters.hpp"
#include "kernels/regions/regions.hpp"

namespace mammocad {
namespace {

template <class R>
Image wrap_image(R* data, Index rows, Index cols) {
  return {data, rows, cols, cols, std::is_same_v<R, double> ? Dtype::float64 : Dtype::float32};
}

// Part of an image's rows.
template <class T>
Image slice_rows(const Image& image, View<const T> pixels, Index first, Index count) {
  return {const_cast<T*>(pixels.row(first)), count, image.cols, image.stride, image.dtype};
}

template <class R>
void threshold_downsampled(const Image& image, R level, View<std::uint8_t> out) {
  const Buffer<R> resized(out.size());
  resize(image, wrap_image(resized.data(), out.rows, out.cols));
  std::transform(resized.data(), resized.data() + out.size(), out.data,
                 [level](R value) { return value > level; });
}

template <class R>
void compare_blend(const R* upper, const R* lower, R fraction, R level, Index cols,
                   std::uint8_t* __restrict to) {
  for (Index x = 0; x < cols; ++x) to[x] = upper[x] + fraction * (lower[x] - upper[x]) > level;
}

// The image is resized horizontally one strip at a time, and the interpolated rows are compared without being
// stored.
template <class T>
void threshold_upsampled(const Image& image, Real<T> level, View<std::uint8_t> out) {
  using R = Real<T>;
  constexpr Index kStrip = 128;
  const Index rows = image.rows, pixel = 2 * out.rows;
  // A row's centre in the image, in integer multiples of 1 / pixel.
  const auto centre = [&](Index y) {
    return std::clamp((2 * y + 1) * rows - out.rows, Index{0}, (rows - 1) * pixel);
  };
  parallel_for(out.rows, (0.05 + 0.2 * rows / out.rows) * out.cols, [&](Index begin, Index end) {
    const Index cols = out.cols, last = std::min(centre(end - 1) / pixel + 1, rows - 1);
    const Buffer<R> strip(std::min(kStrip, rows) * cols);
    for (Index y = begin, first = 0, cached_rows = 0; y < end; ++y) {
      const Index above = centre(y) / pixel, below = std::min(above + 1, last);
      if (below >= first + cached_rows) {
        first = above, cached_rows = std::min(kStrip, last + 1 - first);
        resize(slice_rows(image, image.as<const T>(), first, cached_rows),
               wrap_image(strip.data(), cached_rows, cols));
      }
      const R fraction = static_cast<R>(centre(y) % pixel) / pixel;
      compare_blend(&strip[(above - first) * cols], &strip[(below - first) * cols], fraction, level, cols,
                    out.row(y));
    }
  });
}

bool any_nonzero(const std::uint8_t* values, Index count) {
  std::uint8_t seen = 0;
  for (Index i = 0; i < count; ++i) seen |= values[i];
  return seen;
}

}  // namespace

void threshold(const Image& image, double level, View<std::uint8_t> out) {
  dispatch(image, [&]<class T>(View<const T>) {
    (out.rows > image.rows ? threshold_upsampled<T>
                           : threshold_downsampled<Real<T>>)(image, static_cast<Real<T>>(level), out);
  });
}

Index keep_main_component(View<const float> logits, View<float> out) {
  const Index rows = logits.rows, cols = logits.cols;
  const Buffer<std::uint8_t> inside(logits.size()), largest(logits.size());
  parallel_for(rows, 0.1 * cols, [&](Index begin, Index end) {
    for (Index y = begin; y < end; ++y) {
      require_finite(logits.row(y), cols);
      std::transform(logits.row(y), logits.row(y) + cols, &inside[y * cols],
                     [](float value) { return value > 0; });
    }
  });
  keep_largest({inside.data(), rows, cols, cols}, true, {largest.data(), rows, cols, cols});
  fill_holes({largest.data(), rows, cols, cols}, {inside.data(), rows, cols, cols});
  std::atomic<Index> area = 0;
  parallel_for(rows, 0.1 * cols, [&](Index begin, Index end) {
    for (Index y = begin; y < end; ++y)
      std::transform(logits.row(y), logits.row(y) + cols, &inside[y * cols], out.row(y),
                     [](float value, std::uint8_t in) { return (std::abs(value) + 1e-3f) * (2 * in - 1); });
    area += std::reduce(&inside[begin * cols], inside.data() + end * cols, std::int32_t{0},
                        std::plus<std::int32_t>{});
  });
  return area;
}

std::array<Index, 4> bounds(Mask mask) {
  Index top = 0, bottom = mask.rows, left = mask.cols, right = 0;
  while (top < bottom && !any_nonzero(mask.row(top), mask.cols)) ++top;
  if (top == bottom) return {};
  while (!any_nonzero(mask.row(bottom - 1), mask.cols)) --bottom;
  // Only the columns outside the current box are read, in full vectors. The box is updated at doubling
  // intervals.
  constexpr Index kStep = 64;
  std::vector<std::uint8_t> columns(mask.cols);
  for (Index y = top; y < bottom && right - left < mask.cols;) {
    const Index to = std::min(round_up(left, kStep), mask.cols), from = std::max(right / kStep * kStep, to);
    for (const Index stop = std::min(y + 1 + (y - top), bottom); y < stop; ++y) {
      const std::uint8_t* __restrict row = mask.row(y);
      std::uint8_t* __restrict seen = columns.data();
      for (Index x = 0; x < to; ++x) seen[x] |= row[x];
      for (Index x = from; x < mask.cols; ++x) seen[x] |= row[x];
    }
    for (left = 0; !columns[left];) ++left;
    for (right = mask.cols; !columns[right - 1];) --right;
  }
  return {top, bottom, left, right};
}

template <class Label, class T>
void relabel(View<const Label> labels, std::span<const T> table, View<T> out) {
  using Unsigned = std::make_unsigned_t<Label>;
  constexpr Index kRun = 32;
  parallel_for(labels.rows, 0.3 * labels.cols, [&](Index begin, Index end) {
    const T* entries = table.data();
    for (Index y = begin; y < end; ++y) {
      const Label* __restrict from = labels.row(y);
      T* __restrict to = out.row(y);
      const Index cols = labels.cols;
      Unsigned max_label = 0;  // a negative label wraps past any table
      for (Index x = 0; x < cols; ++x) max_label = std::max<Unsigned>(max_label, from[x]);
      if (max_label >= std::min<std::size_t>(table.size(), 1u << 31))
        throw InputError("labels contains a negative value, or one past the end of table");
      Index x = 0;
      for (; x + kRun <= cols; x += kRun) {
        Label differs = 0;
        for (Index i = x; i < x + kRun; ++i) differs |= from[i] ^ from[x];
        if (differs)
          for (Index i = x; i < x + kRun; ++i) to[i] = entries[from[i]];
        else
          std::fill_n(to + x, kRun, entries[from[x]]);
      }
      for (; x < cols; ++x) to[x] = entries[from[x]];
    }
  });
}

template void relabel(View<const std::int32_t>, std::span<const std::uint8_t>, View<std::uint8_t>);
template void relabel(View<const std::int32_t>, std::span<const std::int32_t>, View<std::int32_t>);
template void relabel(View<const std::int64_t>, std::span<const std::uint8_t>, View<std::uint8_t>);
template void relabel(View<const std::int64_t>, std::span<const std::int32_t>, View<std::int32_t>);

}  // namespace mammocad
