#include "kernels/common/gather.hpp"

#include <cstdlib>
#include <cstring>

#include "core/threads.hpp"

namespace mammocad {
namespace {

template <class T, class Stride>
void copy_row(const std::byte* __restrict from, Stride stride, Index count, T* __restrict to) {
  for (Index x = 0; x < count; ++x) {
    T pixel;
    std::memcpy(&pixel, from + x * stride, sizeof(T));
    to[x] = pixel;
  }
}

template <class T>
void gather_as(const StridedImage& image, T* out) {
  constexpr Index kBytes = sizeof(T);
  // A transposed image is copied in strips, so that each of its cache lines is used while it is cached.
  const Index strip = std::abs(image.col_stride) > std::abs(image.row_stride) ? 16 : image.cols;
  constexpr Index kBand = 64;
  const auto bands = [&](auto stride) {
    parallel_for(ceil_div(image.rows, kBand), 0.1 * kBand * image.cols, [&](Index begin, Index end) {
      for (Index top = begin * kBand; top < end * kBand; top += kBand)
        for (Index left = 0; left < image.cols; left += strip)
          for (Index y = top; y < std::min(top + kBand, image.rows); ++y)
            copy_row(image.data + y * image.row_stride + left * stride, stride,
                     std::min(strip, image.cols - left), out + y * image.cols + left);
    });
  };
  // Constant strides vectorise: a mirror image, and every other column.
  if (image.col_stride == -kBytes) return bands(std::integral_constant<Index, -kBytes>{});
  if (image.col_stride == 2 * kBytes) return bands(std::integral_constant<Index, 2 * kBytes>{});
  bands(image.col_stride);
}

}  // namespace

void gather(const StridedImage& image, void* out) {
  if (image.pixel_bytes == 1) return gather_as(image, static_cast<std::uint8_t*>(out));
  if (image.pixel_bytes == 2) return gather_as(image, static_cast<std::uint16_t*>(out));
  if (image.pixel_bytes == 4) return gather_as(image, static_cast<std::uint32_t*>(out));
  gather_as(image, static_cast<std::uint64_t*>(out));
}

}  // namespace mammocad
