#include "kernels/specks/specks.hpp"

#include <bit>
#include <cmath>
#include <map>
#include <mutex>
#include <optional>

#include "core/simd.hpp"
#include "core/threads.hpp"
#include "kernels/common/ordinal.hpp"

namespace mammocad {
namespace {

// Calls visit(col) for the peaks of row y from `begin` to `end`, in order.
template <class T, class Visit>
void find_row_peaks(View<const T> pixels, Index y, Index begin, Index end, T minimum, Visit visit) {
  const T* lines[] = {pixels.row(y - 1), pixels.row(y), pixels.row(y + 1)};
  const auto is_peak = [&](auto at, Index x) {
    using std::max;
    const auto middle = at(lines[1] + x);
    auto highest = decltype(middle)(minimum);
    for (const T* line : lines)
      highest = max(max(highest, at(line + x)), max(at(line + x - 1), at(line + x + 1)));
    return middle == highest;
  };
  if (end - begin < lanes<T>) {
    for (Index x = begin; x < end; ++x)
      if (is_peak([](const T* from) { return *from; }, x)) visit(x);
    return;
  }
  for (Index x = begin; x < end; x += lanes<T>) {
    const Index start = std::min(x, end - lanes<T>);  // the last vector overlaps the one before
    const std::uint64_t result = is_peak([](const T* from) { return load(from); }, start).mask();
    for (auto bits = result >> (x - start); bits; bits &= bits - 1) visit(x + std::countr_zero(bits));
  }
}

// The minimum value of T above `level`, if there is one.
template <class T>
std::optional<T> find_next_above(double level) {
  using Limits = std::numeric_limits<T>;
  if (!(level < Limits::max())) return {};
  if (level < Limits::lowest()) return Limits::lowest();
  if constexpr (std::is_integral_v<T>)
    return static_cast<T>(std::floor(level) + 1);
  else
    return static_cast<T>(level) > level ? static_cast<T>(level)
                                         : std::nextafter(static_cast<T>(level), Limits::max());
}

// The cell that holds a pixel's centre.
Index find_cell(Index pixel, Index pixels, Index cells) { return (2 * pixel + 1) * cells / (2 * pixels); }

template <class R>
void compress(const R* patch, Index count, R scale, float* __restrict out) {
  Batch<R> sums(0);
  for (Index i = 0; i < count; i += lanes<R>) sums += load(patch + i);
  const R mean = xsimd::reduce_add(sums) / static_cast<R>(count);
  for (Index i = 0; i < count; ++i)
    out[i] = static_cast<float>((patch[i] - mean) / (std::abs(patch[i] - mean) / 4 + scale));
  require_finite(out, count);
}

}  // namespace

std::vector<Position> peaks(const Image& image, double minimum, Index margin, Mask cells) {
  return dispatch(image, [&]<class T>(View<const T> pixels) {
    const Index rows = pixels.rows, cols = pixels.cols;
    const std::optional<T> lowest = find_next_above<T>(minimum);
    std::map<Index, std::vector<Position>> parts;
    std::mutex mutex;
    parallel_for(rows, 0.1 * sizeof(T) * cols, [&](Index begin, Index end) {
      std::vector<Position> part;
      for (auto y = static_cast<std::int32_t>(begin); y < end; ++y) {
        require_finite(pixels.row(y), cols);
        if (!lowest || y < margin || y >= rows - margin) continue;
        const std::uint8_t* searched = cells.row(find_cell(y, rows, cells.rows));
        find_row_peaks(pixels, y, margin, cols - margin, *lowest, [&](Index x) {
          if (searched[find_cell(x, cols, cells.cols)]) part.push_back({y, static_cast<std::int32_t>(x)});
        });
      }
      const std::lock_guard lock(mutex);
      parts[begin] = std::move(part);
    });
    std::vector<Position> result;
    for (const auto& [begin, part] : parts) result.insert(result.end(), part.begin(), part.end());
    sort_brightest_first(pixels, result);
    return result;
  });
}

void patches(const Image& image, std::span<const Position> positions, const double* scales,
             PatchLayout layout, float* out) {
  const Index side = layout.side, area = side * side;
  dispatch(image, [&]<class T>(View<const T> pixels) {
    using R = Real<T>;
    parallel_for(std::ssize(positions), 0.7 * area, [&](Index begin, Index end) {
      const Buffer<R> patch(round_up(area, lanes<R>), 0);
      for (Index n = begin; n < end; ++n) {
        const Index top = positions[n].row - side / 2, left = positions[n].col - side / 2;
        for (Index y = 0; y < side; ++y) {
          const T* __restrict from = pixels.row(top + (layout.flip_rows ? side - 1 - y : y)) + left;
          R* __restrict to = &patch[y * side];
          if (layout.flip_cols)
            for (Index x = 0; x < side; ++x) to[x] = from[side - 1 - x];
          else
            for (Index x = 0; x < side; ++x) to[x] = from[x];
        }
        compress(patch.data(), area, static_cast<R>(scales[n]), out + n * area);
      }
    });
  });
}

}  // namespace mammocad
