#include "bindings/arrays.h"

#include <nanobind/stl/string_view.h>
#include <sys/mman.h>

#include "core/check.h"
#include "core/cpu.h"
#include "core/workspace.h"

namespace tilewright::bindings {
namespace {

constexpr Checker kArrayCheck("tilewright");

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
  kArrayCheck.fail(Error::Kind::invalid_type, name, " has an element type that no operator takes");
}

Device device_from(const char* name, nb::dlpack::device device) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return {};
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return {Device::Kind::cuda, device.device_id};
    default:
      kArrayCheck.fail(Error::Kind::unsupported, name,
                       " must be on the CPU or a CUDA device, got DLPack device type ",
                       device.device_type);
  }
}

// DLPackExchangeAPI of dlpack.h, which nanobind does not declare, as far as it is used here.
struct ExchangeApi {
  uint32_t major_version, minor_version;
  const void* older_api;
  void (*owning_functions[3])();
  int (*borrow)(void* object, nb::dlpack::dltensor* out);  // 0 on success
};

bool borrow(nb::handle object, nb::dlpack::dltensor& tensor) noexcept {
  static PyObject* const kAttribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(object.type(), kAttribute, nb::none());
  const auto* api =
      static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (api != nullptr && api->major_version == nb::dlpack::major_version && api->borrow != nullptr &&
      api->borrow(object.ptr(), &tensor) == 0) {
    // Only NumPy's bf16 is disguised as an unsigned type.
    return tensor.dtype.code != static_cast<int>(nb::dlpack::dtype_code::UInt);
  }
  PyErr_Clear();
  return false;
}

}  // namespace

bool AnyArray::open(nb::handle object) noexcept {
  if (!PyObject_CheckBuffer(object.ptr()) && !PyCapsule_CheckExact(object.ptr())) {
    return borrow(object, tensor_);
  }
  if (!nb::try_cast(object, owner_, false) || !owner_.is_valid()) return false;
  tensor_ = {const_cast<void*>(owner_.data()),         {owner_.device_type(), owner_.device_id()},
             static_cast<int32_t>(owner_.ndim()),      owner_.dtype(),
             const_cast<int64_t*>(owner_.shape_ptr()), const_cast<int64_t*>(owner_.stride_ptr())};
  return true;
}

Tensor view_of(const char* name, const AnyArray& array) {
  const auto& [data, device, rank, dtype, shape, strides, byte_offset] = array.tensor();
  kArrayCheck.that(rank <= Dims::kMaxRank, name, " has too many axes: ", rank);
  // Inputs go straight on to become ConstTensors; the front has checked that outputs are writable.
  return {static_cast<std::byte*>(data) + byte_offset, dtype_from(name, dtype),
          Dims(std::span(shape, rank)), Dims(std::span(strides, strides != nullptr ? rank : 0)),
          device_from(name, device)};
}

void prefer_huge_pages([[maybe_unused]] const Tensor& output) {
#if defined(MADV_HUGEPAGE)
  constexpr int64_t kFreshBytes = 32 << 20;  // glibc reuses smaller blocks
  int64_t bytes = size_of(output.dtype), span = bytes;
  for (int axis = 0; axis < output.strides.size(); ++axis) {
    bytes *= output.shape[axis];
    span += (output.shape[axis] - 1) * output.strides[axis] * size_of(output.dtype);
  }
  if (bytes < kFreshBytes || span != bytes || output.device.kind != Device::Kind::cpu) return;
  const uintptr_t skipped = -reinterpret_cast<uintptr_t>(output.data) % kHugePage;
  madvise(static_cast<std::byte*>(output.data) + skipped, round_down(bytes - skipped, kHugePage),
          MADV_HUGEPAGE);
#endif
}

Tensor Arrays::operator[](const char* name) {
  AnyArray& array = held_.emplace_back();
  kArrayCheck.that(array.open(arrays_[name]), name,
                   " must be an array whose strides are whole elements");
  return view_of(name, array);
}

DType dtype_named(std::string_view dtype) {
  for (const DType known :
       {DType::f64, DType::f32, DType::bf16, DType::f16, DType::i8, DType::i32}) {
    if (name(known) == dtype) return known;
  }
  kArrayCheck.fail(Error::Kind::invalid_type, "no kernel takes ", dtype);
}

Context context_of(int threads, std::uintptr_t stream) {
  return {.threads = threads, .stream = std::bit_cast<void*>(stream)};
}

Context read_context(const nb::dict& options) {
  int threads = 0;
  std::uintptr_t stream = 0;
  std::string_view cap;
  read_option(options, "threads", threads);
  read_option(options, "stream", stream);
  read_option(options, "max_isa", cap);
  Context context = context_of(threads, stream);
  if (!cap.empty()) context.max_isa = parse_isa("max_isa", cap);
  return context;
}

}  // namespace tilewright::bindings
