#include "ops/rmsnorm/case.h"

#include <cmath>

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

RmsNormInputs NormCase::inputs() const { return {x, residual, weight, gate}; }

norm::Problem NormCase::problem() const {
  return {x.array(), array_of(residual), array_of(weight), array_of(gate), options};
}

NormCase::Results NormCase::run(const Context& context) const {
  const DType dtype = x.array().dtype;
  Results out{{dtype, x.shape(), 3}, {dtype, x.shape(), 4}};
  rmsnorm(inputs(),
          {out.y.tensor(), residual ? std::optional(out.residual_out.tensor()) : std::nullopt},
          options, context);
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

}  // namespace tilewright::test
