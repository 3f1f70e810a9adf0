#include "bindings/arrays.h"

#include <nanobind/stl/string_view.h>

#include "core/check.h"
#include "core/cpu.h"

namespace tilewright::bindings {
namespace {

constexpr Checker check("tilewright");

// NumPy cannot export bf16, so the Python front sends it as uint16, which it refuses from users.
DType dtype_from(const char* name, nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  const auto is = [&](Code code, int bits) {
    return dtype.code == static_cast<int>(code) && dtype.bits == bits;
  };
  if (is(Code::Float, 32)) return DType::f32;
  if (is(Code::Bfloat, 16) || is(Code::UInt, 16)) return DType::bf16;
  if (is(Code::Float, 16)) return DType::f16;
  if (is(Code::Float, 64)) return DType::f64;
  if (is(Code::Int, 8)) return DType::i8;
  if (is(Code::Int, 32)) return DType::i32;
  if (is(Code::Int, 64)) return DType::i64;
  check.fail(Error::Kind::invalid_type, name, " has an element type that no operator takes");
}

}  // namespace

Tensor view_of(const char* name, const AnyArray& array) {
  check.that(array.ndim() <= Dims::kMaxRank, name, " has too many axes: ", array.ndim());
  const auto kind =
      array.device_type() == nb::device::cpu::value ? Device::Kind::cpu : Device::Kind::cuda;
  // Inputs go straight on to become ConstTensors; outputs are the front's own, and writable.
  return {const_cast<void*>(array.data()),
          dtype_from(name, array.dtype()),
          Dims(std::span(array.shape_ptr(), array.ndim())),
          Dims(std::span(array.stride_ptr(), array.ndim())),
          {kind, array.device_id()}};
}

Tensor Arrays::operator[](const char* name) {
  AnyArray& array = held_.emplace_back();
  check.that(nb::try_cast(arrays_[name], array, false), name,
             " must be an array whose strides are whole elements");
  return view_of(name, array);
}

DType dtype_named(std::string_view dtype) {
  for (const DType known : {DType::f32, DType::bf16, DType::f16, DType::i8}) {
    if (name(known) == dtype) return known;
  }
  check.fail(Error::Kind::invalid_type, "no kernel takes ", dtype);
}

Context read_context(const nb::dict& options) {
  Context context;
  std::string_view cap;
  read_option(options, "threads", context.threads);
  read_option(options, "max_isa", cap);
  if (!cap.empty()) context.max_isa = parse_isa("max_isa", cap);
  return context;
}

}  // namespace tilewright::bindings
