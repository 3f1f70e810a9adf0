// What only a GPU has: its plans, cuBLAS's product, graphs and the lab's entry point. The other
// suites of this folder run on it too.
#include <cmath>
#include <numeric>

#include "gpu/blas.h"
#include "ops/emulated_gemm/case.h"
#include "ops/emulated_gemm/cuda/driver.h"
#include "support/mirror.h"
#include "tilewright/compat/hpc101.h"

namespace tilewright::emulation {
namespace {

using enum EmulationScheme;
using cuda::Overrides;
using test::gpu_context;
using test::Mirror;

// Without `info`, so that nothing waits and only what the product needs is measured.
testing::AssertionResult has_the_cpus_bits(const Case& operands, const Options& options,
                                           const Overrides& overrides = {}) {
  Buffer expected = Case::of_fractions(operands.m(), 1, operands.n()).a, c = expected;
  emulated_gemm({operands.a, operands.b}, {expected.tensor()}, options, kPlainest);
  Mirror on_gpu;
  cuda::emulated_gemm_with(overrides, {on_gpu(operands.a), on_gpu(operands.b)},
                           {on_gpu(c.tensor())}, options, gpu_context());
  on_gpu.fetch();
  if (c == expected) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "scheme " << static_cast<int>(options.scheme) << " with "
                                     << options.terms.value_or(0) << " terms";
}

// Without cuBLAS a call would quietly take our kernel, and these tests would show nothing.
class CudaGemmOnCublas : public testing::Test {
 protected:
  void SetUp() override {
    using gpu::tilewright_cuda_blas;
    std::string why_not;
    if (TILEWRIGHT_FROM_CUDA(tilewright_cuda_blas)(gpu_context().stream, why_not) == nullptr)
      GTEST_SKIP() << why_not;
  }
};

TEST_F(CudaGemmOnCublas, GivesTheSameBits) {
  const Case operands = Case::of_fractions(65, 7, 130);
  for (const Options& options : {Options{crt, 4}, {slices, 3}, {classic, 2}})
    EXPECT_TRUE(has_the_cpus_bits(operands, options, {.cublas = true}));
}

// cuBLAS takes 15 moduli, whether the device chooses fewer or more.
TEST_F(CudaGemmOnCublas, LargeAutomaticPrecisionSharesTheModuli) {
  const auto small = [](int64_t line, int64_t l) { return static_cast<double>(line - l); };
  const Case few(3, 4, 9, small, small), many = Case::log_normal(5, 6, 200, 4);
  ASSERT_LT(few.run({}, kPlainest).info.terms, 15);
  ASSERT_GT(many.run({}, kPlainest).info.terms, 15);
  for (const Case& operands : {few, many})
    EXPECT_TRUE(has_the_cpus_bits(operands, {}, {.cublas = true}));
}

// The first budget leaves panels with all of k, and the second the least of everything.
void check_panels_and_slices(bool cublas) {
  const Case operands = Case::log_normal(130, 130, 300, 1);
  for (const int64_t bytes : {400'000, 0}) {
    for (const Options& options : {Options{crt, 4, false, -0.3, 1.7},
                                   {slices, 2, false, 1, 0, Triangle::upper},
                                   {classic, 2, false, 1, 1, Triangle::lower}})
      EXPECT_TRUE(has_the_cpus_bits(operands, options, {cublas, bytes})) << bytes;
  }
}

TEST(CudaGemm, LargePanelsAndSlicesGiveTheSameBits) { check_panels_and_slices(false); }
TEST_F(CudaGemmOnCublas, LargePanelsAndSlicesGiveTheSameBits) { check_panels_and_slices(true); }

TEST_F(CudaGemmOnCublas, CanBeCaptured) {
  const Case operands = Case::of_fractions(3, 5, 40);
  const Context context = gpu_context();
  Buffer c(DType::f64, {3, 5}, 3);
  Mirror on_gpu;
  const EmulatedGemmInputs inputs{on_gpu(operands.a), on_gpu(operands.b)};
  const Tensor out = on_gpu(c.tensor());
  const auto graph = gpu::runtime().capture(context.stream, [&] {
    cuda::emulated_gemm_with({.cublas = true}, inputs, {out}, {crt, 3}, context);
  });
  gpu::runtime().replay(*graph, context.stream);
  on_gpu.fetch();
  EXPECT_TRUE(c == operands.run({crt, 3}, kPlainest).c);
}

TEST(CudaGemm, LargeChoiceSpansPanels) {
  Case operands = Case::scaled_inside(70, 66, 260, 40, 1);
  operands.a.set(69 * 260 + 259, std::nan(""));
  EXPECT_TRUE(has_the_cpus_bits(operands, {.beta = 1}, {.max_bytes = 0}));
  EXPECT_TRUE(has_the_cpus_bits(operands, {.alpha = 2}));
}

// 17 rows of tiles leave a last band of one.
TEST(CudaGemm, LargeTilesSpanBands) {
  EXPECT_TRUE(has_the_cpus_bits(
      Case::of_fractions(17 * cuda::kTileRows - 1, cuda::kTileCols + 1, 2), {classic, 1}));
  EXPECT_TRUE(has_the_cpus_bits(Case::of_fractions(321, 321, 2),
                                {.terms = 2, .triangle = Triangle::lower}));
}

// One small value decides how many moduli the entry needs. Bisection finds two neighbouring values
// between which the count changes, so both are close calls that only the canonical G settles.
TEST(CudaGemm, LargeCloseCallsGoAsOnTheCpu) {
  const auto with = [](double small) {
    std::mt19937 random(5);
    const auto draw = [&](bool large) { return fraction(random) * (large ? 1 : small); };
    return Case(
        1, 1, 64, [&](int64_t, int64_t l) { return draw(l == 0); },
        [&](int64_t, int64_t l) { return draw(l == 1); });
  };
  const auto moduli = [&](double small) { return with(small).run({}, kPlainest).info.terms; };
  double low = 0x1p-20, high = 0x1p-10;
  const int fewer = moduli(high);
  ASSERT_GT(moduli(low), fewer);
  while (std::nextafter(low, 1) < high)
    (moduli(std::midpoint(low, high)) > fewer ? low : high) = std::midpoint(low, high);
  for (const double small : {low, high}) with(small).run_and_compare({}, gpu_context());
}

// The graph chooses anew at each replay: few moduli, then many, then FP64.
TEST(CudaGemm, AGraphFollowsItsInputs) {
  const auto small = [](int64_t line, int64_t l) { return static_cast<double>(line - l); };
  const Case cases[] = {Case(3, 5, 40, small, small), Case::log_normal(3, 5, 40, 4),
                        Case::scaled_inside(3, 5, 40, 40, 3)};
  gpu::Runtime& runtime = gpu::runtime();
  const Context context = gpu_context();
  Case held = cases[0];
  Buffer c(DType::f64, {3, 5}, 3);
  Mirror on_gpu;
  const Tensor a = on_gpu(held.a.tensor()), b = on_gpu(held.b.tensor()), out = on_gpu(c.tensor());
  const auto graph =
      runtime.capture(context.stream, [&] { emulated_gemm({a, b}, {out}, {}, context); });
  for (const Case& operands : cases) {
    for (const auto& [to, from] : {std::pair{a, operands.a.array()}, {b, operands.b.array()}}) {
      const int64_t values = (from.shape[0] - 1) * from.strides[0] + from.shape[1];
      runtime.copy(to.data, from.data, values * sizeof(double), context.stream);
    }
    runtime.replay(*graph, context.stream);
    on_gpu.fetch();
    EXPECT_TRUE(c == operands.run({}, kPlainest).c);
  }

  EmulatedGemmInfo info;
  const auto with_info = [&] { emulated_gemm({a, b}, {out, &info}, {}, context); };
  EXPECT_TRUE(test::is_refused([&] { runtime.capture(context.stream, with_info); },
                               "info must not be asked for while a graph is captured"));
}

TEST(CudaGemm, RefusesMixedDevices) {
  const Case operands = Case::of_fractions(2, 3, 4);
  Buffer c(DType::f64, {2, 3});
  Mirror on_gpu;
  const ConstTensor a = on_gpu(operands.a), b = on_gpu(operands.b);
  EXPECT_TRUE(test::is_refused([&] { emulated_gemm({a, operands.b}, {on_gpu(c.tensor())}); },
                               "emulated_gemm: b must be on"));
  EXPECT_TRUE(test::is_refused([&] { emulated_gemm({a, b}, {c.tensor()}); },
                               "emulated_gemm: c must be on"));
}

// Column-major A B is row-major B^T A^T.
TEST(Hpc101, IsPrunedClassicSlicingOnBothDevices) {
  constexpr int kM = 7, kN = 5, kK = 33;
  std::mt19937 random(4);
  const Case transposed(Buffer::normal(random, DType::f64, {kN, kK}),
                        Buffer::normal(random, DType::f64, {kK, kM}));
  const auto doubles = [](const ConstTensor& x) { return static_cast<const double*>(x.data); };
  for (const int splits : {-1, 2, 4, 6, 8, 17}) {
    Buffer on_host(DType::f64, {kN, kM}), c = on_host;
    Mirror on_gpu;
    testing::internal::CaptureStderr();
    const int statuses[] = {
        hpc101::gemm(kM, kN, kK, doubles(transposed.b), doubles(transposed.a),
                     static_cast<double*>(on_host.tensor().data), splits),
        hpc101::gemm(kM, kN, kK, doubles(on_gpu(transposed.b)), doubles(on_gpu(transposed.a)),
                     static_cast<double*>(on_gpu(c.tensor()).data), splits, nullptr,
                     gpu_context().stream)};
    const std::string printed = testing::internal::GetCapturedStderr();
    on_gpu.fetch();
    EXPECT_TRUE(c == on_host) << splits;
    for (const int status : statuses) EXPECT_EQ(status, splits > 16 ? 1 : 0);
    if (splits > 16) {
      EXPECT_NE(printed.find("from 1 to 16 splits, got 17"), std::string::npos) << printed;
    } else {
      EXPECT_EQ(c.values(),
                transposed.run({classic, std::max(splits, 1), true}, kPlainest).c.values());
    }
  }
}

class CudaPlan : public testing::Test {
 protected:
  static cuda::Plan plan(int64_t side, int64_t k, const Method& method, int capability, int gib,
                         Triangle triangle = Triangle::both) {
    const Lines lines{nullptr, side, k, k, 1};
    return cuda::make_plan(
        {lines, lines, {nullptr, side, side, side, 1}, 1, 0, triangle}, method, method.terms == 24,
        {.name = "", .capability = capability, .memory_bytes = static_cast<size_t>(gib) << 30});
  }
};

TEST_F(CudaPlan, KeepsToItsMemoryAndToInt32) {
  for (const Method& method :
       {Method{crt, 1, false}, {crt, 24, false}, {slices, 8, false}, {classic, 16, false}}) {
    for (const int64_t side : {int64_t{1}, int64_t{8192}, int64_t{1} << 31}) {
      for (const int64_t k : {int64_t{1}, int64_t{8192}, (int64_t{1} << 32) - 1}) {
        const cuda::Plan small = plan(side, k, method, 90, 8),
                         large = plan(side, k, method, 90, 80);
        EXPECT_LE(small.bytes(), int64_t{1} << 30);
        EXPECT_LE(large.bytes(), int64_t{5} << 30);
        EXPECT_LE(int64_t{large.depth} * (method.scheme == crt ? 1 : method.terms) * 128 * 128,
                  INT32_MAX);
      }
    }
  }
}

TEST_F(CudaPlan, AnH100TakesTheBenchmarkInOnePiece) {
  const cuda::Plan whole = plan(8192, 8192, {crt, 24, false}, 90, 80);
  EXPECT_EQ(std::tuple(whole.rows, whole.cols, whole.depth), std::tuple(8192, 8192, 8192));
}

TEST_F(CudaPlan, CublasIsForLargeProductsWhereMmaSyncIsSlow) {
  constexpr Method kCrt{crt, 15, false};
  for (const int capability : {80, 86, 89, 90, 100, 120})
    EXPECT_EQ(plan(4096, 4096, kCrt, capability, 80).cublas, capability == 90 || capability == 100);
  EXPECT_FALSE(plan(512, 4096, kCrt, 90, 80).cublas);
  EXPECT_FALSE(plan(4096, 512, kCrt, 90, 80).cublas);
  EXPECT_TRUE(plan(4096, 512, {slices, 4, false}, 90, 80).cublas);
  EXPECT_FALSE(plan(4096, 4096, kCrt, 90, 80, Triangle::upper).cublas);
}

}  // namespace
}  // namespace tilewright::emulation
