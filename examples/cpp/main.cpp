// Causal HSTU attention over two sequences of different lengths.
#include <tilewright/hstu.h>

#include <cstdint>
#include <cstdio>
#include <vector>

namespace tw = tilewright;

int main() {
  constexpr std::int64_t kTokens = 5, kHeads = 2, kDim = 16;
  const std::vector<std::int64_t> offsets{0, 3, kTokens};  // the sequences lie end to end
  const std::vector<float> ones(kTokens * kHeads * kDim, 1.0F);
  std::vector<float> out(ones.size());

  // Views own nothing: the operator reads and writes the vectors where they are.
  const tw::Dims shape{kTokens, kHeads, kDim};
  const tw::ConstTensor x = tw::view(ones.data(), shape);
  try {
    tw::hstu_attention({.q = x, .k = x, .v = x, .seq_offsets = tw::view(offsets.data(), {3})},
                       {.out = tw::view(out.data(), shape)},
                       {.max_seq_len = 4, .alpha = 1.0 / kDim});
  } catch (const tw::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }

  // Every score is 1, so a token gets SiLU(1) / max_seq_len = 0.183 for each one that it sees.
  for (int token = 0; token < kTokens; ++token) {
    std::printf("token %d: %.3f\n", token, out[token * kHeads * kDim]);
  }
}
