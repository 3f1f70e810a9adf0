// What `tilewright info` reports, and the loads that benchmarks measure the machine with.
#include <nanobind/stl/string_view.h>

#include "bindings/arrays.h"
#include "core/check.h"
#include "core/cpu.h"
#include "core/parallel.h"
#include "matrix/gemm.h"
#include "matrix/kernel.h"
#include "matrix/peak.h"

namespace tilewright::bindings {
namespace {

nb::dict describe() {
  nb::list levels;
  for (const Isa isa : kAllIsas) {
    if (is_supported(isa)) levels.append(name(isa));
  }
  nb::dict facts;
  facts["isa"] = name(active_isa());
  facts["supported_isas"] = levels;
  facts["isa_advice"] = advice_for(this_cpu());
  facts["threads"] = max_threads({});
  facts["l1_bytes"] = this_cpu().l1_bytes;
  facts["l2_bytes"] = this_cpu().l2_bytes;
  return facts;
}

double peak_loop(std::string_view dtype, int64_t rounds, const nb::dict& options) {
  const Context context = read_context(options);
  const DType type = dtype_named(dtype);
  const nb::gil_scoped_release unlocked;
  return matrix::run_peak_loop(type, rounds, context);
}

double read_loop(const nb::ndarray<const float, nb::ndim<1>, nb::c_contig, nb::device::cpu>& memory,
                 int passes) {
  const nb::gil_scoped_release unlocked;
  return matrix::run_read_loop({memory.data(), memory.size()}, passes);
}

void gemm(const nb::dict& given, const nb::dict& options) {
  Arrays arrays(given);
  const auto factor = [&](const char* name, const char* option) {
    bool transposed = false;
    read_option(options, option, transposed);
    return matrix::Factor{arrays[name],
                          transposed ? matrix::Form::transposed : matrix::Form::plain};
  };
  const matrix::Factor a = factor("a", "transpose_a"), b = factor("b", "transpose_b");
  const Tensor c = arrays["c"];
  const Context context = read_context(options);
  const nb::gil_scoped_release unlocked;
  matrix::gemm(a, b, c, context);
}

}  // namespace

void bind_machine(nb::module_& module) {
  module.def("describe", describe);
  module.def("set_threads", set_threads);
  module.def("peak_loop", peak_loop);
  module.def("read_loop", read_loop);
  module.def("gemm", gemm);
}

}  // namespace tilewright::bindings
