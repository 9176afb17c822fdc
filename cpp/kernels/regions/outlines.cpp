// The outer boundary of each region of a label image.
#include <atomic>
#include <mutex>
#include <utility>

#include "core/threads.hpp"
#include "kernels/common/bits.hpp"
#include "kernels/regions/regions.hpp"

namespace mammocad {
namespace {

struct ContourStart {
  std::int32_t label, row, col;

  auto operator<=>(const ContourStart&) const = default;
};

// Whether a word holds only the background and one label.
bool contains_only(const std::int32_t* labels, std::int32_t label) {
  Batch<std::uint32_t> others(0);
  for (Index i = 0; i < kWordBits; i += lanes<std::int32_t>) {
    const auto values = xsimd::bitwise_cast<std::uint32_t>(load(labels + i));
    others |= xsimd::min(values, values ^ static_cast<std::uint32_t>(label));
  }
  return xsimd::all(others == 0u);
}

// The first pixel of each label in the rows begin..end, and perhaps some later ones.
std::vector<ContourStart> find_starts(Labels labels, Index begin, Index end) {
  std::vector<ContourStart> starts;
  std::int32_t recent[1024] = {}, last = 0;
  const auto cols = static_cast<std::int32_t>(labels.cols);
  for (auto row = static_cast<std::int32_t>(begin); row < end; ++row) {
    const std::int32_t* values = labels.row(row);
    for (std::int32_t col = 0; col < cols; col += kWordBits) {
      for (Index line = 0; line < kWordBits; line += 16) prefetch(values + col, kPrefetchBytes / 4 + line);
      if (cols >= kWordBits && contains_only(values + std::min<Index>(col, cols - kWordBits), last)) continue;
      const auto other_than = [&](std::int32_t label) {
        return ~test_pixels(values, col, cols, [=](Batch<std::int32_t> each) { return each == label; });
      };
      for (Word remaining = nonzero_bits(values, col, cols); remaining;
           remaining &= (remaining - 1) & other_than(last)) {
        const std::int32_t first = col + std::countr_zero(remaining);
        last = values[first];
        if (std::exchange(recent[last & 1023], last) != last) starts.push_back({last, row, first});
      }
    }
  }
  return starts;
}

// The first pixel of each label, by label.
std::vector<ContourStart> find_first_pixels(Labels labels) {
  std::vector<ContourStart> all;
  std::mutex mutex;
  parallel_for(labels.rows, 0.04 * labels.cols, [&](Index begin, Index end) {
    auto result = find_starts(labels, begin, end);
    if (!std::is_sorted(result.begin(), result.end())) std::stable_sort(result.begin(), result.end());
    const std::lock_guard lock(mutex);
    const auto added = all.insert(all.end(), result.begin(), result.end());
    std::inplace_merge(all.begin(), added, all.end());
  });
  const auto same_label = [](const ContourStart& a, const ContourStart& b) { return a.label == b.label; };
  all.erase(std::unique(all.begin(), all.end(), same_label), all.end());
  if (!all.empty() && all[0].label < 0) throw InputError("labels must not be negative; 0 is the background");
  return all;
}

constexpr Position kClockwise[8] = {{0, 1}, {1, 1}, {1, 0}, {1, -1}, {0, -1}, {-1, -1}, {-1, 0}, {-1, 1}};

// Moore's tracing: turn as far left as the region allows, until the first step would repeat.
class Tracer {
 public:
  explicit Tracer(Labels labels) : labels_(labels) {
    for (int direction = 0; direction < 8; ++direction)
      offsets_[direction] = kClockwise[direction].row * labels.stride + kClockwise[direction].col;
  }

  void trace(ContourStart start, AppendBuffer<Position>& outline) const {
    const Labels labels = labels_;
    const std::int32_t *const first = labels.row(start.row) + start.col, *pixel = first;
    Position at{start.row, start.col};
    for (int heading = 0, first_heading = -1;;) {
      const bool inner = at.row > 0 && at.col > 0 && at.row + 1 < labels.rows && at.col + 1 < labels.cols;
      // The neighbours further to the left were seen from the pixel before.
      int candidate = (heading + 6) | 1;
      const int full_circle = candidate + 8;
      if (inner) {
        while (pixel[offsets_[candidate & 7]] != start.label && ++candidate < full_circle) {
        }
      } else {
        while (!(contains(at, candidate & 7) && pixel[offsets_[candidate & 7]] == start.label) &&
               ++candidate < full_circle) {
        }
      }
      heading = candidate & 7;
      if (pixel == first) {
        if (heading == first_heading) return;
        if (first_heading < 0) first_heading = heading;
      }
      outline.push(at);
      // Each new row is a cache miss, and an outline tends to keep its direction.
      prefetch(pixel, 8 * kClockwise[heading].row * labels.stride);
      if (candidate == full_circle) return;
      pixel += offsets_[heading];
      at = {at.row + kClockwise[heading].row, at.col + kClockwise[heading].col};
    }
  }

 private:
  bool contains(Position at, int direction) const {
    const Index row = at.row + kClockwise[direction].row, col = at.col + kClockwise[direction].col;
    return row >= 0 && col >= 0 && row < labels_.rows && col < labels_.cols;
  }

  Labels labels_;
  Index offsets_[8];
};

}  // namespace

Outlines outlines(Labels labels) {
  const auto starts = find_first_pixels(labels);
  const Index count = std::ssize(starts), batch = 1 + count / 32;
  const double nanoseconds = 40.0 * count + 0.01 * labels.size();
  const int parts = static_cast<int>(std::min<Index>(choose_thread_count(nanoseconds), count));
  Outlines result{std::vector<AppendBuffer<Position>>(parts), std::vector<Outlines::Slice>(count)};
  // Outlines differ greatly in length, so each thread takes a few more when it is done.
  std::atomic<Index> next = 0;
  parallel_for(parts, nanoseconds, [&](Index part, Index) {
    const Tracer tracer(labels);
    AppendBuffer<Position> points;
    for (Index first; (first = next.fetch_add(batch)) < count;)
      for (Index k = first; k < std::min(first + batch, count); ++k) {
        const ContourStart& upcoming = starts[std::min(k + 2, count - 1)];
        for (Index row = -1; row < 8; ++row)
          prefetch(labels.row(upcoming.row) + upcoming.col, row * labels.stride);
        const Index begin = points.size();
        tracer.trace(starts[k], points);
        result.slices[k] = {part, begin, points.size() - begin};
      }
    result.buffers[part] = std::move(points);
  });
  return result;
}

}  // namespace mammocad
