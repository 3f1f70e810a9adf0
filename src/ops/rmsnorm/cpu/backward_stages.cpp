// The backward pass, in two sweeps over a row. With u = dy silu(gate), the gradient by R r factor:
//
//   dx      = r (u factor - R r^2 mean(u factor R)) + dresidual_out
//   dweight = the sum over rows of u R r
//   dgate   = dy silu'(gate) factor R r
//
// The first sweep reads the inputs into f32 scratch, and makes both of the row's sums: r costs
// nothing to compute again, since R has to be read anyway. The second writes the gradients.
#include "core/dispatch.h"
#include "ops/rmsnorm/cpu/stages.h"
#include "ops/rmsnorm/cpu/vectors.h"

namespace tilewright::norm {
namespace {

template <DType T>
TILEWRIGHT_INLINE Vec read(const std::byte* row, Columns at) {
  at.prefetch<T>(row);
  return at.load<T>(row);
}

template <DType T>
TILEWRIGHT_INLINE void write(std::byte* row, Columns at, Vec v) {
  at.prefetch<T>(row);
  at.store<T>(row, v);
}

// The arguments are copies, which the stores cannot alias.
template <DType T, bool Gated, DType G = T>
[[gnu::flatten]] void differentiate_as(const Norm norm, const BackwardRows rows, float* dweight,
                                       float* scratch) {
  const int width = norm.width;
  float* kept_sum = scratch;
  float* kept_u = kept_sum + padded(width);
  float* kept_by_gate = kept_u + padded(width);  // dy silu'(gate)

  for (int64_t row = 0; row < rows.count; ++row) {
    DotProduct squares, along;
    for_columns(0, width, [&](Columns at) {
      Vec sum = read<T>(rows.x[row], at), u = read<T>(rows.dy[row], at);
      if constexpr (Gated) {
        const Vec z = read<G>(rows.gate[row], at), sigmoid = sigmoid_of(z);
        at.whole().store(kept_by_gate, u * sigmoid * (1.0F + z * (1.0F - sigmoid)));
        u *= z * sigmoid;
      } else if (rows.residual) {
        sum += read<T>(rows.residual[row], at);
      }
      at.whole().store(kept_sum, sum);
      at.whole().store(kept_u, u);
      squares.add(sum, sum);
      along.add(u * at.load(norm.factors), sum);
    });

    const float share = 1.0F / static_cast<float>(width);
    const float r = 1.0F / __builtin_sqrtf(simd::sum_of_lanes(squares.lanes()) * share + norm.eps);
    const float radial = simd::sum_of_lanes(along.lanes()) * share * r;
    for_columns(0, width, [&](Columns at) {
      const Vec unit = at.whole().load(kept_sum) * r, u = at.whole().load(kept_u);
      const Vec factor = at.load(norm.factors);
      at.whole().store(dweight, at.whole().load(dweight) + u * unit);
      if (rows.dx) {
        const Vec passed = rows.dresidual_out ? read<T>(rows.dresidual_out[row], at) : Vec{};
        write<T>(rows.dx[row], at, (u * factor - unit * radial) * r + passed);
      }
      if (Gated && rows.dgate)
        write<G>(rows.dgate[row], at, at.whole().load(kept_by_gate) * factor * unit);
    });
  }
}

void differentiate(const Norm& norm, const BackwardRows& rows, float* dweight, float* scratch) {
  simd::with_float_type(norm.dtype, [&]<DType T>() {
    if (!rows.gate) return differentiate_as<T, false>(norm, rows, dweight, scratch);
    simd::with_float_type(norm.gate_dtype, [&]<DType G>() {
      differentiate_as<T, true, G>(norm, rows, dweight, scratch);
    });
  });
}

void add_up(Rows parts, int64_t count, int columns, DType dtype, std::byte* sums) {
  for_columns(0, columns, [=](Columns at) {
    Vec sum{};
    for (int64_t part = 0; part < count; ++part) sum += at.whole().load(parts[part]);
    simd::with_float_type(dtype, [=]<DType T>() { at.store<T>(sums, sum); });
  });
}

constexpr BackwardStages kStages{differentiate, add_up};

}  // namespace
}  // namespace tilewright::norm

TILEWRIGHT_EXPORT_TABLE(tilewright::norm::kStages)
