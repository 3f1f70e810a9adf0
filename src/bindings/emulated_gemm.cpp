#include "tilewright/emulated_gemm.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include <utility>

#include "bindings/arrays.h"
#include "core/check.h"
#include "ops/emulated_gemm/named.h"

namespace tilewright::bindings {
namespace {

std::optional<int> read_terms(const nb::dict& options) {
  std::optional<int64_t> terms;
  read_option(options, "terms", terms);
  if (!terms) return std::nullopt;
  Checker("emulated_gemm")
      .that(std::in_range<int>(*terms), "terms must be a count of moduli or splits, got ", *terms);
  return static_cast<int>(*terms);
}

// Returns the fields of EmulatedGemmInfo, which are zeros unless the option "info" asks for them.
std::tuple<int, int, int64_t, double> multiply(const nb::dict& given_arrays,
                                               const nb::dict& given_options) {
  Arrays arrays(given_arrays);
  const EmulatedGemmInputs inputs{arrays["a"], arrays["b"]};
  const Tensor out = arrays["out"];
  EmulatedGemmOptions options{.terms = read_terms(given_options)};
  bool wants_info = false;
  read_option(given_options, "scheme", options.scheme);
  read_option(given_options, "prune", options.prune);
  read_option(given_options, "alpha", options.alpha);
  read_option(given_options, "beta", options.beta);
  read_option(given_options, "info", wants_info);
  const Context context = read_context(given_options);

  const nb::gil_scoped_release unlocked;
  EmulatedGemmInfo info;
  prefer_huge_pages(out);
  emulation::emulated_gemm_into("out", inputs, {out, wants_info ? &info : nullptr}, options,
                                context);
  return {info.terms, info.products, info.fp64_entries, info.error_bound};
}

}  // namespace

void bind_emulated_gemm(nb::module_& module) { module.def("emulated_gemm", multiply); }

}  // namespace tilewright::bindings
