// Grey-level co-occurrence and its features. A mask without data represents the full image.
#pragma once

#include <span>
#include <vector>

#include "kernels/regions/regions.hpp"

namespace mammocad {

constexpr int kMaxLevels = 4096, kMaxWindow = 201, kMaxSortedTile = 1024;

// Of the values in the mask. `low` is above `high` if there is none.
struct ValueRange {
  double low, high;
  bool integral;  // None has a fraction.
};

// Rejects NaN and infinity.
ValueRange find_value_range(const Image& image, Mask mask);

// level = clamp(floor((value - low) * scale / divisor), 0, max_level), which is `max_level` from `high` on.
struct Binning {
  double low, high, scale, divisor;
  int max_level;
  bool integral;  // No value in the mask has a fraction, which allows a faster method.
};

// `out` is contiguous, uint8 or uint16, and gets 0 outside the mask.
void quantize(const Image& image, Mask mask, Binning binning, const Image& out);

// A uint8 or uint16 image of grey levels, and the offsets at which its pixels are paired.
struct Texture {
  Image image;
  Mask mask;
  int levels;
  std::vector<Position> offsets;
};

// Fills counts[offset][level][level]. Like the others that take a Texture, it rejects a level that is too
// high; and, unless it describes regions, an image without any pair.
void glcm(const Texture& texture, bool symmetric, std::uint32_t* counts);

// In the order of FEATURES in texture.py.
enum class Feature {
  joint_maximum,
  joint_average,
  joint_variance,
  joint_entropy,
  difference_average,
  difference_variance,
  difference_entropy,
  sum_average,
  sum_variance,
  sum_entropy,
  angular_second_moment,
  contrast,
  dissimilarity,
  inverse_difference,
  normalised_inverse_difference,
  inverse_difference_moment,
  normalised_inverse_difference_moment,
  inverse_variance,
  correlation,
  autocorrelation,
  cluster_tendency,
  cluster_shade,
  cluster_prominence,
  information_correlation_1,
  information_correlation_2,
  maximal_correlation_coefficient
};
using Features = std::span<const Feature>;

// Each row of `out` takes one feature of all the matrices, tiles, regions or pixels. Features of tiles,
// regions and windows are means over the offsets that have a pair, or NaN.
void matrix_features(const std::uint32_t* matrices, int levels, Features features, View<double> out);
void matrix_features(const double* matrices, int levels, Features features, View<double> out);
void tile_features(const Texture& texture, Index tile, Features features, View<double> out);
void region_features(const Texture& texture, Labels labels, const RegionRuns& runs, Features features,
                     View<double> out);
// The edge is mirrored.
void feature_maps(const Texture& texture, Index size, Features features, View<float> out);

// In the order of STATISTICS in texture.py.
enum class Statistic { mean, median, mode, deviation, skewness, kurtosis };

void tile_statistics(const Image& image, Mask mask, Index tile, std::span<const Statistic> requested,
                     View<double> out);

}  // namespace mammocad
