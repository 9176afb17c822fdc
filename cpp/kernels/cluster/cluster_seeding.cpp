// Selection of the initial centres among the distinct samples.
#include <bit>
#include <cstring>
#include <numeric>
#include <unordered_set>

#include "kernels/cluster/cluster_samples.hpp"

namespace mammocad {
namespace {

// A hash of a row's values, the same for float and double, and for 0 and -0.
std::uint64_t hash_row(const Table& samples, Index row) {
  std::uint64_t hash = 1;
  for (Index f = 0; f < samples.cols; ++f)
    hash = mix_bits(hash + std::bit_cast<std::uint64_t>(samples.value(row, f) + 0.0));
  return hash;
}

constexpr Index kBins = 256;

// The bin in which the running sum of the masses passes `target`. `target` is reduced by the masses before
// that bin.
int pick_bin(const double* masses, double& target) {
  int picked = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    if (masses[bin] <= 0) continue;
    picked = bin;
    if (target < masses[bin]) break;
    target -= masses[bin];
  }
  return picked;
}

// Draws samples in proportion to weight x squared distance from the nearest centre so far. It walks them in
// the order of their hashes, a byte at a time, so the draw is the same however the rows are ordered, and
// whether a row is repeated or weighted.
template <class T>
class WeightedSampler {
 public:
  explicit WeightedSampler(const ClusterSamples<T>& samples)
      : samples_(samples), bins_(samples.blocks * kBlock<T>) {
    parallel_for(samples.count, 1.0 * static_cast<double>(samples.features), [&](Index begin, Index end) {
      const Table table = samples.problem.samples;
      std::uint8_t* bins = bins_.data();
      for (Index i = begin; i < end; ++i) bins[i] = static_cast<std::uint8_t>(hash_row(table, i));
    });
    std::fill(bins_.data() + samples.count, bins_.data() + samples.blocks * kBlock<T>, std::uint8_t{0});
    update([](Index, T* distances) { store_row(distances, broadcast_row<T>(1)); });
  }

  void add_center(const T* center, bool first) {
    update([&](Index b, T* distances) {
      const auto row = squared_distances(samples_.block(b), center, samples_.features);
      store_row(distances, first ? row : minimum(row, load_row(distances)));
    });
  }

  Index draw(SplitMix& random) const {
    const double total = std::accumulate(masses_.begin(), masses_.end(), 0.0);
    if (total <= 0) throw InputError(kTooClose);
    double target = random.uniform() * total;
    auto entries = collect_entries(pick_bin(masses_.data(), target));
    const auto differ = [](const Entry& a, const Entry& b) { return a.hash != b.hash; };
    for (int shift = 8; std::ranges::adjacent_find(entries, differ) != entries.end(); shift += 8) {
      const auto bin_of = [&](const Entry& entry) { return static_cast<std::uint8_t>(entry.hash >> shift); };
      double masses[kBins] = {};
      for (const Entry& entry : entries) masses[bin_of(entry)] += entry.mass;
      const int bin = pick_bin(masses, target);
      std::erase_if(entries, [&](const Entry& entry) { return bin_of(entry) != bin; });
    }
    return entries.at(0).sample;
  }

 private:
  struct Entry {
    std::uint64_t hash;
    Index sample;
    double mass;
  };

  // Calls update_block(block, distances) for each block, and sums the bins' masses.
  template <class UpdateBlock>
  void update(UpdateBlock update_block) {
    masses_ = samples_.sum(kBins, 2 * samples_.features + 4 * lanes<T>,
                           [&](Index begin, Index end, double* masses) {
                             for (Index b = begin; b < end; ++b) {
                               T* distances = samples_.scratch() + b * kBlock<T>;
                               const T* weights = samples_.weights(b);
                               const std::uint8_t* bins = &bins_[b * kBlock<T>];
                               update_block(b, distances);
                               for (Index i = 0; i < kBlock<T>; ++i)
                                 masses[bins[i]] += weights[i] * distances[i];
                             }
                           });
  }

  std::vector<Entry> collect_entries(int bin) const {
    std::vector<Entry> entries;
    entries.reserve(samples_.count / 128 + 8);
    for (Index i = 0; const void* match = std::memchr(&bins_[0] + i, bin, samples_.count - i); ++i) {
      i = static_cast<const std::uint8_t*>(match) - bins_.data();
      const T mass = samples_.weights(i / kBlock<T>)[i % kBlock<T>] * samples_.scratch()[i];
      if (mass > 0) entries.push_back({0, i, mass});
    }
    // A separate loop, so that its cache misses overlap.
    for (Entry& entry : entries) entry.hash = hash_row(samples_.problem.samples, entry.sample);
    return entries;
  }

  const ClusterSamples<T>& samples_;
  Buffer<std::uint8_t> bins_;
  std::vector<double> masses_;
};

// The candidate that would leave the minimum inertia, given the distances that the sampler stores.
template <class T>
Index select_candidate(const ClusterSamples<T>& samples, const Centers<T>& candidates, Index count) {
  const Index features = samples.features;
  const auto inertias =
      samples.sum(count, count * (2 * features + 2), [&](Index begin, Index end, double* sums) {
        for (Index c = 0; c < count; ++c) {
          auto sum = broadcast_row<T>(0);
          for (Index b = begin; b < end; ++b) {
            const auto row = squared_distances(samples.block(b), &candidates[c * features], features);
            const T *nearest_distances = samples.scratch() + b * kBlock<T>, *weights = samples.weights(b);
            for (int v = 0; v < kVectors; ++v)
              sum[v] = xsimd::fma(xsimd::min(row[v], load(nearest_distances + v * lanes<T>)),
                                  load(weights + v * lanes<T>), sum[v]);
          }
          sums[c] = xsimd::reduce_add(sum[0] + sum[1] + sum[2] + sum[3]);
        }
      });
  // The margin keeps rounding, which does depend on the rows' order, from breaking a tie.
  Index best = 0;
  for (Index c = 1; c < count; ++c)
    if (inertias[c] < inertias[best] * (1 - 1e-5)) best = c;
  return best;
}

}  // namespace

Index count_distinct(const Table& samples, const double* weights, Index max_count) {
  std::unordered_set<std::uint64_t> seen;
  std::uint64_t previous = 0;
  for (Index i = 0; i < samples.rows && std::ssize(seen) < max_count; ++i) {
    if (i % 65536 == 65535) check_interrupt();
    if (weights && weights[i] <= 0) continue;
    const std::uint64_t hash = hash_row(samples, i);
    if (hash != previous || seen.empty()) seen.insert(hash);
    previous = hash;
  }
  return std::ssize(seen);
}

template <class T>
Centers<T> seed_centers(const ClusterSamples<T>& samples, SplitMix& random) {
  const Index features = samples.features, trials = 2 + static_cast<Index>(std::log(samples.k));
  Centers<T> centers(samples.k * features), candidates(trials * features);
  WeightedSampler<T> sampler(samples);
  samples.copy_sample(sampler.draw(random), centers.data());
  for (Index j = 1; j < samples.k; ++j) {
    sampler.add_center(&centers[(j - 1) * features], j == 1);
    for (Index c = 0; c < trials; ++c) samples.copy_sample(sampler.draw(random), &candidates[c * features]);
    std::copy_n(&candidates[select_candidate(samples, candidates, trials) * features], features,
                &centers[j * features]);
  }
  return centers;
}

template Centers<float> seed_centers(const ClusterSamples<float>&, SplitMix&);
template Centers<double> seed_centers(const ClusterSamples<double>&, SplitMix&);

}  // namespace mammocad
