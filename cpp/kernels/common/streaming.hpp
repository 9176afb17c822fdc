// Writing an output that is larger than the caches.
#pragma once

#include "core/simd.hpp"

namespace mammocad {

// An ordinary store first reads the line that it overwrites. From about this size on, the lines come from
// main memory, and non-temporal stores are more than twice as fast.
constexpr Index kMinStreamedBytes = 24 << 20;

// Copies with non-temporal stores. Call `finish_streaming` before another thread reads the copy.
template <class T>
void stream(const T* from, Index count, T* to) {
  Index i = 0;
#if XSIMD_WITH_SSE2
  constexpr Index kLine = 64 / sizeof(T), kStep = 16 / sizeof(T);
  i = std::min<Index>(count, -reinterpret_cast<std::uintptr_t>(to) % 64 / sizeof(T));
  std::copy_n(from, i, to);
  for (; i + kLine <= count; i += kLine)
    for (Index j = i; j < i + kLine; j += kStep)
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + j),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + j)));
#endif
  std::copy_n(from + i, count - i, to + i);
}

inline void finish_streaming() {
#if XSIMD_WITH_SSE2
  _mm_sfence();
#endif
}

}  // namespace mammocad
