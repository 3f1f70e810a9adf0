// HSTU attention in bf16, causal, with 4 heads. Rates count only the scores that the mask shows.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "gpu_check/cublas.h"
#include "gpu_check/hstu_unfused.h"
#include "tilewright/hstu.h"

namespace tilewright::test {
namespace {

constexpr DType kType = DType::bf16;
constexpr int64_t kHeads = 4;

// NVIDIA's published TFLOP/s for its own kernel on an H100, with 32 sequences of 4096.
struct Published {
  int64_t dim;
  double forward, backward;
};
constexpr std::array<Published, 2> kH100{{{64, 416, 383}, {128, 528, 440}}};
constexpr int64_t kPublishedBatch = 32, kMarkedLength = 4096;

struct Attention {
  Tensor q, k, v, dout, offsets, out, dq, dk, dv;
  HstuOptions options;

  void forward(const Context& context) const {
    hstu_attention({q, k, v, offsets}, {out}, options, context);
  }
  void backward(const Context& context) const {
    hstu_attention_backward({{q, k, v, offsets}, dout}, {dq, dk, dv}, options, context);
  }
};

// Of one product.
double flops(const std::vector<int64_t>& lengths, int64_t dim) {
  int64_t pairs = 0;
  for (const int64_t length : lengths) pairs += length * (length + 1) / 2;
  return static_cast<double>(2 * kHeads * pairs * dim);
}

class HstuBenchmark : public Benchmark {
 protected:
  // Runs both passes, and compares the last sequence with the CPU's.
  Attention checked(const std::vector<int64_t>& lengths, int64_t dim, Scheduler scheduler) {
    std::vector<int64_t> offsets(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
    Attention call{};
    call.offsets = upload(Buffer::integers(offsets));
    call.options = {.max_seq_len = std::ranges::max(lengths),
                    .alpha = 1 / std::sqrt(dim),
                    .scheduler = scheduler};
    constexpr std::array kInputs{&Attention::q, &Attention::k, &Attention::v, &Attention::dout};
    constexpr std::array kResults{&Attention::out, &Attention::dq, &Attention::dk, &Attention::dv};
    for (const auto input : kInputs) call.*input = normal(kType, {offsets.back(), kHeads, dim});
    for (const auto result : kResults) call.*result = empty(kType, {offsets.back(), kHeads, dim});
    const auto both = [&] {
      call.forward(context());
      call.backward(context());
    };
    both();
    expect_the_same_again(both, {call.out, call.dk, call.dv});

    const int64_t length = lengths.back();
    const auto last = [&](const Tensor& t) { return download(t, offsets.back() - length, length); };
    Attention on_cpu = call;
    std::vector<Buffer> memory{Buffer::integers(std::array<int64_t, 2>{0, length})};
    on_cpu.offsets = memory.back().tensor();
    for (const auto input : kInputs)
      on_cpu.*input = memory.emplace_back(last(call.*input)).tensor();
    for (const auto result : kResults) {
      on_cpu.*result = memory.emplace_back(kType, Dims{length, kHeads, dim}).tensor();
    }
    on_cpu.forward({});
    on_cpu.backward({});
    const auto expected = std::span(memory).last(kResults.size());
    for (size_t i = 0; i < kResults.size(); ++i) {
      EXPECT_TRUE(is_close(last(call.*kResults[i]), expected[i].values(), tolerance(kType)));
    }
    return call;
  }

  std::vector<Runner> passes(const Attention& call, double product) const {
    return {{"forward", [call, this] { call.forward(context()); }, 2 * product},
            {"backward", [call, this] { call.backward(context()); }, 5 * product}};
  }

  // The forward pass through a matrix of scores. It is spared the copies into that layout.
  std::optional<Runner> padded(int64_t batch, int64_t n, int64_t dim, double operations) {
    const Dims rows{batch * kHeads, n, dim};
    const Tensor q = normal(kType, rows), k = normal(kType, rows), v = normal(kType, rows);
    const Tensor scores = normal(kType, {rows[0], n, n}), out = empty(kType, rows);
    const auto alpha = static_cast<float>(1 / std::sqrt(dim));

    std::vector<double> expected = download(scores, 0, 1).values();
    for (int64_t i = 0; i < n * n; ++i) {
      const double z = alpha * expected[i];
      expected[i] = i % n <= i / n ? z / (1 + std::exp(-z)) / static_cast<double>(n) : 0;
    }
    weigh_scores(scores, alpha, stream());
    EXPECT_TRUE(is_close(download(scores, 0, 1), expected, tolerance(kType)));

    const auto first = cublas_gemm(stream(), q, k, scores, Transposed::b);
    const auto second = first ? cublas_gemm(stream(), scores, v, out) : std::nullopt;
    if (!second) return std::nullopt;
    const auto run = [=, this] {
      first->run();
      weigh_scores(scores, alpha, stream());
      second->run();
    };
    return Runner{"padded forward", run, operations};
  }
};

TEST_F(HstuBenchmark, HstuEqualLengths) {
  using Lengths = std::vector<int64_t>;
  const int64_t batch = emulated() ? 1 : kPublishedBatch, marked = emulated() ? 16 : kMarkedLength;
  for (const Published& theirs : kH100) {
    for (const int64_t length : emulated() ? Lengths{marked} : Lengths{256, 1024, marked, 16384}) {
      const Lengths lengths(batch, length);
      const double product = flops(lengths, theirs.dim);
      const std::string label =
          "D = " + std::to_string(theirs.dim) + ", L = " + std::to_string(length);
      auto runners = passes(checked(lengths, theirs.dim, Scheduler::dynamic), product);
      if (length <= marked) {  // the longest one's scores would take 64 GiB
        if (const auto peer = padded(batch, length, theirs.dim, 2 * product))
          runners.push_back(*peer);
      }
      const auto seconds = race(label, runners);
      free_tensors();
      if (length != marked) continue;
      if (seconds.size() > 2) {
        mark("HSTU forward over the padded baseline: " + label, seconds[2] / seconds[0], 4);
      }
      mark("HSTU forward over NVIDIA's figure on an H100: " + label,
           2e-12 * product / seconds[0] / theirs.forward, 0.6);
      mark("HSTU backward over NVIDIA's figure on an H100: " + label,
           5e-12 * product / seconds[1] / theirs.backward, 0.6);
    }
  }
}

TEST_F(HstuBenchmark, HstuSchedulersOnALongTail) {
  constexpr int64_t kDim = 64;
  std::vector<int64_t> lengths(emulated() ? 1 : 64);
  for (int64_t b = 0; b < std::ssize(lengths); ++b) {
    lengths[b] = (emulated() ? 16 : 8192) / (1 + 7 * b % 64);
  }
  for (const auto& [name, scheduler] : {std::pair{"per_head", Scheduler::per_head},
                                        {"even_split", Scheduler::even_split},
                                        {"round_robin", Scheduler::round_robin},
                                        {"dynamic", Scheduler::dynamic}}) {
    race(name, passes(checked(lengths, kDim, scheduler), flops(lengths, kDim)));
    free_tensors();
  }
}

}  // namespace
}  // namespace tilewright::test
