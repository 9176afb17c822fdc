#include <algorithm>
#include <cstring>

#include "bindings/tables.hpp"
#include "bindings/topics.hpp"
#include "kernels/optimize/swarm.hpp"

namespace mammocad {
namespace {

// A capsule from the core is called directly; anything else is called with the GIL held.
Objective to_objective(py::handle function, Index dimensions) {
  if (PyCapsule_IsValid(function.ptr(), kObjectiveCapsule)) {
    const auto* native = static_cast<Objective*>(PyCapsule_GetPointer(function.ptr(), kObjectiveCapsule));
    require(native->dimensions == dimensions, "the bounds do not have the objective's dimensions");
    return *native;
  }
  require(PyCallable_Check(function.ptr()), "objective must be a function of the particles' positions");
  return {dimensions, [function](View<const double> positions, double* costs) {
            const py::gil_scoped_acquire gil;
            // A copy, which the function may keep or change.
            auto argument = new_array<double>({positions.rows, positions.cols});
            std::copy_n(positions.data, positions.size(), argument.mutable_data());
            const auto output = py::array_t<double, py::array::c_style>::ensure(function(argument));
            if (!output || output.size() != positions.rows)
              throw InputError("objective must return one real cost per particle: shape (" +
                               std::to_string(positions.rows) + ",), such as a sum over axis=1");
            std::memcpy(costs, static_cast<const py::array&>(output).data(), positions.rows * sizeof(double));
          }};
}

py::tuple bind_swarm(const py::object& function, const py::object& callback, const Dense<double>& low,
                     const Dense<double>& high, const OptionalDoubles& start, Index particles,
                     Index iterations, std::uint64_t seed, double inertia, double cognitive, double social,
                     double max_velocity, double scouts, double tolerance, Index patience) {
  const Index dimensions = low.size();
  require(dimensions >= 1 && particles >= 1 && particles <= (Index{1} << 30) / dimensions && scouts >= 0 &&
              scouts <= 1,
          "the swarm's size is out of range");
  const Objective objective = to_objective(function, dimensions);
  const SwarmSettings settings{get_values(low, dimensions),
                               get_values(high, dimensions),
                               get_values(start, dimensions),
                               particles,
                               iterations,
                               seed,
                               inertia,
                               cognitive,
                               social,
                               max_velocity,
                               scouts,
                               tolerance,
                               patience};
  std::function<bool(const SwarmProgress&)> stop;
  if (!callback.is_none())
    stop = [&](const SwarmProgress& progress) {
      const py::gil_scoped_acquire gil;
      const auto output = callback(progress.history.size(), to_array(progress.best), progress.history.back());
      return static_cast<bool>(py::bool_(output));
    };
  const SwarmProgress result = call_without_gil([&] { return particle_swarm(objective, settings, stop); });
  return py::make_tuple(to_array(result.best), to_array(result.history));
}

const Topic topic("optimize", [](py::module_& m) { m.def("particle_swarm", &bind_swarm); });

}  // namespace
}  // namespace mammocad
