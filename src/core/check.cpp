#include "core/check.h"

#include <algorithm>
#include <array>
#include <string>

namespace tilewright {
namespace {

Dims dense_strides(const Dims& shape) {
  std::array<int64_t, Dims::kMaxRank> strides{};
  uint64_t stride = 1;  // unsigned: the other axes of an empty tensor may be of any size
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<int64_t>(stride);
    stride *= static_cast<uint64_t>(shape[axis]);
  }
  return Dims(std::span(strides).first(shape.size()));
}

}  // namespace

bool is_empty(const Dims& shape) { return std::ranges::count(shape, 0) > 0; }

Dims::Dims(std::span<const int64_t> values) : size_(static_cast<int>(values.size())) {
  Checker("tensor").that(size_ <= kMaxRank, "rank must be at most ", kMaxRank, ", got ", size_);
  std::ranges::copy(values, values_.begin());
}

std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  stream << '[';
  for (int axis = 0; axis < dims.size(); ++axis) stream << (axis > 0 ? ", " : "") << dims[axis];
  return stream << ']';
}

std::ostream& operator<<(std::ostream& stream, const Device& device) {
  if (device.kind == Device::Kind::cpu) return stream << "the CPU";
  return stream << (device.kind == Device::Kind::cuda ? "cuda:" : "ascend:") << device.index;
}

Checker Checker::beside(std::string_view name, const ConstTensor& tensor,
                        Accelerators accelerators) const {
  Checker check = *this;
  check.first_ = name;
  check.device_ = tensor.device;
  if (!check.on_cpu() && !check.on_cuda() &&
      !(check.on_ascend() && accelerators != Accelerators::cuda)) {
    fail(Error::Kind::unsupported, name,
         " must be on the CPU or a GPU, since no Ascend kernel takes it, got ", tensor.device);
  }
  return check;
}

void Checker::check_device(std::string_view name, Device device) const {
  if (device.kind == device_.kind && (on_cpu() || device.index == device_.index)) return;
  that(first_.empty(), name, " must be on ", device_, ", as ", first_, " is, got ", device);
  fail(Error::Kind::unsupported, name, " must be on the CPU, since no ",
       device.kind == Device::Kind::cuda ? "CUDA" : "Ascend", " kernel takes it, got ", device);
}

void Checker::check_type(std::string_view name, DType dtype, Types types) const {
  if (std::ranges::count(types, dtype) > 0) return;
  std::string expected;
  for (const DType* type = types.begin(); type != types.end(); ++type) {
    if (std::find(types.begin(), type, *type) != type) continue;
    expected.append(expected.empty() ? "" : " or ").append(tilewright::name(*type));
  }
  fail(Error::Kind::invalid_type, name, " must be ", expected, ", got ", tilewright::name(dtype));
}

void Checker::check_shape(std::string_view name, const Dims& dims, Shape shape) const {
  const auto fits = [](int64_t size, const Axis& axis) {
    return size >= 0 && (axis.size == Axis::kAny || size == axis.size);
  };
  if (std::ranges::equal(dims, shape, fits)) return;
  std::string expected;
  for (const Axis& axis : shape) {
    expected.append(expected.empty() ? "" : ", ").append(axis.symbol);
    if (axis.size == Axis::kAny) continue;
    expected.append(axis.symbol.empty() ? "" : " = ").append(std::to_string(axis.size));
  }
  fail(Error::Kind::invalid_value, name, " must have shape [", expected, "], got ", dims);
}

Array Checker::locate(std::string_view name, const ConstTensor& tensor, LastAxis last) const {
  check_device(name, tensor.device);
  const int rank = tensor.shape.size();
  const Dims strides = tensor.strides.size() > 0 ? tensor.strides : dense_strides(tensor.shape);
  that(strides.size() == rank, name, " must have ", rank, " strides, got ", strides);
  if (!is_empty(tensor.shape)) {
    that(tensor.data != nullptr, name, " must have data, got a null pointer");
    that(reinterpret_cast<uintptr_t>(tensor.data) % size_of(tensor.dtype) == 0, name,
         " must be aligned to its element size, got address ", tensor.data);
    that(last == LastAxis::strided || rank == 0 || tensor.shape[rank - 1] == 1 ||
             strides[rank - 1] == 1,
         name, " must have stride 1 on its last axis, got strides ", strides);
  }
  return {static_cast<const std::byte*>(tensor.data), tensor.dtype, tensor.shape, strides};
}

MutableArray Checker::writable(std::string_view name, const Tensor& tensor, LastAxis last) const {
  const Array array = locate(name, tensor, last);
  for (int axis = 0; axis < array.shape.size(); ++axis) {
    that(array.shape[axis] == 1 || array.strides[axis] != 0 || is_empty(array.shape), name,
         " is written, so must not be broadcast, got strides ", array.strides);
  }
  return {static_cast<std::byte*>(tensor.data), array.dtype, array.shape, array.strides};
}

Array Checker::input(std::string_view name, const ConstTensor& tensor, Types types, Shape shape,
                     LastAxis last) const {
  check_type(name, tensor.dtype, types);
  check_shape(name, tensor.shape, shape);
  return locate(name, tensor, last);
}

Array Checker::input_shaped(std::string_view name, const ConstTensor& tensor, Types types,
                            const Dims& shape) const {
  check_type(name, tensor.dtype, types);
  that(tensor.shape == shape, name, " must have shape ", shape, ", got ", tensor.shape);
  that(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }), name,
       " must have no negative size, got shape ", shape);
  return locate(name, tensor, LastAxis::dense);
}

Array Checker::integers(std::string_view name, const ConstTensor& tensor, Shape shape) const {
  return input(name, tensor, {DType::i32, DType::i64}, shape, LastAxis::strided);
}

MutableArray Checker::output(std::string_view name, const Tensor& tensor, Types types, Shape shape,
                             LastAxis last) const {
  check_type(name, tensor.dtype, types);
  check_shape(name, tensor.shape, shape);
  return writable(name, tensor, last);
}

MutableArray Checker::output_like(std::string_view name, const Tensor& tensor, const Array& model,
                                  LastAxis last) const {
  check_type(name, tensor.dtype, {model.dtype});
  that(tensor.shape == model.shape, name, " must have shape ", model.shape, ", got ", tensor.shape);
  return writable(name, tensor, last);
}

}  // namespace tilewright
