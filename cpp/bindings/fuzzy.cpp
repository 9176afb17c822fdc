#include "bindings/tables.hpp"
#include "bindings/topics.hpp"
#include "kernels/fuzzy/mamdani.hpp"

namespace mammocad {
namespace {

std::vector<FuzzySet> to_fuzzy_sets(const Dense<double>& array, Index count) {
  std::vector<FuzzySet> sets;
  for (const double *v = get_values(array, 5 * count), *end = v + 5 * count; v != end; v += 5)
    sets.push_back({v[0], v[1], v[2], v[3], v[4]});
  return sets;
}

py::array bind_strengths(const py::array& samples, const Dense<double>& conditions,
                         const py::array& conclusions) {
  const Table table = to_table(samples, 0);
  const auto weights = to_view<const double>(conclusions);
  const auto sets = to_fuzzy_sets(conditions, weights.rows * table.cols);
  py::array result = new_array(samples.dtype(), {weights.cols, table.rows});
  void* out = result.mutable_data();
  call_without_gil([&] { rule_strengths(table, sets.data(), weights, out); });
  return result;
}

py::array bind_centroids(const py::array& strengths, const Dense<double>& output_sets, double start,
                         double end, Index cells) {
  const Table table = to_table(strengths, 0);
  const auto sets = to_fuzzy_sets(output_sets, table.cols);
  require(cells >= 1 && cells <= 1 << 20, "resolution must be from 1 to 2**20");
  py::array result = new_array(strengths.dtype(), {table.rows});
  void* out = result.mutable_data();
  call_without_gil([&] { rule_centroids(table, sets.data(), {start, end, cells}, out); });
  return result;
}

const Topic topic("fuzzy", [](py::module_& m) {
  m.def("strengths", &bind_strengths);
  m.def("centroids", &bind_centroids);
});

}  // namespace
}  // namespace mammocad
