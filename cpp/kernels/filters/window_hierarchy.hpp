// Combines the statistics of columns into those of the windows along a row.
#pragma once

#include <array>
#include <span>

#include "kernels/common/row_cache.hpp"
#include "kernels/common/row_vectors.hpp"

namespace mammocad {

// Two statistics of type V per column. A wide window is assembled from groups of a few columns, groups of a
// few such groups, and so on, so its cost grows with the logarithm of its size.
template <class V>
class WindowHierarchy {
 public:
  // The group that starts `col` columns right of x has first[x] and second[x], and this fraction of the
  // pixels.
  struct Tap {
    const V *first, *second;
    Index col;
    Real<V> fraction;
  };
  struct Pair {
    Batch<V> first, second;
  };

  WindowHierarchy(Index cols, Index size) : cols_(cols), radius_(size / 2) {
    levels_.emplace_back(cols, radius_);
    for (Index remaining = size, span = 1, col = -radius_; remaining;) {
      const Index group = remaining <= kMaxDirectTaps ? remaining + 1 : choose_group_size(remaining);
      for (Index i = 0; i < remaining % group; ++i, col += span) window_.push_back(tap(col, span, size));
      if (!(remaining /= group)) break;
      Level level(cols, radius_);
      for (Index i = 0; i < group; ++i) level.taps.push_back(tap(i * span, 1, group));
      level.span = span *= group;
      levels_.push_back(std::move(level));
    }
    std::ranges::reverse(window_);
  }

  // Where the columns' statistics go.
  V* first() const { return levels_[0].first.data(); }
  V* second() const { return levels_[0].second.data(); }

  // merge(tap, x) starts a total for a vector of columns, from the largest group. The total has add(tap, x)
  // for the other groups, and result(). visit(x, count, col, pair) receives a vector of windows, and the
  // column of their first tap.
  template <class Merge, class Visit>
  MAMMOCAD_FLATTEN void for_each_window(Merge merge, Visit visit) const {
    levels_[0].first.mirror(), levels_[0].second.mirror();
    for (const Level& level : std::span(levels_).subspan(1)) {
      const std::span taps(level.taps);
      V *first = level.first.data(), *second = level.second.data();
      for (Index x = -radius_, last = cols_ + radius_ - level.span; x <= last; x += kUnroll * lanes<V>) {
        const auto pairs = merge_taps<kUnroll>(taps, merge, x);
        unrolled<kUnroll>([&](auto v) {
          store(first + x + v * lanes<V>, pairs[v].first), store(second + x + v * lanes<V>, pairs[v].second);
        });
      }
    }
    if (radius_ == 1) return finish<1>(make_small_window<3>(), merge, visit);
    if (radius_ == 2) return finish<1>(make_small_window<5>(), merge, visit);
    finish<kUnroll>(std::span(window_), merge, visit);
  }

 private:
  static constexpr Index kMaxDirectTaps = 9;
  // Vectors that share the work of looking up a tap. A PaddedRow has room for them.
  static constexpr int kUnroll = 2;

  struct Level {
    Level(Index cols, Index margin) : first(cols, margin), second(cols, margin) {}
    PaddedRow<V> first, second;
    std::vector<Tap> taps;
    Index span = 1;
  };

  static Index choose_group_size(Index count) {
    return std::ranges::min({3, 4, 5, 6}, {},
                            [&](Index group) { return group + count / group + count % group; });
  }

  Tap tap(Index col, Index part, Index total) const {
    const Level& level = levels_.back();
    return {level.first.data() + col, level.second.data() + col, col, static_cast<Real<V>>(part) / total};
  }

  // The same as `window_`, but in constants.
  template <int kSize>
  XSIMD_INLINE std::array<Tap, kSize> make_small_window() const {
    std::array<Tap, kSize> taps;
    for (int i = 0; i < kSize; ++i) taps[i] = tap((i + kSize / 2) % kSize - kSize / 2, 1, kSize);
    return taps;
  }

  template <int kVectors, class Taps, class Merge>
  static std::array<Pair, kVectors> merge_taps(const Taps& taps, Merge merge, Index x) {
    std::array<decltype(merge(taps[0], x)), kVectors> totals;
    unrolled<kVectors>([&](auto v) { totals[v] = merge(taps[0], x + v * lanes<V>); });
    for (std::size_t i = 1; i < taps.size(); ++i)
      unrolled<kVectors>([&](auto v) { totals[v].add(taps[i], x + v * lanes<V>); });
    std::array<Pair, kVectors> pairs;
    unrolled<kVectors>([&](auto v) { pairs[v] = totals[v].result(); });
    return pairs;
  }

  template <int kVectors, class Taps, class Merge, class Visit>
  void finish(const Taps taps, Merge merge, Visit visit) const {
    const Index cols = cols_, col = taps[0].col;
    Index x = 0;
    for (; x + kVectors * lanes<V> <= cols; x += kVectors * lanes<V>) {
      const auto pairs = merge_taps<kVectors>(taps, merge, x);
      unrolled<kVectors>(
          [&](auto v) { visit(x + v * lanes<V>, lanes<V>, x + v * lanes<V> + col, pairs[v]); });
    }
    for (; x < cols; x += lanes<V>) visit(x, cols - x, x + col, merge_taps<1>(taps, merge, x)[0]);
  }

  Index cols_, radius_;
  std::vector<Level> levels_;
  std::vector<Tap> window_;
};

}  // namespace mammocad
