// Connected components, by union-find over the horizontal runs of a mask packed into bits.
#include <numeric>

#include "core/threads.hpp"
#include "kernels/common/bits.hpp"
#include "kernels/common/streaming.hpp"
#include "kernels/regions/regions.hpp"

namespace mammocad {
namespace {

// Iterates over a row of words, and tracks the index of the run at each column.
struct RunCursor {
  std::int32_t runs_before;
  Word bits = 0, after_set = 0, starts = 0;

  void advance(Word next) {
    runs_before += std::popcount(starts);
    after_set = next << 1 | bits >> 63;
    bits = next;
    starts = bits & ~after_set;
  }

  // The last run to start within `columns`, which are the word's first few, or before them.
  std::int32_t run(Word columns) const { return runs_before + std::popcount(starts & columns) - 1; }
};

class Components {
 public:
  Components(Mask mask, bool diagonal)
      : mask_(mask),
        diagonal_(diagonal),
        words_(mask.cols / kWordBits + 1),
        bits_(mask.rows * words_),
        first_run_(mask.rows + 1),
        values_(pack_mask() + 1) {
    std::vector<std::uint8_t> is_band_start(mask.rows);
    parallel_for(mask.rows, row_cost(0.03, 4), [&](Index begin, Index end) {
      is_band_start[begin] = 1;
      std::iota(&values_[first_run_[begin]], &values_[first_run_[end]], first_run_[begin]);
      for (Index row = begin + 1; row < end; ++row) {
        if (first_run_[row] < first_run_[row + 1] && first_run_[row - 1] < first_run_[row])
          link_row(row, true);
      }
    });
    for (Index row = 1; row < mask.rows; ++row)
      if (is_band_start[row]) link_row(row, false);
    assign_labels();
  }

  std::int32_t count() const { return count_; }

  // The area of each label.
  std::vector<Index> areas() const {
    std::vector<Index> areas(count_ + 1);
    const std::int32_t *starting = values_.data(), *ending = starting;
    for (Index row = 0; row < mask_.rows; ++row) {
      RunCursor cursor{};
      for (Index word = 0; word < words_; ++word) {
        cursor.advance(bits_[row * words_ + word]);
        for (Word starts = cursor.starts; starts; starts &= starts - 1)
          areas[*starting++] -= word * kWordBits + std::countr_zero(starts);
        for (Word ends = cursor.after_set & ~cursor.bits; ends; ends &= ends - 1)
          areas[*ending++] += word * kWordBits + std::countr_zero(ends);
      }
    }
    return areas;
  }

  template <class Map>
  void relabel(Map map) {
    std::transform(values_.data(), values_.data() + first_run_.back(), values_.data(), map);
  }

  // Writes each run's label. Other pixels get 0. The rows of `out` must follow one another in memory.
  template <class T>
  void write_labels(View<T> out) const {
    const bool streamed = out.size() * Index{sizeof(T)} >= kMinStreamedBytes;
    const Index padded_cols = round_up(out.cols, kWordBits) + lanes<T>;
    parallel_for(out.rows, row_cost(0.012 * sizeof(T), 1.5), [&](Index begin, Index end) {
      const Buffer<T> scratch(padded_cols);
      for (Index row = begin; row < end; ++row) {
        const bool direct = !streamed && (end - row) * out.cols >= padded_cols;
        T* to = direct ? out.row(row) : scratch.data();
        write_row(row, to);
        if (streamed)
          stream(to, out.cols, out.row(row));
        else if (!direct)
          std::copy_n(to, out.cols, out.row(row));
      }
      if (streamed) finish_streaming();
    });
  }

 private:
  double row_cost(double per_pixel, double per_run) const {
    return per_pixel * mask_.cols + per_run * first_run_.back() / mask_.rows;
  }

  // Fills the bits and counts the runs. Each row ends in a clear bit.
  Index pack_mask() {
    parallel_for(mask_.rows, 0.03 * mask_.cols, [&](Index begin, Index end) {
      const Index cols = mask_.cols, words = words_;
      for (Index row = begin; row < end; ++row) {
        const std::uint8_t* pixels = mask_.row(row);
        Word* packed = &bits_[row * words];
        RunCursor cursor{};
        packed[words - 1] = 0;
        for (Index col = 0; col < cols; col += kWordBits) {
          prefetch(pixels + col, kPrefetchBytes);
          cursor.advance(*packed++ = nonzero_bits(pixels, col, cols));
        }
        first_run_[row + 1] = cursor.run(kAllBits) + 1;
      }
    });
    std::partial_sum(first_run_.begin(), first_run_.end(), first_run_.begin());
    return first_run_.back();
  }

  // Rem's union, with splicing. A run's parent never comes after it, so a root is its component's first run.
  static void unite(std::int32_t* parent, std::int32_t a, std::int32_t b) {
    while (parent[a] != parent[b]) {
      if (parent[a] < parent[b]) std::swap(a, b);
      const std::int32_t next = parent[a];
      parent[a] = parent[b];
      a = next;
    }
  }

  // Joins the runs of `row` to those above. If `first_pass`, the first contact of each run only copies a
  // parent; selecting those with bit operations saves an unpredictable branch per run.
  void link_row(Index row, bool first_pass) const {
    std::int32_t* parent = values_.data();
    const Word* bits = &bits_[row * words_];
    const Word corner = diagonal_ ? kAllBits : 0;
    RunCursor above{first_run_[row - 1]}, here{first_run_[row]};
    Word touched = 0;
    for (Index word = 0, words = words_; word < words; ++word) {
      above.advance(bits[word - words]);
      here.advance(bits[word]);
      if (!(above.starts | here.starts)) continue;
      // Two runs touch at the column where the later one starts.
      const Word contacts = (above.starts & (here.bits | (here.after_set & corner))) |
                            (here.starts & (above.bits | (above.after_set & corner)));
      const Word later =
          first_pass ? fill_up((contacts << 1 | touched) & ~here.starts, ~here.starts) : kAllBits;
      touched = (later | contacts) >> 63;
      for (Word remaining = contacts & ~later; remaining; remaining &= remaining - 1)
        parent[here.run(mask_through_lowest(remaining))] = parent[above.run(mask_through_lowest(remaining))];
      for (Word remaining = contacts & later; remaining; remaining &= remaining - 1)
        unite(parent, here.run(mask_through_lowest(remaining)), above.run(mask_through_lowest(remaining)));
    }
  }

  // Replaces each run's parent by its label.
  void assign_labels() {
    std::int32_t* values = values_.data();
    std::int32_t count = 0;
    for (std::int32_t run = 0, runs = first_run_.back(); run < runs; ++run) {
      const std::int32_t parent = values[run];
      count += parent == run;
      values[run] = count;
      values[run] = values[parent];
    }
    count_ = count;
  }

  // Writes full vectors, each over the excess of the one before, and so up to one beyond the row's last word.
  template <class T>
  void write_row(Index row, T* out) const {
    const Word* words = &bits_[row * words_];
    const std::int32_t* next = &values_[first_run_[row]];
    const Batch<T> zeros(T{0});
    const auto fill = [&](Batch<T> values) {
      for (Index col = 0; col < kWordBits; col += lanes<T>) store(out + col, values);
    };
    Word before = 0;
    for (Index remaining = mask_.cols; remaining > 0; remaining -= kWordBits, out += kWordBits) {
      const Word bits = *words++;
      // A run that continues from the previous word has its value read again.
      next -= bits & before;
      before = bits >> 63;
      if (bits == kAllBits) {
        fill(Batch<T>(static_cast<T>(*next++)));
        continue;
      }
      fill(zeros);
      for (Word starts = bits & ~(bits << 1), ends = bits << 1 & ~bits; starts;
           starts &= starts - 1, ends &= ends - 1) {
        const Batch<T> values(static_cast<T>(*next++));
        const Index last = std::countr_zero(ends);
        for (Index col = std::countr_zero(starts); col < last; col += lanes<T>) store(out + col, values);
        store(out + last, zeros);
      }
    }
  }

  const Mask mask_;
  const bool diagonal_;
  const Index words_;
  Buffer<Word> bits_;
  std::vector<std::int32_t> first_run_;
  Buffer<std::int32_t> values_;  // For each run: first its parent, then its label.
  std::int32_t count_ = 0;
};

}  // namespace

std::int32_t label(Mask mask, bool diagonal, View<std::int32_t> out) {
  const Components components(mask, diagonal);
  components.write_labels(out);
  return components.count();
}

void keep_largest(Mask mask, bool diagonal, View<std::uint8_t> out) {
  Components components(mask, diagonal);
  const auto areas = components.areas();
  const auto largest = std::max_element(areas.begin(), areas.end()) - areas.begin();
  components.relabel([&](std::int32_t label) { return label == largest; });
  components.write_labels(out);
}

}  // namespace mammocad
