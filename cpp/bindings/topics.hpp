// Each file in this directory adds one submodule to `_core`:
//
//   const Topic topic("filters", [](py::module_& m) { m.def("median", &median); });
#pragma once

#include <pybind11/pybind11.h>

#include <vector>

namespace mammocad {

struct Topic {
  Topic(const char* name, void (*bind)(pybind11::module_&)) : name(name), bind(bind) {
    all().push_back(this);
  }

  static std::vector<const Topic*>& all() {
    static std::vector<const Topic*> topics;
    return topics;
  }

  const char* name;
  void (*bind)(pybind11::module_&);
};

// The functions of `_core` itself: threads, build information and copying.
void bind_runtime(pybind11::module_& module, const char* instruction_set);

// The module to run: the widest instruction set that the CPU has and MAMMOCAD_ISA allows.
std::string choose_instruction_set();

}  // namespace mammocad
