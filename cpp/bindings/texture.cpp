#include "kernels/texture/texture.hpp"

#include <cstdlib>

#include "bindings/regions.hpp"
#include "bindings/topics.hpp"

namespace mammocad {
namespace {

// `offsets` is a flat list: row, column, row, ...
Texture to_texture(const py::array& image, const py::object& mask, int levels, const py::list& offsets) {
  const Image pixels = require_32bit_size(to_image(image));
  require(pixels.dtype == Dtype::uint8 || pixels.dtype == Dtype::uint16, "image must be uint8 or uint16");
  require(levels >= 1 && levels <= kMaxLevels, "levels must be from 1 to 4096");
  require(!offsets.empty() && offsets.size() % 2 == 0, "offsets must be one or more pairs");
  const auto get_offset = [&](std::size_t k) {
    const auto length = offsets[k].cast<std::int32_t>();
    require(std::abs(Index{length}) <= 1 << 30, "offsets must be at most 2**30");
    return length;
  };
  Texture texture{pixels, to_optional_mask(mask, pixels), levels, {}};
  texture.offsets.reserve(offsets.size() / 2);
  for (std::size_t k = 0; k < offsets.size(); k += 2)
    texture.offsets.push_back({get_offset(k), get_offset(k + 1)});
  return texture;
}

std::vector<Feature> to_features(const py::bytes& indices) {
  return to_enumerators(indices, Feature::maximal_correlation_coefficient);
}

// An array with one result per index of its first axis, and a view with each result as a row.
template <class T>
struct Results {
  explicit Results(const std::vector<Index>& shape) : array(new_array<T>(shape)) {
    require(shape[0] > 0, "features and offsets must not be empty");
    rows = {array.mutable_data(), shape[0], array.size() / shape[0], array.size() / shape[0]};
  }

  py::array_t<T> array;
  View<T> rows;
};

py::tuple bind_value_range(const py::array& image, const py::object& mask) {
  const Image pixels = to_image(image);
  const Mask inside = to_optional_mask(mask, pixels);
  const auto [low, high, integral] = call_without_gil([&] { return find_value_range(pixels, inside); });
  require(low <= high, "mask is empty");
  return py::make_tuple(low, high, integral);
}

py::array bind_quantize(const py::array& image, const py::object& mask, double low, double high, double scale,
                        double divisor, int max_level, bool integral) {
  const Image pixels = to_image(image);
  const Mask inside = to_optional_mask(mask, pixels);
  require(low <= high && scale > 0 && divisor > 0 && (high - low) * scale / divisor <= 1 << 20 &&
              max_level >= 0 && max_level < 1 << 16,
          "the value range is too wide for this bin width");
  const auto dtype = max_level < 256 ? py::dtype::of<std::uint8_t>() : py::dtype::of<std::uint16_t>();
  const py::array out = new_array(dtype, {pixels.rows, pixels.cols});
  const Image levels = to_image(out);
  call_without_gil(
      [&] { quantize(pixels, inside, {low, high, scale, divisor, max_level, integral}, levels); });
  return out;
}

py::array bind_glcm(const py::array& image, const py::object& mask, int levels, const py::list& offsets,
                    bool symmetric) {
  const Texture texture = to_texture(image, mask, levels, offsets);
  const Results<std::uint32_t> counts({std::ssize(texture.offsets), levels, levels});
  call_without_gil([&] { glcm(texture, symmetric, counts.rows.data); });
  return counts.array;
}

template <class T>
py::array bind_dense_features(const Dense<T>& matrices, Features features) {
  require(matrices.ndim() == 3 && matrices.shape(1) == matrices.shape(2) && matrices.shape(1) >= 1 &&
              matrices.shape(1) <= kMaxLevels,
          "matrices must be square");
  const Results<double> out({std::ssize(features), matrices.shape(0)});
  const T* counts = matrices.data();
  const auto levels = static_cast<int>(matrices.shape(1));
  call_without_gil([&] { matrix_features(counts, levels, features, out.rows); });
  return out.array;
}

py::array bind_features(const py::array& matrices, const py::bytes& indices) {
  const auto features = to_features(indices);
  return matrices.dtype().normalized_num() == py::dtype::num_of<std::uint32_t>()
             ? bind_dense_features<std::uint32_t>(matrices, features)
             : bind_dense_features<double>(matrices, features);
}

py::array bind_tile_features(const py::array& image, const py::object& mask, int levels,
                             const py::list& offsets, int tile, const py::bytes& indices) {
  const Texture texture = to_texture(image, mask, levels, offsets);
  const auto features = to_features(indices);
  require(tile >= 1, "tile must be positive");
  const Results<double> out(
      {std::ssize(features), ceil_div(texture.image.rows, tile), ceil_div(texture.image.cols, tile)});
  call_without_gil([&] { tile_features(texture, tile, features, out.rows); });
  return out.array;
}

py::array bind_region_features(const py::array& image, const py::object& mask, int levels,
                               const py::list& offsets, const py::array& labels, std::int32_t max_label,
                               const py::bytes& indices) {
  const Texture texture = to_texture(image, mask, levels, offsets);
  const auto features = to_features(indices);
  const Labels view = to_labels(labels);
  require(view.rows == texture.image.rows && view.cols == texture.image.cols,
          "labels must have the image's shape");
  require(max_label >= 0, "labels must not be negative");
  const auto runs = call_without_gil([&] { return find_runs(view, max_label); });
  const Results<double> out({std::ssize(features), runs.size()});
  call_without_gil([&] { region_features(texture, view, runs, features, out.rows); });
  return out.array;
}

py::array bind_feature_maps(const py::array& image, const py::object& mask, int levels,
                            const py::list& offsets, int size, const py::bytes& indices) {
  const Texture texture = to_texture(image, mask, levels, offsets);
  const auto features = to_features(indices);
  require(size <= kMaxWindow, "size must be at most 201");
  const Results<float> out({std::ssize(features), texture.image.rows, texture.image.cols});
  call_without_gil([&] { feature_maps(texture, size, features, out.rows); });
  return out.array;
}

py::array bind_tile_statistics(const py::array& image, const py::object& mask, int tile,
                               const py::bytes& indices) {
  const Image pixels = to_image(image);
  const Mask inside = to_optional_mask(mask, pixels);
  const auto requested = to_enumerators(indices, Statistic::kurtosis);
  require(tile >= 1 && tile <= kMaxSortedTile, "tile must be from 1 to 1024");
  const Results<double> out(
      {std::ssize(requested), ceil_div(pixels.rows, tile), ceil_div(pixels.cols, tile)});
  call_without_gil([&] { tile_statistics(pixels, inside, tile, requested, out.rows); });
  return out.array;
}

const Topic topic("texture", [](py::module_& m) {
  m.attr("MAX_LEVELS") = kMaxLevels;
  m.attr("MAX_WINDOW") = kMaxWindow;
  m.attr("MAX_STATISTICS_TILE") = kMaxSortedTile;
  m.def("value_range", &bind_value_range);
  m.def("quantize", &bind_quantize);
  m.def("glcm", &bind_glcm);
  m.def("features", &bind_features);
  m.def("tile_features", &bind_tile_features);
  m.def("region_features", &bind_region_features);
  m.def("feature_maps", &bind_feature_maps);
  m.def("tile_statistics", &bind_tile_statistics);
});

}  // namespace
}  // namespace mammocad
