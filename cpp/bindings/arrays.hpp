// Conversion between NumPy arrays and views. These functions need the GIL, and check the preconditions of
// memory safety; the Python wrappers give the detailed error messages.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <span>
#include <vector>

#include "core/image.hpp"
#include "core/memory.hpp"

namespace mammocad {

namespace py = pybind11;

// An argument that is made C-contiguous, with dtype T, if it is not.
template <class T>
using Dense = py::array_t<T, py::array::c_style | py::array::forcecast>;

inline void require(bool condition, const char* message) {
  if (!condition) throw InputError(message);
}

inline void require_real_dtype(const py::array& array) {
  require(
      std::string_view("biuf").find(array.dtype().kind()) != std::string_view::npos && array.itemsize() <= 8,
      "image must contain real numbers of at most 8 bytes");
}

// A non-empty 2-D array with contiguous rows, of one of the image dtypes or bool.
Image to_image(const py::array& array);

// The same, for any pixel size.
Image to_untyped_image(const py::array& array);

// A non-empty 2-D array with contiguous rows of exactly T; a bool array passes as uint8.
template <class T>
View<T> to_view(const py::array& array) {
  using Pixel = std::remove_const_t<T>;
  const int dtype = array.dtype().normalized_num();
  require(dtype == py::dtype::num_of<Pixel>() ||
              (std::is_same_v<Pixel, std::uint8_t> && dtype == py::dtype::num_of<bool>()),
          "an array has the wrong dtype");
  require(std::is_const_v<T> || array.writeable(), "out is read-only");
  return to_untyped_image(array).as<T>();
}

// An argument that is a vector of lengths, or a list of them in braces.
struct ArrayShape : std::span<const Index> {
  ArrayShape(std::initializer_list<Index> lengths) : span(lengths) {}
  ArrayShape(const std::vector<Index>& lengths) : span(lengths) {}
};

// An uninitialised C-contiguous array. A large one reuses the memory of one that was freed.
py::array new_array(const py::dtype& dtype, ArrayShape shape, Density density = Density::dense);

template <class T>
py::array_t<T> new_array(ArrayShape shape, Density density = Density::dense) {
  return py::reinterpret_steal<py::array_t<T>>(new_array(py::dtype::of<T>(), shape, density).release());
}

// A view of some rows of a writeable, C-contiguous 2-D array.
py::array slice_rows(py::array& array, Index first, Index count);

// A 1-D copy.
template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  return py::array_t<T>(static_cast<Index>(values.size()), values.data());
}

// Runs a kernel with the GIL released. Take views and pointers before, not inside.
template <class Kernel>
decltype(auto) call_without_gil(Kernel&& kernel) {
  py::gil_scoped_release released;
  return kernel();
}

}  // namespace mammocad
