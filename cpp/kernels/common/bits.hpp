// Sets of pixels as bits, 64 to a word: bit i represents the word's i-th column.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "core/simd.hpp"

namespace mammocad {

using Word = std::uint64_t;
constexpr Index kWordBits = 64;
constexpr Word kAllBits = ~Word{0}, kLastBit = Word{1} << 63;

constexpr Word low_bits(Index count) { return count >= kWordBits ? kAllBits : (Word{1} << count) - 1; }

// A column's bit in its word.
constexpr Word column_bit(Index col) { return Word{1} << (col & 63); }

// The bits up to and including the lowest set one.
constexpr Word mask_through_lowest(Word bits) { return bits ^ (bits - 1); }

// Gathers a word from vector comparisons: test(i) covers the columns from i on.
template <class T, class Test>
XSIMD_INLINE Word gather_bits(Test test) {
  Word bits = 0;
#if XSIMD_WITH_AVX2 && !XSIMD_WITH_AVX512BW
  // Narrowing the comparisons to bytes is faster than taking a few bits from each.
  if constexpr (sizeof(T) == 2 || sizeof(T) == 4) {
    const auto compare = [&](Index i) -> __m256i { return xsimd::bitwise_cast<int>(Batch<T>(test(i).data)); };
    for (Index i = 0; i < kWordBits; i += 32) {
      __m256i bytes;
      if constexpr (sizeof(T) == 2)
        bytes = _mm256_permute4x64_epi64(_mm256_packs_epi16(compare(i), compare(i + 16)), 0b11'01'10'00);
      else
        bytes = _mm256_permutevar8x32_epi32(
            _mm256_packs_epi16(_mm256_packs_epi32(compare(i), compare(i + 8)),
                               _mm256_packs_epi32(compare(i + 16), compare(i + 24))),
            _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
      bits |= Word{static_cast<std::uint32_t>(_mm256_movemask_epi8(bytes))} << i;
    }
    return bits;
  }
#endif
  for (Index i = 0; i < kWordBits; i += lanes<T>) bits |= Word{test(i).mask()} << i;
  return bits;
}

// A row of less than a word, padded with zeros.
template <class T>
std::array<T, kWordBits> pad_word(const T* row, Index cols) {
  std::array<T, kWordBits> padded{};
  std::copy_n(row, cols, padded.data());
  return padded;
}

// The pixels that pass, in the word at `col` of a row of `cols`. test(values) compares a vector.
template <class T, class Test>
XSIMD_INLINE Word test_pixels(const T* row, Index col, Index cols, Test test) {
  const auto test_word = [&](const T* word) {
    return gather_bits<T>([&](Index i) { return test(load(word + i)); });
  };
  if (cols < kWordBits) [[unlikely]]
    return test_word(pad_word(row, cols).data()) & low_bits(cols);
  const Index start = std::min(col, cols - kWordBits);
  return test_word(row + start) >> (col - start);
}

template <class T>
XSIMD_INLINE Word nonzero_bits(const T* row, Index col, Index cols) {
  return ~test_pixels(row, col, cols, [](Batch<T> values) { return values == T{0}; }) & low_bits(cols - col);
}

// Writes a word as 64 bytes of 0 and 1.
inline void unpack(Word bits, std::uint8_t* to) {
  constexpr Word kOnes = 0x0101010101010101;
  [[maybe_unused]] constexpr Word kDiagonal = 0x8040201008040201;  // Bit i of byte i.
#if XSIMD_WITH_AVX512BW
  _mm512_storeu_si512(to, _mm512_maskz_mov_epi8(bits, _mm512_set1_epi64(kOnes)));
#elif XSIMD_WITH_AVX2
  const Batch<std::uint8_t> word = _mm256_set1_epi64x(bits), diagonal = _mm256_set1_epi64x(kDiagonal);
  for (const Word first : {0 * kOnes, 4 * kOnes}) {
    const Batch<std::uint8_t> repeated = _mm256_shuffle_epi8(
        word, _mm256_setr_epi64x(first, first + kOnes, first + 2 * kOnes, first + 3 * kOnes));
    store(to + first % 256 * 8, xsimd::min(repeated & diagonal, Batch<std::uint8_t>(1)));
  }
#else
  static_assert(std::endian::native == std::endian::little);
  if (bits == 0 || bits == kAllBits) return void(std::memset(to, bits & 1, kWordBits));
  for (Index i = 0; i < kWordBits; i += 8) {
    const Word bytes = (((bits >> i & 255) * kOnes & kDiagonal) + 127 * kOnes) >> 7 & kOnes;
    std::memcpy(to + i, &bytes, 8);
  }
#endif
}

// Writes a row of `cols` bytes from word(col), which gives the word that starts at `col`.
template <class Words>
inline void unpack_row(Words word, Index cols, std::uint8_t* to) {
  const Index remainder = cols % kWordBits, full_cols = cols - remainder;
  for (Index col = 0; col < full_cols; col += kWordBits) unpack(word(col), to + col);
  if (!remainder) return;
  if (full_cols)
    return unpack(word(full_cols - kWordBits) >> remainder | word(full_cols) << (kWordBits - remainder),
                  to + cols - kWordBits);
  std::uint8_t bytes[kWordBits];
  unpack(word(0), bytes);
  std::copy_n(bytes, cols, to);
}

// Extends `seeds`, which lie in `allowed`, towards higher bits through consecutive set bits of `allowed`, by
// carry propagation.
constexpr Word fill_up(Word seeds, Word allowed) { return (((allowed + seeds) ^ allowed) | seeds) & allowed; }

constexpr Word fill_down(Word seeds, Word allowed) {
  for (int step = 1; step < kWordBits; step *= 2) {
    seeds |= allowed & (seeds >> step);
    allowed &= allowed >> step;
  }
  return seeds;
}

}  // namespace mammocad
