#include "bindings/regions.hpp"

#include <algorithm>

#include "bindings/topics.hpp"

namespace mammocad {
namespace {

// A new bool image, filled by kernel(view).
template <class Kernel>
py::array new_mask(Index rows, Index cols, Density density, Kernel kernel) {
  auto out = new_array<bool>({rows, cols}, density);
  const View<std::uint8_t> view{reinterpret_cast<std::uint8_t*>(out.mutable_data()), rows, cols, cols};
  call_without_gil([&] { kernel(view); });
  return out;
}

// A new label image, filled by kernel(view), and the count that the kernel returns.
template <class Kernel>
py::tuple new_labels(Index rows, Index cols, Kernel kernel) {
  const py::array out = new_array<std::int32_t>({rows, cols});
  const auto view = to_view<std::int32_t>(out);
  return py::make_tuple(out, call_without_gil([&] { return kernel(view); }));
}

GrowthRule make_growth_rule(double tolerance, bool to_mean, bool diagonal) {
  require(tolerance >= 0, "tolerance must not be negative");
  return {tolerance, to_mean, diagonal};
}

py::array bind_grow(const py::array& image, int row, int col, double tolerance, bool to_mean, bool diagonal) {
  const Image pixels = require_32bit_size(to_image(image));
  require(row >= 0 && row < pixels.rows && col >= 0 && col < pixels.cols, "seed lies outside the image");
  const GrowthRule rule = make_growth_rule(tolerance, to_mean, diagonal);
  return new_mask(pixels.rows, pixels.cols, Density::sparse,
                  [&](auto out) { grow(pixels, {row, col}, rule, out); });
}

py::tuple bind_partition(const py::array& image, double tolerance, bool to_mean, bool diagonal,
                         const py::object& mask, bool brightest) {
  const Image pixels = require_32bit_size(to_image(image));
  const Mask inside = to_optional_mask(mask, pixels);
  const GrowthRule rule = make_growth_rule(tolerance, to_mean, diagonal);
  const Seeds seeds = brightest ? Seeds::brightest : Seeds::raster;
  return new_labels(pixels.rows, pixels.cols,
                    [&](auto out) { return partition(pixels, rule, inside, seeds, out); });
}

py::tuple bind_label(const py::array& mask, bool diagonal) {
  const Mask inside = require_32bit_size(to_view<const std::uint8_t>(mask));
  return new_labels(inside.rows, inside.cols, [&](auto out) { return label(inside, diagonal, out); });
}

py::array bind_largest(const py::array& mask, bool diagonal) {
  const Mask inside = require_32bit_size(to_view<const std::uint8_t>(mask));
  return new_mask(inside.rows, inside.cols, Density::dense,
                  [&](auto out) { keep_largest(inside, diagonal, out); });
}

py::array bind_fill_holes(const py::array& mask) {
  const Mask inside = require_32bit_size(to_view<const std::uint8_t>(mask));
  return new_mask(inside.rows, inside.cols, Density::dense, [&](auto out) { fill_holes(inside, out); });
}

std::int32_t bind_max_label(const py::array& labels) {
  const Labels view = to_labels(labels);
  return call_without_gil([&] { return find_max_label(view); });
}

template <class T>
py::array to_column(const std::vector<double>& values) {
  auto column = new_array<T>({std::ssize(values)});
  std::transform(values.begin(), values.end(), column.mutable_data(),
                 [](double v) { return static_cast<T>(v); });
  return column;
}

py::list bind_measure(const py::array& labels, std::int32_t max_label, const py::array& image,
                      const py::bytes& measures) {
  const Labels view = to_labels(labels);
  const auto requested = to_enumerators(measures, Measure::max);
  Image pixels;
  if (std::any_of(requested.begin(), requested.end(), [](Measure item) { return item >= Measure::mean; })) {
    pixels = to_image(image);
    require(pixels.rows == view.rows && pixels.cols == view.cols, "labels must have the image's shape");
  }
  require(max_label >= 0, "labels must not be negative");
  const auto result = call_without_gil([&] { return measure(view, max_label, pixels, requested); });
  py::list columns;
  for (std::size_t k = 0; k < requested.size(); ++k)
    columns.append(requested[k] <= Measure::width ? to_column<std::int64_t>(result[k])
                                                  : to_column<double>(result[k]));
  return columns;
}

py::list bind_outlines(const py::array& labels) {
  const Labels view = to_labels(labels);
  const Outlines result = call_without_gil([&] { return outlines(view); });
  std::vector<py::array> buffers;
  for (const auto& buffer : result.buffers) {
    buffers.push_back(new_array<std::int32_t>({buffer.size(), 2}));
    std::copy(buffer.begin(), buffer.end(), static_cast<Position*>(buffers.back().mutable_data()));
  }
  py::list arrays(result.slices.size());
  Index k = 0;
  for (const auto [buffer, begin, length] : result.slices)
    PyList_SET_ITEM(arrays.ptr(), k++, slice_rows(buffers[buffer], begin, length).release().ptr());
  return arrays;
}

const Topic topic("regions", [](py::module_& m) {
  m.def("grow", &bind_grow);
  m.def("partition", &bind_partition);
  m.def("label", &bind_label);
  m.def("largest", &bind_largest);
  m.def("fill_holes", &bind_fill_holes);
  m.def("highest_label", &bind_max_label);
  m.def("measure", &bind_measure);
  m.def("outlines", &bind_outlines);
});

}  // namespace
}  // namespace mammocad
