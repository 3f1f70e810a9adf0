// The solver's part of quantising one layer, with the command's defaults. As in the command, the
// time of rounding includes the weights' way to the device and the codes' way back.
#include "gpu_check/benchmark.h"
#include "llm/gptq_case.h"

namespace tilewright::test {
namespace {

using namespace gptq;

// Linears that share their input.
struct Weights {
  const char* name;
  int outputs, inputs;
};

// A sliding layer of Gemma 4 12B.
constexpr std::array<Weights, 4> kFullWeights{
    {{"q, k, v", 8192, 3840}, {"o", 3840, 4096}, {"gate, up", 30720, 3840}, {"down", 3840, 15360}}};
constexpr std::array<Weights, 1> kTinyWeights{{{"tiny", 6, 128}}};
constexpr Method kDefaults{128, true, true, true, 0.01, DType::bf16};

TEST_F(Benchmark, GptqLayer) {
  using List = std::span<const Weights>;
  const int tokens = emulated() ? 64 : 4096;
  for (const Weights& w : emulated() ? List(kTinyWeights) : List(kFullWeights)) {
    const Tensor x = normal(DType::f32, {tokens, w.inputs});
    const Tensor drawn = normal(DType::bf16, {w.outputs, w.inputs}, 0.02);
    const Buffer weights = download(drawn);
    Codes codes(weights.shape(), kDefaults);
    Hessian hessian(w.inputs, kOnGpu.device, context());
    std::optional<Factor> factor;
    const auto add = [&] {
      hessian.add({static_cast<float*>(x.data), w.inputs}, tokens, context());
    };
    const auto factorize = [&] {
      factor.emplace(hessian,
                     FactorOptions{kDefaults.group_size, kDefaults.act_order, kDefaults.damping},
                     context());
    };
    const auto round = [&] {
      round_weights(weights, codes.outputs(),
                    {kDefaults.group_size, kDefaults.clips, &factor.value(), kOnGpu.device},
                    context());
    };
    add();
    factorize();
    round();

    // With about as many tokens as inputs or fewer, GPTQ at least halves the error on those tokens.
    // The limit leaves room for the noise of a sample: the last rows, on the last tokens.
    const int rows = std::min(w.outputs, 32), count = std::min(tokens, 256);
    const Layer sample(download(drawn, w.outputs - rows, rows), download(x, tokens - count, count));
    EXPECT_LT(sample.error(codes.values(w.outputs - rows)),
              0.7 * sample.error(sample.nearest(kDefaults, {})));

    const double square = 1.0 * w.inputs * w.inputs;
    race(std::string(w.name) + ": " + std::to_string(w.outputs) + " × " + std::to_string(w.inputs),
         {{"Hessian of " + std::to_string(tokens) + " tokens", add, square * tokens},
          {"factor", factorize, square * w.inputs / 3},
          {"rounding", round, square * w.outputs}});
    free_tensors();
  }
}

}  // namespace
}  // namespace tilewright::test
