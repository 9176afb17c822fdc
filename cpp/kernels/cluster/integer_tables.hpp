// The distinct rows or levels of a table of small integers, and the inverse mapping to all rows.
#pragma once

#include <optional>
#include <vector>

#include "core/image.hpp"

namespace mammocad {

// Rows of at most eight bytes, in items of one or two. Both strides count items.
struct IntegerTable {
  const void* data;
  Index rows, cols, row_stride, col_stride, item_bytes;
  bool is_signed;
};

struct DistinctRows {
  std::vector<std::uint16_t> items;  // The rows in ascending order; each item as its bits.
  std::vector<Index> counts;
};

// Fills `inverse` with each row's index among the distinct rows. Returns nothing if there are more than
// `max_count`.
std::optional<DistinctRows> distinct_rows(const IntegerTable& table, Index max_count, Index* inverse);

// How often each value of an item occurs in the first column, read as unsigned.
std::vector<Index> histogram(const IntegerTable& table);

// out[r][i] = values[r][index[i]], for values of 4 or 8 bytes. `index` is one column of unsigned items, which
// may also have 8 bytes; an index past the end gives the last value.
void lookup(const Image& values, Index value_bytes, const IntegerTable& index, void* out);

}  // namespace mammocad
