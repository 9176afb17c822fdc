// Pairs of grey levels as single numbers, ready to be counted.
#pragma once

#include <algorithm>
#include <bit>

#include "kernels/texture/texture.hpp"
#include "kernels/texture/tiling.hpp"

namespace mammocad {

using Code = std::uint32_t;

// Encodes the unordered pairs, so that those of similar levels, which are the common ones, lie close.
struct PairCodes {
  explicit PairCodes(int levels)
      : shift(std::bit_width(static_cast<unsigned>(levels - 1))), none(levels << shift) {}

  Code code(Code a, Code b) const { return (std::max(a, b) - std::min(a, b)) << shift | std::min(a, b); }
  Code difference(Code code) const { return code >> shift; }
  Code low(Code code) const { return code & ((1u << shift) - 1); }
  Code high(Code code) const { return low(code) + difference(code); }
  Code sum(Code code) const { return 2 * low(code) + difference(code); }

  int shift;
  Code none;  // For a pair that the mask excludes; higher than any other code.
};

// Throws unless each pixel in the mask is below `levels`. All pair counting depends on this check.
void require_levels(const Texture& texture);
void require_pairs(bool has_pairs);

template <class Body>
void dispatch_levels(const Image& image, Body body) {
  image.dtype == Dtype::uint8 ? body(image.as<const std::uint8_t>()) : body(image.as<const std::uint16_t>());
}

// Writes the PairCodes of the pixels in `box`, whose partners must lie in the image.
void encode_pairs(const Texture& texture, Position offset, Box box, Code* codes, Index stride);

// The PairCodes under a block of sliding windows, each of which holds `height` x `width` of them.
struct WindowPairs {
  View<const Code> codes;
  Index height = 0, width = 0;

  Index rows() const { return codes.rows - height + 1; }
  Index cols() const { return codes.cols - width + 1; }
};

}  // namespace mammocad
