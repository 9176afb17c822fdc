#include "kernels/masks/masks.hpp"

#include "bindings/regions.hpp"
#include "bindings/tables.hpp"
#include "bindings/topics.hpp"

namespace mammocad {
namespace {

py::array bind_threshold(const py::array& array, Index rows, Index cols, double level) {
  const Image image = to_image(array);
  const py::array out = new_array<bool>({rows, cols});
  const auto view = to_view<std::uint8_t>(out);
  call_without_gil([&] { threshold(image, level, view); });
  return out;
}

py::tuple bind_main_component(const py::array& array) {
  const auto logits = require_32bit_size(to_view<const float>(array));
  const py::array out = new_array<float>({logits.rows, logits.cols});
  const auto view = to_view<float>(out);
  return py::make_tuple(out, call_without_gil([&] { return keep_main_component(logits, view); }));
}

std::array<Index, 4> bind_bounds(const py::array& mask) {
  const Mask view = to_view<const std::uint8_t>(mask);
  return call_without_gil([&] { return bounds(view); });
}

template <class T, class Label>
py::array relabel_as(View<const Label> labels, const py::array& table) {
  const View<const T> entries = to_view<const T>(table);
  const py::array out = new_array(table.dtype(), {labels.rows, labels.cols});
  const View<T> view = to_view<T>(out);
  call_without_gil([&] { relabel(labels, std::span(entries.data, entries.cols), view); });
  return out;
}

py::array bind_relabel(const py::array& labels, const py::array& table) {
  const auto dispatch_table = [&](auto view) {
    return table.itemsize() == 1 ? relabel_as<std::uint8_t>(view, table)
                                 : relabel_as<std::int32_t>(view, table);
  };
  return labels.itemsize() == 4 ? dispatch_table(to_labels(labels))
                                : dispatch_table(to_view<const std::int64_t>(labels));
}

const Topic topic("masks", [](py::module_& m) {
  m.def("threshold", &bind_threshold);
  m.def("main_piece", &bind_main_component);
  m.def("bounds", &bind_bounds);
  m.def("relabel", &bind_relabel);
});

}  // namespace
}  // namespace mammocad
