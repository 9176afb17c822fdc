#include <algorithm>
#include <cstdlib>

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "core/cpu.hpp"
#include "core/threads.hpp"
#include "kernels/common/gather.hpp"

namespace mammocad {
namespace {

#ifdef _OPENMP
constexpr bool kOpenMP = true;
#else
constexpr bool kOpenMP = false;
#endif

unsigned long main_thread = 0;

void raise_pending_signal() {
  // Python delivers signals to its main thread alone, so the others need not wait for the GIL.
  if (PyThread_get_thread_ident() != main_thread) return;
  py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals()) throw py::error_already_set();
}

void translate_input_error(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    py::set_error(py::module_::import("mammocad").attr("InputError"), error.what());
  }
}

py::array make_contiguous(const py::array& array) {
  const Index bytes = array.itemsize();
  require(array.ndim() == 2, "image must be 2-D");
  require_real_dtype(array);
  const StridedImage image{static_cast<const std::byte*>(array.data()),
                           array.shape(0),
                           array.shape(1),
                           array.strides(0),
                           array.strides(1),
                           bytes};
  py::array copy = new_array(array.dtype(), {image.rows, image.cols});
  call_without_gil([&, out = copy.mutable_data()] { gather(image, out); });
  return copy;
}

}  // namespace

std::string choose_instruction_set() {
  const std::vector<std::string> known{"baseline", "avx2", "avx512"}, available = list_instruction_sets();
  const char* limit = std::getenv("MAMMOCAD_ISA");
  if (!limit || !*limit) return available.back();
  const auto rank = static_cast<std::size_t>(std::find(known.begin(), known.end(), limit) - known.begin());
  if (rank == known.size())
    throw py::value_error("MAMMOCAD_ISA must be baseline, avx2 or avx512, not " + std::string(limit));
  return available[std::min(rank, available.size() - 1)];
}

void bind_runtime(py::module_& module, const char* instruction_set) {
  py::register_local_exception_translator(translate_input_error);
  main_thread = py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  set_interrupt_handler(raise_pending_signal);
  init_threading(read_cpu_quota(""));

  module.def("thread_count", &get_thread_count);
  module.def("set_thread_count", [](unsigned short count) { set_thread_count(count); });
  module.def("limit_this_thread", [](unsigned short count) { return set_thread_limit(count); });
  module.def("cpu_quota", &read_cpu_quota);
  module.def("contiguous", &make_contiguous);
  py::list available;
  for (const auto& name : list_instruction_sets()) available.append(name);
  module.attr("instruction_sets") = available;
  module.attr("instruction_set") = instruction_set;
  module.attr("openmp") = kOpenMP;
}

}  // namespace mammocad
