// Counting the levels of a column of small integers, and looking values up by level.
#include "core/threads.hpp"
#include "kernels/cluster/integer_tables.hpp"

namespace mammocad {
namespace {

template <class Item>
void count_items(const IntegerTable& table, Index begin, Index end, double* counts) {
  // Neighbours are often equal; separate tables avoid a dependency between their increments.
  constexpr Index kLevels = 1 << 8 * sizeof(Item), kTables = 4, kPitch = kLevels + 16;
  std::vector<std::uint32_t> tables(kTables * kPitch);
  const Item* items = static_cast<const Item*>(table.data);
  const Index stride = table.row_stride;
  Index i = begin;
  for (; i + kTables <= end; i += kTables)
    for (Index t = 0; t < kTables; ++t) ++tables[t * kPitch + items[(i + t) * stride]];
  for (; i < end; ++i) ++tables[items[i * stride]];
  for (Index t = 0; t < kTables; ++t)
    for (Index level = 0; level < kLevels; ++level) counts[level] += tables[t * kPitch + level];
}

template <class Value, class Item>
void lookup_items(const Image& values, const IntegerTable& index, void* out) {
  parallel_for(index.rows, 0.3 * static_cast<double>(values.rows), [&](Index begin, Index end) {
    const Item* items = static_cast<const Item*>(index.data);
    const Index stride = index.row_stride;
    const auto last = static_cast<std::uint64_t>(values.cols - 1);
    for (Index r = 0; r < values.rows; ++r) {
      const Value* from = values.as<const Value>().row(r);
      Value* to = static_cast<Value*>(out) + r * index.rows;
      for (Index i = begin; i < end; ++i) to[i] = from[std::min<std::uint64_t>(items[i * stride], last)];
    }
  });
}

template <class Value>
void lookup_values(const Image& values, const IntegerTable& index, void* out) {
  if (index.item_bytes == 1) return lookup_items<Value, std::uint8_t>(values, index, out);
  if (index.item_bytes == 2) return lookup_items<Value, std::uint16_t>(values, index, out);
  lookup_items<Value, std::uint64_t>(values, index, out);
}

}  // namespace

std::vector<Index> histogram(const IntegerTable& table) {
  const bool bytes = table.item_bytes == 1;
  const auto counts = parallel_sum(
      table.rows, bytes ? 1 << 16 : 1 << 21, bytes ? 1 << 8 : 1 << 16, 0.3,
      [&](Index begin, Index end, double* sums) {
        (bytes ? count_items<std::uint8_t> : count_items<std::uint16_t>)(table, begin, end, sums);
      });
  std::vector<Index> integer_counts(counts.size());
  std::transform(counts.begin(), counts.end(), integer_counts.begin(),
                 [](double count) { return static_cast<Index>(count); });
  return integer_counts;
}

void lookup(const Image& values, Index value_bytes, const IntegerTable& index, void* out) {
  (value_bytes == 4 ? lookup_values<std::uint32_t> : lookup_values<std::uint64_t>)(values, index, out);
}

}  // namespace mammocad
