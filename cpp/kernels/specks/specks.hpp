// Microcalcification candidates: peak detection and grouping.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/common/image_types.hpp"

namespace mammocad {

// The pixels above `minimum` that no neighbour exceeds, highest first. They lie at least `margin` >= 1 from
// the edges, and in `cells`: a mask of any shape, stretched over the image.
std::vector<Position> peaks(const Image& image, double minimum, Index margin, Mask cells);

struct PatchLayout {
  Index side;
  bool flip_rows, flip_cols;
};

// For each position, d / (|d| / 4 + scale), where d is the square around it less its mean. The squares must
// lie in the image.
void patches(const Image& image, std::span<const Position> positions, const double* scales,
             PatchLayout layout, float* out);

// A convolution without padding. Its weights are laid out by output, input, row and column.
struct Layer {
  const float *weights, *bias;
  Index outputs, inputs, size, stride;

  Index side_after(Index side) const { return (side - size) / stride + 1; }
};

constexpr Index kChannelPack = 8;  // Channels are stored in eights.

// Passes each contiguous square patch through the layers, with max(x, 0) between them.
void convolve(const float* patches, Index count, Index side, std::span<const Layer> layers, float* out);

using Point = std::array<double, 2>;

struct GroupingRule {
  Point spacing;
  double radius;
  Index minimum, top_count, max_points, max_groups;
};

struct Group {
  Point centre;
  double radius, evidence;
};

// The groups, strongest first. `group_indices` receives each point's group index, or -1.
std::vector<Group> group(std::span<const Point> points, const double* weights, GroupingRule rule,
                         std::int32_t* group_indices);

}  // namespace mammocad
