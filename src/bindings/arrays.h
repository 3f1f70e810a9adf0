// Python's arguments as the C++ API's. An operator takes two dictionaries, of arrays and of
// options, keyed by the names in its header. The Python front has allocated the outputs.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <string_view>
#include <vector>

#include "tilewright/context.h"
#include "tilewright/tensor.h"

namespace tilewright::bindings {

namespace nb = nanobind;

// A NumPy array, a DLPack capsule, or a tensor whose type has DLPack's C exchange API. The last is
// borrowed from the Python object, with no allocation: several times faster than a capsule.
class AnyArray {
 public:
  // False if `object` is none of those. Nothing is ever converted.
  bool open(nb::handle object) noexcept;
  const nb::dlpack::dltensor& tensor() const { return tensor_; }

 private:
  nb::dlpack::dltensor tensor_;
  nb::ndarray<nb::ro> owner_;  // of the shape and strides, unless they are borrowed
};

// `name` is for errors.
Tensor view_of(const char* name, const AnyArray& array);

using MaybeArray = std::optional<AnyArray>;

inline std::optional<Tensor> view_of(const char* name, const MaybeArray& array) {
  return array ? std::optional(view_of(name, *array)) : std::nullopt;
}

// For a dense output on the CPU. A large one is fresh from the kernel, and faulting it in page by
// page takes as long as computing it. NumPy asks for huge pages itself, and torch does not.
void prefer_huge_pages(const Tensor& output);

// Views of a dictionary's arrays, valid while this lives.
class Arrays {
 public:
  explicit Arrays(nb::dict arrays) : arrays_(std::move(arrays)) {}

  bool has(const char* name) const { return arrays_.contains(name); }
  Tensor operator[](const char* name);
  std::optional<Tensor> optional(const char* name) {
    return has(name) ? std::optional((*this)[name]) : std::nullopt;
  }

 private:
  nb::dict arrays_;
  std::vector<AnyArray> held_;
};

// Leaves `field` at its default if the option is absent.
template <class T>
void read_option(const nb::dict& options, const char* name, T& field) {
  if (!options.contains(name)) return;
  if constexpr (std::is_enum_v<T>) {
    field = static_cast<T>(nb::cast<std::underlying_type_t<T>>(options[name]));
  } else {
    field = nb::cast<T>(options[name]);
  }
}

// By its name in NumPy and torch.
DType dtype_named(std::string_view dtype);

// `stream` is a cudaStream_t, as torch gives it.
Context context_of(int threads, std::uintptr_t stream);

// From the options "threads", "stream" and "max_isa".
Context read_context(const nb::dict& options);

void bind_cuda(nb::module_& module);
void bind_emulated_gemm(nb::module_& module);
void bind_gdn(nb::module_& module);
void bind_gptq(nb::module_& module);
void bind_hstu(nb::module_& module);
void bind_hstu_plan(nb::module_& module);
void bind_linear(nb::module_& module);
void bind_machine(nb::module_& module);
void bind_llm_engine(nb::module_& module);
void bind_llm_model(nb::module_& module);
void bind_moe(nb::module_& module);
void bind_moe_plain_loop(nb::module_& module);
void bind_rmsnorm(nb::module_& module);
void bind_sampled_softmax(nb::module_& module);

}  // namespace tilewright::bindings

template <>
struct nanobind::detail::type_caster<tilewright::bindings::AnyArray> {
  NB_TYPE_CASTER(tilewright::bindings::AnyArray, const_name("Array"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return value.open(source);
  }
};
