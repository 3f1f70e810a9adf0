// What the emulator counts of the GPU's kernels: traffic, bank conflicts, waits and memory.
#include "ops/emulated_gemm/case.h"
#include "ops/emulated_gemm/cuda/driver.h"
#include "support/emulator/emulator.h"
#include "support/mirror.h"

namespace tilewright::emulation {
namespace {

using enum EmulationScheme;
using emulator::Profile;

// Dense rows that start on sectors, as the benchmark's do.
class Product {
 public:
  Product(int m, int n, int k, double spread = 0) {
    const Case operands = Case::log_normal(m, n, k, spread);
    a_ = Buffer::of(DType::f64, {m, k}, operands.a.values());
    b_ = Buffer::of(DType::f64, {k, n}, operands.b.values());
    c_ = Buffer(DType::f64, {m, n});
    inputs_ = {on_device(a_), on_device(b_)};
    outputs_ = {on_device(c_)};
  }

  void run(const Options& options, const cuda::Overrides& overrides = {}) const {
    cuda::emulated_gemm_with(overrides, inputs_, outputs_, options, test::gpu_context());
  }

  Profile profile(const Options& options, const cuda::Overrides& overrides = {}) const {
    return emulator::profile([&] { run(options, overrides); });
  }

 private:
  Tensor on_device(Buffer& host) {
    Tensor tensor = host.tensor();
    const size_t bytes = host.size() * sizeof(double);
    std::byte* memory = memory_.emplace_back(gpu::runtime().allocate(bytes)).get();
    gpu::runtime().copy(memory, tensor.data, bytes, nullptr);
    tensor.data = memory;
    tensor.device = {Device::Kind::cuda, 0};
    return tensor;
  }

  Buffer a_, b_, c_;
  std::vector<std::shared_ptr<std::byte>> memory_;
  EmulatedGemmInputs inputs_;
  EmulatedGemmOutputs outputs_;
};

constexpr int kM = cuda::kTileRows, kN = cuda::kTileCols, kK = 512;

// Each stage reads its inputs and writes its outputs once, and a tile reads its lines' planes once
// for each product.
void check_traffic(const Options& options, int terms) {
  SCOPED_TRACE(terms);
  const Method method{options.scheme, terms, options.prune};
  const bool is_crt = options.scheme == crt;
  const double values = (kM + kN) * kK, entries = kM * kN;
  const double sums = entries * method.sums() * (is_crt ? 1 : 4);
  const std::pair<const char*, double> stages[] = {
      {"measure.cu", 8 * values * (is_crt ? 2 : 1)},
      {"split.cu", (8 + terms) * values},
      {"product.cu", method.products() * values + sums},
      {"join.cu", sums + 8 * entries}};

  const Profile profile = Product(kM, kN, kK).profile(options);
  double required = 0;
  for (const auto& [file, bytes] : stages) {
    const auto moved = static_cast<double>(profile.in(std::string("cuda/") + file).global_bytes());
    testing::Test::RecordProperty(std::to_string(terms) + '_' + file,
                                  std::to_string(moved / bytes));
    EXPECT_GE(moved, bytes) << file;
    EXPECT_LE(moved, 1.2 * bytes) << file << '\n' << profile;
    required += bytes;
  }
  const auto moved = static_cast<double>(profile.total().global_bytes());
  testing::Test::RecordProperty(std::to_string(terms) + "_all", std::to_string(moved / required));
  EXPECT_LE(moved, 1.2 * required) << profile;
  EXPECT_EQ(profile.total().bank_conflicts, 0) << profile;
  EXPECT_EQ(profile.total().mmas, int64_t{method.products()} * kM * kN * kK / (16 * 8 * 32));
}

TEST(CudaGemmCounts, TrafficOfTheLabsScheme) { check_traffic({classic, 2, true}, 2); }

TEST(CudaGemmCounts, LargeTrafficOfTheOthers) {
  check_traffic({crt, 14}, 14);
  check_traffic({}, 15);
  check_traffic({slices, 4}, 4);
  check_traffic({classic, 3}, 3);
}

TEST(CudaGemmCounts, DrainingCublasReadsEachResultOnce) {
  const Profile profile = Product(64, 64, 8).profile({crt, 2}, {.cublas = true});
  EXPECT_EQ(profile.in("cuda/product.cu").global_bytes(), 2 * 64 * 64 * (4 + 1)) << profile;
}

TEST(CudaGemmCounts, UnevenDataMeetsNoBankConflicts) {
  const Profile profile = Product(64, 64, 128, 40).profile({});
  for (const char* file : {"cuda/product.cu", "cuda/fall_back.cu"})
    EXPECT_GT(profile.in(file).wavefronts, 0) << file;
  EXPECT_EQ(profile.total().bank_conflicts, 0) << profile;
}

TEST(CudaGemmCounts, NothingWaitsAndTheSecondCallAllocatesNothing) {
  const Product product(3, 4, 50, 3);
  EXPECT_EQ(product.profile({}).host_waits, 0);
  const Profile again = product.profile({});
  EXPECT_EQ(again.host_waits, 0);
  EXPECT_EQ(again.allocations, 0);
}

TEST(CudaGemmCounts, ExhaustedMemoryLeavesCAndTheDeviceUsable) {
  const Case operands = Case::of_fractions(3, 4, 5);
  Buffer c(DType::f64, {3, 4});
  const Buffer before = c;
  test::Mirror on_gpu;
  const EmulatedGemmInputs inputs{on_gpu(operands.a), on_gpu(operands.b)};
  const Tensor out = on_gpu(c.tensor());
  gpu::runtime().trim_pool();
  const emulator::Machine machine({.memory_bytes = emulator::memory_in_use() + (200 << 10)});
  const auto with = [&](int moduli) {
    emulated_gemm(inputs, {out}, {crt, moduli}, test::gpu_context());
  };
  EXPECT_TRUE(test::is_refused([&] { with(32); }, "emulated_gemm: CUDA cannot allocate"));
  on_gpu.fetch();
  EXPECT_TRUE(c == before);
  with(2);
  on_gpu.fetch();
  EXPECT_EQ(c.values(), operands.run({crt, 2}, kPlainest).c.values());
}

}  // namespace
}  // namespace tilewright::emulation
