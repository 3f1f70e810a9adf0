// C = A B^T as the operators would write it, from the tile types: a block of four warps for each
// 64 x 32 tile of C, with two stages of k in flight. The tests of the emulator plant mistakes in
// it.
#pragma once

#include "gpu/warp_tile.cuh"
#include "support/mirror.h"

namespace tilewright::test {

enum class Mistake { none, short_wait, no_barrier_before_reading, no_barrier_before_overwriting };

template <class T>
struct Product {
  using Sum = gpu::SumOf<T>;
  static constexpr int kRows = 64, kColumns = 32, kDepth = 64 / sizeof(T), kThreads = 128;

  struct Shared {
    gpu::SharedTile<T, kRows, kDepth> a[2];
    gpu::SharedTile<T, kColumns, kDepth> b[2];
    gpu::SharedTile<Sum, kRows, kColumns> c;
  };

  const T* a;
  const T* b;
  Sum* c;
  int m, n, k;
  int64_t a_stride, b_stride, c_stride;
  Mistake mistake;
};

template <class T>
__global__ void multiply_tiles(const Product<T> p) {
  using P = Product<T>;
  auto& shared = gpu::shared_as<typename P::Shared>();
  const int across = ceil_div(p.n, P::kColumns), warp_row = 16 * gpu::warp_index();
  const int row = gpu::block_index() / across * P::kRows;
  const int column = gpu::block_index() % across * P::kColumns;
  const auto fetch = [&](int step) {
    if (const int k = step * P::kDepth; k < p.k) {
      shared.a[step % 2].template load_async<P::kThreads>(p.a + row * p.a_stride + k, p.a_stride,
                                                          p.m - row, p.k - k);
      shared.b[step % 2].template load_async<P::kThreads>(p.b + column * p.b_stride + k, p.b_stride,
                                                          p.n - column, p.k - k);
    }
    gpu::commit_copies();
  };

  gpu::Accumulator<typename P::Sum, 16, P::kColumns> sums;
  fetch(0);
  for (int step = 0; step * P::kDepth < p.k; ++step) {
    fetch(step + 1);
    p.mistake == Mistake::short_wait ? gpu::wait_copies<2>() : gpu::wait_copies<1>();
    if (p.mistake != Mistake::no_barrier_before_reading) gpu::sync_block();
    gpu::multiply<P::kDepth>(sums, shared.a[step % 2].from(warp_row, 0), shared.b[step % 2].view());
    if (p.mistake != Mistake::no_barrier_before_overwriting) gpu::sync_block();
  }
  gpu::store_tile(shared.c.from(warp_row, 0), sums);
  gpu::sync_block();
  shared.c.template write<P::kThreads>(p.c + row * p.c_stride + column, p.c_stride, p.m - row,
                                       p.n - column);
}

// Small integers, so that the product is exact in every type. Rows are padded to 16 bytes with NaN.
template <class T>
class ProductCase {
 public:
  ProductCase(int m, int n, int k)
      : a_(factor(m, k)), b_(factor(n, k)), c_(dtype_of<Sum>(), {m, n}, -n & 3) {}

  void launch(Mistake mistake = Mistake::none) {
    using P = Product<T>;
    const ConstTensor a = on_gpu_(a_), b = on_gpu_(b_);
    const Tensor c = on_gpu_(c_.tensor());
    const int m = c.shape[0], n = c.shape[1], k = a.shape[1];
    const gpu::Grid grid{ceil_div(m, P::kRows) * ceil_div(n, P::kColumns), P::kThreads,
                         sizeof(typename P::Shared)};
    gpu::launch(
        multiply_tiles<T>, grid, gpu_context().stream,
        {static_cast<const T*>(a.data), static_cast<const T*>(b.data), static_cast<Sum*>(c.data), m,
         n, k, a.strides[0], b.strides[0], c.strides[0], mistake});
  }

  testing::AssertionResult is_right() {
    on_gpu_.fetch();
    const int64_t m = c_.shape()[0], n = c_.shape()[1], k = a_.shape()[1];
    const std::vector<double> a = a_.values(), b = b_.values();
    std::vector<double> expected(m * n);
    for (int64_t i = 0; i < m * n; ++i) {
      for (int64_t l = 0; l < k; ++l) expected[i] += a[i / n * k + l] * b[i % n * k + l];
    }
    return is_close(c_, expected, 0);
  }

 private:
  using Sum = gpu::SumOf<T>;

  Buffer factor(int rows, int k) {
    const auto values = Buffer::uniform(random_, DType::f32, {rows, k}, -128, 127).values();
    return Buffer::of(dtype_of<T>(), {rows, k}, values, -k & (gpu::kVector<T> - 1));
  }

  std::mt19937 random_{1};
  Buffer a_, b_, c_;
  Mirror on_gpu_;
};

}  // namespace tilewright::test
