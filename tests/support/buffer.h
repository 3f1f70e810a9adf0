// Tensors that own their memory, and the comparisons that tests make between them.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <span>
#include <vector>

#include "core/array.h"

namespace tilewright::test {

inline constexpr std::array kFloatTypes{DType::f32, DType::bf16, DType::f16};

// Allocated to the byte, so that AddressSanitizer sees a stray access, and filled with NaN, so that
// a test sees an element that was never written or should not have been read.
class Buffer {
 public:
  Buffer() = default;
  // `gap` unused elements follow each row of the last axis but the final one.
  Buffer(DType dtype, const Dims& shape, int gap = 0);
  static Buffer of(DType dtype, const Dims& shape, std::span<const double> values, int gap = 0);
  static Buffer integers(std::span<const int64_t> values, DType dtype = DType::i64);
  static Buffer normal(std::mt19937& random, DType dtype, const Dims& shape, double deviation = 1,
                       int gap = 0);
  static Buffer uniform(std::mt19937& random, DType dtype, const Dims& shape, int low, int high);

  // By position in row-major order.
  int64_t size() const;
  double operator[](int64_t index) const { return read_real(bytes_.data(), dtype_, offset(index)); }
  void set(int64_t index, double value);
  std::vector<double> values() const;

  const Dims& shape() const { return shape_; }
  Tensor tensor() { return {bytes_.data(), dtype_, shape_, strides_}; }
  operator ConstTensor() const { return {bytes_.data(), dtype_, shape_, strides_}; }
  Array array() const { return {bytes_.data(), dtype_, shape_, strides_}; }
  MutableArray mutable_array() { return {bytes_.data(), dtype_, shape_, strides_}; }
  bool operator==(const Buffer&) const = default;  // bit for bit

 private:
  int64_t offset(int64_t index) const;

  DType dtype_ = DType::f32;
  Dims shape_, strides_;
  int gap_ = 0;
  std::vector<std::byte> bytes_;
};

// The limits of docs/hstu.md: a few roundings to the type, and long sums in f32.
double tolerance(DType dtype);

// Whether max|got - expected| <= limit * max|expected|. On failure it names the worst element.
testing::AssertionResult is_close(const Buffer& got, std::span<const double> expected,
                                  double limit);

// Whether `call` throws an Error whose message contains `text`.
testing::AssertionResult is_refused(const std::function<void()>& call, std::string_view text);

inline int uniform(std::mt19937& random, int low, int high) {
  return std::uniform_int_distribution(low, high)(random);
}

}  // namespace tilewright::test
