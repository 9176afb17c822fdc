// Co-occurrence features of each labelled region.
#include "kernels/texture/texture_averager.hpp"

namespace mammocad {
namespace {

// Counts the pairs that lie within one region.
template <class T>
void count_runs(View<const T> image, PairCodes pairs, Labels labels, std::span<const Run> runs,
                Position offset, SparseMatrix& matrix) {
  constexpr Index kStep = SparseMatrix::kOverread;
  const Box paired = Box{0, 0, labels.rows, labels.cols}.paired(offset);
  Code codes[kMaxRunLength + kStep] = {};
  for (const Run run : runs) {
    const Box box = Box{run.row, run.col, 1, run.length} & paired;
    if (!box.cols) continue;
    const T *first = image.row(box.top) + box.left,
            *second = image.row(box.top + offset.row) + box.left + offset.col;
    const std::int32_t label = labels.row(box.top)[box.left],
                       *partners = labels.row(box.top + offset.row) + box.left + offset.col;
    const auto encode = [&](Index begin, Index count) {
      for (Index i = begin; i < begin + count; ++i) {
        const Code code = pairs.code(first[i], second[i]);
        codes[i] = partners[i] == label ? code : pairs.none;
      }
    };
    // Runs are short, so they are rounded up to full vectors where the row is long enough.
    const Index available = paired.left + paired.cols - box.left;
    for (Index done = 0; done < box.cols; done += kStep)
      done + kStep <= available ? encode(done, kStep) : encode(done, box.cols - done);
    matrix.count(codes, 1, box.cols, 0);
  }
}

}  // namespace

void region_features(const Texture& texture, Labels labels, const RegionRuns& runs, Features features,
                     View<double> out) {
  require_levels(texture);
  if (!runs.size()) return;
  const Requirements needs(features);
  // A run is assumed to be eight pixels long.
  const Index mean_runs = std::ssize(runs.items) / runs.size();
  const double cost = estimate_nanoseconds(8 * mean_runs, texture, needs) / mean_runs;
  // Work is divided by runs, not by regions, whose sizes differ too much.
  for_each_matrix(needs, texture.levels, std::ssize(runs.items), cost, [&](Index first_run, Index end_run) {
    const auto region_from = [&](Index run) {
      return std::lower_bound(runs.starts.begin(), runs.starts.end(), run) - runs.starts.begin();
    };
    const Index begin = region_from(first_run), end = region_from(end_run);
    if (begin == end) return;
    OffsetAverager averager(texture, features, out);
    SparseMatrix matrix(texture.levels, labels.size());
    for (Index first = begin; first < end; first += OffsetAverager::kBatch) {
      const Index count = std::min(OffsetAverager::kBatch, end - first);
      averager.average(first, count, [&](Position offset, QuantityBatch& quantities) {
        for (Index slot = 0; slot < count; ++slot) {
          const Index* starts = &runs.starts[first + slot];
          const auto region_runs = std::span(runs.items).subspan(starts[0], starts[1] - starts[0]);
          dispatch_levels(texture.image, [&](auto image) {
            count_runs(image, PairCodes(texture.levels), labels, region_runs, offset, matrix);
          });
          matrix.flush(needs, quantities, slot);
        }
      });
    }
  });
}

}  // namespace mammocad
