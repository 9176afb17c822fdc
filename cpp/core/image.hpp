// Views of images, and dispatch from a run-time dtype to a template argument.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <type_traits>

namespace mammocad {

using Index = std::ptrdiff_t;

// Becomes mammocad.InputError in Python.
struct InputError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Pixels that the caller owns. Each row is contiguous; `stride` counts pixels and may be negative.
template <class T>
struct View {
  T* data = nullptr;
  Index rows = 0, cols = 0, stride = 0;

  T* row(Index r) const { return data + r * stride; }
  Index size() const { return rows * cols; }
};

// NumPy's bool is read as uint8.
enum class Dtype { uint8, uint16, int16, float32, float64 };

// A view whose dtype is known only at run time.
struct Image {
  void* data = nullptr;
  Index rows = 0, cols = 0, stride = 0;
  Dtype dtype = Dtype::uint8;

  template <class T>
  View<T> as() const {
    return {static_cast<T*>(data), rows, cols, stride};
  }
};

// Calls `body` with the typed view: `dispatch(image, [&]<class T>(View<const T> pixels) { ... })`.
template <class Body>
decltype(auto) dispatch(const Image& image, Body&& body) {
  switch (image.dtype) {
    case Dtype::uint8:
      return body(image.as<const std::uint8_t>());
    case Dtype::uint16:
      return body(image.as<const std::uint16_t>());
    case Dtype::int16:
      return body(image.as<const std::int16_t>());
    case Dtype::float32:
      return body(image.as<const float>());
    default:
      return body(image.as<const double>());
  }
}

// The output type of a filter for pixels of type T.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

}  // namespace mammocad
