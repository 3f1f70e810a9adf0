#include "core/dispatch.h"
#include "ops/moe/cpu/stages.h"
#include "ops/padded.h"
#include "simd/convert.h"
#include "simd/elementary.h"

namespace tilewright::moe {
namespace {

using matrix::BlockC;
using simd::IntVec;
using simd::kLanes;
using simd::Vec;

// As integers, magnitudes are in order with NaN above them all, so a NaN cannot hide.
TILEWRIGHT_INLINE float scale_of(const float* row, int size) {
  IntVec largest{};
  for (int i = 0; i < size; i += kLanes) {
    const auto bits = simd::as<IntVec>(simd::abs(load_padded(row, i, size)));
    largest = bits > largest ? bits : largest;
  }
  const float scale = simd::as<float>(simd::max_of_lanes(largest)) / 127;
  return scale == 0 ? 1 : scale + 0 * scale;  // infinity becomes NaN
}

// Adding 1.5 * 2^23 rounds to even, and leaves the integer in the low bits. The clamp is for a
// subnormal scale, which is too coarse to keep the quotient in range.
TILEWRIGHT_INLINE simd::Words quantize(Vec v, float scale) {
  return simd::as<simd::Words>(simd::clamp_magnitude(v / scale, 127) + 0x1.8p23F);
}

template <DType T>
void to_operand_as(BlockC from, int rows, int size, int padded, matrix::PanelA to, float* scales) {
  constexpr bool kInteger = T == DType::i8 || T == DType::i16;
  // All the scales first: each is a long chain, and they overlap.
  for (int row = 0; kInteger && row < rows; ++row) scales[row] = scale_of(from.row(row), size);
  for (int row = 0; row < rows; ++row) {
    const float scale = kInteger ? scales[row] : 1;
    for (int i = 0; i < padded; i += kLanes) {
      const Vec v = load_padded(from.row(row), i, size);
      std::byte* at = to.data + row * to.stride + i * size_of(T);
      if constexpr (T == DType::i8) {
        simd::store(at, simd::low_bytes(quantize(v, scale)));
      } else if constexpr (T == DType::i16) {
        simd::store(at, simd::low_halves(quantize(v, scale)));
      } else {
        simd::store(at, simd::Element<T>::narrow(v));
      }
    }
  }
}

void to_operand(DType type, BlockC from, int rows, int size, int padded, matrix::PanelA to,
                float* scales) {
  const auto run = type == DType::i8     ? to_operand_as<DType::i8>
                   : type == DType::i16  ? to_operand_as<DType::i16>
                   : type == DType::bf16 ? to_operand_as<DType::bf16>
                                         : to_operand_as<DType::f32>;
  run(from, rows, size, padded, to, scales);
}

// The scales of one vector of columns, which stay in a register while the rows pass.
TILEWRIGHT_INLINE Vec scales_at(ColumnScales scales, int col) {
  if (scales.values == nullptr) return simd::splat(1);
  return scales.per_column ? simd::load(scales.values + col) : simd::splat(*scales.values);
}

template <bool Integer>
TILEWRIGHT_INLINE Vec load_sums(const float* at) {
  return Integer ? simd::convert<Vec>(simd::load<IntVec>(at)) : simd::load(at);
}

template <Activation A>
TILEWRIGHT_INLINE Vec activation(Vec v) {
  return A == Activation::silu ? simd::silu(v) : simd::gelu_tanh(v);
}

template <Activation A, bool Integer>
void activate_as(int rows, int cols, BlockC gate, BlockC up, const float* row_scales,
                 ColumnScales gate_scales, ColumnScales up_scales, BlockC hidden) {
  for (int col = 0; col < cols; col += kLanes) {
    const Vec gate_scale = scales_at(gate_scales, col), up_scale = scales_at(up_scales, col);
    for (int row = 0; row < rows; ++row) {
      Vec g = load_sums<Integer>(gate.row(row) + col), u = load_sums<Integer>(up.row(row) + col);
      if constexpr (Integer) {
        g *= row_scales[row] * gate_scale;
        u *= row_scales[row] * up_scale;
      }
      simd::store(hidden.row(row) + col, activation<A>(g) * u);
    }
  }
}

void activate(Activation kind, int rows, int cols, BlockC gate, BlockC up, const float* row_scales,
              ColumnScales gate_scales, ColumnScales up_scales, BlockC hidden) {
  constexpr auto kSilu = Activation::silu, kGelu = Activation::gelu_tanh;
  const bool integer = gate_scales.values != nullptr;
  const auto run = kind == kSilu ? (integer ? activate_as<kSilu, true> : activate_as<kSilu, false>)
                                 : (integer ? activate_as<kGelu, true> : activate_as<kGelu, false>);
  run(rows, cols, gate, up, row_scales, gate_scales, up_scales, hidden);
}

template <bool Integer>
void add_as(int rows, int cols, BlockC sums, const float* factors, ColumnScales scales,
            const int32_t* tokens, int first_token, BlockC y) {
  for (int row = 0; row < rows; ++row) {
    float* to = y.row(tokens[row] - first_token);
    const float factor = factors[row];
    for (int col = 0; col < cols; col += kLanes) {
      const Vec scale = Integer ? factor * scales_at(scales, col) : simd::splat(factor);
      simd::store(to + col, simd::load(to + col) + load_sums<Integer>(sums.row(row) + col) * scale);
    }
  }
}

void add_to_tokens(int rows, int cols, BlockC sums, const float* factors, ColumnScales scales,
                   const int32_t* tokens, int first_token, BlockC y) {
  (scales.values != nullptr ? add_as<true> : add_as<false>)(rows, cols, sums, factors, scales,
                                                            tokens, first_token, y);
}

constexpr ExpertStages kStages{to_operand, activate, add_to_tokens};

}  // namespace
}  // namespace tilewright::moe

TILEWRIGHT_EXPORT_TABLE(tilewright::moe::kStages)
