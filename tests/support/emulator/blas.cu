// gpu::Blas without cuBLAS: a kernel with one thread for each entry of C. So its work is queued,
// captured and checked like any other.
#include "gpu/blas.h"

#include "gpu/kernel.cuh"
#include "support/emulator/fault.h"

namespace tilewright::gpu {
namespace {

constexpr int kThreads = 32;

template <class T, class Sum>
struct Product {
  Blas::Shape shape;
  Sum alpha;
  Blas::Factor<T> a, b;
  Sum beta;
  Blas::Result<Sum> c;
  bool upper = false;
};

// `N` values that follow each other along k. Reading int8 so also checks its alignment.
template <int N, class T>
TILEWRIGHT_DEVICE Vec<T, N> values_at(const Blas::Factor<T>& x, int64_t row, int64_t col) {
  return load<N>(x.data + (x.transposed ? col * x.stride + row : row * x.stride + col));
}

template <class T, class Sum>
__global__ void multiply_plainly(const Product<T, Sum> product) {
  const auto [m, n, k] = product.shape;
  const int64_t at = int64_t{block_index()} * kThreads + thread_index(), i = at / n, j = at % n;
  if (i >= m || (product.upper && j < i)) return;
  Sum sum = 0;
  int l = 0;
  const auto add_by = [&]<int N>() {
    for (; l + N <= k; l += N) {
      const auto a = values_at<N>(product.a, i, l), b = values_at<N>(product.b, l, j);
      for (int e = 0; e < N; ++e) sum += a[e] * b[e];
    }
  };
  if constexpr (sizeof(T) == 1) add_by.template operator()<kVectorBytes>();
  add_by.template operator()<1>();
  Sum* c = product.c.data + i * product.c.stride + j;
  store(c, product.alpha * sum + (product.beta == 0 ? 0 : product.beta * load(c)));
}

class StandIn final : public Blas {
 public:
  void gemm(Queue queue, Shape shape, Factor<std::int8_t> a, Factor<std::int8_t> b,
            Result<int32_t> c) override {
    if (a.transposed || !b.transposed) emulator::fail("int8 factors must have k along memory");
    run<std::int8_t, int32_t>(queue, {shape, 1, a, b, 0, c});
  }

  void gemm(Queue queue, Shape shape, float alpha, Factor<float> a, Factor<float> b, float beta,
            Result<float> c) override {
    run<float, float>(queue, {shape, alpha, a, b, beta, c});
  }

  void gemm(Queue queue, Shape shape, double alpha, Factor<double> a, Factor<double> b, double beta,
            Result<double> c) override {
    run<double, double>(queue, {shape, alpha, a, b, beta, c});
  }

  void syrk(Queue queue, int n, int k, float alpha, Factor<float> a, float beta,
            Result<float> c) override {
    run<float, float>(queue,
                      {{n, n, k}, alpha, a, {a.data, a.stride, !a.transposed}, beta, c, true});
  }

  bool emulates_fp64() const override { return false; }

  void emulated_gemm(Queue /*queue*/, Shape /*shape*/, Emulation /*emulation*/,
                     Factor<double> /*a*/, Factor<double> /*b*/, Result<double> /*c*/) override {
    throw Error(Error::Kind::unsupported, "the stand-in for cuBLAS does not emulate FP64");
  }

 private:
  template <class T, class Sum>
  static void run(Queue queue, const Product<T, Sum>& product) {
    const int64_t entries = int64_t{product.shape.m} * product.shape.n;
    launch(multiply_plainly<T, Sum>, {ceil_div(entries, kThreads), kThreads}, queue.stream,
           product);
  }
};

}  // namespace

Blas* tilewright_cuda_blas(Stream /*stream*/, std::string& /*why_not*/) {
  static StandIn stand_in;
  return &stand_in;
}

}  // namespace tilewright::gpu
