// Measuring an image's intensity range, and rescaling it.
#pragma once

#include <span>
#include <vector>

#include "kernels/common/image_types.hpp"

namespace mammocad {

// The masked values at these ranks in ascending order; negative ranks count from the end. A mask without data
// represents the full image.
std::vector<double> ranked(const Image& image, Mask mask, std::span<const std::int64_t> ranks);

// max(pixel * gain + offset, 0)
void rescale(const Image& image, double gain, double offset, View<float> out);

// Three contiguous planes, one after another: the grey level, its logarithm and that of its slope.
void tone_planes(const Image& image, double low, double high, float* out);

}  // namespace mammocad
