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

// The arguments are copies, which the stores cannot alias.
template <DType T, bool Gated, DType G = T>
[[gnu::flatten]] void differentiate_as(const Norm norm, const BackwardRows rows, float* dweight,
                                       float* scratch) {
  const int width = norm.width;
  const Stream<T, const std::byte> x(rows.x, width), residual(rows.residual, width),
      dy(rows.dy, width), dresidual_out(rows.dresidual_out, width);
  const Stream<G, const std::byte> gate(rows.gate, width);
  const Stream<T, std::byte> dx(rows.dx, width);
  const Stream<G, std::byte> dgate(rows.dgate, width);
  float* kept_sum = scratch;
  float* kept_u = kept_sum + padded(width);
  float* kept_by_gate = kept_u + padded(width);  // dy silu'(gate)

  for (int64_t row = 0; row < rows.count; ++row) {
    DotProduct squares, along;
    for_columns(width, [&](Columns at) {
      Vec sum = x.read(row, at), u = dy.read(row, at);
      if constexpr (Gated) {
        const Vec z = gate.read(row, at), sigmoid = sigmoid_of(z);
        at.whole().store(kept_by_gate, u * sigmoid * (1.0F + z * (1.0F - sigmoid)));
        u *= z * sigmoid;
      } else if (rows.residual) {
        sum += residual.read(row, at);
      }
      at.whole().store(kept_sum, sum);
      at.whole().store(kept_u, u);
      squares.add(sum, sum);
      along.add(u * at.load(norm.factors), sum);
    });

    const float share = 1.0F / static_cast<float>(width);
    const float r = 1.0F / __builtin_sqrtf(simd::sum_of_lanes(squares.lanes()) * share + norm.eps);
    const float radial = simd::sum_of_lanes(along.lanes()) * share * r;
    for_columns(width, [&](Columns at) {
      const Vec unit = at.whole().load(kept_sum) * r, u = at.whole().load(kept_u);
      const Vec factor = at.load(norm.factors);
      at.whole().store(dweight, at.whole().load(dweight) + u * unit);
      if (rows.dx) {
        const Vec passed = rows.dresidual_out ? dresidual_out.read(row, at) : Vec{};
        dx.write(row, at, (u * factor - unit * radial) * r + passed);
      }
      if (Gated && rows.dgate) dgate.write(row, at, at.whole().load(kept_by_gate) * factor * unit);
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
