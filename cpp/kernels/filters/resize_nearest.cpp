#include <algorithm>
#include <vector>

#include "core/threads.hpp"
#include "kernels/filters/filters.hpp"

namespace mammocad {
namespace {

// The input pixel that contains the centre of output pixel `index`.
Index find_nearest(Index index, Index input_length, Index output_length) {
  return (2 * index + 1) * input_length / (2 * output_length);
}

template <class T>
void copy_nearest(View<const T> image, View<T> out) {
  std::vector<Index> columns(out.cols);
  for (Index x = 0; x < out.cols; ++x) columns[x] = find_nearest(x, image.cols, out.cols);
  parallel_for(out.rows, 0.3 * out.cols, [&](Index begin, Index end) {
    const Index *indices = columns.data(), cols = out.cols;
    for (Index y = begin, previous = -1; y < end; ++y) {
      const Index row = find_nearest(y, image.rows, out.rows);
      const T* __restrict from = image.row(row);
      T* to = out.row(y);
      if (row == previous) {
        std::copy_n(out.row(y - 1), cols, to);
      } else if (image.cols == 2 * cols) {  // Constant strides vectorise.
        for (Index x = 0; x < cols; ++x) to[x] = from[2 * x + 1];
      } else if (cols == 2 * image.cols) {
        for (Index x = 0; x < cols / 2; ++x) to[2 * x] = to[2 * x + 1] = from[x];
      } else {
#pragma GCC unroll 8
        for (Index x = 0; x < cols; ++x) to[x] = from[indices[x]];
      }
      previous = row;
    }
  });
}

}  // namespace

void resize_nearest(const Image& image, Index pixel_bytes, const Image& out) {
  const auto copy = [&]<class T>(T) { copy_nearest(image.as<const T>(), out.as<T>()); };
  if (pixel_bytes == 1) return copy(std::uint8_t{});
  if (pixel_bytes == 2) return copy(std::uint16_t{});
  if (pixel_bytes == 4) return copy(std::uint32_t{});
  copy(std::uint64_t{});
}

}  // namespace mammocad
