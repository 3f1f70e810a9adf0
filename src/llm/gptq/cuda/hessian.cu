// A Hessian and its factor, neither of which leaves the device.
//
// The Cholesky factorisation looks left. For each block b of places, from the first:
//
//   S = H_b,from b on - U_before,b^T U_before,from b on      a kernel, then cuBLAS
//   S_b = U_bb^T U_bb, and U_bb^-T                           one block of threads
//   U_b,after = U_bb^-T S_after                              cuBLAS
//
// So H is permuted a strip at a time, and no product works in place.
#include "gpu/kernel.cuh"
#include "llm/gptq/cuda/entries.h"
#include "llm/gptq/cuda/products.h"

namespace tilewright::gptq {
namespace {

using matrix::BlockC;

constexpr int kCopyThreads = 256;
// Four warps for each scheduler, to hide the latency of shared memory.
constexpr int kPivotRows = 4, kPivotThreads = kPivotRows * kMaxCudaBlock;

TILEWRIGHT_DEVICE float* at(BlockC x, int64_t i, int j) { return x.data + i * x.stride + j; }

TILEWRIGHT_DEVICE int grid_thread() {
  return gpu::block_index() * kCopyThreads + gpu::thread_index();
}

__global__ void copy_diagonal(BlockC matrix, int size, float* diagonal) {
  const int i = grid_thread();
  if (i < size) gpu::store(diagonal + i, gpu::load(at(matrix, i, i)));
}

// Rows of H as Factor::load gives them on the CPU. `columns` starts at the strip's first place.
__global__ void load_strip(BlockC h, const int* columns, float scale, float damping, int rows,
                           int cols, BlockC strip) {
  const int i = grid_thread() / cols, j = grid_thread() % cols;
  if (i >= rows) return;
  const int a = gpu::load(columns + i), b = gpu::load(columns + j);
  const float value = gpu::load(at(h, lesser(a, b), greater(a, b))) * scale;
  gpu::store(at(strip, i, j), i != j ? value : value > 0 ? value + damping : 1);
}

struct Square {
  float rows[kMaxCudaBlock][kMaxCudaBlock];
};

// Elimination turns [S | I] into D [U | U^-T], where D is U's diagonal. The two triangles share one
// square, in which the second's diagonal of ones is implied. Step i reads row i and writes only the
// rows below, so one barrier is enough. A thread keeps to column j.
__global__ void __launch_bounds__(kPivotThreads)
    factor_block(BlockC s, int size, BlockC u, BlockC inverse) {
  auto& a = gpu::shared_as<Square>().rows;
  const int j = gpu::thread_index() % kMaxCudaBlock, turn = gpu::thread_index() / kMaxCudaBlock;
  const int rows = j < size ? size : 0;
  for (int i = turn; i < rows; i += kPivotRows)
    gpu::store(&a[i][j], i <= j ? gpu::load(at(s, i, j)) : 0);
  for (int i = 0; i < size; ++i) {
    gpu::sync_block();
    if (j >= size) continue;
    const float pivot = gpu::load(&a[i][i]), root = pivot > 0 ? std::sqrt(pivot) : NAN;
    const float value = (j == i ? 1 : gpu::load(&a[i][j])) / root;
    if (turn == 0) {
      gpu::store(at(u, i, j), j < i ? 0 : j == i ? root : value);
      gpu::store(at(inverse, i, j), j <= i ? value : 0);
    }
    const float share = value / root;
    const int end = j <= i ? size : j + 1;
    for (int below = i + 1 + turn; below < end; below += kPivotRows)
      gpu::store(&a[below][j], gpu::load(&a[below][j]) - gpu::load(&a[i][below]) * share);
  }
}

}  // namespace

void tilewright_cuda_gptq_add(BlockC x, int rows, int size, BlockC h, gpu::Call& call) {
  Products(call).add_gram(x, rows, size, h);
}

void tilewright_cuda_gptq_diagonal(BlockC matrix, std::span<float> diagonal, gpu::Call& call) {
  const auto size = static_cast<int>(diagonal.size());
  auto* dense = call.scratch<float>(size);
  gpu::launch(copy_diagonal, {ceil_div(size, kCopyThreads), kCopyThreads}, call.stream(), matrix,
              size, dense);
  call.runtime().copy(diagonal.data(), dense, diagonal.size_bytes(), call.stream());
  call.runtime().synchronize(call.stream());
}

void tilewright_cuda_gptq_factor(BlockC h, float scale, const Factor& factor, gpu::Call& call) {
  const int size = factor.size(), block = factor.block_size();
  const Products products(call);
  const int* columns = call.upload(factor.columns());
  const BlockC strip{call.scratch<float>(int64_t{block} * size), size}, u = factor.upper();
  for (int first = 0, end = (size - 1) % block + 1; first < size; first = end, end += block) {
    const int rows = end - first, cols = size - first;
    const BlockC before = u.at(0, first), inverse = factor.inverse_at(first);
    gpu::launch(load_strip, {ceil_div(rows * cols, kCopyThreads), kCopyThreads}, call.stream(), h,
                columns + first, scale, static_cast<float>(factor.damping()), rows, cols, strip);
    products.multiply_add({rows, cols, first}, -1, Products::transposed(before),
                          Products::plain(before), 1, strip);
    gpu::launch(factor_block, {1, kPivotThreads, sizeof(Square)}, call.stream(), strip, rows,
                u.at(first, first), inverse);
    products.multiply({rows, size - end, rows}, Products::plain(inverse),
                      Products::plain(strip.at(0, rows)), u.at(first, end));
  }
}

}  // namespace tilewright::gptq
