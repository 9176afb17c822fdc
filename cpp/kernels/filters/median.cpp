#include "core/threads.hpp"
#include "kernels/common/window_3x3.hpp"
#include "kernels/filters/filters.hpp"
#include "kernels/filters/median_histogram.hpp"
#include "kernels/filters/median_network.hpp"

namespace mammocad {
namespace {

template <class T>
void median_by_tiles(View<const T> image, Index size, View<T> out) {
  // Ranks lie further apart in a larger tile, so floats take small ones. Interrupts are checked between
  // tiles.
  const Index side = std::max<Index>(std::is_integral_v<T> ? 128 : 48, std::min<Index>(size, 257)),
              tiles_per_row = ceil_div(image.cols, side);
  const auto tiles = [&](Index begin, Index end) {
    const Buffer<T> memory((side + size) * (side + size));
    for (Index index = begin; index < end; ++index) {
      const Index top = index / tiles_per_row * side, left = index % tiles_per_row * side;
      const View<T> part{out.row(top) + left, std::min(side, out.rows - top), std::min(side, out.cols - left),
                         out.stride};
      const View<T> tile{memory.data(), part.rows + size - 1, part.cols + size - 1, part.cols + size - 1};
      read_mirrored(image, top - size / 2, left - size / 2, tile, [](const T&, T pixel) { return pixel; });
      require_finite(tile.data, tile.size());
      median_by_histogram(tile, size, part);
    }
  };
  parallel_for(ceil_div(image.rows, side) * tiles_per_row, 3.0 * size * side * side, tiles);
}

}  // namespace

void median(const Image& image, Index size, const Image& out) {
  dispatch(image, [&]<class T>(View<const T> pixels) {
    switch (size) {
      case 3:
        return can_filter_3x3(pixels) ? filter_3x3<Median3x3>(pixels, out.as<T>())
                                      : median_by_network<3>(pixels, out.as<T>());
      case 5:
        return median_by_network<5>(pixels, out.as<T>());
      case 7:
        return median_by_network<7>(pixels, out.as<T>());
      default:
        return median_by_tiles(pixels, size, out.as<T>());
    }
  });
}

}  // namespace mammocad
