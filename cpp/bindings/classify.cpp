#include <algorithm>
#include <memory>

#include "bindings/tables.hpp"
#include "bindings/topics.hpp"
#include "kernels/classify/pnn.hpp"

namespace mammocad {
namespace {

const Index* get_indices(Index limit, const Dense<Index>& array, Index count) {
  const Index* indices = get_values(array, count);
  require(std::all_of(indices, indices + count, [&](Index n) { return n >= 0 && n < limit; }),
          "an index in classes or groups is out of range");
  return indices;
}

TrainingSet to_training_set(const py::array& samples, const Dense<Index>& classes,
                            const Dense<double>& priors, const Dense<Index>* groups) {
  const Table table = to_table(samples);
  const double* prior = get_values(priors, priors.size());
  return {table,
          get_indices(priors.size(), classes, table.rows),
          {prior, prior + priors.size()},
          groups ? get_indices(1 << 24, *groups, table.rows) : nullptr};
}

py::array bind_probabilities(const py::array& samples, const Dense<Index>& classes,
                             const Dense<double>& priors, const py::array& queries,
                             const Dense<double>& sigmas) {
  const TrainingSet training = to_training_set(samples, classes, priors, nullptr);
  const Table query_table = to_table(queries, 0);
  require(query_table.cols == training.samples.cols && query_table.is_float == training.samples.is_float,
          "queries must have the feature count and dtype of samples");
  const double* sigma = get_values(sigmas, query_table.cols);
  py::array result = new_array(queries.dtype(), {priors.size(), query_table.rows});
  void* out = result.mutable_data();
  call_without_gil([&] { pnn_probabilities(training, query_table, sigma, out); });
  return result;
}

double bind_loss(const py::array& samples, const Dense<Index>& classes, const Dense<double>& priors,
                 const Dense<Index>& groups, const Dense<double>& sigmas) {
  const TrainingSet training = to_training_set(samples, classes, priors, &groups);
  const double* sigma = get_values(sigmas, training.samples.cols);
  return call_without_gil([&] { return pnn_loss(training, sigma); });
}

py::capsule bind_objective(const py::array& samples, const Dense<Index>& classes, const Dense<double>& priors,
                           const Dense<Index>& groups, bool per_feature, double min_sigma) {
  const TrainingSet training = to_training_set(samples, classes, priors, &groups);
  require(training.samples.is_float, "samples must be float32");
  return {new Objective(call_without_gil([&] { return pnn_objective(training, per_feature, min_sigma); })),
          kObjectiveCapsule, [](void* pointer) { delete static_cast<Objective*>(pointer); }};
}

const Topic topic("classify", [](py::module_& m) {
  m.def("probabilities", &bind_probabilities);
  m.def("loss", &bind_loss);
  m.def("objective", &bind_objective);
});

}  // namespace
}  // namespace mammocad
