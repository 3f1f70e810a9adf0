#include "ops/hstu/ascend/operands.h"

#include <cmath>
#include <limits>

namespace tilewright::hstu::npu {
namespace {

// A copy to L1 has 16 bits for the stride, which must not be 0 even for one row. The others have 32
// for the bytes between two rows.
constexpr int64_t kMaxOperandStride = std::numeric_limits<uint16_t>::max();
constexpr int64_t kMaxWindowStride = std::numeric_limits<int32_t>::max();

void require(const Checker& check, bool holds, const auto&... parts) {
  if (!holds) check.fail(Error::Kind::unsupported, parts...);
}

template <class Byte>
int64_t row_stride(const Checker& check, std::string_view name, const BasicArray<Byte>& array,
                   int axis, int64_t least, int64_t most) {
  if (array.shape[axis] <= 1) return least;
  const int64_t stride = array.strides[axis];
  require(check, stride >= least && stride <= most, name, " must have a stride in [", least, ", ",
          most, "] between tokens on Ascend, got ", stride);
  return stride;
}

}  // namespace

Arguments describe_inputs(const Problem& problem) {
  const Checker& check = problem.check;
  require(check, problem.q.dtype != DType::f32,
          "q must be float16 or bfloat16 on Ascend, got float32");
  require(check, !problem.time, "time_bias must be absent on Ascend, got its tables");
  require(check, !problem.pages, "paged_cache must be absent on Ascend, got kv_cache");
  require(check, problem.dropout_p == 0, "dropout_p must be 0 on Ascend, got ", problem.dropout_p);
  for (const auto& [name, dim] : {std::pair("q", problem.qk_dim), {"v", problem.v_dim}}) {
    require(check, dim <= kMaxSide, name, " must have a head size of at most ", kMaxSide,
            " on Ascend, got ", dim);
  }
  Arguments arguments{};
  arguments.q = describe_operand(check, "q", problem.q);
  arguments.k = describe_operand(check, "k", problem.k);
  arguments.v = describe_operand(check, "v", problem.v);
  if (problem.rab) arguments.rab = describe_bias(check, "rab", *problem.rab);
  arguments.qk_dim = problem.qk_dim;
  arguments.v_dim = problem.v_dim;
  arguments.alpha = static_cast<float>(problem.alpha);
  arguments.bf16 = problem.q.dtype == DType::bf16;
  return arguments;
}

Strided describe_operand(const Checker& check, std::string_view name, const Array& array) {
  return {address_of(array.data), row_stride(check, name, array, 0, 1, kMaxOperandStride),
          array.strides[1], 0};
}

Strided describe_result(const Checker& check, std::string_view name, const MutableArray& array) {
  return {address_of(array.data),
          row_stride(check, name, array, 0, array.shape[2], kMaxWindowStride), array.strides[1], 0};
}

Strided describe_bias(const Checker& check, std::string_view name, const Array& array) {
  if (array.shape[0] == 0) return {};
  return {address_of(array.data),
          row_stride(check, name, array, 2, array.shape[3], kMaxWindowStride),
          array.shape[1] == 1 ? 0 : array.strides[1], array.strides[0]};
}

Problem with_sequences(Problem problem, ascend::Call& call) {
  const auto download = [&](Column& column, int64_t count) {
    if (!column) return;
    column = column_of(call.download({column.data, column.dtype, {count}, {column.stride}}));
  };
  Batch& batch = problem.batch;
  for (Column* offsets : {&batch.key_offsets, &batch.query_offsets}) {
    download(*offsets, batch.size + 1);
  }
  for (Column* counts : {&batch.used_keys, &batch.used_queries, &batch.targets, &batch.contexts}) {
    download(*counts, batch.size);
  }
  if (problem.rule.func) problem.rule.func = call.download(*problem.rule.func);
  read_batch(problem);
  return problem;
}

Scales download_scales(Problem problem, ascend::Call& call) {
  if (problem.attn_scale) problem.attn_scale = call.download(*problem.attn_scale);
  if (!problem.attn_scale || problem.attn_scale->shape.size() == 0) {
    return {static_cast<float>(problem.row_scale(0)), {}};
  }
  Scales scales{std::numeric_limits<float>::min(), std::vector<float>(problem.q.shape[0])};
  for (const Sequence& sequence : problem.sequences) {
    for (int64_t row = sequence.query_row; row < sequence.query_row + sequence.queries; ++row) {
      const float scale = scales.factors[row] = static_cast<float>(problem.row_scale(row));
      if (std::isfinite(scale)) scales.gain = std::max(scales.gain, std::fabs(scale));
    }
  }
  for (float& factor : scales.factors) factor /= scales.gain;
  return scales;
}

}  // namespace tilewright::hstu::npu
