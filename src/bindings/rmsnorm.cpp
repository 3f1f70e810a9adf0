#include "tilewright/rmsnorm.h"

#include <nanobind/stl/optional.h>

#include "bindings/arrays.h"

namespace tilewright::bindings {
namespace {

// By position: one row takes less time than building the two dictionaries would.
void norm_forward(const AnyArray& x, const MaybeArray& residual, const MaybeArray& weight,
                  const MaybeArray& gate, const AnyArray& y, const MaybeArray& residual_out,
                  double eps, double weight_offset, std::uint8_t rounding, int threads,
                  std::uintptr_t stream) {
  const RmsNormInputs inputs{view_of("x", x), view_of("residual", residual),
                             view_of("weight", weight), view_of("gate", gate)};
  const RmsNormOutputs outputs{view_of("y", y), view_of("residual_out", residual_out)};
  const nb::gil_scoped_release unlocked;
  prefer_huge_pages(outputs.y);
  if (outputs.residual_out) prefer_huge_pages(*outputs.residual_out);
  rmsnorm(inputs, outputs, {eps, weight_offset, RmsNormRounding{rounding}},
          context_of(threads, stream));
}

void norm_backward(const nb::dict& given_arrays, const nb::dict& given_options) {
  Arrays arrays(given_arrays);
  const RmsNormBackwardInputs inputs{{arrays["x"], arrays.optional("residual"),
                                      arrays.optional("weight"), arrays.optional("gate")},
                                     arrays["dy"],
                                     arrays.optional("dresidual_out")};
  const RmsNormGradients gradients{arrays.optional("dx"), arrays.optional("dweight"),
                                   arrays.optional("dgate")};
  RmsNormOptions options;
  read_option(given_options, "eps", options.eps);
  read_option(given_options, "weight_offset", options.weight_offset);
  const Context context = read_context(given_options);
  const nb::gil_scoped_release unlocked;
  rmsnorm_backward(inputs, gradients, options, context);
}

}  // namespace

void bind_rmsnorm(nb::module_& module) {
  module.def("rmsnorm_forward", norm_forward);
  module.def("rmsnorm_backward", norm_backward);
}

}  // namespace tilewright::bindings
