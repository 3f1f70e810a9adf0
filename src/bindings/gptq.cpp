#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <numeric>

#include "bindings/linear.h"
#include "llm/gptq/calibration.h"
#include "llm/gptq/rounding.h"

namespace tilewright::bindings {
namespace {

using namespace gptq;
using namespace nb::literals;

template <class T, int Rank = 2>
using Dense = nb::ndarray<T, nb::ndim<Rank>, nb::c_contig, nb::device::cpu>;

constexpr Checker kCalibrationCheck("calibrate");

void round(const nb::dict& given_arrays, const nb::dict& given) {
  Arrays arrays(given_arrays);
  const Tensor weights = arrays["weights"];
  const Rounded outputs{arrays["matrix"], arrays["scales"], arrays.optional("zeros")};
  RoundingOptions options{};
  read_option(given, "group_size", options.group_size);
  read_option(given, "clips", options.clips);
  read_option(given, "factor", options.factor);
  int device = -1;
  read_option(given, "device", device);
  options.device = device_numbered(device);
  const Context context = read_context(given);
  const nb::gil_scoped_release unlocked;
  round_weights(weights, outputs, options, context);
}

void calibrate(const llm::CacheLayout& layout, const llm::Inputs& inputs,
               const Dense<const llm::Token, 1>& tokens, const std::vector<int64_t>& lengths,
               const std::vector<std::pair<llm::BlockPtr, Dense<float>>>& stages,
               const Dense<float>& y,
               const std::vector<std::tuple<llm::BlockPtr, int, Hessian*>>& hessians,
               const std::vector<std::tuple<llm::BlockPtr, Dense<float>, Dense<int32_t>>>& routed) {
  const std::span all(tokens.data(), tokens.size());
  const auto is_known = [&](llm::Token token) {
    return token >= 0 && token < inputs.embedding->vocabulary();
  };
  kCalibrationCheck.that(std::ranges::all_of(all, is_known), "tokens must be in the vocabulary");
  kCalibrationCheck.that(
      std::ranges::all_of(lengths, [](int64_t length) { return length > 0; }) &&
          std::accumulate(lengths.begin(), lengths.end(), int64_t{0}) == std::ssize(all),
      "lengths must be positive and sum to the tokens");
  const auto rows_of = [&](const Dense<float>& array, size_t rows) {
    kCalibrationCheck.that(
        array.shape(0) == rows && array.shape(1) == static_cast<size_t>(inputs.width()),
        "an array must have a row for each token");
    return llm::Rows{array.data(), inputs.width()};
  };
  Pass pass{
      layout, inputs, all, lengths, {}, rows_of(y, y.shape(0)), static_cast<int64_t>(y.shape(0))};
  for (const auto& [block, x] : stages) pass.stages.push_back({block, rows_of(x, all.size())});
  Watch watch;
  for (const auto& [block, port, hessian] : hessians)
    watch.hessians[{block.get(), static_cast<llm::Port>(port)}] = hessian;
  for (const auto& [block, x, ids] : routed) {
    kCalibrationCheck.that(ids.shape(0) == all.size(), "ids must have a row for each token");
    watch.routed[block.get()] = {rows_of(x, all.size()), ids.data(),
                                 static_cast<int64_t>(ids.shape(1))};
  }
  const nb::gil_scoped_release unlocked;
  run(pass, watch);
}

}  // namespace

void bind_gptq(nb::module_& module) {
  nb::class_<Hessian>(module, "Hessian")
      .def(
          "__init__",
          [](Hessian* self, int size, int device) {
            new (self) Hessian(size, device_numbered(device));
          },
          "size"_a, "device"_a = -1)
      .def_static("bytes", &Hessian::bytes);
  nb::class_<Factor>(module, "Factor")
      .def(
          "__init__",
          [](Factor* self, Hessian& hessian, int group_size, bool act_order, double damping) {
            const nb::gil_scoped_release unlocked;
            new (self) Factor(hessian, {group_size, act_order, damping}, {});
          },
          "hessian"_a, "group_size"_a, "act_order"_a, "damping"_a)
      .def_static("device_bytes", &Factor::device_bytes)
      .def_prop_ro("damping", &Factor::damping)
      .def_prop_ro("dead_columns", &Factor::dead_columns);
  module.def("round_weights", round);
  module.def("solver_bytes",
             [](int64_t outputs, int64_t inputs, int64_t group_size, std::string_view dtype) {
               return device_scratch_bytes(outputs, inputs, group_size, dtype_named(dtype));
             });
  module.attr("CALIBRATION_ROWS") = kChunkTokens;
  module.def("calibration_bytes",
             [](const llm::CacheLayout& layout, const llm::Inputs& inputs,
                const std::vector<llm::BlockPtr>& blocks, const std::vector<int64_t>& lengths) {
               return device_pass_bytes(layout, inputs, blocks, lengths);
             });
  module.def("calibrate", calibrate, "layout"_a, "inputs"_a, "tokens"_a, "lengths"_a,
             "stages"_a.noconvert(), "y"_a.noconvert(), "hessians"_a, "routed"_a.noconvert());
}

}  // namespace tilewright::bindings
