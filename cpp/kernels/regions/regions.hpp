// Growing, labelling and measuring regions. Images have at most 2^30 pixels. Outputs have their shape, and
// are contiguous.
#pragma once

#include <span>
#include <vector>

#include "core/image.hpp"
#include "kernels/common/append_buffer.hpp"
#include "kernels/common/image_types.hpp"

namespace mammocad {

// When a neighbour joins a region: if it is within `tolerance` of the seed, or of the region's mean.
struct GrowthRule {
  double tolerance;
  bool to_mean, diagonal;
};

void grow(const Image& image, Position seed, GrowthRule rule, View<std::uint8_t> out);

enum class Seeds { raster, brightest };

// Grows a region from each unassigned pixel. A mask without data represents the full image. Returns the
// number of regions.
std::int32_t partition(const Image& image, GrowthRule rule, Mask mask, Seeds seeds, View<std::int32_t> out);

std::int32_t label(Mask mask, bool diagonal, View<std::int32_t> out);
void keep_largest(Mask mask, bool diagonal, View<std::uint8_t> out);
void fill_holes(Mask mask, View<std::uint8_t> out);

// In the order of MEASURES in regions.py. Those up to `width` are integers.
enum class Measure {
  label,
  area,
  top,
  left,
  height,
  width,
  row,
  col,
  perimeter,
  compactness,
  mean,
  variance,
  skewness,
  kurtosis,
  min,
  max
};

// The highest label, or -1 if any is negative. The next two functions take it as `max_label`.
std::int32_t find_max_label(Labels labels);

// One column per requested measure, with an entry for each label present. `image` is read only for the
// measures from `mean` on.
std::vector<std::vector<double>> measure(Labels labels, std::int32_t max_label, const Image& image,
                                         std::span<const Measure> requested);

// Pixels of one region in one row; longer runs are split.
constexpr Index kMaxRunLength = 64;
struct Run {
  std::int32_t row, col, length;
};

// For the labels present: the runs of the k-th are items[starts[k]..starts[k + 1]).
struct RegionRuns {
  std::vector<Run> items;
  std::vector<Index> starts{0};

  Index size() const { return std::ssize(starts) - 1; }
};

RegionRuns find_runs(Labels labels, std::int32_t max_label);

// One outline for each label present, in ascending order. Each thread appends to one of `buffers`.
struct Outlines {
  struct Slice {
    Index buffer, begin, length;
  };
  std::vector<AppendBuffer<Position>> buffers;
  std::vector<Slice> slices;
};

Outlines outlines(Labels labels);

}  // namespace mammocad
