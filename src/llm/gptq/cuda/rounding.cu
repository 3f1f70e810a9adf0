// Rounding on a GPU. W comes from the host a slab of rows at a time, and its codes go back.
//
// GPTQ takes hessian.h's blocks of places from the last. With C = (W - Q) U^T over the places that
// are done, block b is
//
//   corrected = W_b + C_b U_bb^-T          cuBLAS
//   rounded, column by column              a warp for each row
//   C_before += (W - Q)_b U_before,b^T     cuBLAS: the lazy update, nearly all of the work
//
// C_b is then spent, and takes the weights as they stood when they were rounded. So the codes of
// both methods come from one last kernel, which rounds to nearest: W itself, or those.
#include "llm/gptq/cuda/entries.h"
#include "llm/gptq/cuda/fit.cuh"
#include "llm/gptq/cuda/products.h"

namespace tilewright::gptq {
namespace {

using gpu::kWarp;
using matrix::BlockC;

constexpr int kWarps = 4, kThreads = kWarps * kWarp;  // few, so that a slab's rows spread evenly
constexpr int kResidentBlocks = 4;  // all that a slab gives an H100, so registers need not be saved
constexpr int kHeld = kMaxCudaBlock / kWarp;

// Dense matrices with a row for each of the slab's.
struct Slab {
  GridRule rule;
  int rows, inputs, groups, words;
  DType weight_type;
  std::byte* weights;
  Grid* grids;
  uint32_t* matrix;
  std::byte* scales;
  std::int8_t* zeros;  // null if symmetric
  int* spoilt;         // one flag, for a scale that is not finite

  // Null without a factor.
  const int *columns, *places;  // each the inverse of the other
  const float* costs;
  float* carried;  // C, by place
  float* block;    // kMaxCudaBlock wide: C_b U_bb^-T, and then W - Q
};

TILEWRIGHT_DEVICE int64_t grid_warp() {
  return int64_t{gpu::block_index()} * kWarps + gpu::warp_index();
}

// A warp for each group.
template <class T>
__global__ void __launch_bounds__(kThreads) fit_grids(const __grid_constant__ Slab s) {
  const int64_t task = grid_warp();
  if (task >= int64_t{s.rows} * s.groups) return;
  const Grid grid = fit(s.rule, reinterpret_cast<const T*>(s.weights) + task * s.rule.group,
                        s.costs != nullptr ? s.costs + task % s.groups * s.rule.group : nullptr);
  if (gpu::lane_index() == 0) gpu::store(s.grids + task, grid);
}

// Lane l holds the block's places l, l + 32, ..., and their grids. At each step the lane whose turn
// it is gives its error to the others: one shuffle. All warps read `inverse`, which stays in L1.
template <bool FitsLate>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    round_block(const __grid_constant__ Slab s, int first, int count, BlockC inverse) {
  const int64_t row = grid_warp();
  if (row >= s.rows) return;
  const int lane = gpu::lane_index(), group = s.rule.group;
  float* block = s.block + row * kMaxCudaBlock;
  float* corrected = s.carried + row * s.inputs + first;
  Grid* row_grids = s.grids + row * s.groups;

  float original[kHeld] = {}, held[kHeld] = {}, pivots[kHeld] = {};
  Grid grids[kHeld];
#pragma unroll
  for (int v = 0; v < kHeld; ++v) {
    const int i = v * kWarp + lane;
    grids[v] = {1, 0};
    if (i >= count) continue;
    const int column = gpu::load(s.columns + first + i);
    original[v] = gpu::load_real(s.weights, s.weight_type, row * s.inputs + column);
    held[v] = original[v] + gpu::load(block + i);
    pivots[v] = 1 / gpu::load(inverse.data + i * inverse.stride + i);
    if (!FitsLate) grids[v] = gpu::load(row_grids + column / group);
  }
  const auto store_held = [&] {
#pragma unroll
    for (int v = 0; v < kHeld; ++v) {
      if (v * kWarp + lane < count) gpu::store(corrected + v * kWarp + lane, held[v]);
    }
  };

  int fitted = count;  // places from here on have their grids
#pragma unroll
  for (int turn = kHeld - 1; turn >= 0; --turn) {
    for (int i = lesser(count, (turn + 1) * kWarp) - 1; i >= turn * kWarp; --i) {
      if (FitsLate && i < fitted) {
        fitted -= group;
        store_held();
        gpu::sync_warp();
        const Grid grid = fit(s.rule, corrected + fitted, s.costs + first + fitted);
        gpu::sync_warp();
        if (lane == 0) gpu::store(row_grids + gpu::load(s.columns + first + i) / group, grid);
#pragma unroll
        for (int v = 0; v <= turn; ++v) {
          if (v * kWarp + lane <= i) grids[v] = grid;
        }
      }
      const float own = (held[turn] - grids[turn].nearest(held[turn])) * pivots[turn];
      const float error = gpu::shuffle(own, i % kWarp);
      const float* shares = inverse.data + i * inverse.stride + lane;
#pragma unroll
      for (int v = 0; v <= turn; ++v) {
        if (v < turn || lane < i % kWarp) held[v] -= error * gpu::load(shares + v * kWarp);
      }
    }
  }
  store_held();
#pragma unroll
  for (int v = 0; v < kHeld; ++v)
    gpu::store(block + v * kWarp + lane, original[v] - grids[v].nearest(held[v]));
}

// A thread for each word. The one that has a group's first column also writes its grid.
__global__ void __launch_bounds__(kThreads) write_codes(const __grid_constant__ Slab s) {
  const int64_t task = int64_t{gpu::block_index()} * kThreads + gpu::thread_index();
  const int64_t row = task / s.words;
  if (row >= s.rows) return;
  const int first = static_cast<int>(task % s.words) * kCodesPerWord;
  uint32_t word = 0;
  for (int j = first; j < lesser(first + kCodesPerWord, s.inputs); ++j) {
    const int64_t group = row * s.groups + j / s.rule.group;
    const Grid grid = gpu::load(s.grids + group);
    const float weight = s.carried != nullptr
                             ? gpu::load(s.carried + row * s.inputs + gpu::load(s.places + j))
                             : gpu::load_real(s.weights, s.weight_type, row * s.inputs + j);
    word |= grid.code(weight) << 4 * (j - first);
    if (j % s.rule.group != 0) continue;
    gpu::store_real(s.scales, s.rule.scale_type, group, grid.scale);
    if (s.zeros != nullptr) gpu::store(s.zeros + group, static_cast<std::int8_t>(grid.zero));
    if (!std::isfinite(grid.scale)) gpu::atomic_or(s.spoilt, 1);
  }
  gpu::store(s.matrix + task, word);
}

// Room for the problem's largest slab. device_scratch_bytes() counts it.
Slab make_slab(const Problem& p, gpu::Call& call) {
  const int64_t rows = lesser<int64_t>(p.rows(), kSlabRows), groups = rows * p.groups();
  Slab s{};
  s.rule = {p.group(), p.scales.dtype, !p.zeros, p.options.clips};
  s.inputs = p.inputs();
  s.groups = p.groups();
  s.words = p.words();
  s.weight_type = p.weights.dtype;
  s.weights = call.scratch<std::byte>(rows * p.inputs() * size_of(p.weights.dtype));
  s.grids = call.scratch<Grid>(groups);
  s.matrix = call.scratch<uint32_t>(rows * p.words());
  s.scales = call.scratch<std::byte>(groups * size_of(p.scales.dtype));
  s.zeros = call.scratch<std::int8_t>(p.zeros ? groups : 0);
  s.spoilt = call.zeros<int>(1);
  if (const Factor* factor = p.options.factor) {
    std::vector<int> places(p.inputs());
    for (int place = 0; place < p.inputs(); ++place) places[factor->column(place)] = place;
    s.columns = call.upload(factor->columns());
    s.places = call.upload(places);
    s.costs = call.upload(factor->costs());
    s.carried = call.scratch<float>(rows * p.inputs());
    s.block = call.scratch<float>(rows * kMaxCudaBlock);
  }
  return s;
}

// Calls copy(host, device, bytes) for the rows of a matrix: once, unless they have gaps on the
// host.
template <class Byte>
void pair_rows(const BasicArray<Byte>& host, void* device, const auto& copy) {
  const int64_t rows = host.shape[0], bytes = host.shape[1] * size_of(host.dtype);
  const int64_t step = host.byte_stride(0) == bytes ? rows : 1;
  for (int64_t row = 0; row < rows; row += step)
    copy(host.at(row), static_cast<std::byte*>(device) + row * bytes, step * bytes);
}

void correct(const Slab& s, const Factor& factor, const Products& products, gpu::Call& call) {
  const BlockC carried{s.carried, s.inputs}, block{s.block, kMaxCudaBlock};
  call.runtime().fill(s.carried, 0, sizeof(float) * s.rows * s.inputs, call.stream());
  for (int end = s.inputs; end > 0; end -= factor.block_size()) {
    const int first = greater(end - factor.block_size(), 0), count = end - first;
    const BlockC inverse = factor.inverse_at(first);
    products.multiply({s.rows, count, count}, Products::plain(carried.at(0, first)),
                      Products::plain(inverse), block);
    gpu::launch(factor.fits_late() ? round_block<true> : round_block<false>,
                {ceil_div(s.rows, kWarps), kThreads}, call.stream(), s, first, count, inverse);
    products.multiply_add({s.rows, first, count}, 1, Products::plain(block),
                          Products::transposed(factor.upper().at(0, first)), 1, carried);
  }
}

}  // namespace

bool tilewright_cuda_gptq_round(const Problem& problem, gpu::Call& call) {
  const Factor* factor = problem.options.factor;
  std::optional<Products> products;
  if (factor != nullptr) products.emplace(call);
  Slab s = make_slab(problem, call);
  const auto upload = [&](const void* host, void* device, size_t bytes) {
    call.runtime().copy(device, host, bytes, call.stream());
  };
  const auto download = [&](void* host, const void* device, size_t bytes) {
    call.runtime().copy(host, device, bytes, call.stream());
  };
  const auto fit_all = [&]<class T>(T) {
    const int64_t groups = int64_t{s.rows} * s.groups;
    gpu::launch(fit_grids<T>, {ceil_div(groups, kWarps), kThreads}, call.stream(), s);
  };
  for (int64_t first = 0; first < problem.rows(); first += kSlabRows) {
    s.rows = static_cast<int>(lesser<int64_t>(problem.rows() - first, kSlabRows));
    pair_rows(problem.weights.rows(first, s.rows), s.weights, upload);
    if (factor == nullptr || !factor->fits_late())
      TILEWRIGHT_WITH_FLOAT_TYPE(s.weight_type, fit_all);
    if (products) correct(s, *factor, *products, call);
    const int64_t words = int64_t{s.rows} * s.words;
    gpu::launch(write_codes, {ceil_div(words, kThreads), kThreads}, call.stream(), s);
    pair_rows(problem.matrix.rows(first, s.rows), s.matrix, download);
    pair_rows(problem.scales.rows(first, s.rows), s.scales, download);
    if (problem.zeros) pair_rows(problem.zeros->rows(first, s.rows), s.zeros, download);
  }
  int spoilt = 0;
  download(&spoilt, s.spoilt, sizeof spoilt);
  call.runtime().synchronize(call.stream());
  return spoilt == 0;
}

}  // namespace tilewright::gptq
