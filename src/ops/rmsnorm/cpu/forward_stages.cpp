// The forward pass, in two sweeps over a group of rows:
//
//   gather   R = x + residual, to residual_out and in f32 to scratch; the squares of R
//   scale    y = R r factor silu(gate), with R from scratch
//
// Each input is read once, and before its place is written, so outputs may be inputs. The rows of a
// group share one horizontal sum, square root and division, which take longer than a short row.
#include "core/dispatch.h"
#include "ops/rmsnorm/cpu/stages.h"
#include "ops/rmsnorm/cpu/vectors.h"

namespace tilewright::norm {
namespace {

using simd::Element;

void make_factors(const std::byte* weight, DType dtype, int width, float offset, float* factors) {
  if (weight == nullptr) {
    return for_columns(width, [=](Columns at) { at.store(factors, simd::splat(1)); });
  }
  simd::with_float_type(dtype, [=]<DType T>() {
    for_columns(width, [=](Columns at) { at.store(factors, at.load<T>(weight) + offset); });
  });
}

template <DType T>
TILEWRIGHT_INLINE Vec rounded(Vec v) {
  return Element<T>::widen(Element<T>::narrow(v));
}

// The residual is exact, and the instruction that rounds to bf16 flushes subnormals. Integers do it
// instead. A NaN needs no care: one that comes from adding bf16 values has a zero lower half.
template <DType T>
TILEWRIGHT_INLINE auto narrow_sum(Vec sum) {
  if constexpr (T == DType::bf16) {
    const auto bits = simd::as<simd::Words>(sum);
    return simd::low_halves((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
  } else {
    return Element<T>::narrow(sum);
  }
}

// Returns the squares of R, summed by lane.
template <DType T>
TILEWRIGHT_INLINE Vec gather(const Norm& norm, const ForwardRows& rows, int64_t row, float* kept) {
  DotProduct squares;
  const auto keep = [&](Columns at, Vec sum) {
    at.whole().store(kept, sum);
    squares.add(sum, sum);
  };
  const std::byte* x = rows.x[row];
  if (!rows.residual) {
    for_columns(norm.width, [&](Columns at) { keep(at, at.load<T>(x)); });
    return squares.lanes();
  }
  const std::byte* residual = rows.residual[row];
  std::byte* residual_out = rows.residual_out[row];
  for_columns(norm.width, [&, round = norm.round_steps](Columns at) {
    const Vec sum = at.load<T>(x) + at.load<T>(residual);
    const auto stored = narrow_sum<T>(sum);
    at.put(residual_out, stored);
    keep(at, round ? Element<T>::widen(stored) : sum);
  });
  return squares.lanes();
}

template <DType T>
TILEWRIGHT_INLINE void scale(const Norm& norm, const ForwardRows& rows, int64_t row,
                             const float* kept, float r) {
  const auto weighted = [=, factors = norm.factors, round = norm.round_steps](Columns at) {
    const Vec unit = at.whole().load(kept) * r;
    return (round ? rounded<T>(unit) : unit) * at.load(factors);
  };
  std::byte* y = rows.y[row];
  if (!rows.gate) {
    return for_columns(norm.width, [&](Columns at) { at.store<T>(y, weighted(at)); });
  }
  simd::with_float_type(norm.gate_dtype, [&]<DType G>() {
    for_columns(norm.width, [&, gate = rows.gate[row], round = norm.round_product](Columns at) {
      const Vec z = at.load<G>(gate), product = weighted(at);
      at.store<T>(y, (round ? rounded<T>(product) : product) * (z * sigmoid_of(z)));
    });
  });
}

// The arguments are copies, which the stores cannot alias.
template <DType T>
[[gnu::flatten]] void normalize_as(const Norm norm, const ForwardRows rows, float* scratch) {
  const int pitch = padded(norm.width);
  const int group = lesser(forward_scratch_floats(norm.width) / pitch, kLanes);
  for (int64_t first = 0; first < rows.count; first += group) {
    const int count = static_cast<int>(lesser(rows.count - first, group));
    Vec squares[kLanes];
    for (int i = 0; i < kLanes; ++i) {
      squares[i] = i < count ? gather<T>(norm, rows, first + i, scratch + i * pitch) : Vec{};
    }
    // Every lane is summed by the same tree, so a row's bits do not depend on its place.
    const Vec means = simd::sums_of_lanes(squares) / static_cast<float>(norm.width);
    const Vec r = 1.0F / simd::sqrt(means + norm.eps);
    for (int i = 0; i < count; ++i) scale<T>(norm, rows, first + i, scratch + i * pitch, r[i]);
  }
}

void normalize(const Norm& norm, const ForwardRows& rows, float* scratch) {
  simd::with_float_type(norm.dtype, [&]<DType T>() { normalize_as<T>(norm, rows, scratch); });
}

constexpr ForwardStages kStages{make_factors, normalize};

}  // namespace
}  // namespace tilewright::norm

TILEWRIGHT_EXPORT_TABLE(tilewright::norm::kStages)
