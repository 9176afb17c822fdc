// Rectangles of pixels, and the tiles of an image.
#pragma once

#include <algorithm>

#include "kernels/common/image_types.hpp"

namespace mammocad {

struct Box {
  Index top, left, rows, cols;

  Box operator&(Box other) const {
    const Index first_row = std::max(top, other.top), first_col = std::max(left, other.left);
    const Index height = std::min(top + rows, other.top + other.rows) - first_row;
    const Index width = std::min(left + cols, other.left + other.cols) - first_col;
    return height > 0 && width > 0 ? Box{first_row, first_col, height, width} : Box{top, left, 0, 0};
  }

  // The pixels whose partner at `offset` is also in the box.
  Box paired(Position offset) const { return *this & Box{top - offset.row, left - offset.col, rows, cols}; }
};

// Numbers the tiles of an image, row by row.
struct Tiling {
  Tiling(const Image& image, Index size)
      : rows(image.rows),
        cols(image.cols),
        height(std::min(size, rows)),
        width(std::min(size, cols)),
        tiles_per_row(ceil_div(cols, width)) {}

  Box operator[](Index number) const {
    const Index top = number / tiles_per_row * height, left = number % tiles_per_row * width;
    return {top, left, std::min(height, rows - top), std::min(width, cols - left)};
  }
  Index area() const { return height * width; }

  Index rows, cols;     // Of the image.
  Index height, width;  // Of a full tile.
  Index tiles_per_row;
};

}  // namespace mammocad
