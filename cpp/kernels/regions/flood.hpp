// A bit set of the unassigned (free) pixels, and two flood fills over it.
#pragma once

#include <utility>

#include "kernels/common/bits.hpp"
#include "kernels/regions/regions.hpp"

namespace mammocad {

class Flood {
 public:
  // At first all pixels are free.
  Flood(Index rows, Index cols, bool diagonal)
      : rows_(rows),
        cols_(cols),
        pitch_(ceil_div(cols, kWordBits) + 1),
        diagonal_(diagonal),
        cells_(new Cell[(rows + 2) * pitch_ + 2]) {}

  // Initialises the rows from `first` to `last` and their neighbours. Other rows are initialised on demand,
  // so a small region costs only the rows that it covers.
  void init_rows(Index first, Index last) {
    if (top_ == bottom_) top_ = bottom_ = first;
    while (top_ >= first) init_row(--top_);
    while (bottom_ <= last + 1) init_row(bottom_++);
  }

  // Outside these rows, all pixels are free.
  Index top() const { return std::max<Index>(top_, 0); }
  Index bottom() const { return std::min(bottom_, rows_); }

  // The word that holds this pixel, whose row must be initialised.
  Word& free_bits(Index row, Index col) const { return cell(row, col)->free; }
  auto free_row(Index row) const {
    return [cells = cell(row, 0)](Index col) { return cells[col >> 6].free; };
  }
  bool is_free(Position at) const { return free_bits(at.row, at.col) & column_bit(at.col); }

  // Adds seeds for `spread_by_words`, in the word that starts at `col` of an initialised row.
  void add_seeds(Index row, Index col, Word seeds) {
    Position* queue = next_.reserve(1);
    enqueue(cell(row, col), row, col, seeds, queue);
    next_.set_end(queue);
  }

  // Assigns the pixels that are connected to the seeds and that pass predicate(row, col), which tests a word.
  // Calls on_added(row, col, bits) for them.
  template <class Test, class OnAdded>
  void spread_by_words(Test predicate, OnAdded on_added) {
    for_each_queued([&](Position at) { scan_row(at.row, at.col, predicate, on_added); });
    for (const auto& [free, bits] : rejected_) *free |= bits;
    rejected_.set_end(rejected_.begin());
  }

  // Assigns the seed and, breadth first, each free neighbour that passes predicate(position).
  template <class Test>
  void spread_by_pixels(Position seed, Test predicate) {
    const auto add_pixel = [&](Position at) {
      free_bits(at.row, at.col) &= ~column_bit(at.col);
      next_.push(at);
    };
    add_pixel(seed);
    for_each_queued([&](Position at) {
      const auto [row, col] = at;
      unsigned neighbours =
          get_free_triple(row - 1, col) | get_free_triple(row, col) << 3 | get_free_triple(row + 1, col) << 6;
      if (!diagonal_) neighbours &= 0b010'101'010;
      for (; neighbours; neighbours &= neighbours - 1) {
        const int direction = std::countr_zero(neighbours);
        const Position next{row + direction / 3 - 1, col + direction % 3 - 1};
        if (predicate(next)) add_pixel(next);
      }
    });
  }

 private:
  struct Cell {
    Word free;
    Word frontier;  // Free pixels that the region touches, and that are yet to be tested.
  };
  struct Rejection {
    Word *free, bits;
  };

  // Cells that are never free surround the image, so that neighbours need no bounds check.
  Cell* cell(Index row, Index col) const { return &cells_[(row + 1) * pitch_ + (col >> 6) + 1]; }

  XSIMD_INLINE void init_row(Index row) {
    const Word inside = row < 0 || row == rows_ ? 0 : kAllBits;
    const Index last = pitch_ - 2;
    Cell* cells = cell(row, 0);
    cells[-1] = cells[last + 1] = {};
    for (Index word = 0; word < last; ++word) cells[word] = {inside, 0};
    cells[last] = {inside & kAllBits >> (-cols_ & 63), 0};
  }

  template <class Visit>
  void for_each_queued(Visit visit) {
    while (next_.size()) {
      std::swap(current_, next_);
      next_.set_end(next_.begin());
      for (const Position at : current_) {
        if (at.row == top_) init_row(--top_);
        if (at.row + 1 == bottom_) init_row(bottom_++);
        visit(at);
      }
    }
  }

  // A row scan continues through consecutive frontier words, so only the first need be queued.
  static void enqueue(Cell* cell, Index row, Index col, Word bits, Position*& queue) {
    if (!(bits &= cell->free)) return;
    if (!(cell->frontier | cell[-1].frontier))
      *queue++ = {static_cast<std::int32_t>(row), static_cast<std::int32_t>(col)};
    cell->frontier |= bits;
  }

  template <class Test, class OnAdded>
  void scan_row(Index row, Index col, Test& predicate, OnAdded& on_added) {
    const Index pitch = pitch_, cols = cols_;
    const Word corner = diagonal_ ? kAllBits : 0;
    Position* queue = next_.reserve(5 * pitch);
    Rejection* rejection = rejected_.reserve(pitch);
    Word carry = 0;  // 1 if the pixel before the word has just been assigned.
    for (Cell* here = cell(row, col); (carry | here->frontier) && col < cols; col += kWordBits, ++here) {
      const Word accepted = here->free & predicate(row, col);
      if (accepted != here->free) *rejection++ = {&here->free, here->free ^ accepted};
      const Word seeds = (here->frontier | carry) & accepted;
      const Word filled =
          seeds == accepted ? accepted : fill_up(seeds, accepted) | fill_down(seeds, accepted);
      *here = {accepted ^ filled, 0};
      on_added(row, col, filled);
      if (filled & ~carry & 1) {
        enqueue(here - 1, row, col - kWordBits, kLastBit, queue);
        enqueue(here - pitch - 1, row - 1, col - kWordBits, kLastBit & corner, queue);
        enqueue(here + pitch - 1, row + 1, col - kWordBits, kLastBit & corner, queue);
      }
      const Word touched = filled | ((filled << 1 | filled >> 1 | carry) & corner);
      enqueue(here - pitch, row - 1, col, touched, queue);
      enqueue(here + pitch, row + 1, col, touched, queue);
      carry = filled >> 63;
    }
    next_.set_end(queue);
    rejected_.set_end(rejection);
  }

  // Whether the pixels at col - 1, col and col + 1 are free.
  unsigned get_free_triple(Index row, Index col) const {
    const Cell* cells = cell(row, col - 1);
    const int shift = (col - 1) & 63;
    return (cells[0].free >> shift | cells[1].free << 1 << (63 - shift)) & 7;
  }

  const Index rows_, cols_, pitch_;
  const bool diagonal_;
  const std::unique_ptr<Cell[]> cells_;
  Index top_ = 0, bottom_ = 0;  // The initialised rows.
  AppendBuffer<Position> current_, next_;
  // Pixels that failed the test are not free while the region spreads, or they would be tested again.
  AppendBuffer<Rejection> rejected_;
};

}  // namespace mammocad
