#include "core/dtype.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace tilewright {

std::string_view name(DType dtype) {
  constexpr std::array kNames{"float32", "bfloat16", "float16", "float64",
                              "int32",   "int64",    "int8",    "int16"};
  const auto index = static_cast<size_t>(dtype);
  return index < kNames.size() ? kNames[index] : "an unknown type";
}

float to_float(BFloat16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

float to_float(Float16 value) {
  const uint32_t exponent = value.bits >> 10 & 0x1F;
  const uint32_t mantissa = value.bits & 0x3FF;
  const uint32_t rebiased = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  const float magnitude = exponent == 0 ? static_cast<float>(mantissa) * 0x1p-24F
                                        : std::bit_cast<float>(rebiased << 23 | mantissa << 13);
  return value.bits & 0x8000 ? -magnitude : magnitude;
}

BFloat16 to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  // Rounding a NaN could carry into the sign, or clear its mantissa.
  const uint32_t rounded = std::isnan(value) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1);
  return {static_cast<uint16_t>(rounded >> 16)};
}

Float16 to_float16(float value) {
  const float magnitude = std::fabs(value);
  uint32_t bits = 0;
  if (std::isnan(value)) {
    bits = 0x7E00;
  } else if (magnitude >= 65520.0F) {  // halfway between the largest value and 2^16
    bits = 0x7C00;
  } else if (magnitude < 0x1p-14F) {  // subnormal: floats near 0.5 have the same spacing, 2^-24
    bits = std::bit_cast<uint32_t>(magnitude + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  } else {
    const uint32_t rebiased = std::bit_cast<uint32_t>(magnitude) - ((127 - 15) << 23);
    bits = (rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13;
  }
  return {static_cast<uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0))};
}

double read_real(const void* data, DType dtype, int64_t index) {
  switch (dtype) {
    case DType::f32:
      return static_cast<const float*>(data)[index];
    case DType::bf16:
      return to_float(static_cast<const BFloat16*>(data)[index]);
    case DType::f16:
      return to_float(static_cast<const Float16*>(data)[index]);
    case DType::f64:
      return static_cast<const double*>(data)[index];
    default:
      return static_cast<double>(read_integer(data, dtype, index));
  }
}

void write_real(void* data, DType dtype, int64_t index, double value) {
  const auto single = static_cast<float>(value);
  if (dtype == DType::f32) {
    static_cast<float*>(data)[index] = single;
  } else if (dtype == DType::bf16) {
    static_cast<BFloat16*>(data)[index] = to_bfloat16(single);
  } else if (dtype == DType::f16) {
    static_cast<Float16*>(data)[index] = to_float16(single);
  } else if (dtype == DType::f64) {
    static_cast<double*>(data)[index] = value;
  } else {
    write_integer(data, dtype, index, static_cast<int64_t>(value));
  }
}

void write_integer(void* data, DType dtype, int64_t index, int64_t value) {
  static_assert(std::endian::native == std::endian::little);
  std::memcpy(static_cast<std::byte*>(data) + index * size_of(dtype), &value, size_of(dtype));
}

}  // namespace tilewright
