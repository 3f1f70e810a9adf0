// Gated DeltaNet on the eight prefill cases of ZJU's HPC101 course and on Qwen3.5's shapes.
#include "gpu_check/benchmark.h"
#include "ops/gdn/conv_case.h"
#include "ops/gdn/rule_case.h"

namespace tilewright::test {
namespace {

constexpr int64_t kRuleDim = 128;

struct RuleWorkload {
  std::string name;
  int64_t batch, tokens, key_heads, heads;
  bool has_state;
  double fla_milliseconds = 0;  // on an H200, from the table that FlashQLA publishes
};

std::vector<RuleWorkload> workloads(bool tiny) {
  if (tiny) return {{"prefill", 2, 65, 1, 2, true, 1}, {"decode", 2, 1, 1, 2, true}};
  return {{"short_tail_state", 1, 1025, 2, 8, true},
          {"chain_equal", 1, 8192, 4, 4, false},
          {"parallel_equal", 1, 2048, 16, 16, false},
          {"parallel_gva", 1, 2048, 4, 16, false, 0.098},
          {"long_low_gva", 1, 32768, 2, 8, false, 0.902},
          {"batch_split_gva", 4, 8192, 2, 8, false, 0.467},
          {"wide_gva_state", 1, 8192, 16, 64, true, 0.814},
          {"deep_gva_state", 1, 16384, 8, 32, true, 0.914},
          {"qwen35_2k", 1, 2048, 16, 32, true, 0.132},
          {"qwen35_8k", 1, 8192, 16, 32, true, 0.472},
          {"qwen35_decode", 1, 1, 16, 32, true},
          {"qwen35_decode_64", 64, 1, 16, 32, true}};
}

// The last `count` indices of an axis.
Buffer last_of(const Buffer& whole, int axis, int64_t count) {
  const int64_t size = whole.shape()[axis], inner = whole.array().strides[axis];
  std::vector<int64_t> shape(whole.shape().begin(), whole.shape().end());
  shape[axis] = count;
  Buffer part(whole.array().dtype, Dims(shape));
  const int64_t run = count * inner;
  for (int64_t i = 0; i < part.size(); ++i)
    part.set(i, whole[(i / run + 1) * size * inner - run + i % run]);
  return part;
}

TEST_F(Benchmark, GatedDeltaRule) {
  for (const RuleWorkload& w : workloads(emulated())) {
    const Dims keys{w.batch, w.tokens, w.key_heads, kRuleDim},
        values{w.batch, w.tokens, w.heads, kRuleDim};
    const Dims gates{w.batch, w.tokens, w.heads}, states{w.batch, w.heads, kRuleDim, kRuleDim};
    const double unit = 1 / std::sqrt(kRuleDim);  // rows of about unit length
    DeltaRuleInputs in{normal(DType::bf16, keys, unit), normal(DType::bf16, keys, unit),
                       normal(DType::bf16, values), uniform(DType::f32, gates, -0.1, 0),
                       uniform(DType::f32, gates, 0, 1)};
    if (w.has_state) in.initial_state = normal(DType::f32, states);
    const DeltaRuleOutputs out{empty(DType::bf16, values), empty(DType::f32, states)};
    const auto ours = [&] { gated_delta_rule(in, out, {}, context()); };
    ours();
    expect_the_same_again(ours, {out.o, *out.final_state});

    // The reference takes the last sequence's last head.
    const auto sample = [&](const ConstTensor& tensor, int head_axis) {
      return last_of(download(tensor, w.batch - 1, 1), head_axis, 1);
    };
    RuleCase head;
    head.tensors = {{"q", sample(in.q, 2)},
                    {"k", sample(in.k, 2)},
                    {"v", sample(in.v, 2)},
                    {"g", sample(*in.g, 2)},
                    {"beta", sample(*in.beta, 2)}};
    if (w.has_state) head.tensors["initial_state"] = sample(*in.initial_state, 1);
    const RuleResults expected = head.expected();
    EXPECT_TRUE(is_close({sample(out.o, 2), sample(*out.final_state, 1), expected.last_states},
                         expected, rule_limit(DType::bf16)))
        << w.name;

    // The recurrence's three products, and each tensor once.
    const int64_t tokens = w.batch * w.tokens;
    const double operations = 6.0 * tokens * w.heads * kRuleDim * kRuleDim;
    const int64_t bytes = tokens * (4 * kRuleDim * (w.key_heads + w.heads) + 8 * w.heads) +
                          (w.has_state ? 2 : 1) * w.batch * w.heads * kRuleDim * kRuleDim * 4;
    const auto seconds = race(
        w.name, {{"tilewright", ours, operations, static_cast<double>(bytes)}, device_copy(bytes)});
    if (w.fla_milliseconds > 0) {
      mark("Delta rule, " + w.name + ": FLA's published time on an H200 over ours",
           w.fla_milliseconds * 1e-3 / seconds[0], 1);
    }
    free_tensors();
  }
}

TEST_F(Benchmark, CausalConvolution) {
  const int64_t channels = emulated() ? 256 : 8192, prefill = emulated() ? 70 : 2048;
  constexpr int64_t kWidth = 4, kSampled = 8;
  for (const int64_t tokens : {prefill, int64_t{1}}) {
    // As a linear layer leaves them.
    const auto by_channel = [&](Tensor rows) {
      rows.shape = {1, channels, tokens};
      rows.strides = {tokens * channels, 1, channels};
      return rows;
    };
    const Tensor x = normal(DType::bf16, {tokens, channels}), y = empty(DType::bf16, x.shape);
    const Tensor weight = normal(DType::bf16, {channels, kWidth}, 0.5);
    const Tensor before = normal(DType::bf16, {1, channels, kWidth - 1});
    const Tensor after = empty(DType::bf16, before.shape);
    const auto ours = [&] {
      causal_conv1d({by_channel(x), weight, {}, before}, {by_channel(y), after}, {.silu = true},
                    context());
    };
    ours();

    // The reference takes the last channels.
    const auto sample = [&](const Tensor& rows) {
      const Buffer part = last_of(download(rows), 1, kSampled);
      Buffer transposed(DType::bf16, {1, kSampled, tokens});
      for (int64_t i = 0; i < part.size(); ++i)
        transposed.set(i % kSampled * tokens + i / kSampled, part[i]);
      return transposed;
    };
    ConvCase call;
    call.states = {DType::bf16, {1, kSampled, kWidth - 1}};
    call.tensors = {{"x", sample(x)},
                    {"weight", last_of(download(weight), 0, kSampled)},
                    {"initial_states", last_of(download(before), 1, kSampled)}};
    const auto [expected, states] = call.expected();
    EXPECT_TRUE(is_close(sample(y), expected.values(), tolerance(DType::bf16)));
    EXPECT_TRUE(last_of(download(after), 1, kSampled) == states);

    const int64_t bytes = 2 * channels * (2 * tokens + kWidth + 2 * (kWidth - 1));
    race("bf16, T = " + std::to_string(tokens),
         {{"tilewright", ours, 0, static_cast<double>(bytes)}, device_copy(bytes)});
    free_tensors();
  }
}

}  // namespace
}  // namespace tilewright::test
