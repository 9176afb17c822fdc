#include "kernels/greys/greys.hpp"

#include "bindings/regions.hpp"
#include "bindings/tables.hpp"
#include "bindings/topics.hpp"

namespace mammocad {
namespace {

std::vector<double> bind_ranked(const py::array& array, const py::object& mask,
                                const std::vector<std::int64_t>& ranks) {
  const Image image = require_32bit_size(to_image(array));
  const Mask inside = to_optional_mask(mask, image);
  return call_without_gil([&] { return ranked(image, inside, ranks); });
}

py::array bind_rescale(const py::array& array, double gain, double offset) {
  const Image image = to_image(array);
  const py::array out = new_array<float>({image.rows, image.cols});
  const auto view = to_view<float>(out);
  call_without_gil([&] { rescale(image, gain, offset, view); });
  return out;
}

py::array bind_tone_planes(const py::array& array, double low, double high) {
  const Image image = to_image(array);
  auto out = new_array<float>({3, image.rows, image.cols});
  float* planes = out.mutable_data();
  call_without_gil([&] { tone_planes(image, low, high, planes); });
  return out;
}

const Topic topic("greys", [](py::module_& m) {
  m.def("ranked", &bind_ranked);
  m.def("rescale", &bind_rescale);
  m.def("tone_planes", &bind_tone_planes);
});

}  // namespace
}  // namespace mammocad
