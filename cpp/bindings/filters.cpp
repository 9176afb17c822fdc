#include "kernels/filters/filters.hpp"

#include <pybind11/complex.h>
#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "kernels/filters/deconvolve.hpp"

namespace mammocad {
namespace {

constexpr Index kMaxSize = 1023;
constexpr double kMaxSigma = 1000;

void require_window(Index size) {
  require(size > 0 && size <= kMaxSize && size % 2, "size must be odd, from 1 to 1023");
}

py::array new_real_image(const Image& input, Index rows, Index cols) {
  return new_array(input.dtype == Dtype::float64 ? py::dtype::of<double>() : py::dtype::of<float>(),
                   {rows, cols});
}

// Runs kernel(view of `out`) without the GIL.
template <class Kernel>
py::array run_into(py::array out, Kernel kernel) {
  const Image view = to_image(out);
  call_without_gil([&] { kernel(view); });
  return out;
}

template <class R>
py::array bind_restore_spectrum(const py::array& spectrum, Index cols, const py::array& blur, double noise,
                                double cutoff, std::int32_t first_row, std::int32_t first_col) {
  using Complex = std::complex<R>;
  const Deconvolution<R> problem{to_view<const Complex>(spectrum), cols, to_view<const Complex>(blur),
                                 static_cast<R>(noise), static_cast<R>(cutoff)};
  require(cols / 2 + 1 == problem.spectrum.cols && 2 * cols == problem.blur.cols,
          "the widths of spectrum and blur do not match cols");
  const py::array out = new_array<Complex>({problem.spectrum.rows, problem.spectrum.cols});
  const auto view = to_view<Complex>(out);
  call_without_gil([&] { restore_spectrum(problem, first_row, first_col, view); });
  return out;
}

const Topic topic("filters", [](py::module_& m) {
  m.attr("MAX_SIZE") = kMaxSize;
  m.attr("MAX_SIGMA") = kMaxSigma;

  m.def("median", [](const py::array& array, Index size) {
    const Image image = to_image(array);
    require_window(size);
    return run_into(new_array(array.dtype(), {image.rows, image.cols}),
                    [&](const Image& out) { median(image, size, out); });
  });

  m.def("gaussian", [](const py::array& array, double row_sigma, double col_sigma) {
    const Image image = to_image(array);
    for (const double sigma : {row_sigma, col_sigma})
      require(sigma >= 0 && sigma <= kMaxSigma, "sigma must be from 0 to 1000");
    return run_into(new_real_image(image, image.rows, image.cols),
                    [&](const Image& out) { gaussian(image, row_sigma, col_sigma, out); });
  });

  m.def("local_mean_std", [](const py::array& array, Index size) {
    const Image image = to_image(array);
    require_window(size);
    const py::array mean = new_real_image(image, image.rows, image.cols);
    const Image means = to_image(mean);
    return py::make_tuple(mean, run_into(new_real_image(image, image.rows, image.cols),
                                         [&](const Image& out) { local_mean_std(image, size, means, out); }));
  });

  m.def("wiener", [](const py::array& array, Index size, std::optional<double> noise) {
    const Image image = to_image(array);
    require_window(size);
    require(noise.value_or(0) >= 0, "noise must not be negative");
    return run_into(new_real_image(image, image.rows, image.cols),
                    [&](const Image& out) { wiener(image, size, noise, out); });
  });

  m.def("restore_spectrum", [](const py::array& spectrum, Index cols, const py::array& blur, double noise,
                               double cutoff, std::int32_t first_row, std::int32_t first_col) {
    const auto typed =
        spectrum.dtype().char_() == 'F' ? bind_restore_spectrum<float> : bind_restore_spectrum<double>;
    return typed(spectrum, cols, blur, noise, cutoff, first_row, first_col);
  });

  m.def("resize", [](const py::array& array, Index rows, Index cols) {
    const Image image = to_image(array);
    return run_into(new_real_image(image, rows, cols), [&](const Image& out) { resize(image, out); });
  });
  m.def("resize_nearest", [](const py::array& array, Index rows, Index cols) {
    require_real_dtype(array);
    const py::array out = new_array(array.dtype(), {rows, cols});
    const Image image = to_untyped_image(array), view = to_untyped_image(out);
    call_without_gil([&, bytes = array.itemsize()] { resize_nearest(image, bytes, view); });
    return out;
  });
});

}  // namespace
}  // namespace mammocad
