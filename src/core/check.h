// Argument validation. Every message reads "<operator>: <argument> must ..., got ...".
#pragma once

#include <initializer_list>
#include <sstream>
#include <string_view>

#include "core/array.h"
#include "tilewright/error.h"

namespace tilewright {

std::ostream& operator<<(std::ostream& stream, const Dims& dims);
std::ostream& operator<<(std::ostream& stream, const Device& device);

// One axis of an expected shape: its symbol in the docs, and its size where that is known.
struct Axis {
  static constexpr int64_t kAny = -1;
  std::string_view symbol;
  int64_t size = kAny;
};

// Kernels load whole vectors along the last axis of their large operands.
enum class LastAxis { dense, strided };

// The devices that an operator has kernels for, besides the CPU.
enum class Accelerators { cuda, cuda_and_ascend };

class Checker {
 public:
  using Types = std::initializer_list<DType>;
  using Shape = std::initializer_list<Axis>;

  // It takes tensors on the CPU alone.
  constexpr explicit Checker(std::string_view op) : op_(op) {}

  // One that takes tensors on the device of `tensor` alone, which is refused if the operator has no
  // kernels for it. The host must not read the elements of an Array that lies on another device.
  Checker beside(std::string_view name, const ConstTensor& tensor,
                 Accelerators accelerators = Accelerators::cuda) const;
  std::string_view op() const { return op_; }
  Device device() const { return device_; }
  bool on_cpu() const { return device_.kind == Device::Kind::cpu; }
  bool on_cuda() const { return device_.kind == Device::Kind::cuda; }
  bool on_ascend() const { return device_.kind == Device::Kind::ascend; }

  template <class... Parts>
  [[noreturn, gnu::cold]] void fail(Error::Kind kind, const Parts&... parts) const {
    std::ostringstream message;
    message << op_ << ": ";
    (message << ... << parts);
    throw Error(kind, message.str());
  }

  // For calls of a device's runtime, whose errors do not know the operator.
  decltype(auto) in_its_name(const auto& action) const {
    try {
      return action();
    } catch (const Error& error) {
      fail(error.kind(), error.what());
    }
  }

  // The parts are formatted only on failure.
  void that(bool holds, const auto&... parts) const {
    if (!holds) fail(Error::Kind::invalid_value, parts...);
  }

  Array input(std::string_view name, const ConstTensor& tensor, Types types, Shape shape,
              LastAxis last = LastAxis::dense) const;
  // For any rank: `shape` is another tensor's, or this one's own.
  Array input_shaped(std::string_view name, const ConstTensor& tensor, Types types,
                     const Dims& shape) const;
  Array integers(std::string_view name, const ConstTensor& tensor, Shape shape) const;
  MutableArray output(std::string_view name, const Tensor& tensor, Types types, Shape shape,
                      LastAxis last = LastAxis::dense) const;
  MutableArray output_like(std::string_view name, const Tensor& tensor, const Array& model,
                           LastAxis last = LastAxis::dense) const;

 private:
  Array locate(std::string_view name, const ConstTensor& tensor, LastAxis last) const;
  MutableArray writable(std::string_view name, const Tensor& tensor, LastAxis last) const;
  void check_type(std::string_view name, DType dtype, Types types) const;
  void check_shape(std::string_view name, const Dims& dims, Shape shape) const;
  void check_device(std::string_view name, Device device) const;

  std::string_view op_;
  std::string_view first_;  // the tensor that chose the device
  Device device_;
};

inline constexpr Checker::Types kFloats = {DType::f32, DType::bf16, DType::f16};

}  // namespace tilewright
