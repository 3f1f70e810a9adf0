// The backward pass, a row at a time. With u = dy silu(gate), the gradient by R r factor:
//
//   dx      = r (u factor - R r^2 mean(u factor R)) + dresidual_out
//   dweight = the sum over rows of u R r
//   dgate   = dy silu'(gate) factor R r
//
// r is computed again, since R has to be read anyway. Each input is read once, into f32 scratch.
#include "core/dispatch.h"
#include "ops/rmsnorm/cpu/stages.h"
#include "ops/rmsnorm/cpu/vectors.h"

namespace tilewright::norm {
namespace {

// One row's terms, each padded with zeros.
struct Kept {
  float* sum;      // R
  float* u;        // dy silu(gate)
  float* by_gate;  // dy silu'(gate)
};

// Turns the dy in `kept.u` into the terms that have the gate in them.
template <DType G>
TILEWRIGHT_INLINE void apply_gate(int width, const std::byte* gate, Kept kept) {
  for_columns(width, [=](Columns at) {
    const Vec z = at.load<G>(gate), sigmoid = sigmoid_of(z);
    const Vec scaled = at.whole().load(kept.u) * sigmoid;
    at.whole().store(kept.u, scaled * z);
    at.whole().store(kept.by_gate, scaled * (1.0F + z * (1.0F - sigmoid)));
  });
}

template <DType T>
TILEWRIGHT_INLINE void differentiate_row(const Norm& norm, const BackwardRows& rows, int64_t row,
                                         float* dweight, Kept kept) {
  const int width = norm.width;
  const float* factors = norm.factors;
  DotProduct squares, along;
  for_columns(width, [&](Columns at) {
    Vec sum = at.load<T>(rows.x[row]);
    if (rows.residual) sum += at.load<T>(rows.residual[row]);
    at.whole().store(kept.sum, sum);
    at.whole().store(kept.u, at.load<T>(rows.dy[row]));
    squares.add(sum, sum);
  });
  const float mean = simd::sum_of_lanes(squares.lanes()) / static_cast<float>(width);
  const float r = 1.0F / __builtin_sqrtf(mean + norm.eps);
  const auto unit = [=](Columns at) { return at.whole().load(kept.sum) * r; };

  if (rows.gate) {
    simd::with_float_type(norm.gate_dtype, [&]<DType G>() {
      apply_gate<G>(width, rows.gate[row], kept);
      if (!rows.dgate) return;
      for_columns(width, [&](Columns at) {
        at.store<G>(rows.dgate[row], at.whole().load(kept.by_gate) * at.load(factors) * unit(at));
      });
    });
  }
  for_columns(width, [&](Columns at) {
    const Vec share = at.whole().load(kept.u) * unit(at);
    at.whole().store(dweight, at.whole().load(dweight) + share);
    along.add(share, at.load(factors));
  });
  if (!rows.dx) return;
  const float radial = simd::sum_of_lanes(along.lanes()) / static_cast<float>(width);
  for_columns(width, [&](Columns at) {
    Vec dx = (at.whole().load(kept.u) * at.load(factors) - unit(at) * radial) * r;
    if (rows.dresidual_out) dx += at.load<T>(rows.dresidual_out[row]);
    at.store<T>(rows.dx[row], dx);
  });
}

// The arguments are copies, which the stores cannot alias.
template <DType T>
[[gnu::flatten]] void differentiate_as(const Norm norm, const BackwardRows rows, float* dweight,
                                       float* scratch) {
  const int pitch = padded(norm.width);
  const Kept kept{scratch, scratch + pitch, scratch + 2 * pitch};
  for (int64_t row = 0; row < rows.count; ++row) {
    differentiate_row<T>(norm, rows, row, dweight, kept);
  }
}

void differentiate(const Norm& norm, const BackwardRows& rows, float* dweight, float* scratch) {
  simd::with_float_type(norm.dtype,
                        [&]<DType T>() { differentiate_as<T>(norm, rows, dweight, scratch); });
}

void add_up(Rows parts, int64_t count, int columns, DType dtype, std::byte* sums) {
  for_columns(columns, [=](Columns at) {
    Vec sum{};
    for (int64_t part = 0; part < count; ++part) sum += at.whole().load(parts[part]);
    simd::with_float_type(dtype, [=]<DType T>() { at.store<T>(sums, sum); });
  });
}

constexpr BackwardStages kStages{differentiate, add_up};

}  // namespace
}  // namespace tilewright::norm

TILEWRIGHT_EXPORT_TABLE(tilewright::norm::kStages)
