// NumPy arrays as the learning kernels' tables and vectors.
#pragma once

#include <pybind11/stl.h>

#include <optional>

#include "bindings/arrays.hpp"
#include "kernels/common/table.hpp"

namespace mammocad {

// The distance in items between neighbours along an axis of a 2-D array, which must be aligned.
inline Index get_stride(const py::array& array, int axis) {
  require(array.ndim() == 2 && array.shape(1) > 0, "samples must be 2-D, with at least one column");
  const Index item = array.itemsize(), bytes = array.shape(axis) > 1 ? array.strides(axis) : 0;
  require(
      array.size() == 0 || (bytes % item == 0 && reinterpret_cast<std::uintptr_t>(array.data()) % item == 0),
      "samples must be aligned");
  return bytes / item;
}

inline Table to_table(const py::array& array, Index min_rows = 1) {
  const bool is_float = py::isinstance<py::array_t<float>>(array);
  require(is_float || py::isinstance<py::array_t<double>>(array), "samples must be float32 or float64");
  const Index row_stride = get_stride(array, 0);
  require(array.shape(0) >= min_rows, "samples has no rows");
  return {array.data(), array.shape(0), array.shape(1), row_stride, get_stride(array, 1), is_float};
}

template <class T>
const T* get_values(const Dense<T>& array, Index count) {
  require(array.size() == count, "an array has the wrong number of values");
  require(reinterpret_cast<std::uintptr_t>(array.data()) % sizeof(T) == 0, "an array must be aligned");
  return array.data();
}

using OptionalDoubles = std::optional<Dense<double>>;

inline const double* get_values(const OptionalDoubles& array, Index count) {
  return array ? get_values(*array, count) : nullptr;
}

// The name of a capsule that holds an Objective.
inline constexpr const char* kObjectiveCapsule = "mammocad.Objective";

}  // namespace mammocad
