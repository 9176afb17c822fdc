// Co-occurrence features of a sliding window, a block of windows at a time.
#include <atomic>
#include <optional>

#include "core/border.hpp"
#include "core/threads.hpp"
#include "kernels/texture/texture_box_sums.hpp"
#include "kernels/texture/texture_columns.hpp"
#include "kernels/texture/texture_sparse.hpp"
#include "kernels/texture/texture_swaps.hpp"

namespace mammocad {
namespace {

// The levels under a block of windows, with the image's edge mirrored.
class Patch {
 public:
  Patch(const Texture& texture, Index size, Box max_block)
      : texture_(texture),
        size_(size),
        stride_(round_up(max_block.cols + size - 1, 8)),
        area_((max_block.rows + size - 1) * stride_),
        levels_(area_ + stride_, 0),
        codes_(area_ + kPadding, 0) {}

  Index area() const { return area_; }

  // `block` holds the centres of the windows.
  void read(Box block) {
    box_ = {block.top - size_ / 2, block.left - size_ / 2, block.rows + size_ - 1, block.cols + size_ - 1};
    dispatch_levels(texture_.image, [&](auto image) { copy(image, [](Code, Code level) { return level; }); });
    if (texture_.mask.data)
      copy(texture_.mask, [](Code level, bool inside) { return inside ? level : kOutside; });
  }

  WindowPairs pair(Position offset) const {
    const Box box = Box{0, 0, box_.rows, box_.cols}.paired(offset),
              window = Box{0, 0, size_, size_}.paired(offset);
    const PairCodes pairs(texture_.levels);
    const Code *first = &levels_[box.top * stride_ + box.left],
               *second = first + (offset.row * stride_ + offset.col);
    Code* __restrict codes = codes_.data();
    const Index size = box.rows * stride_;
    for (Index i = 0; i < size; ++i) codes[i] = pairs.code(first[i], second[i]);
    for (Index i = 0; texture_.mask.data && i < size; ++i)
      codes[i] = std::max(first[i], second[i]) == kOutside ? pairs.none : codes[i];
    return {{codes, box.rows, box.cols, stride_}, window.rows, window.cols};
  }

 private:
  static constexpr Code kOutside = ~Code{0};

  // Sets each level to combine(level, pixel).
  template <class T, class Combine>
  void copy(View<const T> image, Combine combine) {
    read_mirrored(image, box_.top, box_.left, View<Code>{levels_.data(), box_.rows, box_.cols, stride_},
                  combine);
  }

  const Texture& texture_;
  const Index size_, stride_, area_;
  Buffer<Code> levels_, codes_;
  Box box_{};
};

// Finds the features that are more than a mean of the difference, for a row of windows at a time.
class RowFeatures {
 public:
  RowFeatures(int levels, Index size, Index area, Features features)
      : needs_(features),
        terms_(size * size),
        moments_(make_window_moments(needs_, size, area, levels)),
        columns_(levels, needs_, terms_),
        swapping_(levels, size, needs_, terms_) {
    if (needs_(Feature::maximal_correlation_coefficient)) matrix_.emplace(levels, size * size);
  }

  void start(const WindowPairs& block) {
    block_ = block;
    std::visit([&](auto& moments) { moments.start(block); }, moments_);
    const HistogramSelection requested{needs_.joint_counts(), needs_.other_entropies()};
    if (requested.joint || requested.others) swapping_.start(block, columns_.start(block, requested));
  }

  // Call for each row in order. `pairs` has the number in each window.
  QuantityBatch& compute(Index row, View<const float> pairs) {
    const Index count = block_.cols(), stride = block_.codes.stride;
    for (Index x = 0; matrix_ && x < count; ++x) {
      matrix_->count(block_.codes.row(row) + x, block_.height, block_.width, stride);
      matrix_->flush_correlation(batch_, x);
    }
    if (row == 0 || pairs.stride) {
      std::copy_n(pairs.row(row), count, batch_.pairs);
      totals_.set_pair_counts(batch_, count, terms_);
    }
    std::visit([&](auto& moments) { moments.compute(row * stride, count, totals_.reciprocals, batch_); },
               moments_);
    columns_.next_row(totals_);
    swapping_.next_row(totals_);
    totals_.compute(needs_, count, batch_);
    batch_.derive(needs_, count, true);
    return batch_;
  }

 private:
  QuantityBatch batch_{};
  Totals totals_;
  const Requirements needs_;
  const CountTerms terms_;
  AnyWindowMoments moments_;
  ColumnHistograms columns_;
  SwappingHistograms swapping_;
  std::optional<SparseMatrix> matrix_;
  WindowPairs block_;
};

bool is_difference_mean(Feature feature) {
  return std::count(kDifferenceMeans.begin(), kDifferenceMeans.end(), feature);
}

// One thread's work on blocks of windows: sums each feature over the offsets.
class BlockMapper {
 public:
  BlockMapper(const Texture& texture, Index size, Box max_block, Features features)
      : texture_(texture),
        features_(features),
        patch_(texture, size, max_block),
        sums_(2, patch_.area(), texture.levels),
        pitch_(round_up(max_block.cols, lanes<float>)),
        plane_((max_block.rows | 1) * pitch_),
        totals_(std::ssize(features) * plane_),
        offsets_(plane_),
        reciprocals_(plane_) {
    std::vector<Feature> derived;
    std::remove_copy_if(features.begin(), features.end(), std::back_inserter(derived), is_difference_mean);
    if (!derived.empty())
      row_features_ = std::make_unique<RowFeatures>(texture.levels, size, patch_.area(), derived);
  }

  // Returns whether any window had a pair.
  bool map(Box block, View<float> out) {
    patch_.read(block);
    std::fill_n(totals_.data(), out.rows * plane_, 0.0f);
    std::fill_n(offsets_.data(), plane_, 0.0f);
    for (const Position offset : texture_.offsets) {
      check_interrupt();
      const WindowPairs windows = patch_.pair(offset);
      const View<const float> pairs = count_pairs(windows, block);
      add_difference_means(windows);
      if (row_features_) add_derived(windows, pairs);
    }
    bool has_pairs = false;
    for (Index row = 0; row < block.rows; ++row) {
      const float* offsets = &offsets_[row * mask_stride()];
      has_pairs =
          has_pairs || std::any_of(offsets, offsets + block.cols, [](float count) { return count > 0; });
      for (Index k = 0; k < out.rows; ++k) {
        const float* totals = totals_at(k, row);
        float* __restrict means = out.row(k) + (block.top + row) * texture_.image.cols + block.left;
        // The hardware prefetcher cannot track this many output maps.
        for (Index x = 0; x < block.cols; x += 16) prefetch(means, texture_.image.cols + x);
        for (Index x = 0; x < block.cols; ++x) means[x] = totals[x] / offsets[x];
      }
    }
    return has_pairs;
  }

 private:
  // The stride of what differs from row to row only with a mask.
  Index mask_stride() const { return texture_.mask.data ? pitch_ : 0; }
  float* totals_at(Index k, Index row) const { return &totals_[k * plane_ + row * pitch_]; }

  // Also sets `reciprocals_`, and counts this offset in `offsets_`.
  View<const float> count_pairs(const WindowPairs& windows, Box block) {
    const Mask mask = texture_.mask;
    const View<float> pairs{sums_[1], mask.data ? block.rows : 1, block.cols,
                            mask.data ? windows.codes.stride : 0};
    if (mask.data) {
      sums_.sum(1, windows, [](int, int) { return 1; });
    } else {
      std::fill_n(pairs.data, pairs.cols, static_cast<float>(windows.height * windows.width));
    }
    for (Index row = 0; row < pairs.rows; ++row) {
      const std::uint8_t* centres = mask.data ? mask.row(block.top + row) + block.left : nullptr;
      float *reciprocals = &reciprocals_[row * pitch_], *offsets = &offsets_[row * pitch_];
      for (Index x = 0; x < pairs.cols; ++x)
        reciprocals[x] = pairs.row(row)[x] > 0 ? 1 / pairs.row(row)[x] : 0;
      for (Index x = 0; centres && x < pairs.cols; ++x) reciprocals[x] *= centres[x] != 0;
      std::fill(reciprocals + pairs.cols, reciprocals + pitch_, 0.0f);
      for (Index x = 0; x < pitch_; ++x) offsets[x] += reciprocals[x] > 0;
    }
    return {pairs.data, pairs.rows, pairs.cols, pairs.stride};
  }

  void add_difference_means(const WindowPairs& windows) {
    for (Index k = 0; k < std::ssize(features_); ++k) {
      if (!is_difference_mean(features_[k])) continue;
      dispatch_difference_term(features_[k], texture_.levels, [&](auto term) {
        sums_.sum(0, windows, [=](int, int d) { return term(static_cast<float>(d)); });
      });
      for (Index row = 0, cols = windows.cols(); row < windows.rows(); ++row) {
        const float *sums = sums_[0] + row * windows.codes.stride,
                    *reciprocals = &reciprocals_[row * mask_stride()];
        float* totals = totals_at(k, row);
        for (Index x = 0; x < cols; x += lanes<float>)
          store(totals + x, load(totals + x) + load(sums + x) * load(reciprocals + x));
      }
    }
  }

  void add_derived(const WindowPairs& windows, View<const float> pairs) {
    row_features_->start(windows);
    const Index count = round_up(windows.cols(), lanes<float>);
    for (Index row = 0; row < windows.rows(); ++row) {
      QuantityBatch& batch = row_features_->compute(row, pairs);
      const float* reciprocals = &reciprocals_[row * mask_stride()];
      for (Index k = 0; k < std::ssize(features_); ++k) {
        if (is_difference_mean(features_[k])) continue;
        const double* values = batch[features_[k]];
        float* __restrict totals = totals_at(k, row);
        for (Index x = 0; x < count; ++x) {
          const auto value = static_cast<float>(values[x]);
          totals[x] += reciprocals[x] > 0 ? value : 0;
        }
      }
    }
  }

  const Texture& texture_;
  const Features features_;
  Patch patch_;
  BoxSums<float> sums_;        // Of a term, and of the pairs.
  const Index pitch_, plane_;  // An odd number of rows keeps the planes from sharing cache sets.
  Buffer<float> totals_;
  Buffer<float> offsets_;      // The number of offsets with at least one pair.
  Buffer<float> reciprocals_;  // 1 / pairs; 0 without any, and outside the mask.
  std::unique_ptr<RowFeatures> row_features_;
};

}  // namespace

void feature_maps(const Texture& texture, Index size, Features features, View<float> out) {
  require_levels(texture);
  for (const Position offset : texture.offsets)
    if (!Box{0, 0, size, size}.paired(offset).rows)
      throw InputError("every offset must be shorter than the window, or it has no pair");
  const Index rows = texture.image.rows, cols = texture.image.cols;
  const Requirements needs(features);
  const bool needs_eigenvalue = needs(Feature::maximal_correlation_coefficient),
             histograms = needs.joint_counts() || needs.other_entropies();
  const double eigenvalue_cost =
      needs_eigenvalue ? SparseMatrix::correlation_nanoseconds(texture.levels, size * size) : 0;
  const double per_window =
      (0.5 * features.size() + (histograms ? 2.0 * size : 0) + eigenvalue_cost) * texture.offsets.size();
  // Blocks are small enough for the cache, and for Ctrl-C, but large relative to their margins.
  const Index max_width = size < 32 ? 128 : QuantityBatch::kCapacity,
              max_windows = 1 + static_cast<Index>(1e8 / per_window);
  const Index blocks_per_row =
      ceil_div(cols, needs_eigenvalue ? std::min(max_width, max_windows) : max_width);
  const Index max_height = needs_eigenvalue ? std::clamp<Index>(max_windows / max_width, 1, 4)
                                            : std::max(size, std::clamp<Index>(3 * size, 32, 96));
  const Box block{0, 0, std::min(max_height, rows), ceil_div(cols, blocks_per_row)};
  const double cost = per_window * block.rows * block.cols;
  std::atomic<bool> has_pairs = false;
  const Index max_levels = std::min<Index>(texture.levels, size * size);
  for_each_matrix(
      needs, max_levels, ceil_div(rows, block.rows) * blocks_per_row, cost, [&](Index begin, Index end) {
        BlockMapper mapper(texture, size, block, features);
        for (Index task = begin; task < end; ++task) {
          const Index top = task / blocks_per_row * block.rows,
                      left = cols * (task % blocks_per_row) / blocks_per_row;
          const Index right = cols * (task % blocks_per_row + 1) / blocks_per_row;
          if (mapper.map({top, left, std::min(block.rows, rows - top), right - left}, out) && !has_pairs)
            has_pairs = true;
        }
      });
  require_pairs(has_pairs);
}

}  // namespace mammocad
