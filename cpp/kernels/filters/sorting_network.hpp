// Sorts vectors lane by lane, without a branch. The compiler drops the comparisons whose results go unused.
#pragma once

#include <array>
#include <utility>

#include "kernels/common/row_vectors.hpp"

namespace mammocad {

// Batcher's odd-even merge sort of `kWires` values that already form sorted runs of `kRun`.
template <int kWires, int kRun>
struct SortingNetwork {
  struct Wires {
    int count = 0, at[kWires] = {};
    constexpr void add(int wire) { at[count++] = wire; }
    constexpr Wires take_alternate(int first) const {
      Wires picked;
      for (int i = first; i < count; i += 2) picked.add(at[i]);
      return picked;
    }
  };

  int comparisons = 0;
  std::array<std::pair<int, int>, kWires * 8> pairs{};
  Wires ascending;

  constexpr SortingNetwork() { ascending = sort(0, kWires / kRun); }

  constexpr Wires sort(int first_run, int runs) {
    if (runs > 1) return merge(sort(first_run, runs / 2), sort(first_run + runs / 2, runs - runs / 2));
    Wires run;
    for (int i = 0; i < kRun; ++i) run.add(first_run * kRun + i);
    return run;
  }

  constexpr Wires merge(const Wires& a, const Wires& b) {
    if (!a.count || !b.count) return a.count ? a : b;
    Wires merged;
    if (a.count + b.count == 2) {
      pairs[comparisons++] = {a.at[0], b.at[0]};
      merged.add(a.at[0]), merged.add(b.at[0]);
      return merged;
    }
    const Wires even = merge(a.take_alternate(0), b.take_alternate(0)),
                odd = merge(a.take_alternate(1), b.take_alternate(1));
    merged.add(even.at[0]);
    for (int i = 0; i < odd.count || i + 1 < even.count; ++i) {
      if (i < odd.count && i + 1 < even.count) pairs[comparisons++] = {odd.at[i], even.at[i + 1]};
      if (i < odd.count) merged.add(odd.at[i]);
      if (i + 1 < even.count) merged.add(even.at[i + 1]);
    }
    return merged;
  }
};

template <int kWires, int kRun>
constexpr SortingNetwork<kWires, kRun> kNetwork;

template <class T>
XSIMD_INLINE void compare_exchange(Batch<T>& low, Batch<T>& high) {
  const Batch<T> min_value = xsimd::min(low, high);
  high = xsimd::max(low, high);
  low = min_value;
}

template <int kRun, class T, int kWires, int... kStep>
XSIMD_INLINE void run_network(Batch<T> (&wires)[kWires], std::integer_sequence<int, kStep...>) {
  constexpr auto& pairs = kNetwork<kWires, kRun>.pairs;
  (compare_exchange(wires[pairs[kStep].first], wires[pairs[kStep].second]), ...);
}

// Fills `out` with input(0), input(1)... in ascending order. They already form sorted runs of `kRun`. GCC
// would not keep a returned array in registers.
template <int kRun, class T, int kWires, class Input>
XSIMD_INLINE void sort_into(Batch<T> (&out)[kWires], Input input) {
  Batch<T> wires[kWires];
  unrolled<kWires>([&](auto i) { wires[i] = input(i); });
  run_network<kRun>(wires, std::make_integer_sequence<int, kNetwork<kWires, kRun>.comparisons>{});
  unrolled<kWires>([&](auto i) { out[i] = wires[kNetwork<kWires, kRun>.ascending.at[i]]; });
}

}  // namespace mammocad
