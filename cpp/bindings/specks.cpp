#include "kernels/specks/specks.hpp"

#include <algorithm>
#include <cmath>

#include "bindings/regions.hpp"
#include "bindings/tables.hpp"
#include "bindings/topics.hpp"

namespace mammocad {
namespace {

constexpr Index kMaxSide = 1023;
constexpr Index kMaxValues = 1 << 20;  // of one patch in a layer; a thread then needs up to 128 MB

// An (n, 2) array as n pairs.
template <class Pair, class T>
std::span<const Pair> to_pairs(const Dense<T>& array) {
  require(array.ndim() == 2 && array.shape(1) == 2, "positions must have shape (n, 2)");
  return {reinterpret_cast<const Pair*>(get_values(array, array.size())),
          static_cast<std::size_t>(array.shape(0))};
}

// Structures that hold only T, as the rows of a table.
template <class T, class Row>
py::array to_rows(const std::vector<Row>& rows) {
  return py::array_t<T>({std::ssize(rows), Index{sizeof(Row) / sizeof(T)}},
                        reinterpret_cast<const T*>(rows.data()));
}

template <class Predicate>
bool all(const Dense<double>& values, Predicate predicate) {
  return std::all_of(values.data(), values.data() + values.size(), predicate);
}

bool is_bounded(double value) { return std::abs(value) <= 1e100; }
bool is_positive(double value) { return value >= 1e-38 && value <= 1e100; }

py::array bind_peaks(const py::array& array, double minimum, Index margin, const py::array& mask) {
  const Image image = require_32bit_size(to_image(array));
  const Mask cells = require_32bit_size(to_view<const std::uint8_t>(mask));
  require(margin >= 1 && margin <= kMaxSide, "margin must be from 1 to 1023");
  return to_rows<std::int32_t>(call_without_gil([&] { return peaks(image, minimum, margin, cells); }));
}

py::array bind_patches(const py::array& array, const Dense<std::int32_t>& centres,
                       const Dense<double>& scales, Index side, bool flip_rows, bool flip_cols) {
  const Image image = to_image(array);
  const auto positions = to_pairs<Position>(centres);
  require(side >= 1 && side <= kMaxSide && side % 2, "side is out of range");
  for (const auto [row, col] : positions)
    require(std::min(row, col) >= side / 2 && row + side / 2 < image.rows && col + side / 2 < image.cols,
            "a patch does not lie wholly in the image");
  const double* values = get_values(scales, std::ssize(positions));
  require(all(scales, is_positive), "scales must be finite and greater than 0");
  auto out = new_array<float>({std::ssize(positions), side, side});
  float* to = out.mutable_data();
  call_without_gil([&] { patches(image, positions, values, {side, flip_rows, flip_cols}, to); });
  return out;
}

py::array bind_convolve(const Dense<float>& patches,
                        const std::vector<std::tuple<Dense<float>, Dense<float>, Index>>& parameters) {
  require(patches.ndim() == 3 && patches.shape(1) == patches.shape(2),
          "patches must have shape (n, side, side)");
  require(!parameters.empty(), "give at least one layer");
  std::vector<Layer> layers;
  Index channels = 1, side = patches.shape(1);
  const char* too_large = "a patch is too large for these layers: use smaller patches, or fewer outputs";
  require(side <= kMaxSide, too_large);
  for (const auto& [weights, bias, stride] : parameters) {
    require(weights.ndim() == 4 && weights.size() && weights.shape(1) == channels &&
                weights.shape(2) == weights.shape(3),
            "a layer's weights must have shape (outputs, the outputs before it, size, size)");
    require(weights.shape(2) <= side && stride >= 1 && stride <= kMaxSide,
            "a layer's size or stride does not fit the patches");
    layers.push_back({get_values(weights, weights.size()), get_values(bias, weights.shape(0)),
                      weights.shape(0), channels, weights.shape(2), stride});
    channels = weights.shape(0), side = layers.back().side_after(side);
    require(round_up(channels, kChannelPack) * side * side <= kMaxValues, too_large);
  }
  const Index count = patches.shape(0), first_side = patches.shape(1);
  auto out = new_array<float>({count, channels, side, side});
  const float* from = get_values(patches, patches.size());
  float* to = out.mutable_data();
  call_without_gil([&] { convolve(from, count, first_side, layers, to); });
  return out;
}

py::tuple bind_group(const Dense<double>& positions, const Dense<double>& weights, Point spacing,
                     double radius, Index minimum, Index top_count, Index max_points, Index max_groups) {
  const auto points = to_pairs<Point>(positions);
  const double* values = get_values(weights, std::ssize(points));
  require(all(positions, is_bounded) && all(weights, is_bounded), "positions and weights must be finite");
  require(is_positive(spacing[0]) && is_positive(spacing[1]) && is_positive(radius) && max_points >= 0,
          "spacing and radius must be finite and greater than 0");
  const GroupingRule rule{spacing, radius, minimum, top_count, max_points, max_groups};
  auto group_indices = new_array<std::int32_t>({std::ssize(points)});
  std::int32_t* to = group_indices.mutable_data();
  return py::make_tuple(group_indices,
                        to_rows<double>(call_without_gil([&] { return group(points, values, rule, to); })));
}

const Topic topic("specks", [](py::module_& m) {
  m.attr("MAX_SIDE") = kMaxSide;
  m.def("peaks", &bind_peaks);
  m.def("patches", &bind_patches);
  m.def("convolve", &bind_convolve);
  m.def("group", &bind_group);
});

}  // namespace
}  // namespace mammocad
