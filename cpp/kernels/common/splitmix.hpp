// SplitMix64. Unlike the standard library's distributions, it gives the same numbers on every platform.
#pragma once

#include <cstdint>

namespace mammocad {

// A one-to-one mix in which every input bit affects every output bit.
constexpr std::uint64_t mix_bits(std::uint64_t z) {
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

class SplitMix {
 public:
  struct Pair {
    double first, second;
  };

  explicit SplitMix(std::uint64_t seed) : state_(seed) {}

  // In [0, 1), with 53 random bits.
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  // Two numbers in [0, 1), with 32 random bits each.
  Pair pair() {
    const std::uint64_t bits = next();
    return {static_cast<std::uint32_t>(bits >> 32) * 0x1p-32, static_cast<std::uint32_t>(bits) * 0x1p-32};
  }

 private:
  std::uint64_t next() { return mix_bits(state_ += 0x9E3779B97F4A7C15); }

  std::uint64_t state_;
};

}  // namespace mammocad
