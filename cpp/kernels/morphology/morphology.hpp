// Grey-level morphology with any flat footprint.
#pragma once

#include "core/image.hpp"

namespace mammocad {

enum class Morphology { erode, dilate, opening, closing, white_tophat, black_tophat };

// `out` has the image's shape and dtype, and does not overlap it. A `binary` image holds only 0 and 1.
void morphology(Morphology operation, const Image& image, View<const std::uint8_t> footprint, bool binary,
                const Image& out);

}  // namespace mammocad
