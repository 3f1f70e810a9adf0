#include "ops/hstu/cpu/stages.h"

#include "core/dispatch.h"
#include "matrix/layout.h"
#include "ops/hstu/dropout.h"
#include "simd/convert.h"
#include "simd/elementary.h"

namespace tilewright::hstu {
namespace {

using matrix::address;
using simd::kLanes;
using simd::Vec;

template <DType Operand>
constexpr auto kAccuracy = Operand == DType::bf16 ? simd::Accuracy::bf16 : simd::Accuracy::full;

// Selects, and does not multiply: a hidden score may be NaN.
template <bool Masked>
TILEWRIGHT_INLINE Vec if_visible(Visibility visible, int row, unsigned col, Vec v) {
  if constexpr (!Masked) return v;
  const uint32_t bits = visible.bits[row * visible.stride + col / 16];
  return simd::keep(kLanes == 16 ? bits : bits >> col % 16, v);
}

// The stages take their structs by value, so that no store can be thought to change them.
template <DType Operand, bool Masked>
void activate_as(const ScoreBlock block, float alpha, matrix::PanelA p) {
  for (int row = 0; row < block.rows; ++row) {
    std::byte* to = address(p, row, 0);
    for (int col = 0; col < block.cols; col += kLanes) {
      const Vec x = simd::load(block.x.row(row) + col);
      const Vec value = x * simd::sigmoid<kAccuracy<Operand>>(x, alpha);
      simd::store(to + col * size_of(Operand), simd::Element<Operand>::narrow(if_visible<Masked>(
                                                   block.visible, row, col, value)));
    }
  }
}

struct Derivatives {
  Vec p, g;
};

template <DType Operand, bool Masked>
TILEWRIGHT_INLINE Derivatives derivatives(const ScoreBlock& block, float alpha,
                                          const GradientBlock& out, int row, int col) {
  const Vec x = simd::load(block.x.row(row) + col);
  const Vec sigmoid = simd::sigmoid<kAccuracy<Operand>>(x, alpha);
  const Vec scaled = sigmoid * out.row_scales[row];
  const Vec p = x * scaled;
  const Vec slope = scaled + p * (alpha - alpha * sigmoid);  // s alpha SiLU'(z)
  const Vec g = simd::load(out.dp.row(row) + col) * slope;
  return {if_visible<Masked>(block.visible, row, col, p),
          if_visible<Masked>(block.visible, row, col, g)};
}

template <bool Masked>
void differentiate_f32(const ScoreBlock block, float alpha, const GradientBlock out) {
  for (int row = 0; row < block.rows; ++row) {
    for (int col = 0; col < block.cols; col += kLanes) {
      const auto [p, g] = derivatives<DType::f32, Masked>(block, alpha, out, row, col);
      simd::store(address(out.p, row, col), p);
      simd::store(address(out.g, row, col), g);
      simd::store(out.dp.row(row) + col, g);
    }
  }
}

// The queries are k in two of the products that follow, so two rows share each word of their B.
template <bool Masked>
void differentiate_bf16(const ScoreBlock block, float alpha, const GradientBlock out) {
  for (int row = 0; row < block.rows; row += 2) {
    for (int col = 0; col < block.cols; col += kLanes) {
      const Derivatives even = derivatives<DType::bf16, Masked>(block, alpha, out, row, col);
      const Derivatives odd = derivatives<DType::bf16, Masked>(block, alpha, out, row + 1, col);
      simd::store(address(out.p, row / 2, col), simd::round_to_bf16_pairs(even.p, odd.p));
      simd::store(address(out.g, row / 2, col), simd::round_to_bf16_pairs(even.g, odd.g));
      simd::store(address(out.g_rows, row, col / 2), simd::round_to_bf16(even.g));
      simd::store(address(out.g_rows, row + 1, col / 2), simd::round_to_bf16(odd.g));
      if (out.keep_g) {
        simd::store(out.dp.row(row) + col, even.g);
        simd::store(out.dp.row(row + 1) + col, odd.g);
      }
    }
  }
}

void activate(DType operand, const ScoreBlock& block, float alpha, matrix::PanelA p) {
  const bool masked = block.visible.bits != nullptr;
  if (operand == DType::f32) {
    (masked ? activate_as<DType::f32, true> : activate_as<DType::f32, false>)(block, alpha, p);
  } else {
    (masked ? activate_as<DType::bf16, true> : activate_as<DType::bf16, false>)(block, alpha, p);
  }
}

void differentiate(DType operand, const ScoreBlock& block, float alpha, const GradientBlock& out) {
  const bool masked = block.visible.bits != nullptr;
  if (operand == DType::f32) {
    (masked ? differentiate_f32<true> : differentiate_f32<false>)(block, alpha, out);
  } else {
    (masked ? differentiate_bf16<true> : differentiate_bf16<false>)(block, alpha, out);
  }
}

void drop(BitGroup* row_bits, int cols, uint64_t row_key, int first_key, float threshold) {
  for (int col = 0; col < cols; col += kLanes) {
    const auto draws = dropout_draw(row_key, simd::lane_numbers() + (first_key + col));
    const Vec values = simd::convert<Vec>(simd::as<simd::IntVec>(draws));
    row_bits[col / 16] &= ~(simd::less_bits(values, simd::splat(threshold)) << col % 16);
  }
}

constexpr Stages kStages{activate, differentiate, drop};

}  // namespace
}  // namespace tilewright::hstu

TILEWRIGHT_EXPORT_TABLE(tilewright::hstu::kStages)
