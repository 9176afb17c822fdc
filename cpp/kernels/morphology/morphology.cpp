// Runs a plan down the image, one row at a time. Each plane keeps only a ring of recent rows, so a complete
// top-hat reads the image once, writes it once, and does everything else in the cache.
#include "kernels/morphology/morphology.hpp"

#include <array>
#include <limits>
#include <utility>

#include "core/simd.hpp"
#include "core/threads.hpp"
#include "kernels/common/row_cache.hpp"
#include "kernels/common/streaming.hpp"
#include "kernels/common/window_3x3.hpp"
#include "kernels/morphology/morphology_plan.hpp"

namespace mammocad {
namespace {

// A position in a ring buffer of rows.
template <class T>
struct Cursor {
  T *at, *first, *last;

  // Returns the position, and advances the cursor by one row.
  T* advance_row(Index pitch) { return std::exchange(at, at == last ? first : at + pitch); }
};

// One row of a plane: out[x] is the extreme of the taps at x or, with `original`, its distance from
// original[x]. `begin` and `end` are at least a vector apart.
template <class T>
struct RowJob {
  Cursor<T>* taps;
  Index count, pitch, begin, end;
  const T* original;
  T* out;
};

template <bool kMaximum, class T>
Batch<T> extremum(Batch<T> a, Batch<T> b) {
  return kMaximum ? xsimd::max(a, b) : xsimd::min(a, b);
}

template <bool kMaximum, class T>
Batch<T> distance(Batch<T> filtered, const T* original) {
  return kMaximum ? load(original) - filtered : filtered - load(original);
}

// For up to eight taps, whose addresses stay in registers.
template <bool kMaximum, class T, Index kCount>
void combine_few(const RowJob<T>& job) {
  const T* taps[kCount];
  unrolled<kCount>(
      [&, cursors = job.taps, pitch = job.pitch](auto i) { taps[i] = cursors[i].advance_row(pitch); });
  const auto value = [&](Index x) {
    auto result = load(taps[0] + x);
    for (Index i = 1; i < kCount; ++i) result = extremum<kMaximum>(result, load(taps[i] + x));
    return result;
  };
  const auto fill = [out = job.out, begin = job.begin, last = job.end - lanes<T>](auto value_at) {
    for (Index x = begin; x < last; x += lanes<T>) store(out + x, value_at(x));
    store(out + last, value_at(last));
  };
  if (const T* original = job.original)
    fill([&](Index x) { return distance<kMaximum>(value(x), original + x); });
  else
    fill(value);
}

template <bool kMaximum, class T>
void combine_many(const RowJob<T>& job) {
  const auto [taps, count, pitch, begin, end, original, out] = job;
  const auto block = [taps = taps, count = count, original = original, out = out]<Index kVectors>(Index x) {
    Batch<T> results[kVectors];
    for (Index v = 0; v < kVectors; ++v) results[v] = load(taps[0].at + x + v * lanes<T>);
    for (Index i = 1; i < count; ++i)
      for (Index v = 0; v < kVectors; ++v)
        results[v] = extremum<kMaximum>(results[v], load(taps[i].at + x + v * lanes<T>));
    for (Index v = 0; v < kVectors; ++v, x += lanes<T>)
      store(out + x, original ? distance<kMaximum>(results[v], original + x) : results[v]);
  };
  Index x = begin;
  for (; x + 4 * lanes<T> <= end; x += 4 * lanes<T>) block.template operator()<4>(x);
  for (; x < end; x += lanes<T>) block.template operator()<1>(std::min(x, end - lanes<T>));
  for (Index i = 0; i < count; ++i) taps[i].advance_row(pitch);
}

template <bool kMaximum, class T>
auto select_combiner(Index count) {
  constexpr auto kFew = []<Index... kIndex>(std::integer_sequence<Index, kIndex...>) {
    return std::array{&combine_few<kMaximum, T, kIndex + 1>...};
  }(std::make_integer_sequence<Index, 8>{});
  return count <= std::ssize(kFew) ? kFew[count - 1] : &combine_many<kMaximum, T>;
}

template <class T>
class BandFilter {
 public:
  // For the band of rows from `begin` to `end`.
  BandFilter(const std::vector<Plane>& planes, View<const T> image, bool binary, bool tophat, Index begin,
             Index end)
      : planes_(planes),
        image_(image),
        tophat_(tophat),
        streamed_(image.size() * Index{sizeof(T)} >= kMinStreamedBytes),
        begin_(begin),
        end_(end),
        y_(begin),
        memory_(plan_memory()) {
    stages_.reserve(planes.size());
    T* memory = memory_.data();
    for (std::size_t p = 0; p < planes.size(); ++p) {
      const Plane& plane = planes[p];
      const Index count = std::ssize(plane.taps), ring_rows = plane.newest - plane.oldest + 1;
      Stage& stage = stages_.emplace_back();
      // Each final plane is padded with the identity value of the next operation.
      stage.padding_value = identity_value(planes[std::min(p + 1, planes.size() - 1)].maximum, binary);
      stage.ring = {memory + margin_, memory + margin_, memory + margin_ + (ring_rows - 1) * pitch_};
      memory = std::fill_n(memory, ring_rows * pitch_, stage.padding_value);
      if (p == 0) continue;
      stage.combine = plane.maximum ? select_combiner<true, T>(count) : select_combiner<false, T>(count);
      stage.job = {cursors_.data() + cursors_.size(), count,   pitch_, 0,
                   std::max(image.cols, lanes<T>),    nullptr, nullptr};
      if (!plane.is_final) {
        stage.job.begin = -round_up(-plane.left, lanes<T>);
        stage.job.end = round_up(image.cols + plane.right, lanes<T>);
      }
      for (const Tap& tap : plane.taps)
        cursors_.push_back(cursor_at(tap.plane, plane.first + tap.row, tap.col));
    }
    for (const Plane& plane : planes) y_ = std::min(y_, begin + plane.first - plane.newest);
    original_ = cursor_at(0, 0, 0);
  }

  bool done() const { return y_ == end_; }

  // Moves down by at most this many rows. The first ones only fill the rings.
  void advance(Index rows, View<T> out) {
    const Index begin = begin_, end = y_ + std::min(rows, end_ - y_);
    for (Index y = std::exchange(y_, end); y < end; ++y) {
      for (std::size_t p = 0; p + 1 < planes_.size(); ++p)
        if (const Index row = y + planes_[p].newest; row >= begin + planes_[p].first) compute_row(p, row);
      if (y >= begin) compute_output(tophat_ ? original_.advance_row(pitch_) : nullptr, out.row(y));
    }
    if (streamed_) finish_streaming();
  }

 private:
  struct Stage {
    Cursor<T> ring;
    T padding_value;
    void (*combine)(const RowJob<T>&);
    RowJob<T> job;
  };

  // Sizes the rows, and returns the pixels that the rings need in all.
  Index plan_memory() {
    constexpr Index kLine = 64 / sizeof(T);
    Index radius = 0, rows = 0, taps = 0;
    for (const Plane& plane : planes_) {
      radius = std::max({radius, -plane.left, plane.right});
      rows += plane.newest - plane.oldest + 1;
      taps += std::ssize(plane.taps);
    }
    cursors_.reserve(taps);
    // A step's columns are rounded out to full vectors, which takes up to a cache line more.
    margin_ = round_up(radius, kLine) + kLine;
    pitch_ = row_pitch<T>(image_.cols + 2 * margin_);
    return rows * pitch_;
  }

  static T identity_value(bool maximum, bool binary) {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::has_infinity) return maximum ? -Limits::infinity() : Limits::infinity();
    return maximum ? Limits::lowest() : binary ? T{1} : Limits::max();
  }

  // Where a plane will hold the row that lies `row` below the band's first.
  Cursor<T> cursor_at(int p, Index row, Index col) const {
    const Plane& plane = planes_[p];
    const Cursor<T>& ring = stages_[p].ring;
    const Index slot = (row - plane.first) % (plane.newest - plane.oldest + 1);
    return {ring.first + slot * pitch_ + col, ring.first + col, ring.last + col};
  }

  void compute_row(std::size_t p, Index row) {
    Stage& stage = stages_[p];
    const Index cols = image_.cols;
    T* slot = stage.job.out = stage.ring.advance_row(pitch_);
    if (!planes_[p].is_final) {
      stage.combine(stage.job);
    } else if (row < 0 || row >= image_.rows) {
      std::fill_n(slot, cols, stage.padding_value);
      for (Index i = 0; i < stage.job.count; ++i) stage.job.taps[i].advance_row(pitch_);
    } else if (p == 0) {
      copy_finite(image_.row(row), cols, slot);
      // The next row then arrives from main memory while this one is worked on.
      if (streamed_)
        for (Index x = 0; x < cols; x += 64 / sizeof(T)) prefetch(image_.row(row), image_.stride + x);
    } else {
      stage.combine(stage.job);
      if (cols < lanes<T>) std::fill(slot + cols, slot + lanes<T>, stage.padding_value);
    }
  }

  void compute_output(const T* original, T* out) {
    Stage& stage = stages_.back();
    const Index cols = image_.cols;
    stage.job.original = original;
    const T* row = stage.job.out = streamed_ || cols < lanes<T> ? stage.ring.at : out;
    stage.combine(stage.job);
    if (streamed_)
      stream(row, cols, out);
    else if (row != out)
      std::copy_n(row, cols, out);
    if constexpr (std::is_same_v<T, std::int16_t>) {
      T signs = 0;
      if (original)
        for (Index x = 0; x < cols; ++x) signs |= row[x];
      if (signs < 0) throw InputError("the top-hat exceeds 32767, the maximum of int16; pass float32");
    }
  }

  const std::vector<Plane>& planes_;
  View<const T> image_;
  bool tophat_, streamed_;
  Index begin_, end_, y_;
  Cursor<T> original_{};
  Index margin_ = 0, pitch_ = 0;
  std::vector<Stage> stages_;
  std::vector<Cursor<T>> cursors_;
  Buffer<T> memory_;
};

template <class T>
void run_plan(const std::vector<Plane>& planes, View<const T> image, bool binary, bool tophat, View<T> out) {
  double taps = 0;
  for (const Plane& plane : planes) taps += static_cast<double>(plane.taps.size()) + 2;
  const double nanoseconds_per_row = taps * (1 + 0.25 * static_cast<double>(image.cols) / lanes<T>);
  // Filling the rings is costly, so a band keeps its filter from one round to the next.
  constexpr double kRoundNanoseconds = 2e7;
  const Index rows = image.rows, step = 1 + static_cast<Index>(kRoundNanoseconds / nanoseconds_per_row);
  const double nanoseconds = nanoseconds_per_row * static_cast<double>(rows);
  const Index bands = std::min<Index>(choose_thread_count(nanoseconds), rows);
  std::vector<std::unique_ptr<BandFilter<T>>> unfinished(bands);
  for (bool first = true;; first = false) {
    parallel_for(bands, nanoseconds, [&](Index begin, Index end) {
      for (Index b = begin; b < end; ++b) {
        auto& filter = unfinished[b];
        if (first)
          filter = std::make_unique<BandFilter<T>>(planes, image, binary, tophat, rows * b / bands,
                                                   rows * (b + 1) / bands);
        if (!filter) continue;
        filter->advance(step, out);
        if (filter->done()) filter.reset();
      }
    });
    if (std::count(unfinished.begin(), unfinished.end(), nullptr) == bands) return;
    check_interrupt();
  }
}

bool is_box_3x3(View<const std::uint8_t> footprint) {
  if (footprint.rows != 3 || footprint.cols != 3) return false;
  for (Index r = 0; r < 3; ++r)
    if (std::count(footprint.row(r), footprint.row(r) + 3, 0)) return false;
  return true;
}

// The extreme as a Line for `filter_3x3`. Repeating the pixels at the edge is the same as ignoring those
// beyond.
template <bool kMaximum>
struct Box3x3 {
  template <class T>
  struct Line {
    Batch<T> value;

    void reduce(const Batch<T> (&line)[3]) {
      value = extremum<kMaximum>(extremum<kMaximum>(line[0], line[1]), line[2]);
    }

    static void finish(const Line* lines, Batch<T>& upper, Batch<T>& lower) {
      const auto shared = extremum<kMaximum>(lines[1].value, lines[2].value);
      upper = extremum<kMaximum>(lines[0].value, shared), lower = extremum<kMaximum>(lines[3].value, shared);
    }
  };
};

}  // namespace

void morphology(Morphology operation, const Image& image, View<const std::uint8_t> footprint, bool binary,
                const Image& out) {
  using enum Morphology;
  const bool dilate_first = operation == dilate || operation == closing || operation == black_tophat;
  const bool single = operation == erode || operation == dilate;
  const bool tophat = operation == white_tophat || operation == black_tophat;
  dispatch(image, [&]<class T>(View<const T> pixels) {
    if (single && is_box_3x3(footprint) && can_filter_3x3(pixels))
      return dilate_first ? filter_3x3<Box3x3<true>::Line>(pixels, out.as<T>())
                          : filter_3x3<Box3x3<false>::Line>(pixels, out.as<T>());
    MorphologyPlan plan;
    plan.append(footprint, dilate_first);
    if (!single) plan.append(footprint, !dilate_first);
    run_plan(plan.finish(), pixels, binary, tophat, out.as<T>());
  });
}

}  // namespace mammocad
