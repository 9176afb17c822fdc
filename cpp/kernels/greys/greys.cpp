#include "kernels/greys/greys.hpp"

#include <cmath>
#include <limits>

#include "core/simd.hpp"
#include "core/threads.hpp"

namespace mammocad {

void rescale(const Image& image, double gain, double offset, View<float> out) {
  dispatch(image, [&]<class T>(View<const T> pixels) {
    const bool may_overflow =
        std::abs(gain) * std::numeric_limits<T>::max() + std::abs(offset) > std::numeric_limits<float>::max();
    parallel_for(out.rows, 0.1 * out.cols, [&](Index begin, Index end) {
      const auto a = static_cast<Real<T>>(gain), b = static_cast<Real<T>>(offset);
      for (Index y = begin, cols = out.cols; y < end; ++y) {
        const T* __restrict from = pixels.row(y);
        float* __restrict to = out.row(y);
        for (Index x = 0; x < cols; ++x) to[x] = static_cast<float>(std::max<Real<T>>(from[x] * a + b, 0));
        require_finite(from, cols);
        if (may_overflow) require_finite(to, cols, "gain and offset give intensities too large for float32");
      }
    });
  });
}

void tone_planes(const Image& image, double low, double high, float* out) {
  const Index rows = image.rows, cols = image.cols, size = rows * cols;
  // Each row has a pixel to scratch on its left, and one and a vector on its right.
  const Index pitch = cols + 2 + lanes<float>;
  dispatch(image, [&]<class T>(View<const T> pixels) {
    using R = Real<T>;
    const auto black = static_cast<R>(low), span = static_cast<R>(high > low ? high - low : 1);
    if (!std::isfinite(black) || !std::isfinite(span) || span == 0)
      throw InputError("low and high are too large, or too close, for the image's dtype");
    const auto linear = [&, black, span](Index y, float* __restrict to) {
      const T* __restrict from = pixels.row(y);
      require_finite(from, cols);
      for (Index x = 0; x < cols; ++x)
        to[x] = static_cast<float>(std::clamp<R>((from[x] - black) / span, 0, 1.5));
      // Continued in a straight line, so that a central difference at the edge is the one-sided one.
      to[-1] = 2 * to[0] - to[std::min<Index>(1, cols - 1)];
      to[cols] = 2 * to[cols - 1] - to[std::max<Index>(cols - 2, 0)];
    };
    parallel_for(rows, 1.5 * cols, [&](Index begin, Index end) {
      const Buffer<float> ring(3 * pitch, 0);
      const auto row = [&](Index y) { return &ring[y % 3 * pitch + 1]; };
      for (Index y = std::max<Index>(begin - 1, 0); y <= begin; ++y) linear(y, row(y));
      for (Index y = begin; y < end; ++y) {
        const Index up = std::max<Index>(y - 1, 0), down = std::min(y + 1, rows - 1);
        if (down > y) linear(down, row(down));
        const float *above = row(up), *here = row(y), *below = row(down),
                    fraction = down - up == 2 ? 0.5f : 1;
        for (Index x = 0; x < cols; x += lanes<float>) {
          const auto intensity = load(here + x),
                     horizontal = (load(here + x + 1) - load(here + x - 1)) * 0.5f;
          const auto vertical = (load(below + x) - load(above + x)) * fraction;
          const auto slope = xsimd::sqrt(horizontal * horizontal + vertical * vertical);
          float* to = out + y * cols + x;
          store_first(to, 3.f * intensity - 1.f, cols - x);
          store_first(to + size, 0.7f * xsimd::log(intensity + 0.02f) + 1.3f, cols - x);
          store_first(to + 2 * size, 0.8f * xsimd::log(slope + 0.001f) + 4.f, cols - x);
        }
      }
    });
  });
}

}  // namespace mammocad
