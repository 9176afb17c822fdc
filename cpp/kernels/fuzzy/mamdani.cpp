#include "kernels/fuzzy/mamdani.hpp"

#include <numbers>

#include "core/threads.hpp"
#include "kernels/common/powers.hpp"

namespace mammocad {
namespace {

// One side of a set: x lies (x - edge) x slope widths outside it.
template <class T>
struct Side {
  Index feature;
  T edge, slope;
};

template <class T>
struct Term {
  Index output;
  T weight;
};

// Membership decreases with the scaled distance, so the minimum membership among sides of one shape is at the
// maximum distance: a rule needs one exponential, whatever its number of conditions.
template <class T>
struct Rule {
  std::vector<Side<T>> gaussian, straight;
  std::vector<Term<T>> conclusions;

  void add_condition(Index feature, const FuzzySet& set) {
    auto& sides = set.gaussian != 0 ? gaussian : straight;
    if (std::isfinite(set.low))
      sides.push_back({feature, narrow<T>(set.low), narrow<T>(-1 / std::abs(set.left))});
    if (std::isfinite(set.high))
      sides.push_back({feature, narrow<T>(set.high), narrow<T>(1 / std::abs(set.right))});
  }

  BlockRow<T> compute_firing(const T* block) const {
    auto row = max_scaled_distance(straight, block);
    for (auto& value : row) value = xsimd::max(T(1) - value, Batch<T>(0));
    if (gaussian.empty()) return row;
    const auto z = max_scaled_distance(gaussian, block);
    return minimum(
        row, fast_exp2(multiply(multiply(z, z), broadcast_row(static_cast<T>(-std::numbers::log2e / 2)))));
  }

  static BlockRow<T> max_scaled_distance(const std::vector<Side<T>>& sides, const T* block) {
    auto max_value = broadcast_row<T>(0);
    for (const auto& [feature, edge, slope] : sides)
      for (int v = 0; v < kVectors; ++v)
        max_value[v] =
            xsimd::max(max_value[v], (load(block + feature * kBlock<T> + v * lanes<T>) - edge) * slope);
    return max_value;
  }
};

template <class T>
void infer(const Table& samples, const FuzzySet* conditions, View<const double> conclusions, T* strengths) {
  const Index features = samples.cols, outputs = conclusions.cols;
  std::vector<Rule<T>> rules(conclusions.rows);
  for (Index r = 0; r < conclusions.rows; ++r) {
    for (Index f = 0; f < features; ++f) rules[r].add_condition(f, conditions[r * features + f]);
    for (Index o = 0; o < outputs; ++o)
      if (const double weight = conclusions.row(r)[o]; weight > 0)
        rules[r].conclusions.push_back({o, narrow<T>(weight)});
  }

  const auto nanoseconds =
      static_cast<double>(conclusions.rows * (2 * features + outputs + 8) + features * kBlock<T>);
  parallel_for(ceil_div(samples.rows, kBlock<T>), nanoseconds, [&](Index begin, Index end) {
    const Buffer<T> block(features * kBlock<T>);
    std::vector<BlockRow<T>> strongest;
    for (Index first = begin * kBlock<T>; first < end * kBlock<T>; first += kBlock<T>) {
      read_block<T>(samples, first, nullptr, "X", block.data());
      strongest.assign(outputs, broadcast_row<T>(0));
      for (const Rule<T>& rule : rules) {
        const auto strength = rule.compute_firing(block.data());
        for (const auto [output, weight] : rule.conclusions)
          for (int v = 0; v < kVectors; ++v)
            strongest[output][v] = xsimd::max(strongest[output][v], strength[v] * weight);
      }
      for (Index o = 0; o < outputs; ++o)
        store_row(strengths + o * samples.rows + first, strongest[o], samples.rows - first);
    }
  });
}

// For each cell, the output sets that its midpoint belongs to, weighted by its membership.
template <class T>
struct Cells {
  std::vector<Term<T>> terms;
  std::vector<Index> ends;

  Cells(const FuzzySet* sets, Index outputs, const Universe& universe) {
    std::vector<Rule<double>> shapes(outputs);
    for (Index o = 0; o < outputs; ++o) shapes[o].add_condition(0, sets[o]);
    const double width = (universe.end - universe.start) / static_cast<double>(universe.cells);
    std::vector<double> memberships(outputs * kBlock<double>);
    for (Index first = 0; first < universe.cells; first += kBlock<double>) {
      double midpoints[kBlock<double>];
      for (Index i = 0; i < kBlock<double>; ++i)
        midpoints[i] = universe.start + (static_cast<double>(first + i) + 0.5) * width;
      for (Index o = 0; o < outputs; ++o)
        store_row(&memberships[o * kBlock<double>], shapes[o].compute_firing(midpoints));
      for (Index i = 0; i < std::min(kBlock<double>, universe.cells - first); ++i) {
        for (Index o = 0; o < outputs; ++o)
          if (const auto weight = static_cast<T>(memberships[o * kBlock<double> + i]); weight > 0)
            terms.push_back({o, weight});
        ends.push_back(std::ssize(terms));
      }
    }
  }
};

template <class T>
void defuzzify(const Table& strengths, const FuzzySet* sets, const Universe& universe, T* centroids) {
  const Cells<T> cells(sets, strengths.cols, universe);
  const auto width = static_cast<T>((universe.end - universe.start) / static_cast<double>(universe.cells));
  const auto middle = static_cast<T>((universe.start + universe.end) / 2);
  const auto nanoseconds = static_cast<double>(std::ssize(cells.terms) + universe.cells);
  parallel_for(ceil_div(strengths.rows, kBlock<T>), nanoseconds, [&](Index begin, Index end) {
    const Buffer<T> block(strengths.cols * kBlock<T>);
    for (Index first = begin * kBlock<T>; first < end * kBlock<T>; first += kBlock<T>) {
      read_block<T>(strengths, first, nullptr, "strengths", block.data());
      auto area = broadcast_row<T>(0), moment = area;
      const Term<T>* term = cells.terms.data();
      T position = static_cast<T>(1 - universe.cells) / 2;  // In cells from the middle.
      for (const Index cell_end : cells.ends) {
        auto height = broadcast_row<T>(0);
        for (; term != cells.terms.data() + cell_end; ++term)
          for (int v = 0; v < kVectors; ++v)
            height[v] = xsimd::max(
                height[v],
                xsimd::min(load(&block[term->output * kBlock<T> + v * lanes<T>]), Batch<T>(term->weight)));
        for (int v = 0; v < kVectors; ++v) {
          area[v] += height[v];
          moment[v] = xsimd::fma(height[v], Batch<T>(position), moment[v]);
        }
        ++position;
      }
      BlockRow<T> centroid;
      for (int v = 0; v < kVectors; ++v) centroid[v] = moment[v] / area[v] * width + middle;
      store_row(centroids + first, centroid, strengths.rows - first);
    }
  });
}

}  // namespace

void rule_strengths(const Table& samples, const FuzzySet* conditions, View<const double> conclusions,
                    void* strengths) {
  if (samples.is_float) return infer(samples, conditions, conclusions, static_cast<float*>(strengths));
  infer(samples, conditions, conclusions, static_cast<double*>(strengths));
}

void rule_centroids(const Table& strengths, const FuzzySet* sets, const Universe& universe, void* centroids) {
  if (strengths.is_float) return defuzzify(strengths, sets, universe, static_cast<float*>(centroids));
  defuzzify(strengths, sets, universe, static_cast<double*>(centroids));
}

}  // namespace mammocad
