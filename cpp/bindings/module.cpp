// Compiled once for each instruction set's module, but always with baseline instructions.
#include "bindings/topics.hpp"

PYBIND11_MODULE(MAMMOCAD_MODULE, module) {
  const std::string compiled_isa = MAMMOCAD_ISA;
  const std::string selected_isa =
      compiled_isa == "baseline" ? mammocad::choose_instruction_set() : compiled_isa;
  if (selected_isa != compiled_isa) {
    const pybind11::dict selected_module =
        pybind11::module_::import(("mammocad._core_" + selected_isa).c_str()).attr("__dict__");
    for (const auto& [name, value] : selected_module)
      if (name.cast<std::string>()[0] != '_') module.attr(name) = value;
    return;
  }
  mammocad::bind_runtime(module, MAMMOCAD_ISA);
  for (const auto* topic : mammocad::Topic::all()) {
    auto submodule = module.def_submodule(topic->name);
    topic->bind(submodule);
  }
}
