// A small convolutional network on many patches. Each lane of a vector holds another patch, so no layer is
// too narrow to fill the vectors, and no patch's result depends on its neighbours.
#include "core/simd.hpp"
#include "core/threads.hpp"
#include "kernels/specks/specks.hpp"

namespace mammocad {
namespace {

constexpr Index kLanes = lanes<float>;
// `kUnroll` channels, at `kPositions` places, fill the registers.
constexpr Index kUnroll = kLanes == 16 ? 8 : 4, kPositions = 3;

// Values are laid out by channel, row, column and lane.
class Convolution {
 public:
  Convolution(const Layer& layer, Index side, bool rectified)
      : channels_(round_up(layer.outputs, kChannelPack)),
        floor_(rectified ? 0 : -INFINITY),
        bias_(channels_) {
    for (Index channel = 0; channel < layer.inputs; ++channel)
      for (Index y = 0; y < layer.size; ++y)
        for (Index x = 0; x < layer.size; ++x) taps_.push_back(((channel * side + y) * side + x) * kLanes);
    for (Index y = 0; y + layer.size <= side; y += layer.stride)
      for (Index x = 0; x + layer.size <= side; x += layer.stride)
        corners_.push_back((y * side + x) * kLanes);
    const Index taps = std::ssize(taps_);
    require_finite(layer.weights, layer.outputs * taps, "a layer's weights hold NaN or infinity");
    require_finite(layer.bias, layer.outputs, "a layer's bias holds NaN or infinity");
    weights_.resize(channels_ * taps);
    for (Index channel = 0; channel < layer.outputs; ++channel)
      for (Index t = 0; t < taps; ++t)
        weights_[first_weight(channel) + t * kChannelPack] = layer.weights[channel * taps + t];
    std::copy_n(layer.bias, layer.outputs, bias_.begin());
  }

  Index values() const { return channels_ * std::ssize(corners_); }
  Index products() const { return values() * std::ssize(taps_); }

  void operator()(const float* from, float* to) const {
    Index position = 0;
    for (; position + kPositions <= std::ssize(corners_); position += kPositions)
      for (Index c = 0; c < channels_; c += kUnroll) block<kUnroll, kPositions>(from, c, position, to);
    for (; position < std::ssize(corners_); ++position)
      for (Index c = 0; c < channels_; c += kChannelPack) block<kChannelPack, 1>(from, c, position, to);
  }

 private:
  Index first_weight(Index channel) const {
    return channel / kChannelPack * kChannelPack * std::ssize(taps_) + channel % kChannelPack;
  }

  template <Index kChannels, Index kPlaces>
  void block(const float* from, Index channel, Index position, float* to) const {
    Batch<float> sums[kChannels * kPlaces];
    const float* windows[kPlaces];
    for (Index p = 0; p < kPlaces; ++p) windows[p] = from + corners_[position + p];
#pragma GCC unroll 24
    for (Index i = 0; i < kChannels * kPlaces; ++i) sums[i] = bias_[channel + i / kPlaces];
    const float* weights = &weights_[first_weight(channel)];
    for (const Index tap : taps_) {
#pragma GCC unroll 24
      for (Index i = 0; i < kChannels * kPlaces; ++i)
        sums[i] = xsimd::fma(load(windows[i % kPlaces] + tap), Batch<float>(weights[i / kPlaces]), sums[i]);
      weights += kChannelPack;
    }
    const Index area = std::ssize(corners_);
    const Batch<float> floor(floor_);
#pragma GCC unroll 24
    for (Index i = 0; i < kChannels * kPlaces; ++i)
      store(to + ((channel + i / kPlaces) * area + position + i % kPlaces) * kLanes, max(sums[i], floor));
  }

  Index channels_;
  float floor_;
  std::vector<float> bias_, weights_;
  std::vector<Index> taps_, corners_;
};

}  // namespace

void convolve(const float* patches, Index count, Index side, std::span<const Layer> layers, float* out) {
  const Index area = side * side;
  std::vector<Convolution> steps;
  Index most_values = area, products = 0;
  for (const Layer& layer : layers) {
    steps.emplace_back(layer, side, &layer != &layers.back());
    side = layer.side_after(side);
    most_values = std::max(most_values, steps.back().values()), products += steps.back().products();
  }
  const Index results = layers.back().outputs * side * side;
  parallel_for(ceil_div(count, kLanes), 0.15 * products + 5 * area, [&](Index begin, Index end) {
    const Buffer<float> memory(2 * most_values * kLanes, 0);
    for (Index first = begin * kLanes; first < std::min(end * kLanes, count); first += kLanes) {
      float *from = memory.data(), *to = from + most_values * kLanes;
      const Index used = std::min(kLanes, count - first);
      require_finite(patches + first * area, used * area, "patches hold NaN or infinity");
      for (Index lane = 0; lane < used; ++lane)
        for (Index i = 0; i < area; ++i) from[i * kLanes + lane] = patches[(first + lane) * area + i];
      for (const Convolution& step : steps) step(from, to), std::swap(from, to);
      for (Index lane = 0; lane < used; ++lane)
        for (Index i = 0; i < results; ++i) out[(first + lane) * results + i] = from[i * kLanes + lane];
    }
  });
}

}  // namespace mammocad
