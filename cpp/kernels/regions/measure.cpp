// Measures and runs of all the regions of a label image.
#include <limits>
#include <numbers>
#include <utility>

#include "core/threads.hpp"
#include "kernels/common/bits.hpp"
#include "kernels/common/moments.hpp"
#include "kernels/common/zeroed_buffer.hpp"
#include "kernels/regions/regions.hpp"

namespace mammocad {
namespace {

// The columns where two spans of labels differ.
Word compare_labels(const std::int32_t* a, const std::int32_t* b) {
  return ~gather_bits<std::int32_t>([&](Index i) { return load(a + i) == load(b + i); });
}

// A run of one label, split at word boundaries.
struct LabelRun : Run {
  std::int32_t label;
  // How many of its pixels have another label to the left or above, and how many above left or above right.
  int straight_edges, diagonal_edges;
};

// The labels of the word at (row, col), with one extra column on each side. At the image's edge they are
// copied into `scratch`, among zeros.
const std::int32_t* load_word(Labels labels, Index row, Index col, std::int32_t (&scratch)[kWordBits + 2]) {
  if (row >= 0 && col > 0 && col + kWordBits < labels.cols) return labels.row(row) + col;
  std::fill_n(scratch, kWordBits + 2, 0);
  const Index first = std::max<Index>(col - 1, 0), end = std::min(col + kWordBits + 1, labels.cols);
  if (row >= 0) std::copy(labels.row(row) + first, labels.row(row) + end, scratch + 1 + first - col);
  return scratch + 1;
}

// Calls visit(run) for the rows begin..end, in raster order.
template <bool kCountEdges, class Visit>
void for_each_run(Labels labels, std::int32_t max_label, Index begin, Index end, Visit visit) {
  std::int32_t scratch[2][kWordBits + 2];
  for (auto row = static_cast<std::int32_t>(begin); row < end; ++row) {
    for (std::int32_t col = 0; col < labels.cols; col += kWordBits) {
      const Word inside = nonzero_bits(labels.row(row), col, labels.cols);
      if (!inside) continue;
      const std::int32_t* here = load_word(labels, row, col, scratch[0]);
      const Word left = compare_labels(here, here - 1);
      Word up[3] = {};
      if (kCountEdges) {
        const std::int32_t* above = load_word(labels, row - 1, col, scratch[1]);
        for (int side = 0; side < 3; ++side) up[side] = compare_labels(here, above + side - 1);
      }
      Word starts = (left | 1) & inside, lasts = (left >> 1 | kLastBit) & inside;
      for (; starts; starts &= starts - 1, lasts &= lasts - 1) {
        const int first = std::countr_zero(starts);
        const Word bits = mask_through_lowest(lasts) & kAllBits << first;
        const std::int32_t label = here[first];
        if (label < 0 || label > max_label)
          throw InputError("labels contains a negative value, or one above its maximum");
        visit(LabelRun{{row, col + first, std::countr_zero(lasts) + 1 - first},
                       label,
                       std::popcount(left & bits) + std::popcount(up[1] & bits),
                       std::popcount(up[0] & bits) + std::popcount(up[2] & bits)});
      }
    }
  }
}

// One Entry per label, made by add(entry, run). Bands of rows fill separate tables, which are merged in
// order. Their number does not depend on the thread count, and is small when the tables are large.
template <class Entry, bool kCountEdges, class Add>
ZeroedBuffer<Entry> accumulate_by_label(Labels labels, std::int32_t max_label, Add add) {
  const Index max_bands = std::clamp<Index>(labels.size() / (32 * Index{max_label} + 16384), 1, 8);
  const auto bands = static_cast<Index>(std::bit_floor(static_cast<std::size_t>(max_bands)));
  std::vector<ZeroedBuffer<Entry>> tables;
  for (Index band = 0; band < bands; ++band) tables.emplace_back(Index{max_label} + 1);
  parallel_for(bands, 0.3 * labels.size() / bands, [&](Index begin, Index end) {
    for (Index band = begin; band < end; ++band) {
      Entry* table = tables[band].data();
      for_each_run<kCountEdges>(labels, max_label, labels.rows * band / bands,
                                labels.rows * (band + 1) / bands,
                                [=](const LabelRun& run) { add(table[run.label], run); });
    }
  });
  for (Index band = 1; band < bands; ++band)
    for (Index label = 1; label <= max_label; ++label) tables[0][label].merge(tables[band][label]);
  return std::move(tables[0]);
}

// All zeros is the empty shape, so minima are stored as the maxima of their complements.
struct Shape {
  std::uint64_t row_sum, twice_col_sum, first_complement;
  std::uint32_t area, left_complement, bottom, right, straight_edges, diagonal_edges;

  static Shape from_run(const LabelRun& run) {
    const std::uint32_t row = run.row, col = run.col, length = run.length;
    return {std::uint64_t{row} * length,
            (std::uint64_t{2} * col + length - 1) * length,
            ~(std::uint64_t{row} << 32 | col),
            length,
            ~col,
            row + 1,
            col + length,
            static_cast<std::uint32_t>(run.straight_edges),
            static_cast<std::uint32_t>(run.diagonal_edges)};
  }

  void merge(const Shape& other) {
    row_sum += other.row_sum;
    twice_col_sum += other.twice_col_sum;
    first_complement = std::max(first_complement, other.first_complement);
    area += other.area;
    left_complement = std::max(left_complement, other.left_complement);
    bottom = std::max(bottom, other.bottom);
    right = std::max(right, other.right);
    straight_edges += other.straight_edges;
    diagonal_edges += other.diagonal_edges;
  }

  Position first() const {
    return {static_cast<std::int32_t>(~first_complement >> 32), static_cast<std::int32_t>(~first_complement)};
  }

  // Crofton's formula over four directions. Each edge counted has a counterpart where the line leaves the
  // region.
  double perimeter() const {
    return std::numbers::pi / 4 * (straight_edges + diagonal_edges / std::numbers::sqrt2);
  }
};

template <bool kCountEdges>
ZeroedBuffer<Shape> measure_shapes(Labels labels, std::int32_t max_label) {
  return accumulate_by_label<Shape, kCountEdges>(
      labels, max_label, [](Shape& shape, const LabelRun& run) { shape.merge(Shape::from_run(run)); });
}

// A region's values, as differences from its first pixel.
struct Intensity {
  Powers<> powers;
  double origin, min_value, max_value;
  bool initialised;

  void merge(const Intensity& other) {
    if (!other.initialised) return;
    if (!initialised) return void(*this = other);
    powers.first += other.powers.first;
    powers.second += other.powers.second;
    powers.third += other.powers.third;
    powers.fourth += other.powers.fourth;
    min_value = std::min(min_value, other.min_value);
    max_value = std::max(max_value, other.max_value);
  }
};

template <class T>
void add_pixels(const Image& image, const Shape& shape, const Run& run, Intensity& entry) {
  const auto pixels = image.as<const T>();
  const double origin = pixels.row(shape.first().row)[shape.first().col];
  Intensity result = entry.initialised ? entry : Intensity{{}, origin, origin, origin, true};
  for (const double value : std::span(pixels.row(run.row) + run.col, run.length)) {
    result.powers.add(value - origin);
    result.min_value = std::min(result.min_value, value);
    result.max_value = std::max(result.max_value, value);
  }
  entry = result;
}

ZeroedBuffer<Intensity> measure_intensities(Labels labels, std::int32_t max_label, const Image& image,
                                            const Shape* shapes) {
  const auto add = dispatch(image, []<class T>(View<const T>) { return &add_pixels<T>; });
  return accumulate_by_label<Intensity, false>(labels, max_label, [=](Intensity& entry, const LabelRun& run) {
    add(image, shapes[run.label], run, entry);
  });
}

double get_shape_measure(Measure measure, std::int32_t label, const Shape& shape) {
  switch (measure) {
    case Measure::label:
      return label;
    case Measure::area:
      return shape.area;
    case Measure::top:
      return shape.first().row;
    case Measure::left:
      return ~shape.left_complement;
    case Measure::height:
      return shape.bottom - shape.first().row;
    case Measure::width:
      return shape.right - ~shape.left_complement;
    case Measure::row:
      return static_cast<double>(shape.row_sum) / shape.area;
    case Measure::col:
      return static_cast<double>(shape.twice_col_sum) / 2 / shape.area;
    case Measure::perimeter:
      return shape.perimeter();
    default:
      return shape.perimeter() * shape.perimeter() / (4 * std::numbers::pi * shape.area);
  }
}

double get_intensity_measure(Measure measure, const Intensity& intensity, double area) {
  if (!std::isfinite(intensity.powers.first)) return std::numeric_limits<double>::quiet_NaN();
  switch (measure) {
    case Measure::mean:
      return intensity.origin + intensity.powers.first / area;
    case Measure::variance:
      return Moments(intensity.powers, 1 / area).variance;
    case Measure::skewness:
      return Moments(intensity.powers, 1 / area).skewness();
    case Measure::kurtosis:
      return Moments(intensity.powers, 1 / area).excess_kurtosis();
    case Measure::min:
      return intensity.min_value;
    default:
      return intensity.max_value;
  }
}

}  // namespace

std::int32_t find_max_label(Labels labels) {
  // Read as unsigned, a negative label is higher than any other.
  std::vector<std::uint32_t> row_maxima(labels.rows);
  parallel_for(labels.rows, 0.05 * labels.cols, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      std::uint32_t max_value = 0;
      for (const std::uint32_t label : std::span(labels.row(row), labels.cols))
        max_value = std::max(max_value, label);
      row_maxima[row] = max_value;
    }
  });
  return std::max(static_cast<std::int32_t>(*std::max_element(row_maxima.begin(), row_maxima.end())), -1);
}

std::vector<std::vector<double>> measure(Labels labels, std::int32_t max_label, const Image& image,
                                         std::span<const Measure> requested) {
  const auto is_requested = [&](Measure first, Measure last) {
    return std::any_of(requested.begin(), requested.end(),
                       [=](Measure item) { return item >= first && item <= last; });
  };
  const auto shapes = is_requested(Measure::perimeter, Measure::compactness)
                          ? measure_shapes<true>(labels, max_label)
                          : measure_shapes<false>(labels, max_label);
  const auto intensities = is_requested(Measure::mean, Measure::max)
                               ? measure_intensities(labels, max_label, image, shapes.data())
                               : ZeroedBuffer<Intensity>(0);
  std::vector<std::int32_t> present;
  for (Index label = 1; label <= max_label; ++label)
    if (shapes[label].area) present.push_back(static_cast<std::int32_t>(label));
  std::vector<std::vector<double>> columns(requested.size());
  parallel_for(std::ssize(requested), 3.0 * present.size(), [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      columns[k].resize(present.size());
      std::transform(present.begin(), present.end(), columns[k].begin(), [&](std::int32_t label) {
        return requested[k] < Measure::mean
                   ? get_shape_measure(requested[k], label, shapes[label])
                   : get_intensity_measure(requested[k], intensities[label], shapes[label].area);
      });
    }
  });
  return columns;
}

RegionRuns find_runs(Labels labels, std::int32_t max_label) {
  const ZeroedBuffer<Index> next(Index{max_label} + 1);
  for_each_run<false>(labels, max_label, 0, labels.rows, [&](const LabelRun& run) { ++next[run.label]; });
  RegionRuns runs;
  for (Index label = 1; label <= max_label; ++label)
    if (next[label])
      runs.starts.push_back(runs.starts.back() + std::exchange(next[label], runs.starts.back()));
  runs.items.resize(runs.starts.back());
  for_each_run<false>(labels, max_label, 0, labels.rows,
                      [&](const LabelRun& run) { runs.items.at(next[run.label]++) = run; });
  return runs;
}

}  // namespace mammocad
