// The distinct rows of a table: each chunk is deduplicated by hashing, and the results are merged and sorted.
#include <atomic>

#include "core/threads.hpp"
#include "kernels/cluster/integer_tables.hpp"
#include "kernels/common/blocks.hpp"

namespace mammocad {
namespace {

// A row's items, the first highest and with sign bits flipped, so that keys sort as rows do.
using Key = std::uint64_t;

// Assigns ids to keys in insertion order, and counts them.
class KeyCounter {
 public:
  std::vector<Key> keys;
  std::vector<Index> counts;

  KeyCounter() { rehash(10); }

  Index add(Key key, Index count) {
    Slot& slot = find(key);
    if (slot.id < 0) return insert(slot, key, count);
    counts[slot.id] += count;
    return slot.id;
  }

 private:
  struct Slot {
    Key key = 0;
    Index id = -1;
  };

  Slot& find(Key key) {
    std::uint64_t position = key * 0x9E3779B97F4A7C15 >> (64 - bits_);
    while (slots_[position].key != key && slots_[position].id >= 0)
      position = (position + 1) & (slots_.size() - 1);
    return slots_[position];
  }

  Index insert(Slot& slot, Key key, Index count) {
    slot = {key, std::ssize(keys)};
    keys.push_back(key);
    counts.push_back(count);
    // A sparse table makes the probe's branch predictable.
    if (keys.size() * 3 > slots_.size()) rehash(bits_ + 1);
    return std::ssize(keys) - 1;
  }

  void rehash(int bits) {
    bits_ = bits;
    slots_.assign(std::size_t{1} << bits, {});
    for (Index i = 0; i < std::ssize(keys); ++i) find(keys[i]) = {keys[i], i};
  }

  std::vector<Slot> slots_;
  int bits_;  // log2 of the slot count.
};

Key sign_bit(const IntegerTable& table) { return Key{table.is_signed} << (8 * table.item_bytes - 1); }

template <class Item>
void read_keys(const IntegerTable& table, Index first, Index count, Key* keys) {
  const Index row_stride = table.row_stride, col_stride = table.col_stride;
  const Item* items = static_cast<const Item*>(table.data) + first * row_stride;
  Key signs = 0;
  for (Index f = 0; f < table.cols; ++f) signs = signs << 8 * sizeof(Item) | sign_bit(table);
  dispatch_feature_count(table.cols, [=](auto features) {
    for (Index i = 0; i < count; ++i) {
      Key key = 0;
      for (Index f = 0; f < features; ++f)
        key = key << 8 * sizeof(Item) | items[i * row_stride + f * col_stride];
      keys[i] = key ^ signs;
    }
  });
}

// Assigns chunk-local ids to the rows begin..end. Returns false if there are more than `max_count` distinct
// rows.
bool assign_row_ids(const IntegerTable& table, Index begin, Index end, Index max_count, KeyCounter& counter,
                    Index* ids) {
  constexpr Index kRun = 512;
  Key keys[kRun];
  for (Index first = begin; first < end; first += kRun) {
    const Index count = std::min(kRun, end - first);
    (table.item_bytes == 1 ? read_keys<std::uint8_t> : read_keys<std::uint16_t>)(table, first, count, keys);
    for (Index i = 0; i < count; ++i) ids[first + i] = counter.add(keys[i], 1);
    if (std::ssize(counter.keys) > max_count) return false;
  }
  return true;
}

}  // namespace

std::optional<DistinctRows> distinct_rows(const IntegerTable& table, Index max_count, Index* inverse) {
  constexpr Index kChunk = 1 << 18;
  const Index chunks = ceil_div(table.rows, kChunk);
  const auto chunk_end = [&](Index chunk) { return std::min(table.rows, (chunk + 1) * kChunk); };

  std::vector<std::vector<Key>> keys(chunks);
  std::vector<std::vector<Index>> counts(chunks);
  std::atomic<bool> within_limit = true;
  parallel_each(chunks, 10 * kChunk, [&](Index c) {
    KeyCounter counter;
    if (within_limit && !assign_row_ids(table, c * kChunk, chunk_end(c), max_count, counter, inverse))
      within_limit = false;
    keys[c] = std::move(counter.keys);
    counts[c] = std::move(counter.counts);
  });

  KeyCounter merged;
  std::vector<std::vector<Index>> ids(chunks);
  for (Index c = 0; c < chunks && within_limit; ++c) {
    check_interrupt();
    for (Index i = 0; i < std::ssize(keys[c]); ++i) ids[c].push_back(merged.add(keys[c][i], counts[c][i]));
    within_limit = std::ssize(merged.keys) <= max_count;
  }
  if (!within_limit) return {};

  std::vector<Key> sorted = merged.keys;
  std::sort(sorted.begin(), sorted.end());
  DistinctRows distinct;
  std::vector<Index> rank(sorted.size());
  const Index bits = 8 * table.item_bytes;
  for (const Key key : sorted) {
    const Index id = merged.add(key, 0);
    rank[id] = std::ssize(distinct.counts);
    distinct.counts.push_back(merged.counts[id]);
    for (Index shift = (table.cols - 1) * bits; shift >= 0; shift -= bits)
      distinct.items.push_back(
          static_cast<std::uint16_t>((key >> shift ^ sign_bit(table)) & ((1 << bits) - 1)));
  }

  parallel_each(chunks, kChunk, [&](Index c) {
    for (Index& id : ids[c]) id = rank[id];
    const Index* ranks = ids[c].data();
    for (Index i = c * kChunk, last = chunk_end(c); i < last; ++i) inverse[i] = ranks[inverse[i]];
  });
  return distinct;
}

}  // namespace mammocad
