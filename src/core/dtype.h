// Element types, and scalar conversions between them. All round to nearest even.
#pragma once

#include <string_view>

#include "core/integer.h"
#include "tilewright/tensor.h"

namespace tilewright {

TILEWRIGHT_INLINE constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::i8:
      return 1;
    case DType::i16:
    case DType::bf16:
    case DType::f16:
      return 2;
    case DType::f32:
    case DType::i32:
      return 4;
    case DType::f64:
    case DType::i64:
      break;
  }
  return 8;
}

std::string_view name(DType dtype);

float to_float(BFloat16 value);
float to_float(Float16 value);
BFloat16 to_bfloat16(float value);
Float16 to_float16(float value);

// One element of an array whose type is known only at run time: for tables, not for inner loops.
double read_real(const void* data, DType dtype, int64_t index);
void write_real(void* data, DType dtype, int64_t index, double value);

void write_integer(void* data, DType dtype, int64_t index, int64_t value);

inline int64_t read_integer(const void* data, DType dtype, int64_t index) {
  if (dtype == DType::i64) return static_cast<const int64_t*>(data)[index];
  if (dtype == DType::i32) return static_cast<const int32_t*>(data)[index];
  if (dtype == DType::i16) return static_cast<const std::int16_t*>(data)[index];
  return static_cast<const std::int8_t*>(data)[index];  // NOLINT(bugprone-signed-char-misuse)
}

}  // namespace tilewright
