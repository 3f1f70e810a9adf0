#include "gpu_check/benchmark.h"
#include "tilewright/rmsnorm.h"

namespace tilewright::test {
namespace {

struct NormWorkload {
  DType dtype;
  int64_t rows, width;

  std::string label() const {
    return std::string(name(dtype)) + ", " + std::to_string(rows) + " × " + std::to_string(width);
  }
  int64_t bytes(int tensors) const { return tensors * rows * width * size_of(dtype); }
};

// The HPC101 lab's five, two of language models, and one that outlasts its launch many times over.
constexpr std::array<NormWorkload, 8> kFull{{{DType::f16, 1, 4096},
                                             {DType::f16, 32, 4096},
                                             {DType::f16, 256, 1024},
                                             {DType::f16, 1997, 3037},
                                             {DType::f16, 2048, 4096},
                                             {DType::bf16, 1, 2048},
                                             {DType::bf16, 512, 7168},
                                             {DType::bf16, 32768, 4096}}};
constexpr std::array<NormWorkload, 2> kTiny{{{DType::f16, 9, 37}, {DType::bf16, 3, 1024}}};
TEST_F(Benchmark, AddRmsNorm) {
  using List = std::span<const NormWorkload>;
  for (const NormWorkload& w : emulated() ? List(kTiny) : List(kFull)) {
    const Dims shape{w.rows, w.width};
    const Tensor x = uniform(w.dtype, shape, -1, 1), residual = uniform(w.dtype, shape, -1, 1);
    const Tensor weight = uniform(w.dtype, {w.width}, 0.01, 2);
    const Tensor y = empty(w.dtype, shape), sum = empty(w.dtype, shape);
    const Tensor dx = empty(w.dtype, shape), dweight = empty(w.dtype, {w.width});
    const Tensor dy = normal(w.dtype, shape);
    const auto forward = [&] { rmsnorm({x, residual, weight}, {y, sum}, {}, context()); };
    const auto backward = [&] {
      rmsnorm_backward({{x, residual, weight}, dy}, {dx, dweight}, {}, context());
    };
    forward();
    backward();

    // All rows and dweight, against the CPU's kernels: the reference would take minutes.
    const Buffer xs = download(x), residuals = download(residual), weights = download(weight);
    Buffer ys(w.dtype, shape), sums(w.dtype, shape), dxs(w.dtype, shape);
    Buffer dweights(w.dtype, {w.width});
    rmsnorm({xs, residuals, weights}, {ys.tensor(), sums.tensor()}, {});
    rmsnorm_backward({{xs, residuals, weights}, download(dy)}, {dxs.tensor(), dweights.tensor()},
                     {});
    EXPECT_TRUE(is_close(download(y), ys.values(), tolerance(w.dtype)));
    EXPECT_TRUE(download(sum) == sums);
    EXPECT_TRUE(is_close(download(dx), dxs.values(), tolerance(w.dtype)));
    EXPECT_TRUE(is_close(download(dweight), dweights.values(), tolerance(w.dtype)));

    const int64_t bytes = w.bytes(4);  // in either pass
    const auto seconds = race(w.label(), {{"tilewright", forward, 0, static_cast<double>(bytes)},
                                          device_copy(bytes),
                                          {"backward", backward, 0, static_cast<double>(bytes)}});
    mark("add + RMSNorm over a copy's bandwidth: " + w.label(), seconds[1] / seconds[0], 0.85);
    free_tensors();
  }
}

}  // namespace
}  // namespace tilewright::test
