// Copies an image of any strides into contiguous rows, several times faster than NumPy does.
#pragma once

#include "core/image.hpp"

namespace mammocad {

// Strides count bytes, and need not be aligned. A pixel is 1, 2, 4 or 8 bytes.
struct StridedImage {
  const std::byte* data;
  Index rows, cols, row_stride, col_stride, pixel_bytes;
};

void gather(const StridedImage& image, void* out);

}  // namespace mammocad
