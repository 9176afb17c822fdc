// Masks, label images and pixel positions.
#pragma once

#include <cstdint>

#include "core/image.hpp"

namespace mammocad {

using Mask = View<const std::uint8_t>;
using Labels = View<const std::int32_t>;

struct Position {
  std::int32_t row, col;
};

}  // namespace mammocad
