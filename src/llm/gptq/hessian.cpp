#include "llm/gptq/hessian.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/check.h"
#include "core/parallel.h"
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

}  // namespace

Zeros::Zeros(int64_t rows, int cols) {
  Arena counter;
  matrix::Kernel::take_c(counter, rows, cols);
  Arena arena(memory_.reserve(counter.used()));
  block_ = matrix::Kernel::take_c(arena, rows, cols);
  std::memset(block_.data, 0, sizeof(float) * round_up(rows, matrix::kPadding) * block_.stride);
}

Hessian::Hessian(int size) : size_(checked_size(size)), sums_(size, size) {}

void Hessian::add(BlockC x, int rows, const Context& context) {
  matrix::add_gram(x, rows, size_, DType::bf16, sums_.block(), context);
}

Factor::Factor(Hessian& hessian, const FactorOptions& options, const Context& context)
    : group_size_(checked_group(options.group_size, hessian.size())),
      damping_(options.damping),
      fits_late_(!options.act_order && group_size_ <= kMaxBlock),
      block_size_(fits_late_ ? std::max(kBlock / group_size_, 1) * group_size_ : kBlock),
      columns_(hessian.size()),
      upper_(size(), size()),
      inverses_(size(), block_size_) {
  check.that(damping_ >= 0 && damping_ <= 1e6, "damping must be in [0, 1e6], got ", damping_);
  const BlockC h = hessian.sums_.block();
  std::vector<float> diagonal(size());
  for (int j = 0; j < size(); ++j) diagonal[j] = h.row(j)[j];
  const double mean = std::accumulate(diagonal.begin(), diagonal.end(), 0.0) / size();
  check.that(std::isfinite(mean), "the inputs must be finite, got a NaN or an infinity");
  dead_columns_ = static_cast<int>(std::ranges::count(diagonal, 0.0F));
  std::iota(columns_.begin(), columns_.end(), 0);
  if (options.act_order)
    std::ranges::stable_sort(columns_, std::greater(), [&](int j) { return diagonal[j]; });
  std::ranges::reverse(columns_);

  matrix::mirror(h, size(), context);
  // No entry of the scaled H exceeds its size, so enough damping dominates every row.
  for (;; damping_ = std::max(damping_ * kDampingStep, kLeastRaisedDamping)) {
    load(hessian, static_cast<float>(mean), context);
    if (matrix::cholesky(upper(), size(), context)) break;
    check.that(damping_ < 1e12, "the inputs must be finite, got a NaN or an infinity");
  }
  TaskQueue blocks(ceil_div(size(), block_size_));
  parallel(threads_for(context, 1.0 * size() * block_size_ * block_size_), [&](Team /*team*/) {
    [[maybe_unused]] const simd::FlushToZero flush;
    blocks.drain([&](int64_t block) {
      const int end = size() - static_cast<int>(block) * block_size_,
                first = std::max(end - block_size_, 0);
      matrix::invert_triangular(upper().at(first, first), end - first, inverse_at(first));
    });
  });
}

// H in the order of places, scaled to a mean diagonal of 1, and damped. A dead column gets a
// diagonal of 1 and nothing else, so that with no tokens at all GPTQ is round-to-nearest.
void Factor::load(const Hessian& hessian, float mean, const Context& context) {
  const float scale = mean > 1e-30F ? 1 / mean : 0;
  TaskQueue places(size());
  parallel(threads_for(context, 16.0 * size() * size()), [&](Team /*team*/) {
    places.drain([&](int64_t place) {
      const float* from = hessian.sums_.block().row(columns_[place]);
      float* to = upper().row(place);
      for (int64_t other = place; other < size(); ++other)
        to[other] = from[columns_[other]] * scale;
      to[place] = to[place] > 0 ? to[place] + static_cast<float>(damping_) : 1;
    });
  });
}

}  // namespace tilewright::gptq
