// Arguments that the bindings of regions and texture share.
#pragma once

#include "bindings/arrays.hpp"
#include "kernels/regions/regions.hpp"

namespace mammocad {

// Returns `pixels` if it is small enough for 32-bit labels and counts; otherwise throws.
template <class Pixels>
Pixels require_32bit_size(Pixels pixels) {
  require(pixels.rows * pixels.cols <= 1 << 30, "image must have at most 2**30 pixels; split it into tiles");
  return pixels;
}

inline Labels to_labels(const py::array& labels) {
  return require_32bit_size(to_view<const std::int32_t>(labels));
}

// None gives a view without data.
inline Mask to_optional_mask(const py::object& mask, const Image& image) {
  if (mask.is_none()) return {};
  require(py::isinstance<py::array>(mask), "mask must be an array");
  const Mask view = to_view<const std::uint8_t>(mask);
  require(view.rows == image.rows && view.cols == image.cols, "mask must have the image's shape");
  return view;
}

// A list of enumerators, from their indices.
template <class Enum>
std::vector<Enum> to_enumerators(const py::bytes& indices, Enum last) {
  std::vector<Enum> values;
  for (const unsigned char index : std::string_view(indices)) {
    require(index <= static_cast<int>(last), "a measure or feature index is out of range");
    values.push_back(static_cast<Enum>(index));
  }
  return values;
}

}  // namespace mammocad
