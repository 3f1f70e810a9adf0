#include "bindings/arrays.h"
#include "llm/gptq/grid.h"

namespace tilewright::bindings {
namespace {

void round_to_nearest(const nb::dict& given_arrays, const nb::dict& given_options) {
  Arrays arrays(given_arrays);
  const Tensor weights = arrays["weights"];
  const gptq::Rounded outputs{arrays["matrix"], arrays["scales"], arrays.optional("zeros")};
  const auto group_size = nb::cast<int64_t>(given_options["group_size"]);
  const Context context = read_context(given_options);
  const nb::gil_scoped_release unlocked;
  gptq::round_to_nearest(weights, group_size, outputs, context);
}

}  // namespace

void bind_gptq(nb::module_& module) { module.def("round_to_nearest", round_to_nearest); }

}  // namespace tilewright::bindings
