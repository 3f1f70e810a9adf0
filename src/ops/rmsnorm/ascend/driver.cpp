#include "ops/rmsnorm/ascend/driver.h"

#include <limits>

#include "ascend/call.h"
#include "ops/rmsnorm/runs.h"

namespace tilewright::norm::npu {
namespace {

constexpr int kElementBytes = 2;

Element element_of(const std::optional<Array>& array) {
  if (!array) return Element::absent;
  if (array->dtype == DType::f32) return Element::f32;
  return array->dtype == DType::f16 ? Element::f16 : Element::bf16;
}

// A copy of several rows skips an unsigned 32-bit count of bytes after each.
template <class Byte>
bool suits_one_copy(const BasicRows<Byte>& rows, int64_t width) {
  const int64_t gap = rows.stride - width * kElementBytes;
  return !rows || (gap >= 0 && gap <= std::numeric_limits<uint32_t>::max());
}

}  // namespace

void run_forward(const Checker& check, const Problem& problem, const Outputs& out,
                 const Context& context, const Techniques& techniques) {
  if (problem.x.dtype == DType::f32) {
    check.fail(Error::Kind::unsupported, "x must be float16 or bfloat16 on Ascend, got float32");
  }
  if (problem.gate) {
    check.fail(Error::Kind::unsupported, "gate must be absent on Ascend, got a tensor");
  }
  const ascend::Call call(check, context);
  const int width = problem.width();
  const Runs runs(problem.x, problem.residual, out.y, out.residual_out);
  runs.for_each(0, runs.rows(), [&](const Run& run) {
    const Rows x = run.of(problem.x), residual = run.of(problem.residual);
    const MutableRows y = run.of(out.y), sum = run.of(out.residual_out);
    Techniques usable = techniques;
    usable.several_rows &= suits_one_copy(x, width) && suits_one_copy(residual, width) &&
                           suits_one_copy(y, width) && suits_one_copy(sum, width);
    const auto [cores, tiling] = plan(run.count, width, call.facts().vector_cores, usable);
    const Arguments arguments{.rows = run.count,
                              .x_stride = x.stride / kElementBytes,
                              .residual_stride = residual.stride / kElementBytes,
                              .y_stride = y.stride / kElementBytes,
                              .sum_stride = sum.stride / kElementBytes,
                              .width = width,
                              .eps = static_cast<float>(problem.options.eps),
                              .weight_offset = static_cast<float>(problem.options.weight_offset),
                              .element = element_of(problem.x),
                              .weight = element_of(problem.weight),
                              .has_residual = problem.residual.has_value(),
                              .llama = problem.options.rounding == RmsNormRounding::llama,
                              .tiling = tiling};
    const void* weight = problem.weight ? problem.weight->data : nullptr;
    call.launch(TILEWRIGHT_FROM_ASCEND(tilewright_ascend_rmsnorm), cores,
                Operands{x.data, residual.data, weight, y.data, sum.data}, arguments);
  });
}

}  // namespace tilewright::norm::npu
