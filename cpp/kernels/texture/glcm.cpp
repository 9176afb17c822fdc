// Co-occurrence matrices of a full image.
#include "kernels/texture/glcm.hpp"

#include <atomic>
#include <functional>
#include <numeric>
#include <string>

#include "core/threads.hpp"

namespace mammocad {
namespace {

// Writes encode(level, partner's level) for a span of a row, or `none` where the mask lacks either pixel.
// Returns the number of excluded pairs.
template <class Encode>
Code encode_row(const Texture& texture, Position offset, Index row, Index col, Index count, Encode encode,
                Code none, Code* __restrict codes) {
  dispatch_levels(texture.image, [=](auto image) {
    const auto *first = image.row(row) + col, *second = image.row(row + offset.row) + col + offset.col;
    for (Index i = 0; i < count; ++i) codes[i] = encode(first[i], second[i]);
  });
  const Mask mask = texture.mask;
  if (!mask.data) return 0;
  const std::uint8_t *first = mask.row(row) + col, *second = mask.row(row + offset.row) + col + offset.col;
  Code excluded = 0;
  for (Index i = 0; i < count; ++i) {
    const Code outside = std::min(first[i], second[i]) == 0;
    codes[i] = (codes[i] & (outside - 1)) | (none & (0 - outside));
    excluded += outside;
  }
  return excluded;
}

// Repeated increments of one counter are slow, and neighbours tend to be equal. So a span of equal codes is
// added at once, and neighbours go to different copies of the table, `spacing` apart.
constexpr Index kCopies = 4;

void count_codes(const Code* codes, Index count, Code* table, Index spacing) {
  constexpr Index kSpan = 64;
  Code* const copies[kCopies] = {table, table + spacing, table + 2 * spacing, table + 3 * spacing};
  for (; count >= kSpan; count -= kSpan, codes += kSpan) {
    Code differences = 0;
    for (Index i = 0; i < kSpan; ++i) differences |= codes[i] ^ codes[0];
    if (!differences) {
      table[codes[0]] += kSpan;
      continue;
    }
    for (Index i = 0; i < kSpan; i += kCopies)
      for (Index copy = 0; copy < kCopies; ++copy) ++copies[copy][codes[i + copy]];
  }
  for (Index i = 0; i < count; ++i) ++table[codes[i]];
}

// Adds to `counts` the codes that encode(row, col, count, codes) writes for the spans of `box`.
template <class Encode>
void count_box(Box box, Index cells, Code* counts, Encode encode) {
  constexpr Index kChunk = 1024, kMaxCopiedCells = 256 * 256;
  // The padding keeps the copies of a cell from sharing their low address bits.
  const Index spacing = cells <= kMaxCopiedCells && box.rows * box.cols > 8 * cells ? cells + 24 : 0;
  std::vector<Code> copies(kCopies * spacing);
  Code codes[kChunk];
  for (Index row = box.top; row < box.top + box.rows; ++row)
    for (Index done = 0; done < box.cols; done += kChunk) {
      const Index count = std::min(kChunk, box.cols - done);
      encode(row, box.left + done, count, codes);
      count_codes(codes, count, spacing ? copies.data() : counts, spacing);
    }
  for (Index copy = 0; spacing && copy < kCopies; ++copy)
    for (Index cell = 0; cell < cells; ++cell) counts[cell] += copies[copy * spacing + cell];
}

// Adds the pairs that start in `box` to `matrix`, and returns their number.
Index count_pairs(const Texture& texture, Position offset, Box box, Code* matrix) {
  const auto levels = static_cast<std::uint16_t>(texture.levels);
  const auto encode = [levels](Code first, Code second) { return first * levels + second; };
  Code excluded = 0;
  count_box(box, levels * levels, matrix, [&](Index row, Index col, Index count, Code* codes) {
    excluded += encode_row(texture, offset, row, col, count, encode, 0, codes);
  });
  matrix[0] -= excluded;
  return box.rows * box.cols - excluded;
}

// With few levels, one increment can count a pixel with both its partners at two offsets. Adds the pairs that
// start in the two boxes to two consecutive matrices. There must be no mask.
void count_triples(const Texture& texture, const Position* offsets, const Box (&boxes)[2], Code* matrices) {
  const auto levels = static_cast<std::uint16_t>(texture.levels);
  const Index cells = levels * levels;
  const Box both = boxes[0] & boxes[1];
  std::vector<Code> triples(cells * levels);
  count_box(
      both, cells * levels, triples.data(), [&](Index row, Index col, Index count, Code* __restrict codes) {
        dispatch_levels(texture.image, [=](auto image) {
          const auto at = [=](Position offset) { return image.row(row + offset.row) + col + offset.col; };
          const auto *reference = at({0, 0}), *first = at(offsets[0]), *second = at(offsets[1]);
          for (Index i = 0; i < count; ++i)
            codes[i] = static_cast<std::uint16_t>(
                static_cast<std::uint16_t>(reference[i] * levels + first[i]) * levels + second[i]);
        });
      });
  for (Index cell = 0; cell < cells; ++cell) {
    Code* second_row = matrices + cells + cell / levels * levels;
    const Code* counts = &triples[cell * levels];
    matrices[cell] += std::accumulate(counts, counts + levels, Code{0});
    for (Index level = 0; level < levels; ++level) second_row[level] += counts[level];
  }
  for (const int k : {0, 1}) {
    const Box box = boxes[k], done = box & both;
    const Index bottom = done.top + done.rows, right = done.left + done.cols;
    for (const Box remainder : {Box{box.top, box.left, done.top - box.top, box.cols},
                                Box{bottom, box.left, box.top + box.rows - bottom, box.cols},
                                Box{done.top, box.left, done.rows, done.left - box.left},
                                Box{done.top, right, done.rows, box.left + box.cols - right}})
      count_pairs(texture, offsets[k], remainder, matrices + k * cells);
  }
}

void add_transpose(Code* matrix, Index levels) {
  constexpr Index kBlock = 8;
  for (Index top = 0; top < levels; top += kBlock)
    for (Index j = top; j < levels; ++j)
      for (Index i = top; i < std::min(top + kBlock, j + 1); ++i)
        matrix[i * levels + j] = matrix[j * levels + i] += matrix[i * levels + j];
}

}  // namespace

void require_levels(const Texture& texture) {
  if (texture.image.dtype == Dtype::uint8 && texture.levels > 255) return;
  if (find_value_range(texture.image, texture.mask).high >= texture.levels)
    throw InputError("image must contain only the levels 0 to " + std::to_string(texture.levels - 1) +
                     "; make them with texture.quantize");
}

void require_pairs(bool has_pairs) {
  if (!has_pairs)
    throw InputError(
        "there is no pair of pixels at these offsets; use a larger image, window or mask, or shorter "
        "offsets");
}

void encode_pairs(const Texture& texture, Position offset, Box box, Code* codes, Index stride) {
  const PairCodes pairs(texture.levels);
  const auto encode = [pairs](Code first, Code second) { return pairs.code(first, second); };
  for (Index row = 0; row < box.rows; ++row)
    encode_row(texture, offset, box.top + row, box.left, box.cols, encode, pairs.none, codes + row * stride);
}

void glcm(const Texture& texture, bool symmetric, std::uint32_t* counts) {
  require_levels(texture);
  const Box bounds{0, 0, texture.image.rows, texture.image.cols};
  const Index offsets = std::ssize(texture.offsets), cells = Index{texture.levels} * texture.levels;
  const Index pixels = bounds.rows * bounds.cols;
  // With few pixels, counting the pairs again backwards is faster than adding the transpose.
  const bool count_reverse = symmetric && pixels < cells / 2;
  const bool use_triples =
      !texture.mask.data && offsets % 2 == 0 && texture.levels <= 20 && pixels > 4 * cells * texture.levels;
  const Index step = use_triples ? 2 : 1, groups = offsets / step;
  // Threads take full offsets first; further ones take bands of rows, with separate matrices.
  const Index bands =
      std::min(ceil_div(choose_thread_count(0.3 * pixels * groups), groups), 1 + pixels / (4 * cells));
  std::vector<Code> band_matrices((bands - 1) * offsets * cells);
  std::atomic<bool> has_pairs = false;
  parallel_for(groups * bands, 0.3 * pixels / bands + 0.05 * cells, [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) {
      const Index k = task / bands * step, band = task % bands, top = bounds.rows * band / bands;
      const Box rows{top, 0, bounds.rows * (band + 1) / bands - top, bounds.cols};
      const Position offset = texture.offsets[k], reverse{-offset.row, -offset.col};
      Code* matrix = (band ? &band_matrices[(band - 1) * offsets * cells] : counts) + k * cells;
      std::fill_n(matrix, step * cells, 0);
      if (use_triples) {
        const Box boxes[] = {rows & bounds.paired(offset), rows & bounds.paired(texture.offsets[k + 1])};
        count_triples(texture, &texture.offsets[k], boxes, matrix);
        if (boxes[0].rows || boxes[1].rows) has_pairs = true;
      } else if (count_pairs(texture, offset, rows & bounds.paired(offset), matrix)) {
        has_pairs = true;
      }
      if (count_reverse) count_pairs(texture, reverse, bounds.paired(reverse), matrix);
    }
  });
  for (Index band = 0; band < bands - 1; ++band)
    std::transform(counts, counts + offsets * cells, &band_matrices[band * offsets * cells], counts,
                   std::plus{});
  parallel_for(symmetric && !count_reverse ? offsets : 0, 0.3 * cells, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) add_transpose(counts + k * cells, texture.levels);
  });
  require_pairs(has_pairs);
}

}  // namespace mammocad
