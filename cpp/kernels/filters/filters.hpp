// Window filters, which mirror the image at its edges, and resizing. Window sizes are odd. Outputs hold
// Real<T> for pixels of type T, except the median's, which keeps T.
#pragma once

#include <optional>

#include "core/image.hpp"

namespace mammocad {

void median(const Image& image, Index size, const Image& out);

void gaussian(const Image& image, double row_sigma, double col_sigma, const Image& out);

void local_mean_std(const Image& image, Index size, const Image& mean, const Image& deviation);

// Without `noise`, the noise variance is the mean of the local variances.
void wiener(const Image& image, Index size, std::optional<double> noise, const Image& out);

// To the shape of `out`: area means along an axis that shrinks, linear interpolation along one that grows.
void resize(const Image& image, const Image& out);

// Nearest-neighbour resizing, for any dtype of 1, 2, 4 or 8 bytes. `out` has that dtype too.
void resize_nearest(const Image& image, Index pixel_bytes, const Image& out);

}  // namespace mammocad
