// The HPC101 lab's sweep, and the Chinese remainder theorem at the error of cuBLAS's emulation.
#include <cmath>
#include <sstream>

#include "gpu/blas.h"
#include "gpu_check/benchmark.h"
#include "ops/emulated_gemm/cuda/driver.h"
#include "ops/emulated_gemm/reference.h"
#include "tilewright/compat/hpc101.h"

namespace tilewright::test {
namespace {

using gpu::Blas;
using gpu::tilewright_cuda_blas;

// The splits of the sweep, each with the most relative L2 error that pruning may leave.
constexpr std::pair<int, double> kSweep[] = {{2, 4e-5}, {4, 8e-10}, {6, 2e-14}, {8, 4e-15}};
constexpr int kFp64Bits = 55;         // what cuBLAS takes for FP64's precision
constexpr double kFp64Error = 1e-14;  // of a sum of 8192 products in order, with room to spare
constexpr size_t kEmulationBytes = size_t{2} << 30;  // the lab's workspace for cuBLAS
constexpr int kSample = 24;  // rows and columns: 576 entries settle an L2 error to a few per cent

// The lab's generator: one xorshift64 stream, in the order of memory.
Buffer lab_matrix(uint64_t seed, int size) {
  Buffer matrix(DType::f64, {size, size});
  uint64_t x = seed + 7 * size;
  for (double& value : std::span(static_cast<double*>(matrix.tensor().data), matrix.size())) {
    x ^= x << 13;
    x ^= x >> 7;
    x ^= x << 17;
    value = std::ldexp(static_cast<double>(x >> 11), -52) - 1;
  }
  return matrix;
}

struct Errors {
  double largest = 0, l2 = 0;
};

struct Entrant {
  std::string method;
  int terms;
  std::function<void()> run;
  Errors errors = {};
};

class GemmBenchmark : public Benchmark {
 protected:
  // The lab's column-major product is this row-major one, of its B with its A.
  void prepare(int size) {
    free_tensors();
    size_ = size;
    const Buffer a = lab_matrix(0x5678, size), b = lab_matrix(0x1234, size);
    a_ = upload(a);
    b_ = upload(b);
    c_ = empty(DType::f64, {size, size});
    const auto lines = [size](const Buffer& x) {
      return emulation::Lines{reinterpret_cast<const double*>(x.array().data), size, size, size, 1};
    };
    exact_.clear();
    for (int at = 0; at < kSample * kSample; ++at)
      exact_.push_back(emulation::exact_entry(lines(a), lines(b).transposed(),
                                              sampled(at / kSample), sampled(at % kSample)));

    std::string why_not;
    blas_ = TILEWRIGHT_FROM_CUDA(tilewright_cuda_blas)(stream(), why_not);
    if (blas_ == nullptr)
      note(why_not);
    else if (!blas_->emulates_fp64())
      note("This cuBLAS does not emulate FP64.");
    const size_t bytes = emulated() ? 256 : kEmulationBytes;
    queue_ = {
        stream(),
        {static_cast<std::byte*>(empty(DType::i8, {static_cast<int64_t>(bytes)}).data), bytes}};
  }

  Entrant lab(int splits) const {
    return checked({"tilewright classic", splits, [=, this] {
                      EXPECT_EQ(hpc101::gemm(size_, size_, size_, of(b_), of(a_), of(c_), splits,
                                             nullptr, stream()),
                                0);
                    }});
  }

  Entrant crt(const std::string& method, std::optional<int> moduli,
              std::optional<bool> cublas = {}) const {
    return checked({"tilewright " + method, moduli.value_or(0), [=, this] {
                      emulation::cuda::emulated_gemm_with({cublas}, {a_, b_}, {c_},
                                                          {.terms = moduli}, context());
                    }});
  }

  // The fewest moduli that do as well as a peer. Each gains about four bits.
  Entrant crt_within(double error) const {
    for (int moduli = std::max(static_cast<int>(-std::log2(error) / 4), 1);; ++moduli) {
      const Entrant entrant = crt("crt", moduli);
      if (entrant.errors.l2 <= error || moduli == emulation::kMaxModuli) return entrant;
    }
  }

  Entrant native() const {
    return checked({"cuBLAS native", 0, [this] {
                      blas_->gemm(queue_, {size_, size_, size_}, 1.0, {of(a_), size_},
                                  {of(b_), size_}, 0.0, {of(c_), size_});
                    }});
  }

  // With 8 S - 1 bits it takes S slices.
  Entrant cublas_emulation(int splits) const {
    const Blas::Emulation bits{std::min(8 * splits - 1, kFp64Bits)};
    return checked(
        {"cuBLAS emulated " + std::to_string(bits.mantissa_bits) + " bits", splits, [=, this] {
           blas_->emulated_gemm(queue_, {size_, size_, size_}, bits, {of(a_), size_},
                                {of(b_), size_}, {of(c_), size_});
         }});
  }

  // Also notes a row of the lab's CSV for each.
  std::vector<double> run_race(const std::string& workload, const std::vector<Entrant>& entrants) {
    const double operations = 2 * std::pow(size_, 3);
    std::vector<Runner> runners;
    runners.reserve(entrants.size());
    for (const Entrant& e : entrants)
      runners.push_back(
          {e.method + (e.terms > 0 ? ", " + std::to_string(e.terms) : ""), e.run, operations});
    const std::vector<double> seconds = race(std::to_string(size_) + "³, " + workload, runners);
    for (size_t i = 0; i < entrants.size() && !emulated(); ++i) {
      const Entrant& e = entrants[i];
      std::ostringstream row;
      row << size_ << ',' << size_ << ',' << size_ << ',' << e.method << ',' << e.terms << ','
          << 1e3 * seconds[i] << ',' << operations / seconds[i] / 1e9 << ',' << e.errors.largest
          << ',' << e.errors.l2;
      note('`' + row.str() + '`');
    }
    return seconds;
  }

  Blas* blas_ = nullptr;

 private:
  static double* of(const Tensor& tensor) { return static_cast<double*>(tensor.data); }
  int sampled(int index) const { return index * (size_ - 1) / (kSample - 1); }

  Entrant checked(Entrant entrant) const {
    gpu::runtime().fill(c_.data, 0xFF, sizeof(double) * size_ * size_, stream());  // NaN
    entrant.run();
    double norm = 0;
    for (int i = 0; i < kSample; ++i) {
      const Buffer row = download(c_, sampled(i), 1);
      for (int j = 0; j < kSample; ++j) {
        const emulation::ExactEntry& exact = exact_[i * kSample + j];
        const auto error = static_cast<double>(std::abs(row[sampled(j)] - exact.high - exact.low));
        entrant.errors = {std::max(entrant.errors.largest, error),
                          std::hypot(entrant.errors.l2, error)};
        norm = std::hypot(norm, exact.rounded);
      }
    }
    entrant.errors.l2 /= norm;
    return entrant;
  }

  int size_ = 0;
  Tensor a_, b_, c_;
  std::vector<emulation::ExactEntry> exact_;
  Blas::Queue queue_{};
};

TEST_F(GemmBenchmark, EmulatedGemm) {
  note(
      "`size_M,size_N,size_K,method,splits,time_ms,gflops,max_abs_err,l2_rel_err`: errors are "
      "against the exact product, on a sample");
  for (const int size : emulated() ? std::vector{kSample} : std::vector{4096, 8192}) {
    prepare(size);
    const bool has_peer = blas_ != nullptr && blas_->emulates_fp64();
    for (const auto& [splits, gate] : kSweep) {
      std::vector entrants{lab(splits)};
      EXPECT_LE(entrants[0].errors.l2, gate) << splits;
      if (has_peer) entrants.push_back(cublas_emulation(splits));
      const double error = entrants.back().errors.l2;
      ASSERT_LE(error, 1e-3) << entrants.back().method;
      entrants.push_back(crt_within(error));
      EXPECT_LE(entrants.back().errors.l2, error) << splits;
      const auto seconds = run_race(std::to_string(splits) + " splits", entrants);
      if (has_peer && size == 8192) {
        mark("Emulated GEMM at 8192³ over " + entrants[1].method + ", at no more than its error",
             seconds[1] / seconds[2], 1);
      }
    }

    // The two products side by side show whether the plan's rule suits this GPU.
    std::vector entrants{crt("automatic", {}), crt("crt on its own product", 15, false)};
    if (blas_ != nullptr)
      entrants.insert(entrants.end(), {crt("crt on cuBLAS's product", 15, true), native()});
    for (const Entrant& entrant : entrants)
      EXPECT_LE(entrant.errors.l2, kFp64Error) << entrant.method;
    run_race("FP64's precision", entrants);
  }
}

}  // namespace
}  // namespace tilewright::test
