#include "bindings/arrays.hpp"

namespace mammocad {
namespace {

#ifdef MAMMOCAD_SANITIZE
constexpr std::size_t kMinPooledBytes = SIZE_MAX;  // Pooled memory would hide buffer overruns.
#else
constexpr std::size_t kMinPooledBytes = 128 << 10;
#endif

// The GIL guards it, so fork finds no lock held. Never destroyed: arrays may outlive the module's statics.
BlockPool& pool = *new BlockPool;

// An array over `data`, which `owner` owns, or a new allocation. py::array's constructor takes twice as long.
py::array make_numpy_array(const py::dtype& dtype, ArrayShape shape, void* data = nullptr,
                           py::handle owner = {}) {
  const auto& numpy = py::detail::npy_api::get();
  auto array = py::reinterpret_steal<py::array>(numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, dtype.inc_ref().ptr(), static_cast<int>(shape.size()), shape.data(), nullptr, data,
      data ? numpy.NPY_ARRAY_WRITEABLE_ : 0, nullptr));
  if (!array || (owner && numpy.PyArray_SetBaseObject_(array.ptr(), owner.inc_ref().ptr())))
    throw py::error_already_set();
  return array;
}

}  // namespace

Image to_untyped_image(const py::array& array) {
  require(array.ndim() == 2 && array.size() > 0, "image must be 2-D, with at least one pixel");
  const Index item_bytes = array.itemsize();
  const char order = array.dtype().byteorder();
  require(item_bytes > 0 && (order == '=' || order == '|' || order == '<'),
          "image must be in native byte order");
  require((array.shape(1) == 1 || array.strides(1) == item_bytes) &&
              (array.shape(0) == 1 || array.strides(0) % item_bytes == 0) &&
              reinterpret_cast<std::uintptr_t>(array.data()) % item_bytes == 0,
          "image rows must be contiguous and aligned");
  return {const_cast<void*>(array.data()), array.shape(0), array.shape(1), array.strides(0) / item_bytes};
}

Image to_image(const py::array& array) {
  Image image = to_untyped_image(array);
  switch (array.dtype().char_()) {
    case '?':
    case 'B':
      return image;
    case 'H':
      image.dtype = Dtype::uint16;
      return image;
    case 'h':
      image.dtype = Dtype::int16;
      return image;
    case 'f':
      image.dtype = Dtype::float32;
      return image;
    case 'd':
      image.dtype = Dtype::float64;
      return image;
    default:
      throw InputError("image must be bool, uint8, uint16, int16, float32 or float64");
  }
}

py::array new_array(const py::dtype& dtype, ArrayShape shape, Density density) {
  double bytes = static_cast<double>(dtype.itemsize());
  for (const Index length : shape) {
    require(length >= 0, "shape must not contain a negative length");
    bytes *= static_cast<double>(length);
  }
  if (bytes > 0x1p52) throw std::bad_alloc();
  if (static_cast<std::size_t>(bytes) < kMinPooledBytes) return make_numpy_array(dtype, shape);
  auto block = pool.acquire(static_cast<std::size_t>(bytes), density);
  const py::capsule owner(
      block.get(), [](void* pointer) { pool.release(std::unique_ptr<Block>(static_cast<Block*>(pointer))); });
  return make_numpy_array(dtype, shape, block.release()->data, owner);
}

py::array slice_rows(py::array& array, Index first, Index count) {
  return make_numpy_array(array.dtype(), {count, array.shape()[1]},
                          static_cast<char*>(array.mutable_data()) + first * array.strides()[0], array);
}

}  // namespace mammocad
