#include "ops/rmsnorm/case.h"

#include <cmath>

#include "core/check.h"
#include "core/cpu.h"
#include "ops/rmsnorm/reference.h"

namespace tilewright::test {
namespace {

// Whether every element is within `limit`, absolutely or relatively. NaN and inf must be in place.
testing::AssertionResult all_within(const Buffer& got, const Buffer& expected, double limit) {
  for (int64_t i = 0; i < got.size(); ++i) {
    const double a = got[i], b = expected[i];
    const bool same = std::isnan(b) ? std::isnan(a) : a == b && std::signbit(a) == std::signbit(b);
    const bool near = std::isfinite(b) && std::fabs(a - b) < limit * std::max(1.0, std::fabs(b));
    if (!same && !near) {
      return testing::AssertionFailure() << "element " << i << " is " << a << ", not " << b;
    }
  }
  return testing::AssertionSuccess();
}

std::optional<Array> array_of(const std::optional<Buffer>& buffer) {
  return buffer ? std::optional(buffer->array()) : std::nullopt;
}

}  // namespace

NormCase NormCase::draw(const Dims& shape, DType dtype, bool residual, std::optional<DType> weight,
                        std::optional<DType> gate) {
  std::mt19937 random(5);
  NormCase call{Buffer::normal(random, dtype, shape, 1, 1), {}, {}, {}, {}};
  if (residual) call.residual = Buffer::normal(random, dtype, shape, 2, 2);
  if (weight) call.weight = Buffer::normal(random, *weight, {shape[shape.size() - 1]});
  if (gate) call.gate = Buffer::normal(random, *gate, shape, 3);
  return call;
}

NormCase NormCase::aligned() const {
  NormCase call = *this;
  call.gap_unit = 8;
  const auto lay_out = [](Buffer& buffer, int gap) {
    buffer = Buffer::of(buffer.array().dtype, buffer.shape(), buffer.values(), gap);
  };
  lay_out(call.x, 8);
  if (residual) lay_out(*call.residual, 16);
  if (gate) lay_out(*call.gate, 0);
  return call;
}

RmsNormInputs NormCase::inputs() const { return {x, residual, weight, gate}; }

norm::Problem NormCase::problem() const {
  return {x.array(), array_of(residual), array_of(weight), array_of(gate), options};
}

NormCase::Results NormCase::run(const NormBackend& backend, int threads) const {
  const DType dtype = x.array().dtype;
  Results out{{dtype, x.shape(), 3 * gap_unit}, {dtype, x.shape(), 4 * gap_unit}};
  backend.forward(
      inputs(),
      {out.y.tensor(), residual ? std::optional(out.residual_out.tensor()) : std::nullopt}, options,
      backend.context(threads));
  return out;
}

// One unit in the last place, and one more for each rounding on the way.
void NormCase::expect_right(const Results& got) const {
  const DType dtype = x.array().dtype;
  const int roundings = options.rounding == RmsNormRounding::fused ? 1 : gate ? 3 : 2;
  const double unit = dtype == DType::f32 ? 2e-6 : dtype == DType::f16 ? 1e-3 : 8e-3;
  const norm::Reference expected = norm::reference(problem());
  expect(got, expected.y, expected.residual_out, unit * roundings);
}

void NormCase::expect(const Results& got, std::span<const double> y,
                      std::span<const double> residual_out, double limit) const {
  const DType dtype = x.array().dtype;
  EXPECT_TRUE(all_within(got.y, Buffer::of(dtype, x.shape(), y), limit)) << "in y";
  if (!residual) return;
  EXPECT_TRUE(all_within(got.residual_out, Buffer::of(dtype, x.shape(), residual_out), 0))
      << "in residual_out";
}

NormBackwardCase::NormBackwardCase(NormCase call) : forward(std::move(call)) {
  std::mt19937 random(8);
  dy = Buffer::normal(random, forward.x.array().dtype, forward.x.shape(), 1, 5 * forward.gap_unit);
  if (forward.residual) dsum = Buffer::normal(random, dy.array().dtype, dy.shape());
  forward.options = {0.01, 1};
}

NormBackwardCase::Results NormBackwardCase::run(const NormBackend& backend, int threads,
                                                int wanted) const {
  const Results inputs{forward.x, forward.weight, forward.gate};
  Results out;
  std::array<std::optional<Tensor>, 3> views;
  for (int i = 0; i < 3; ++i) {
    if (!inputs[i] || (wanted >> i & 1) == 0) continue;
    const int gap = i * forward.gap_unit;
    views[i] = out[i].emplace(inputs[i]->array().dtype, inputs[i]->shape(), gap).tensor();
  }
  backend.backward({forward.inputs(), dy, dsum}, {views[0], views[1], views[2]}, forward.options,
                   backend.context(threads));
  return out;
}

void RmsNorm::SetUp() {
  if (const auto level = GetParam().level; level && level != isa_for(GetParam().context())) {
    GTEST_SKIP() << "this CPU lacks " << name(*level) << ", or TILEWRIGHT_ISA is below it";
  }
}

NormCase::Results RmsNorm::check(const NormCase& call) {
  SCOPED_TRACE(testing::Message() << name(call.x.array().dtype) << ' ' << call.x.shape());
  NormCase::Results got = call.run(GetParam());
  call.expect_right(got);
  return got;
}

void RmsNorm::check_backward(const NormCase& forward) {
  SCOPED_TRACE(testing::Message() << name(forward.x.array().dtype) << ' ' << forward.x.shape());
  const NormBackwardCase call(forward);
  const auto got = call.run(GetParam(), 3);
  const auto [dx, dweight, dgate] =
      norm::reference_backward(call.forward.problem(), call.dy.array(), array_of(call.dsum));
  const std::array expected{dx, dweight, dgate};
  for (int i = 0; i < 3; ++i) {
    if (!got[i]) continue;
    EXPECT_TRUE(is_close(*got[i], expected[i], tolerance(got[i]->array().dtype))) << i;
    EXPECT_TRUE(got[i] == call.run(GetParam(), 1, 1 << i)[i]) << i;
  }
}

}  // namespace tilewright::test
