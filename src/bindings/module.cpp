// tilewright._core: the compiled half of the Python package. Users call the Python front instead.
#include "bindings/arrays.h"
#include "tilewright/error.h"

namespace tilewright::bindings {
namespace {

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const bool is_type = error.kind() == Error::Kind::invalid_type;
    PyErr_SetString(is_type ? PyExc_TypeError : PyExc_ValueError, error.what());
  }
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's signature
NB_MODULE(_core, module) {
  nb::register_exception_translator(translate);
  bind_machine(module);
  bind_cuda(module);
  bind_emulated_gemm(module);
  bind_gdn(module);
  bind_gptq(module);
  bind_hstu(module);
  bind_hstu_plan(module);
  bind_linear(module);
  bind_moe(module);
  bind_moe_plain_loop(module);
  bind_rmsnorm(module);
  bind_sampled_softmax(module);
  bind_llm_model(module);
  bind_llm_engine(module);
}

}  // namespace tilewright::bindings
