// A caller of release 0.1. It is never edited: a later release that fails it has broken users.
#include <tilewright/context.h>
#include <tilewright/error.h>
#include <tilewright/hstu.h>
#include <tilewright/isa.h>
#include <tilewright/sampled_softmax.h>
#include <tilewright/tensor.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <span>
#include <string_view>

namespace {

namespace tw = tilewright;

bool near(std::span<const float> got, std::initializer_list<double> expected) {
  return std::ranges::equal(got, expected,
                            [](double a, double b) { return std::abs(a - b) < 1e-5; });
}

// One sequence of three tokens whose q, k and v are all 1, so that every weight is SiLU(1).
constexpr std::array<float, 3> kOnes{1, 1, 1};
constexpr std::array<std::int64_t, 2> kOffsets{0, 3};

tw::HstuInputs three_tokens() {
  const tw::ConstTensor ones = tw::view(kOnes.data(), {3, 1, 1});
  return {.q = ones, .k = ones, .v = ones, .seq_offsets = tw::view(kOffsets.data(), {2})};
}

double weight() { return 1 / (1 + std::exp(-1.0)); }

bool attention() {
  const std::int32_t targets = 2;
  tw::HstuInputs inputs = three_tokens();
  inputs.num_targets = tw::view(&targets, {1});
  std::array<float, 3> out{};
  tw::Workspace workspace;
  tw::hstu_attention(inputs, {.out = tw::view(out.data(), {3, 1, 1})},
                     {.max_seq_len = 4, .alpha = 1.0, .scheduler = tw::Scheduler::round_robin},
                     {.threads = 1, .workspace = &workspace, .max_isa = tw::Isa::portable});
  return near(out, {weight() / 4, weight() / 2, weight() / 2});
}

bool attention_backward() {
  std::array<float, 3> dq{}, dk{}, dv{};
  tw::hstu_attention_backward(
      {.forward = three_tokens(), .dout = tw::view(kOnes.data(), {3, 1, 1})},
      {.dq = tw::view(dq.data(), {3, 1, 1}),
       .dk = tw::view(dk.data(), {3, 1, 1}),
       .dv = tw::view(dv.data(), {3, 1, 1})},
      {.max_seq_len = 3, .window_size = tw::Window{.left = 1, .right = 0}, .scaling_seqlen = 1});
  const double w = weight(), slope = w * (2 - w);
  return near(dq, {slope, 2 * slope, 2 * slope}) && near(dk, {2 * slope, 2 * slope, slope}) &&
         near(dv, {2 * w, 2 * w, w});
}

bool sampled_softmax() {
  const std::array<float, 4> table{1, 0, 0, 1};
  const std::int64_t positive = 0, negative = 1;
  const tw::SampledSoftmaxInputs inputs{.h = tw::view(table.data(), {1, 2}),
                                        .table = tw::view(table.data(), {2, 2}),
                                        .positives = tw::view(&positive, {1}),
                                        .negatives = tw::view(&negative, {1, 1})};
  const tw::SampledSoftmaxOptions options{.temperature = 1.0, .normalize = false};
  std::array<float, 1> loss{};
  std::array<float, 2> dh{};
  std::array<float, 4> memory{};
  const tw::Tensor saved = tw::view(memory.data(), {1, 4});
  tw::sampled_softmax_loss(inputs, {.loss = tw::view(loss.data(), {}), .saved = saved}, options);
  tw::sampled_softmax_loss_backward({.forward = inputs, .saved = saved, .dloss = 2.0},
                                    {.dh = tw::view(dh.data(), {1, 2})}, options);
  const double miss = 1 / (1 + std::exp(1.0));
  return near(loss, {-std::log(1 - miss)}) && near(dh, {-2 * miss, 2 * miss});
}

bool errors() {
  std::array<float, 3> out{};
  try {
    tw::hstu_attention(three_tokens(), {tw::view(out.data(), {3, 1, 1})}, {.max_seq_len = 2});
  } catch (const tw::Error& error) {
    return error.kind() == tw::Error::Kind::invalid_value &&
           std::string_view(error.what()).find("max_seq_len") != std::string_view::npos;
  }
  return false;
}

bool levels() {
  return tw::is_supported(tw::active_isa()) && tw::name(tw::Isa::avx512_bf16) == "avx512-bf16";
}

int failures(const char* name, bool passed) {
  if (!passed) std::fprintf(stderr, "%s: wrong result\n", name);
  return passed ? 0 : 1;
}

}  // namespace

int main() {
  return failures("attention", attention()) + failures("attention_backward", attention_backward()) +
         failures("sampled_softmax", sampled_softmax()) + failures("errors", errors()) +
         failures("levels", levels());
}
