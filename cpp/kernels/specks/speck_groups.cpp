#include <algorithm>
#include <cmath>
#include <functional>
#include <queue>

#include "core/threads.hpp"
#include "kernels/specks/specks.hpp"

namespace mammocad {
namespace {

// A sort key and its index.
using KeyIndex = std::pair<double, Index>;

// The selected points in millimetres, sorted by row, so that near points form one contiguous range.
class SortedPoints {
 public:
  SortedPoints(std::span<const Point> points, const std::vector<Index>& selected, Point spacing) {
    std::vector<KeyIndex> order;
    for (const Index i : selected) order.emplace_back(points[i][0] * spacing[0], order.size());
    std::ranges::sort(order, {}, &KeyIndex::first);
    for (const auto& [y, rank] : order) {
      ranks.push_back(rank);
      ys_.push_back(y);
      xs_.push_back(points[selected[rank]][1] * spacing[1]);
    }
  }

  // Calls visit(index, is_near) for a range of indices that includes all points within `radius` of point
  // `centre`.
  template <class Visit>
  void for_each_near(Index centre, double radius, Visit visit) const {
    const double y = ys_[centre], x = xs_[centre], squared = radius * radius;
    const double *ys = ys_.data(), *xs = xs_.data();
    const auto is_far = [&](double other) { return (other - y) * (other - y) > squared; };
    const Index begin = std::partition_point(ys, ys + centre, is_far) - ys;
    const Index end = std::partition_point(ys + centre, ys + ys_.size(), std::not_fn(is_far)) - ys;
    for (Index i = begin; i < end; ++i)
      visit(i, (ys[i] - y) * (ys[i] - y) + (xs[i] - x) * (xs[i] - x) <= squared);
  }

  std::vector<Index> ranks;  // The rank by weight of the point at each index.

 private:
  std::vector<double> ys_, xs_;
};

std::vector<Index> select_heaviest(const double* weights, Index count, Index max_count) {
  std::vector<KeyIndex> order;
  for (Index i = 0; i < count; ++i)
    if (weights[i] > 0) order.emplace_back(weights[i], i);
  std::ranges::stable_sort(order, std::greater{}, &KeyIndex::first);
  std::vector<Index> selected(std::min(max_count, std::ssize(order)));
  std::transform(order.begin(), order.begin() + selected.size(), selected.begin(),
                 std::mem_fn(&KeyIndex::second));
  return selected;
}

Group summarise_group(std::span<const Point> points, const double* weights, const std::vector<Index>& members,
                      Point spacing, double evidence) {
  Point centre{};
  double total = 0, radius = 0;
  for (const Index i : members)
    total += weights[i], centre[0] += weights[i] * points[i][0], centre[1] += weights[i] * points[i][1];
  for (double& part : centre) part /= total;
  for (const Index i : members)
    radius = std::max(
        radius, std::hypot((points[i][0] - centre[0]) * spacing[0], (points[i][1] - centre[1]) * spacing[1]));
  return {centre, radius, evidence};
}

}  // namespace

std::vector<Group> group(std::span<const Point> points, const double* weights, GroupingRule rule,
                         std::int32_t* group_indices) {
  const std::vector<Index> selected = select_heaviest(weights, std::ssize(points), rule.max_points);
  const Index size = std::ssize(selected);
  const SortedPoints points_by_row(points, selected, rule.spacing);
  std::vector<Index> indices(size), counts(size);
  for (Index index = 0; index < size; ++index) indices[points_by_row.ranks[index]] = index;

  // Points are added to their surrounding disks by descending weight, so the first `top_count` in a disk are
  // its heaviest.
  std::vector<double> evidence(size);
  for (Index rank = 0; rank < size; ++rank) {
    if (rank % 1024 == 1023) check_interrupt();
    points_by_row.for_each_near(
        indices[rank], rule.radius,
        [&, weight = weights[selected[rank]], top_count = rule.top_count](Index i, bool is_near) {
          evidence[i] += is_near & (counts[i] < top_count) ? weight : 0;
          counts[i] += is_near;
        });
  }

  // A heap, as only the strongest few are needed. On a tie, the disk of the heavier point comes first.
  std::vector<KeyIndex> disks;
  for (Index rank = 0; rank < size; ++rank)
    if (counts[indices[rank]] >= rule.minimum) disks.emplace_back(-evidence[indices[rank]], rank);
  std::priority_queue queue(std::greater<KeyIndex>{}, std::move(disks));
  std::fill_n(group_indices, points.size(), -1);
  std::vector<std::uint8_t> overlapped(size);
  std::vector<Group> groups;
  for (; !queue.empty() && std::ssize(groups) < rule.max_groups; queue.pop()) {
    const Index centre_index = indices[queue.top().second];
    if (overlapped[centre_index]) continue;
    points_by_row.for_each_near(centre_index, 2 * rule.radius,
                                [&](Index i, bool is_near) { overlapped[i] |= is_near; });
    std::vector<Index> members;
    points_by_row.for_each_near(centre_index, rule.radius, [&](Index i, bool is_near) {
      if (is_near) members.push_back(selected[points_by_row.ranks[i]]);
    });
    for (const Index i : members) group_indices[i] = static_cast<std::int32_t>(groups.size());
    groups.push_back(summarise_group(points, weights, members, rule.spacing, evidence[centre_index]));
  }
  return groups;
}

}  // namespace mammocad
