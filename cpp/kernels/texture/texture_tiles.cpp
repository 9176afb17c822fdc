// Co-occurrence features of each tile.
#include <atomic>

#include "kernels/texture/texture_averager.hpp"
#include "kernels/texture/texture_lanes.hpp"
#include "kernels/texture/texture_sparse.hpp"

namespace mammocad {
namespace {

// Counts tiles of any size and levels, one after the other.
class SparseTiles {
 public:
  SparseTiles(const Texture& texture, const Tiling& tiling, Index batch)
      : texture_(texture),
        tiling_(tiling),
        matrix_(texture.levels, tiling.area()),
        stride_(batch * tiling.width + SparseMatrix::kOverread),
        codes_(tiling.height * stride_) {}

  // Calls flush(matrix, slot) for each of `count` tiles from `first` on.
  template <class Drain>
  void count(Index first, Index count, Position offset, Drain flush) {
    // Tiles that lie side by side are coded together.
    for (Index slot = 0; slot < count;) {
      const Index adjacent =
          std::min(count - slot, tiling_.tiles_per_row - (first + slot) % tiling_.tiles_per_row);
      Box strip = tiling_[first + slot];
      strip.cols = std::min(adjacent * tiling_.width, tiling_.cols - strip.left);
      encode_pairs(texture_, offset, strip.paired(offset), codes_.data(), stride_);
      for (Index left = 0; left < strip.cols; left += tiling_.width) {
        const Box pairs = Box{0, 0, strip.rows, std::min(tiling_.width, strip.cols - left)}.paired(offset);
        matrix_.count(&codes_[left], pairs.rows, pairs.cols, stride_);
        flush(matrix_, slot++);
      }
    }
  }

 private:
  const Texture& texture_;
  const Tiling tiling_;
  SparseMatrix matrix_;
  const Index stride_;
  std::vector<Code> codes_;
};

}  // namespace

void tile_features(const Texture& texture, Index tile, Features features, View<double> out) {
  require_levels(texture);
  const Tiling tiling(texture.image, tile);
  const Requirements needs(features);
  const bool small = tiling.area() <= TileLanes::kMaxArea;
  const double per_tile = estimate_nanoseconds(tiling.area(), texture, needs);
  // A batch is small enough for the cache, and for Ctrl-C.
  const Index max_value =
      std::min({(1 << 16) / tiling.area(), static_cast<Index>(1e8 / per_tile), tiling.tiles_per_row});
  const Index batch = small ? TileLanes::kTiles : std::clamp<Index>(max_value, 1, OffsetAverager::kBatch);
  std::atomic<bool> has_pairs = false;
  const Index max_levels = std::min<Index>(texture.levels, tiling.area());
  for_each_matrix(
      needs, max_levels, ceil_div(out.cols, batch), per_tile * batch, [&](Index begin, Index end) {
        OffsetAverager averager(texture, features, out);
        SparseTiles sparse(texture, tiling, batch);
        const auto lanes = small ? std::make_unique<TileLanes>(texture, tiling, needs) : nullptr;
        for (Index first = begin * batch; first < end * batch; first += batch) {
          const Index count = std::min(batch, out.cols - first);
          const bool in_lanes = lanes && lanes->read(first, count);
          const auto compute = [&](Position offset, QuantityBatch& quantities) {
            if (in_lanes) lanes->compute(offset, quantities);
            if (!in_lanes || needs(Feature::maximal_correlation_coefficient))
              sparse.count(first, count, offset, [&](SparseMatrix& matrix, Index slot) {
                in_lanes ? matrix.flush_correlation(quantities, slot) : matrix.flush(needs, quantities, slot);
              });
          };
          if (averager.average(first, count, compute) && !has_pairs) has_pairs = true;
        }
      });
  require_pairs(has_pairs);
}

}  // namespace mammocad
