// Vectors of the width that this translation unit is compiled for. For kernels only.
#pragma once

#include <algorithm>
#include <memory>
#include <new>
#include <vector>
#include <xsimd/xsimd.hpp>

#include "core/image.hpp"

namespace mammocad {

template <class T>
using Batch = xsimd::batch<T>;

template <class T>
constexpr Index lanes = Batch<T>::size;

template <class T>
using Aligned = std::vector<T, xsimd::aligned_allocator<T, 64>>;

template <class T>
Batch<T> load(const T* from) {
  return Batch<T>::load_unaligned(from);
}

template <class T>
void store(T* to, Batch<T> values) {
  values.store_unaligned(to);
}

// Stores the first `count` lanes, or all if there are fewer.
template <class T>
void store_first(T* to, Batch<T> values, Index count) {
  if (count >= lanes<T>) return store(to, values);
  T temporary[lanes<T>];
  store(temporary, values);
  std::copy_n(temporary, count, to);
}

// The prefetch distance of a linear scan. The hardware prefetcher's is too short to saturate the memory bus.
constexpr Index kPrefetchBytes = 8192;

// Prefetches base[offset], which may lie outside the allocation.
template <class T>
XSIMD_INLINE void prefetch([[maybe_unused]] const T* base, [[maybe_unused]] Index offset) {
#ifdef __GNUC__
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + offset * sizeof(T)));
#endif
}

// Uninitialised scratch memory that starts on a cache line.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index count) : data_(static_cast<T*>(::operator new(count * sizeof(T), kAlignment))) {}
  Buffer(Index count, T value) : Buffer(count) { std::fill_n(data(), count, value); }

  T* data() const { return data_.get(); }
  T& operator[](Index i) const { return data()[i]; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(T* memory) const { ::operator delete(memory, kAlignment); }
  };
  std::unique_ptr<T, Free> data_;
};

inline constexpr char kNotFinite[] = "image contains NaN or infinity; replace them with numpy.nan_to_num";

// Rejects NaN and infinity. Call it on each row as it is read, while the row is in the cache.
template <class T>
void require_finite(const T* values, Index count, const char* message = kNotFinite) {
  if constexpr (std::is_floating_point_v<T>) {
    // x - x is zero for a finite x, and NaN otherwise.
    Batch<T> bits(0);
    Index i = 0;
    for (; i + lanes<T> <= count; i += lanes<T>) bits = bits | (load(values + i) - load(values + i));
    bool finite = xsimd::all(bits == Batch<T>(0));
    for (; i < count; ++i) finite &= values[i] - values[i] == 0;
    if (!finite) throw InputError(message);
  }
}

// Copies pixels as type `To`, with the same check in the same pass.
template <class T, class To>
void copy_finite(const T* __restrict from, Index count, To* __restrict to) {
  if constexpr (std::is_same_v<T, To>) {
    if (count >= lanes<T>) {
      Batch<T> bits(T{0});
      const auto copy = [&](Index i) {
        const Batch<T> values = load(from + i);
        store(to + i, values);
        bits = bits | (values - values);
      };
      for (Index i = 0; i < count - lanes<T>; i += lanes<T>) copy(i);
      copy(count - lanes<T>);
      if (std::is_floating_point_v<T> && !xsimd::all(bits == Batch<T>(T{0}))) throw InputError(kNotFinite);
      return;
    }
  }
  for (Index i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
  require_finite(from, count);
}

}  // namespace mammocad
