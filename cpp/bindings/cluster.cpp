#include "kernels/cluster/cluster.hpp"

#include "bindings/tables.hpp"
#include "bindings/topics.hpp"
#include "kernels/cluster/integer_tables.hpp"

namespace mammocad {
namespace {

// The arguments that all kinds of clustering share, with the arrays that they write.
struct ClusterCall {
  ClusterCall(const py::array& samples, const OptionalDoubles& weights, Index k, const OptionalDoubles& init,
              Index max_iterations, double tolerance, std::uint64_t seed) {
    const Table table = to_table(samples);
    require(k >= 1 && k <= 1 << 24 && max_iterations >= 0, "k or max_iter is out of range");
    const Index padded = round_up(table.rows, kSamplePadding);
    scratch = new_array(samples.dtype(), {padded, table.cols + 2});
    labels = new_array<std::int32_t>({padded});
    problem = {table,
               get_values(weights, table.rows),
               k,
               get_values(init, k * table.cols),
               max_iterations,
               tolerance,
               seed,
               scratch.mutable_data()};
  }

  py::tuple to_result(const ClusterFit& fit) const {
    const py::array_t<double> centers({problem.k, problem.samples.cols}, fit.centers.data());
    const py::array_t<std::int32_t> unpadded(problem.samples.rows, labels.data(), labels);
    return py::make_tuple(centers, unpadded, fit.objective, fit.iterations);
  }

  py::array scratch;
  py::array_t<std::int32_t> labels;
  ClusterProblem problem;
};

py::tuple bind_kmeans(const py::array& samples, const OptionalDoubles& weights, Index k,
                      const OptionalDoubles& init, Index max_iterations, double tolerance, std::uint64_t seed,
                      Index restarts) {
  require(restarts >= 1, "n_init must be at least 1");
  ClusterCall call(samples, weights, k, init, max_iterations, tolerance, seed);
  std::int32_t* labels = call.labels.mutable_data();
  return call.to_result(call_without_gil([&] { return kmeans(call.problem, restarts, labels); }));
}

py::tuple bind_cmeans(const py::array& samples, const OptionalDoubles& weights, Index k,
                      const OptionalDoubles& init, Index max_iterations, double tolerance, std::uint64_t seed,
                      double a, double b, double m, double eta, const OptionalDoubles& initial_gamma,
                      bool possibilistic) {
  ClusterCall call(samples, weights, k, init, max_iterations, tolerance, seed);
  const Index count = call.problem.samples.rows;
  std::vector<double> gamma;
  if (const double* values = get_values(initial_gamma, k); values && possibilistic)
    gamma.assign(values, values + k);
  py::array membership = new_array(samples.dtype(), {k, count});
  py::array typicality = new_array(samples.dtype(), {k, possibilistic ? count : 0});
  const Partition out{call.labels.mutable_data(), membership.mutable_data(),
                      possibilistic ? typicality.mutable_data() : nullptr};
  const ClusterFit fit = call_without_gil([&] { return cmeans(call.problem, {a, b, m, eta}, gamma, out); });
  return py::make_tuple(call.to_result(fit), membership, typicality, to_array(gamma));
}

Index bind_count_distinct(const py::array& samples, const OptionalDoubles& weights, Index max_count) {
  const Table table = to_table(samples);
  const double* values = get_values(weights, table.rows);
  return call_without_gil([&] { return count_distinct(table, values, max_count); });
}

IntegerTable to_integer_table(const py::array& rows, Index max_item_bytes) {
  const char kind = rows.dtype().kind();
  const Index item = rows.itemsize();
  require((kind == 'b' || kind == 'i' || kind == 'u') && (item <= 2 || item == max_item_bytes),
          "rows must contain integers of 8 or 16 bits");
  const Index row_stride = get_stride(rows, 0);
  require(item * rows.shape(1) <= 8, "each row must fit in 8 bytes");
  return {rows.data(), rows.shape(0), rows.shape(1), row_stride, get_stride(rows, 1), item, kind == 'i'};
}

py::array bind_histogram(const py::array& column) {
  const IntegerTable table = to_integer_table(column, 2);
  return to_array(call_without_gil([&] { return histogram(table); }));
}

py::array bind_lookup(const py::array& values, const py::array& column) {
  const char kind = values.dtype().kind();
  const Index bytes = values.itemsize();
  require((kind == 'i' || kind == 'f') && (bytes == 4 || bytes == 8),
          "values must be numbers of 4 or 8 bytes");
  const Image table = to_untyped_image(values);
  const IntegerTable index = to_integer_table(column, 8);
  py::array to_result = new_array(values.dtype(), {table.rows, index.rows});
  void* out = to_result.mutable_data();
  call_without_gil([&] { lookup(table, bytes, index, out); });
  return to_result;
}

py::object bind_distinct_rows(const py::array& rows, Index max_count) {
  const IntegerTable table = to_integer_table(rows, 2);
  auto inverse = new_array<Index>({table.rows});
  Index* indices = inverse.mutable_data();
  const auto distinct = call_without_gil([&] { return distinct_rows(table, max_count, indices); });
  if (!distinct) return py::none();
  return py::make_tuple(to_array(distinct->items), to_array(distinct->counts), inverse);
}

const Topic topic("cluster", [](py::module_& m) {
  m.def("kmeans", &bind_kmeans);
  using namespace py::literals;
  m.def("cmeans", &bind_cmeans, "samples"_a, "weights"_a, "k"_a, "init"_a, "max_iterations"_a, "tolerance"_a,
        "seed"_a, "a"_a, "b"_a, "m"_a, "eta"_a, "gamma"_a, "possibilistic"_a);
  m.def("count_distinct", &bind_count_distinct);
  m.def("histogram", &bind_histogram);
  m.def("look_up", &bind_lookup);
  m.def("distinct_rows", &bind_distinct_rows);
});

}  // namespace
}  // namespace mammocad
