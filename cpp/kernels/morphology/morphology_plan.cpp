#include "kernels/morphology/morphology_plan.hpp"

#include <algorithm>
#include <tuple>

namespace mammocad {
namespace {

constexpr Index kMaxLineTaps = 7, kGrowth = 4;
// Looking further back for a run to build on would cost more than it saves.
constexpr std::size_t kMaxRunsSearched = 64;

// A vertical run of set pixels in one column of the footprint, as offsets from its centre.
struct Run {
  Index length, top, col;
  bool same_rows(const Run& other) const { return length == other.length && top == other.top; }
  bool contains(const Run& other) const {
    return top <= other.top && other.top + other.length <= top + length;
  }
};

// Shortest first, and equal ones from left to right. Dilation mirrors the footprint through its centre, which
// keeps openings unshifted for any footprint.
std::vector<Run> find_vertical_runs(View<const std::uint8_t> footprint, bool mirrored) {
  std::vector<Run> runs;
  runs.reserve(footprint.cols);
  for (Index c = 0; c < footprint.cols; ++c) {
    for (Index r = 0; r < footprint.rows; ++r) {
      const Index start = r;
      while (r < footprint.rows && footprint.row(r)[c]) ++r;
      if (r == start) continue;
      const Index length = r - start, top = start - footprint.rows / 2, col = c - footprint.cols / 2;
      runs.push_back(mirrored ? Run{length, 1 - top - length, -col} : Run{length, top, col});
    }
  }
  if (runs.empty()) throw InputError("footprint has no set pixel");
  std::sort(runs.begin(), runs.end(), [](const Run& a, const Run& b) {
    return std::tie(a.length, a.top, a.col) < std::tie(b.length, b.top, b.col);
  });
  return runs;
}

}  // namespace

MorphologyPlan::MorphologyPlan() {
  planes_.reserve(8);
  planes_.emplace_back();
}

int MorphologyPlan::add_step(const std::vector<Tap>& taps) {
  planes_.push_back({.taps = taps, .maximum = maximum_, .is_final = false});
  return static_cast<int>(planes_.size()) - 1;
}

// Adds taps that together cover `length` pixels down or to the right of `start`.
void MorphologyPlan::add_line_taps(std::vector<Tap>& taps, Tap start, Index length, bool vertical) {
  const auto shifted = [&](Tap tap, Index by) {
    (vertical ? tap.row : tap.col) += by;
    return tap;
  };
  Index span = 1;
  for (; ceil_div(length, span) > kMaxLineTaps; span *= kGrowth) {
    std::vector<Tap> longer;
    for (Index i = 0; i < kGrowth; ++i) longer.push_back(shifted({start.plane, 0, 0}, i * span));
    const auto known = std::find_if(line_steps_.begin(), line_steps_.end(),
                                    [&](int plane) { return planes_[plane].taps == longer; });
    start.plane = known != line_steps_.end() ? *known : line_steps_.emplace_back(add_step(longer));
  }
  for (Index at = 0; at < length; at += span) taps.push_back(shifted(start, std::min(at, length - span)));
}

void MorphologyPlan::append(View<const std::uint8_t> footprint, bool dilate) {
  source_ = static_cast<int>(planes_.size()) - 1;
  maximum_ = dilate;
  const std::vector<Run> runs = find_vertical_runs(footprint, dilate);
  std::vector<std::pair<Run, int>> built;
  std::vector<Tap> result, column;
  result.reserve(runs.size() + 8);
  column.reserve(8);

  for (auto run = runs.begin(); run != runs.end();) {
    const auto others = std::find_if(run, runs.end(), [&](const Run& next) { return !next.same_rows(*run); });
    column.clear();
    const auto searched = built.rbegin() + std::min(built.size(), kMaxRunsSearched);
    const auto inner =
        std::find_if(built.rbegin(), searched, [&](const auto& b) { return run->contains(b.first); });
    if (inner == searched) {
      add_line_taps(column, {source_, run->top, 0}, run->length, true);
    } else {
      const Index below = inner->first.top + inner->first.length;
      column.push_back({inner->second, 0, 0});
      add_line_taps(column, {source_, run->top, 0}, inner->first.top - run->top, true);
      add_line_taps(column, {source_, below, 0}, run->top + run->length - below, true);
    }

    if (others - run == 1) {  // Used once, so not worth storing.
      for (const Tap& tap : column) result.push_back({tap.plane, tap.row, run->col});
      ++run;
      continue;
    }
    Tap tap = column[0];
    if (column.size() > 1) tap = {built.emplace_back(*run, add_step(column)).second, 0, 0};
    while (run != others) {
      tap.col = run->col;
      Index width = 1;
      for (++run; run != others && run->col == tap.col + width; ++run) ++width;
      add_line_taps(result, tap, width, false);
    }
  }
  planes_.push_back({.taps = std::move(result), .maximum = dilate});
}

const std::vector<Plane>& MorphologyPlan::finish() {
  constexpr Index kSentinel = 1 << 30;
  for (std::size_t i = 1; i + 1 < planes_.size(); ++i) {
    planes_[i].first = planes_[i].oldest = kSentinel;
    planes_[i].newest = -kSentinel;
  }
  for (auto consumer = planes_.rbegin(); consumer != planes_.rend(); ++consumer) {
    for (const Tap& tap : consumer->taps) {
      Plane& used = planes_[tap.plane];
      used.first = std::min(used.first, consumer->first + tap.row);
      used.oldest = std::min(used.oldest, consumer->newest + tap.row);
      used.newest = std::max(used.newest, consumer->newest + tap.row);
      used.left = std::min(used.left, (consumer->is_final ? 0 : consumer->left) + tap.col);
      used.right = std::max(used.right, (consumer->is_final ? 0 : consumer->right) + tap.col);
    }
  }
  return planes_;
}

}  // namespace mammocad
