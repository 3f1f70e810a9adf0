#include "matrix/kernel.h"

#include <algorithm>

#include "core/cpu.h"
#include "core/dispatch.h"

namespace tilewright::matrix {
namespace {

const Products& products_for([[maybe_unused]] DType input, Isa isa) {
#if defined(__x86_64__)
  using Bf16 = ProductsOf<DType::bf16>;
  if (input == DType::bf16 && isa >= Isa::amx) return table<Bf16, Isa::amx>();
  if (input == DType::bf16 && isa >= Isa::avx512_bf16 && this_cpu().fast_bf16_dot) {
    return table<Bf16, Isa::avx512_bf16>();
  }
#endif
  return table_for_width<ProductsOf<DType::f32>>(isa);
}

// An odd number of cache lines, so that the rows of a block spread over all of a cache's sets.
int64_t skewed(int64_t bytes) { return (ceil_div(bytes, kCacheLine) | 1) * kCacheLine; }

}  // namespace

Kernel::Kernel(DType input, Isa isa)
    : products_(&products_for(input, isa)), transfers_(&table_for_bf16<Transfers>(isa)) {}

PanelA Kernel::take_a(Arena& arena, int64_t m, int k) const {
  const int64_t stride = skewed(int64_t{k} * size_of(operand()));
  return {arena.take<std::byte>(round_up(m, kPadding) * stride), stride};
}

PanelB Kernel::take_b(Arena& arena, int n, int k) const {
  const int64_t stride = skewed(round_up<int64_t>(k, kPadding) * panel_cols() * size_of(operand()));
  return {arena.take<std::byte>(ceil_div(round_up(n, kPadding), panel_cols()) * stride), stride};
}

BlockC Kernel::take_c(Arena& arena, int64_t m, int n) {
  const int64_t stride = skewed(int64_t{n} * 4) / 4;
  return {arena.take<float>(round_up(m, kPadding) * stride), stride};
}

void Kernel::clear(BlockC c, int64_t m, int n) {
  const int64_t cols = round_up(n, kCacheLine / 4);
  if (2 * cols >= c.stride) {  // one long fill beats many short ones
    std::fill_n(c.data, m * c.stride, 0.0F);
  } else {
    for (int64_t i = 0; i < m; ++i) std::fill_n(c.row(i), cols, 0.0F);
  }
}

Kernel::Engaged::Engaged(const Kernel& kernel) : products_(kernel.products_) {
  if (products_->enter != nullptr) products_->enter();
}

Kernel::Engaged::~Engaged() {
  if (products_->leave != nullptr) products_->leave();
}

}  // namespace tilewright::matrix
