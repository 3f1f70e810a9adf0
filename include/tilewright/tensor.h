// Views of the caller's memory. They own nothing, and are cheap to copy.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <type_traits>

namespace tilewright {

enum class DType : std::uint8_t { f32, bf16, f16, f64, i32, i64, i8, i16 };

// Storage for the 16-bit types, which C++20 lacks.
struct BFloat16 {
  std::uint16_t bits;
};
struct Float16 {
  std::uint16_t bits;
};

struct Device {
  enum class Kind : std::uint8_t { cpu, cuda, ascend };
  Kind kind = Kind::cpu;
  int index = 0;
};

// A part of a square matrix. The diagonal belongs to both triangles.
enum class Triangle : std::uint8_t { both, upper, lower };

// A shape or a list of strides.
class Dims {
 public:
  static constexpr int kMaxRank = 8;

  Dims() = default;
  explicit Dims(std::span<const std::int64_t> values);  // throws Error beyond kMaxRank
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values)) {}

  int size() const { return size_; }
  std::int64_t operator[](int axis) const { return begin()[axis]; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return begin() + size_; }
  bool operator==(const Dims&) const = default;

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  int size_ = 0;
};

struct ConstTensor {
  const void* data = nullptr;
  DType dtype = DType::f32;
  Dims shape = {};
  Dims strides = {};  // in elements; empty means dense and row-major
  Device device = {};
};

struct Tensor {
  void* data = nullptr;
  DType dtype = DType::f32;
  Dims shape = {};
  Dims strides = {};
  Device device = {};

  operator ConstTensor() const { return {data, dtype, shape, strides, device}; }
};

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::bf16;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::f16;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::f64;
  } else {
    static_assert(std::is_integral_v<T> && std::is_signed_v<T>, "no DType holds this type");
    constexpr std::array kBySize{DType::i8, DType::i16, DType::i32, DType::i64};
    return kBySize[std::bit_width(sizeof(T)) - 1];
  }
}

// view(pointer, {rows, heads, dim}) is a Tensor, or a ConstTensor if the pointer is const.
template <class T>
auto view(T* data, const Dims& shape, const Dims& strides = {}) {
  using View = std::conditional_t<std::is_const_v<T>, ConstTensor, Tensor>;
  return View{data, dtype_of<std::remove_const_t<T>>(), shape, strides};
}

}  // namespace tilewright
