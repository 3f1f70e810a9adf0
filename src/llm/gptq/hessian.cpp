#include "llm/gptq/hessian.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/check.h"
#include "core/parallel.h"
#include "llm/gptq/cuda/entries.h"
#include "matrix/symmetric.h"
#include "simd/denormals.h"

namespace tilewright::gptq {
namespace {

using matrix::BlockC;

constexpr Checker check("gptq");
constexpr int kMaxSize = 1 << 16;  // two such matrices take 32 GiB

// Within a block, corrections are plain vector work, so larger ones are slower. Groups beyond the
// largest get their grids beforehand.
constexpr int kBlock = 128, kMaxBlock = 256;
static_assert(kBlock <= kMaxCudaBlock);

constexpr double kLeastRaisedDamping = 1e-4, kDampingStep = 4;

int checked_size(int size) {
  check.that(size >= 1 && size <= kMaxSize, "a linear must have 1 to ", kMaxSize, " inputs, got ",
             size);
  return size;
}

int checked_group(int group_size, int size) {
  check.that(group_size >= 1 && size % group_size == 0, "group_size must divide K = ", size,
             ", got ", group_size);
  return group_size;
}

std::vector<float> diagonal_of(BlockC matrix, int size, Device device, const Context& context) {
  std::vector<float> diagonal(size);
  if (is_gpu(device)) {
    gpu::Call call = call_on(device, check, context);
    TILEWRIGHT_FROM_CUDA(tilewright_cuda_gptq_diagonal)(matrix, diagonal, call);
  } else {
    for (int j = 0; j < size; ++j) diagonal[j] = matrix.row(j)[j];
  }
  return diagonal;
}

}  // namespace

int64_t Zeros::bytes(int64_t rows, int cols) {
  Arena counter;
  matrix::Kernel::take_c(counter, rows, cols);
  return static_cast<int64_t>(counter.used());
}

Zeros::Zeros(int64_t rows, int cols, Device device, const Context& context) {
  const int64_t size = bytes(rows, cols);
  std::byte* memory = nullptr;
  if (is_gpu(device)) {
    const gpu::Call call = call_on(device, check, context);
    on_gpu_ = call.runtime().allocate(size);
    memory = on_gpu_.get();
    call.runtime().fill(memory, 0, size, call.stream());
    call.runtime().synchronize(call.stream());
  } else {
    memory = on_host_.reserve(size);
    std::memset(memory, 0, size);
  }
  Arena arena(memory);
  block_ = matrix::Kernel::take_c(arena, rows, cols);
}

Hessian::Hessian(int size, Device device, const Context& context)
    : size_(checked_size(size)), device_(device), sums_(size, size, device, context) {}

void Hessian::add(BlockC x, int rows, const Context& context) {
  if (!is_gpu(device_))
    return matrix::add_gram(x, rows, size_, DType::bf16, sums_.block(), context);
  gpu::Call call = call_on(device_, check, context);
  TILEWRIGHT_FROM_CUDA(tilewright_cuda_gptq_add)(x, rows, size_, sums_.block(), call);
}

int64_t Factor::device_bytes(int size) {
  return Zeros::bytes(size, size) + Zeros::bytes(size, kMaxCudaBlock);
}

Factor::Factor(Hessian& hessian, const FactorOptions& options, const Context& context)
    : device_(hessian.device()),
      group_size_(checked_group(options.group_size, hessian.size())),
      damping_(options.damping),
      fits_late_(!options.act_order &&
                 group_size_ <= (is_gpu(device_) ? kMaxCudaBlock : kMaxBlock)),
      block_size_(fits_late_ ? std::max(kBlock / group_size_, 1) * group_size_ : kBlock),
      columns_(hessian.size()),
      costs_(hessian.size()),
      upper_(size(), size(), device_, context),
      inverses_(size(), block_size_, device_, context) {
  check.that(damping_ >= 0 && damping_ <= 1e6, "damping must be in [0, 1e6], got ", damping_);
  const BlockC h = hessian.sums_.block();
  const std::vector<float> diagonal = diagonal_of(h, size(), device_, context);
  const double mean = std::accumulate(diagonal.begin(), diagonal.end(), 0.0) / size();
  check.that(std::isfinite(mean), "the inputs must be finite, got a NaN or an infinity");
  dead_columns_ = static_cast<int>(std::ranges::count(diagonal, 0.0F));
  std::iota(columns_.begin(), columns_.end(), 0);
  if (options.act_order)
    std::ranges::stable_sort(columns_, std::greater(), [&](int j) { return diagonal[j]; });
  std::ranges::reverse(columns_);

  if (!is_gpu(device_)) matrix::mirror(h, size(), context);
  const float scale = mean > 1e-30 ? 1 / static_cast<float>(mean) : 0;
  // No entry of the scaled H exceeds its size, so enough damping dominates every row.
  for (;; damping_ = std::max(damping_ * kDampingStep, kLeastRaisedDamping)) {
    if (is_gpu(device_) ? factor_on_gpu(h, scale, context) : factor_on_cpu(h, scale, context))
      break;
    check.that(damping_ < 1e12, "the inputs must be finite, got a NaN or an infinity");
  }
  const std::vector<float> pivots = diagonal_of(upper(), size(), device_, context);
  for (int place = 0; place < size(); ++place)
    costs_[fits_late_ ? place : columns_[place]] = pivots[place] * pivots[place];
}

bool Factor::factor_on_gpu(BlockC h, float scale, const Context& context) {
  {
    gpu::Call call = call_on(device_, check, context);
    TILEWRIGHT_FROM_CUDA(tilewright_cuda_gptq_factor)(h, scale, *this, call);
  }
  return std::ranges::all_of(diagonal_of(upper(), size(), device_, context),
                             [](float pivot) { return std::isfinite(pivot); });
}

bool Factor::factor_on_cpu(BlockC h, float scale, const Context& context) {
  load(h, scale, context);
  if (!matrix::cholesky(upper(), size(), context)) return false;
  TaskQueue blocks(ceil_div(size(), block_size_));
  parallel(threads_for(context, 1.0 * size() * block_size_ * block_size_), [&](Team /*team*/) {
    [[maybe_unused]] const simd::FlushToZero flush;
    blocks.drain([&](int64_t block) {
      const int end = size() - static_cast<int>(block) * block_size_,
                first = std::max(end - block_size_, 0);
      matrix::invert_triangular(upper().at(first, first), end - first, inverse_at(first));
    });
  });
  return true;
}

// H in the order of places, scaled to a mean diagonal of 1, and damped. A dead column gets a
// diagonal of 1 and nothing else, so that with no tokens at all GPTQ is round-to-nearest.
void Factor::load(BlockC h, float scale, const Context& context) {
  TaskQueue places(size());
  parallel(threads_for(context, 16.0 * size() * size()), [&](Team /*team*/) {
    places.drain([&](int64_t place) {
      const float* from = h.row(columns_[place]);
      float* to = upper().row(place);
      for (int64_t other = place; other < size(); ++other)
        to[other] = from[columns_[other]] * scale;
      to[place] = to[place] > 0 ? to[place] + static_cast<float>(damping_) : 1;
    });
  });
}

}  // namespace tilewright::gptq
