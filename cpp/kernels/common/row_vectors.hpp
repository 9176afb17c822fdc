// Reading a row of pixels a vector at a time.
#pragma once

#include "core/simd.hpp"

// Inlines all that a function calls. GCC otherwise leaves some lambdas as calls inside a vector loop. With
// the sanitizers, such functions take minutes to compile.
#if defined(__GNUC__) && !defined(MAMMOCAD_SANITIZE)
#define MAMMOCAD_FLATTEN [[gnu::flatten]]
#else
#define MAMMOCAD_FLATTEN
#endif

namespace mammocad {

// For a vector that is used twice. GCC would read it twice, which is costly if it spans two cache lines.
template <class T>
XSIMD_INLINE Batch<T> load_once(const T* from) {
  Batch<T> values = load(from);
#if defined(__GNUC__) && XSIMD_WITH_SSE2
  asm("" : "+v"(values.data));
#endif
  return values;
}

// load(from + kOffset), assembled from the vectors at the multiples of 16 bytes on each side. Several offsets
// then share two loads.
template <int kOffset, class T>
XSIMD_INLINE Batch<T> load_shifted(const T* from) {
#if XSIMD_WITH_AVX2
  constexpr int kStep = 16 / sizeof(T), kRemainder = kOffset & (kStep - 1), kBytes = kRemainder * sizeof(T);
  const auto bytes = [&](int at) { return xsimd::bitwise_cast<std::uint8_t>(load_once(from + at)); };
  const auto low = bytes(kOffset - kRemainder), high = bytes(kOffset - kRemainder + (kRemainder ? kStep : 0));
  if constexpr (!kRemainder) return xsimd::bitwise_cast<T>(low);
#if XSIMD_WITH_AVX512BW
  return xsimd::bitwise_cast<T>(Batch<std::uint8_t>(_mm512_alignr_epi8(high, low, kBytes)));
#else
  return xsimd::bitwise_cast<T>(Batch<std::uint8_t>(_mm256_alignr_epi8(high, low, kBytes)));
#endif
#else
  return load(from + kOffset);
#endif
}

// Integer pixels become floats. xsimd converts through memory, several times slower than the instructions
// that x86 has for this.
template <class To, class From>
XSIMD_INLINE Batch<To> load_as(const From* from) {
  if constexpr (std::is_same_v<To, From>) {
    return load(from);
  } else {
    static_assert(std::is_same_v<To, float> && sizeof(From) <= 2);
#if XSIMD_WITH_AVX512F
    const auto words = [&] { return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)); };
    if constexpr (sizeof(From) == 1)
      return _mm512_cvtepi32_ps(
          _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
    else
      return _mm512_cvtepi32_ps(std::is_signed_v<From> ? _mm512_cvtepi16_epi32(words())
                                                       : _mm512_cvtepu16_epi32(words()));
#elif XSIMD_WITH_AVX2
    const auto* bytes = reinterpret_cast<const __m128i*>(from);
    if constexpr (sizeof(From) == 1)
      return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(bytes)));
    else
      return _mm256_cvtepi32_ps(std::is_signed_v<From> ? _mm256_cvtepi16_epi32(_mm_loadu_si128(bytes))
                                                       : _mm256_cvtepu16_epi32(_mm_loadu_si128(bytes)));
#else
    return Batch<To>::load_unaligned(from);
#endif
  }
}

// The first `count` lanes, or all if there are fewer; the others are zero.
template <class To, class From>
XSIMD_INLINE Batch<To> load_first_as(const From* from, Index count) {
  if (count >= lanes<To>) return load_as<To>(from);
  From padded[lanes<To>] = {};
  std::copy_n(from, count, padded);
  return load_as<To>(padded);
}

// Calls step(integral_constant<i>) for i in 0..kCount-1, so that arrays indexed by i can live in registers.
template <int kCount, class Step>
XSIMD_INLINE void unrolled(Step step) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    (step(std::integral_constant<int, kIndex>{}), ...);
  }(std::make_integer_sequence<int, kCount>{});
}

// Calls body(x, count) for each vector of a row. `count` is a constant in all calls but the last, so their
// loop has no code for part of a vector.
template <class T, class Body>
XSIMD_INLINE void for_each_vector(Index cols, Body&& body) {
  Index x = 0;
  for (; x + lanes<T> <= cols; x += lanes<T>) body(x, std::integral_constant<Index, lanes<T>>{});
  if (x < cols) body(x, cols - x);
}

}  // namespace mammocad
