// Making masks and label images, and their bounding boxes.
#pragma once

#include <array>
#include <span>

#include "kernels/common/image_types.hpp"

namespace mammocad {

// Whether the image, resized to the shape of `out`, is greater than `level`.
void threshold(const Image& image, double level, View<std::uint8_t> out);

// |logits| + 0.001, negated outside the largest positive connected component with its holes filled. Returns
// its area.
Index keep_main_component(View<const float> logits, View<float> out);

// Top, bottom, left and right of the non-zero pixels, the ends exclusive; all 0 if there are none.
std::array<Index, 4> bounds(Mask mask);

// out = table[labels], for int32 or int64 labels and T of uint8 or int32. A label outside the table is an
// error.
template <class Label, class T>
void relabel(View<const Label> labels, std::span<const T> table, View<T> out);

}  // namespace mammocad
