#include <cmath>

#include "ascend/benchmark.h"
#include "ascend/call.h"
#include "ascend/unfused_hstu.h"
#include "support/mirror.h"
#include "tilewright/hstu.h"

namespace tilewright::test {
namespace {

struct Workload {
  int sequences, heads, length, dim;
};

// The HSTU paper's heads, and those of Meta's benchmark. Unfused, the largest has 4 GiB of scores.
const std::vector<Workload> kFull{
    {32, 8, 1024, 64}, {16, 8, 4096, 64}, {64, 4, 1024, 128}, {16, 4, 4096, 128}};
const std::vector<Workload> kTiny{{2, 2, 144, 16}};
constexpr double kTargetSpeedup = 4;
constexpr int kCalls = 3;  // each takes milliseconds

struct Results {
  explicit Results(const Dims& shape) : out(DType::bf16, shape), dq(out), dk(out), dv(out) {}
  Buffer out, dq, dk, dv;
};

void expect_close(const Buffer& got, const Buffer& on_cpu) {
  EXPECT_TRUE(is_close(got, on_cpu.values(), tolerance(DType::bf16)));
}

TEST_F(NpuBenchmark, Hstu) {
  std::mt19937 random(1);
  for (const Workload& workload : is_card() ? kFull : kTiny) {
    const auto [sequences, heads, length, dim] = workload;
    const Dims shape{int64_t{sequences} * length, heads, dim};
    const auto draw = [&] { return Buffer::normal(random, DType::bf16, shape); };
    const Buffer q = draw(), k = draw(), v = draw(), dout = draw(),
                 mask = scaled_causal_mask(length);
    std::vector<int64_t> starts;
    for (int64_t b = 0; b <= sequences; ++b) starts.push_back(b * length);
    const Buffer offsets = Buffer::integers(starts);
    const HstuOptions options{.max_seq_len = length, .alpha = 1 / std::sqrt(dim)};
    Results cpu(shape), got(shape);
    hstu_attention({q, k, v, offsets}, {cpu.out.tensor()}, options);
    hstu_attention_backward({{q, k, v, offsets}, dout},
                            {cpu.dq.tensor(), cpu.dk.tensor(), cpu.dv.tensor()}, options);

    Mirror on_npu;
    Buffer unfused_out(DType::bf16, shape);
    const HstuBackwardInputs in{{on_npu(q), on_npu(k), on_npu(v), on_npu(offsets)}, on_npu(dout)};
    const Tensor out = on_npu(got.out.tensor());
    const HstuGradients gradients{on_npu(got.dq.tensor()), on_npu(got.dk.tensor()),
                                  on_npu(got.dv.tensor())};
    const auto scores = allocate_on_device(size_t{2} * sequences * heads * length * length);
    const UnfusedHstu call{in.forward.q.data,
                           in.forward.k.data,
                           in.forward.v.data,
                           on_npu(mask).data,
                           scores.get(),
                           on_npu(unfused_out.tensor()).data,
                           sequences,
                           heads,
                           length,
                           dim,
                           static_cast<float>(options.alpha)};
    const ascend::Launch groups{static_cast<uint32_t>(ascend::runtime().current_device().groups),
                                npu_context().stream};
    const auto forward = [&] { hstu_attention(in.forward, {out}, options, npu_context()); };
    const auto backward = [&] { hstu_attention_backward(in, gradients, options, npu_context()); };
    const auto unfused = [&] { unfused_hstu(groups, call); };
    forward();
    backward();
    unfused();
    on_npu.fetch();
    expect_close(got.out, cpu.out);
    expect_close(got.dq, cpu.dq);
    expect_close(got.dk, cpu.dk);
    expect_close(got.dv, cpu.dv);
    expect_close(unfused_out, cpu.out);

    const std::string label = "bfloat16, causal, " + std::to_string(sequences) + " × " +
                              std::to_string(length) + " tokens, " + std::to_string(heads) +
                              " heads of " + std::to_string(dim);
    const double product = 1.0 * sequences * heads * length * (length + 1) * dim;  // its flops
    const auto seconds =
        race(label + ", forward",
             {{"tilewright", forward, 2 * product}, {"unfused", unfused, 2 * product}}, kCalls);
    race(label + ", backward", {{"tilewright", backward, 5 * product}}, kCalls);
    report().mark("HSTU forward over the unfused form, " + label, seconds[1] / seconds[0],
                  kTargetSpeedup);
  }
  report().note(
      "Our times include the host's planning, allocation and waits. The unfused form has none.");
}

}  // namespace
}  // namespace tilewright::test
