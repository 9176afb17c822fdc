// Breaks a footprint into a few small minima (or maxima), which share their work.
//
// A plan is a list of planes, each the minimum of some shifted earlier planes; plane 0 is the image. Every
// distinct vertical run of the footprint becomes a plane, built on the longest run that it contains, and the
// result takes one tap per column. A disk of width w so costs about 2.5 w operations a pixel, not 0.8 w².
// Long lines grow fourfold per plane.
#pragma once

#include <vector>

#include "core/image.hpp"

namespace mammocad {

struct Tap {
  int plane;
  Index row, col;
  bool operator==(const Tap&) const = default;
};

struct Plane {
  std::vector<Tap> taps;
  bool maximum = false;
  // A complete erosion or dilation, as opposed to an intermediate step. It exists only inside the image.
  bool is_final = true;
  // What later planes need of it to make output row y: rows y + oldest to y + newest, and columns `left` to
  // cols + `right`. A band that starts at row y must start this plane at y + first.
  Index first = 0, oldest = 0, newest = 0, left = 0, right = 0;
};

class MorphologyPlan {
 public:
  MorphologyPlan();

  // Appends the erosion or dilation of the last plane.
  void append(View<const std::uint8_t> footprint, bool dilate);

  // Computes the rows and columns needed of each plane. The image's own row is kept for a top-hat.
  const std::vector<Plane>& finish();

 private:
  int add_step(const std::vector<Tap>& taps);
  void add_line_taps(std::vector<Tap>& taps, Tap start, Index length, bool vertical);

  std::vector<Plane> planes_;
  int source_ = 0;
  bool maximum_ = false;
  std::vector<int> line_steps_;
};

}  // namespace mammocad
