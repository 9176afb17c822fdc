// First-order statistics of tiles. Each tile takes one lane of a vector, so that a sorting network orders
// several at once without a branch.
#include <bit>
#include <limits>

#include "core/simd.hpp"
#include "core/threads.hpp"
#include "kernels/common/moments.hpp"
#include "kernels/texture/texture.hpp"
#include "kernels/texture/tiling.hpp"

namespace mammocad {
namespace {

// Copies a tile's pixels in the mask to every lanes-th element. Returns their number, or 0 if one is not
// finite.
template <class T>
Index copy_tile(View<const T> image, Mask mask, Box tile, Real<T>* lane) {
  using R = Real<T>;
  R* next = lane;
  bool finite = true;
  for (Index row = tile.top; row < tile.top + tile.rows; ++row) {
    const T* pixels = image.row(row) + tile.left;
    const std::uint8_t* inside = mask.data ? mask.row(row) + tile.left : nullptr;
    for (Index col = 0; col < tile.cols; ++col) {
      const bool counts = !inside || inside[col];
      *next = pixels[col];
      next += counts * lanes<R>;
      if constexpr (std::is_floating_point_v<T>) finite &= !counts | (pixels[col] - pixels[col] == 0);
    }
  }
  return finite ? (next - lane) / lanes<R> : 0;
}

// Batcher's merge exchange (Knuth, algorithm 5.2.2M).
template <class R>
void sort_lanes(R* values, Index count) {
  const auto top = static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(count)) / 2);
  for (Index p = top; p > 0; p /= 2)
    for (Index q = top, first = 0, distance = p;; distance = q - p, q /= 2, first = p) {
      // i runs through the indices whose bit p is that of `first`.
      for (Index n = 0, i; (i = first + n + (n & -p)) < count - distance; ++n) {
        R *low = values + i * lanes<R>, *high = low + distance * lanes<R>;
        const auto a = load(low), b = load(high);
        store(low, xsimd::min(a, b));
        store(high, xsimd::max(a, b));
      }
      if (q == p) break;
    }
}

// The first of the longest runs in each sorted lane.
template <class R>
Batch<R> find_modes(const R* sorted, Index count) {
  const Batch<R> statistic(1), padding(std::numeric_limits<R>::infinity());
  Batch<R> mode = load(sorted), previous = mode, run = statistic, longest = statistic;
  for (Index i = 1; i < count; ++i) {
    const auto values = load(sorted + i * lanes<R>);
    run = xsimd::select((values == previous) & (values < padding), run + statistic, statistic);
    mode = xsimd::select(run > longest, values, mode);
    longest = xsimd::max(longest, run);
    previous = values;
  }
  return mode;
}

// As many tiles as a vector has lanes.
template <class R>
class Tiles {
 public:
  static constexpr Index kLanes = lanes<R>;

  explicit Tiles(Index area) : area_(area), values_(area * kLanes, 0) {}

  // Infinity fills the rest of the lane, and so sorts last.
  template <class T>
  void read(Index lane, View<const T> image, Mask mask, Box tile) {
    const Index count = copy_tile(image, mask, tile, &values_[lane]);
    counts_[lane] = static_cast<double>(count);
    for (Index i = count; i < area_; ++i) values_[i * kLanes + lane] = std::numeric_limits<R>::infinity();
  }

  void compute_moments() {
    for (Index lane = 0; lane < kLanes; lane += lanes<double>) {
      const auto at = [&](Index i) { return Batch<double>::load_unaligned(&values_[i * kLanes + lane]); };
      const auto origin = at(0), count = load(counts_ + lane);
      Powers<Batch<double>> sums;
      for (Index i = 1; i < area_; ++i)
        sums.add(xsimd::select(count > static_cast<double>(i), at(i), origin) - origin);
      store(origins_ + lane, origin);
      store(powers_[0] + lane, sums.first);
      store(powers_[1] + lane, sums.second);
      store(powers_[2] + lane, sums.third);
      store(powers_[3] + lane, sums.fourth);
    }
  }

  void sort() {
    sort_lanes(values_.data(), area_);
    store(modes_, find_modes(values_.data(), area_));
  }

  // The median and the mode need `sort`, and the others `compute_moments`.
  double get(Statistic statistic, Index lane) const {
    const auto count = static_cast<Index>(counts_[lane]);
    if (!count) return std::numeric_limits<double>::quiet_NaN();
    if (statistic == Statistic::mode) return modes_[lane];
    if (statistic == Statistic::median)
      return 0.5 * values_[(count - 1) / 2 * kLanes + lane] + 0.5 * values_[count / 2 * kLanes + lane];
    if (statistic == Statistic::mean) return origins_[lane] + powers_[0][lane] / counts_[lane];
    const Moments moments({powers_[0][lane], powers_[1][lane], powers_[2][lane], powers_[3][lane]},
                          1 / counts_[lane]);
    if (statistic == Statistic::deviation) return std::sqrt(moments.variance);
    return statistic == Statistic::skewness ? moments.skewness() : moments.excess_kurtosis();
  }

 private:
  const Index area_;
  Buffer<R> values_;
  double counts_[kLanes] = {}, origins_[kLanes], powers_[4][kLanes];
  R modes_[kLanes];
};

template <class R>
void compute_statistics(const Image& image, Mask mask, Tiling tiling, std::span<const Statistic> requested,
                        View<double> out) {
  const auto needs_order = [](Statistic statistic) {
    return statistic == Statistic::median || statistic == Statistic::mode;
  };
  const bool order = std::ranges::any_of(requested, needs_order),
             moments = !std::ranges::all_of(requested, needs_order);
  const double per_pixel = order ? 0.2 * std::bit_width(static_cast<std::size_t>(tiling.area())) : 0.7;
  parallel_for(ceil_div(out.cols, lanes<R>), per_pixel * tiling.area() * lanes<R>,
               [&](Index begin, Index end) {
                 Tiles<R> tiles(tiling.area());
                 for (Index first = begin * lanes<R>; first < end * lanes<R>; first += lanes<R>) {
                   const Index count = std::min(lanes<R>, out.cols - first);
                   dispatch(image, [&]<class T>(View<const T> pixels) {
                     if constexpr (std::is_same_v<Real<T>, R>)
                       for (Index lane = 0; lane < count; ++lane)
                         tiles.read(lane, pixels, mask, tiling[first + lane]);
                   });
                   if (moments) tiles.compute_moments();
                   if (order) tiles.sort();
                   for (Index k = 0; k < out.rows; ++k)
                     for (Index lane = 0; lane < count; ++lane)
                       out.row(k)[first + lane] = tiles.get(requested[k], lane);
                 }
               });
}

}  // namespace

void tile_statistics(const Image& image, Mask mask, Index tile, std::span<const Statistic> requested,
                     View<double> out) {
  (image.dtype == Dtype::float64 ? compute_statistics<double>
                                 : compute_statistics<float>)(image, mask, {image, tile}, requested, out);
}

}  // namespace mammocad
