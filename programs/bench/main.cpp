// The workloads of tilewright-bench. Those with a name are the ones of `tilewright bench`. None has
// much over 4 G operations, because the check may have to run them without any vector unit. The
// quick shapes are odd, so that they have tails at every vector width.
#include <cmath>
#include <iostream>

#include "bench/bench.h"
#include "core/dtype.h"
#include "matrix/dense.h"
#include "ops/int4_linear/linear.h"
#include "tilewright/emulated_gemm.h"
#include "tilewright/gated_delta_rule.h"
#include "tilewright/hstu.h"
#include "tilewright/moe.h"
#include "tilewright/rmsnorm.h"

namespace tilewright::bench {
namespace {

using enum DType;

// Levels differ in the order of sums, in fused multiply-adds, and in where they round to 16 bits.
// An f16 result may be one unit in the last place away, and a bf16 one two.
constexpr double tolerance_of(DType dtype) {
  return dtype == f64 ? 1e-13 : dtype == f32 ? 2e-5 : dtype == f16 ? 1e-3 : 1.5e-2;
}
// A last bit may move an activation by a whole step of int8, but only a few of those in a sum.
constexpr double kInt8Tolerance = 5e-3;

template <class T>
Job matmul(Setup& s) {
  constexpr DType kType = dtype_of<T>();
  const int64_t n = s.quick ? 67 : 1024;
  const auto square = [n](const Tensor& tensor) {
    return matrix::Strided<T>{static_cast<T*>(tensor.data), n, n, n, 1};
  };
  const auto a = square(s.uniform(kType, {n, n})), b = square(s.uniform(kType, {n, n}));
  const auto c = square(s.output(kType, {n, n}));
  return {.description = text(n, "³, ", name(kType)),
          .run = [=, &s] { matrix::gemm(T{1}, a, b, T{0}, c, s.context); },
          .tolerance = tolerance_of(kType),
          .work = 2.0 * n * n * n,
          .limit = {.peak = kType}};
}

Job emulated(Setup& s) {
  constexpr int kModuli = 15;  // about as accurate as FP64
  const int64_t n = s.quick ? 37 : 512;
  const Tensor a = s.uniform(f64, {n, n}), b = s.uniform(f64, {n, n}), c = s.output(f64, {n, n});
  return {.description = text(n, "³, float64 from ", kModuli, " int8 products"),
          .run = [=, &s] { emulated_gemm({a, b}, {c}, {.terms = kModuli}, s.context); },
          .tolerance = 0,
          .work = 2.0 * n * n * n,
          .limit = {.peak = i8},
          .products = kModuli};
}

Job hstu(Setup& s, DType dtype) {
  constexpr int64_t kBatch = 16;
  const int64_t longest = s.quick ? 83 : 2048, heads = s.quick ? 1 : 4, dim = s.quick ? 25 : 64;
  std::array<int64_t, kBatch + 1> offsets{};
  std::array<int64_t, kBatch> targets{};
  int64_t pairs = 0;  // a query sees itself, and what came before it apart from targets
  for (int64_t b = 0; b < kBatch; ++b) {
    const int64_t length = longest / (1 + 7 * b % 16);
    offsets[b + 1] = offsets[b] + length;
    targets[b] = lesser(1 + 7 * b % 20, length / 2);
    const int64_t history = length - targets[b];
    pairs += history * (history + 1) / 2 + targets[b] * (history + 1);
  }
  const Dims shape{offsets.back(), heads, dim};
  const Tensor q = s.uniform(dtype, shape), k = s.uniform(dtype, shape);
  const Tensor v = s.uniform(dtype, shape), out = s.output(dtype, shape);
  const HstuOptions options{.max_seq_len = longest, .alpha = 1 / std::sqrt(dim)};
  const auto run = [=, &s] {
    hstu_attention({q, k, v, view(offsets.data(), {kBatch + 1}), view(targets.data(), {kBatch})},
                   {out}, options, s.context);
  };
  return {.description = text(s.quick ? "tiny" : "long-tail", " forward, ", name(dtype)),
          .run = run,
          .tolerance = tolerance_of(dtype),
          .work = 4.0 * heads * pairs * dim,
          .limit = {.peak = dtype}};
}

// One token is bound by reading its experts. Each call has another, so that those change.
Job moe(Setup& s, bool decode) {
  constexpr int64_t kExperts = 16, kTop = 4;
  const int64_t dim = s.quick ? 75 : decode ? 1024 : 256, hidden = dim / 2;
  const int64_t tokens = decode ? 1 : s.quick ? 21 : 128;
  const int calls = decode ? 16 : 1;
  const auto codes = [&](const Dims& shape) { return s.uniform(i8, shape, -127, 127); };
  const auto scales = [&](int64_t count) { return s.uniform(f32, {count}, 0.002, 0.008); };
  const MoE layer({.w_router = s.uniform(f32, {kExperts, dim}, -0.1, 0.1),
                   .w_gate = codes({kExperts, hidden, dim}),
                   .w_up = codes({kExperts, hidden, dim}),
                   .w_down = codes({kExperts, dim, hidden}),
                   .bias = s.uniform(f32, {kExperts}, -0.1, 0.1),
                   .s_gate = scales(kExperts),
                   .s_up = scales(kExperts),
                   .s_down = scales(kExperts),
                   .sh_gate = codes({hidden, dim}),
                   .sh_up = codes({hidden, dim}),
                   .sh_down = codes({dim, hidden}),
                   .sh_s_gate = scales(1),
                   .sh_s_up = scales(1),
                   .sh_s_down = scales(1)},
                  {.top_k = kTop, .scoring = Scoring::sigmoid, .residual = true}, s.context);
  std::vector<std::pair<Tensor, Tensor>> batches(calls);
  for (auto& batch : batches) batch = {s.uniform(f32, {tokens, dim}), s.output(f32, {tokens, dim})};
  const auto run = [=, &s] {
    for (const auto& [x, y] : batches) layer.forward(x, y, s.context);
  };
  const double weights = 3.0 * (kTop + 1) * dim * hidden;  // that a token meets
  return {.description = text(s.quick  ? "tiny"
                              : decode ? "S2"
                                       : "S3",
                              ", int8, batch of ", tokens),
          .run = run,
          .calls = calls,
          .tolerance = kInt8Tolerance,
          .work = decode ? weights : 2 * weights * tokens,
          .limit = {.peak = i8, .bytes = decode ? layer.packed_bytes() : 0}};
}

// One row is bound by reading the weights. It passes through 69 MB of layers, beyond a board's
// caches.
Job int4_linear(Setup& s, bool decode) {
  constexpr int64_t kGroup = 128;
  const int64_t n = s.quick ? 75 : 4096, k = s.quick ? 3 * kGroup : 4096;
  const int rows = decode ? 1 : s.quick ? 21 : 128, calls = decode ? 8 : 1;
  const linear::Weights weights{.matrix = s.uniform(i32, {n, k / 8}, INT32_MIN, INT32_MAX),
                                .inputs = k,
                                .scales = s.uniform(f16, {n, k / kGroup}, 0.001, 0.003),
                                .group_size = kGroup};
  std::vector<linear::Linear> layers;
  layers.reserve(calls);
  for (int i = 0; i < calls; ++i) layers.emplace_back(weights, Precision::a8, s.context);
  const matrix::BlockC x{static_cast<float*>(s.uniform(f32, {rows, k}).data), k};
  const matrix::BlockC y{static_cast<float*>(s.output(f32, {rows, n}).data), n};
  const auto run = [=, &s] {
    for (const linear::Linear& layer : layers) layer.forward(x, rows, y, s.context);
  };
  const size_t bytes = layers[0].packed_bytes();
  return {.description = text(rows, " x ", n, " x ", k, ", int4, a8"),
          .run = run,
          .calls = calls,
          .tolerance = kInt8Tolerance,
          .work = decode ? static_cast<double>(bytes) : 2.0 * rows * n * k,
          .limit = {.peak = i8, .bytes = decode ? calls * bytes : 0}};
}

// The work is that of the recurrence in f32, whichever form the level takes.
Job delta_rule(Setup& s) {
  constexpr int64_t kKeyHeads = 2;
  const int64_t tokens = s.quick ? 67 : 1025, heads = s.quick ? 2 : 8, dim = s.quick ? 37 : 128;
  const DeltaRuleInputs inputs{.q = s.uniform(bf16, {1, tokens, kKeyHeads, dim}),
                               .k = s.uniform(bf16, {1, tokens, kKeyHeads, dim}),
                               .v = s.uniform(bf16, {1, tokens, heads, dim}),
                               .g = s.uniform(f32, {1, tokens, heads}, -0.1, 0),
                               .beta = s.uniform(f32, {1, tokens, heads}, 0, 1),
                               .initial_state = s.uniform(f32, {1, heads, dim, dim})};
  const DeltaRuleOutputs outputs{s.output(bf16, inputs.v.shape),
                                 s.output(f32, inputs.initial_state->shape)};
  return {.description = text(s.quick ? "tiny" : "short_tail_state", ", bfloat16"),
          .run = [=, &s] { gated_delta_rule(inputs, outputs, {.l2norm = true}, s.context); },
          .tolerance = tolerance_of(bf16),
          .work = 6.0 * tokens * heads * dim * dim,
          .limit = {.peak = f32}};
}

// Its bytes are those that it reads and those that it writes.
Job add_rmsnorm(Setup& s) {
  const int64_t rows = s.quick ? 33 : 2048, width = s.quick ? 301 : 4096;
  const RmsNormInputs inputs{s.uniform(f16, {rows, width}), s.uniform(f16, {rows, width}),
                             s.uniform(f16, {width}, 0.01, 2)};
  const RmsNormOutputs outputs{s.output(f16, {rows, width}), s.output(f16, {rows, width})};
  const size_t bytes = 4 * rows * width * size_of(f16);
  return {.description = text("add ", rows, " x ", width, ", float16"),
          .run = [=, &s] { rmsnorm(inputs, outputs, {}, s.context); },
          .tolerance = tolerance_of(f16),
          .work = static_cast<double>(bytes),
          .limit = {.bytes = bytes}};
}

}  // namespace
}  // namespace tilewright::bench

int main(int argc, char** argv) {
  using namespace tilewright::bench;
  const std::vector<Workload> workloads{
      {"matmul", matmul<double>},
      {"matmul", matmul<float>},
      {"gemm", emulated},
      {"hstu", [](Setup& s) { return hstu(s, f32); }},
      {"hstu", [](Setup& s) { return hstu(s, bf16); }},
      {"moe", [](Setup& s) { return moe(s, /*decode=*/true); }},
      {"moe", [](Setup& s) { return moe(s, /*decode=*/false); }},
      {"linear", [](Setup& s) { return int4_linear(s, /*decode=*/true); }},
      {"linear", [](Setup& s) { return int4_linear(s, /*decode=*/false); }},
      {"gdn", delta_rule},
      {"rmsnorm", add_rmsnorm}};
  return run(workloads, {argv + 1, argv + argc}, std::cout, std::cerr);
}
