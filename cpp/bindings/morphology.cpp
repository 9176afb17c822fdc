#include "kernels/morphology/morphology.hpp"

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"

namespace mammocad {
namespace {

template <Morphology kOperation>
py::array bind_operation(const py::array& image, const py::array& footprint, const py::object& optional_out) {
  const Image pixels = to_image(image);
  const auto shape = to_view<const std::uint8_t>(footprint);
  const py::array out =
      optional_out.is_none() ? new_array(image.dtype(), {pixels.rows, pixels.cols}) : py::array(optional_out);
  const Image result = to_image(out);
  require(out.writeable() && result.dtype == pixels.dtype && result.rows == pixels.rows &&
              result.cols == pixels.cols,
          "out must be writeable, with the image's shape and dtype");
  const bool binary = image.dtype().kind() == 'b';
  call_without_gil([&] { morphology(kOperation, pixels, shape, binary, result); });
  return out;
}

const Topic topic("morphology", [](py::module_& m) {
  m.def("erode", &bind_operation<Morphology::erode>);
  m.def("dilate", &bind_operation<Morphology::dilate>);
  m.def("opening", &bind_operation<Morphology::opening>);
  m.def("closing", &bind_operation<Morphology::closing>);
  m.def("white_tophat", &bind_operation<Morphology::white_tophat>);
  m.def("black_tophat", &bind_operation<Morphology::black_tophat>);
});

}  // namespace
}  // namespace mammocad
