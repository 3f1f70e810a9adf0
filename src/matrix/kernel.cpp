#include "matrix/kernel.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "core/cpu.h"
#include "core/dispatch.h"

namespace tilewright::matrix {
namespace {

// Null where the level has no product that beats widening.
const Products* native_products(DType type, Isa isa) {
  using enum Isa;
  if (type == DType::i8) {
    return find_table<ProductsOf<DType::i8, DType::i8>, amx, avx512_vnni, avx2_vnni, neon_i8mm,
                      neon_dot, ime, rvv256, rvv128>(isa);
  }
  if (type != DType::bf16 || (isa == avx512_bf16 && !this_cpu().fast_bf16_dot)) return nullptr;
  return find_table<ProductsOf<DType::bf16, DType::bf16>, amx, avx512_bf16, neon_i8mm>(isa);
}

// Those that widen B in registers, if at all.
const Products& widening_products(DType b, Isa isa) {
  if (b == DType::i8) {
    return *find_table<ProductsOf<DType::i16, DType::i8>, Isa::avx512, Isa::avx2, Isa::portable>(
        isa);
  }
  if (b == DType::bf16) return table_for_width<ProductsOf<DType::f32, DType::bf16>>(isa);
  if (b == DType::f16) return table_for_width<ProductsOf<DType::f32, DType::f16>>(isa);
  return table_for_width<ProductsOf<DType::f32, DType::f32>>(isa);
}

const Products& products_for(DType type, Isa isa, bool keep_b_narrow) {
  if (const Products* native = native_products(type, isa)) return *native;
  return widening_products(keep_b_narrow || type == DType::i8 ? type : DType::f32, isa);
}

}  // namespace

Kernel::Kernel(const Products& products, Isa isa)
    : products_(&products), transfers_(&table_for_bf16<Transfers>(isa)) {}

Kernel::Kernel(DType input, Isa isa) : Kernel(products_for(input, isa, false), isa) {}

Kernel Kernel::for_weights(DType weights, Isa isa) {
  return {products_for(weights, isa, true), isa};
}

Kernel Kernel::for_weights(DType weights, Precision precision, Isa isa) {
  if (precision == Precision::fp32) return {widening_products(weights, isa), isa};
  return for_weights(weights, isa);
}

void Kernel::pack_b(Source from, Form form, int n, int k, PanelB to) const {
  transfers_->pack_b(b_type(), from, form, n, k, k_step(), to);
  if (products_->encode_b == nullptr) return;
  for (int col = 0; col < n; col += panel_cols()) {
    products_->encode_b(part(to, 0, col).data, panel_bytes(k) / (4 * panel_cols()));
  }
}

void Kernel::unpack_b(PanelB from, int col, int n, int k, Destination to) const {
  const int bytes = k * size_of(b_type());
  // A cache line of every row at a time, so that the lines read from the panel stay in L1.
  for (int start = 0; start < bytes; start += kCacheLine) {
    const int count = std::min<int>(kCacheLine, bytes - start);
    for (int row = 0; row < n; ++row) {
      const std::byte* words =
          part(from, start / size_of(b_type()), col + row).data + (col + row) % panel_cols() * 4;
      std::byte line[kCacheLine];
      for (int at = 0; at < count; at += 4) std::memcpy(line + at, words + at * panel_cols(), 4);
      std::memcpy(to.data + row * to.stride + start, line, count);
    }
  }
}

PanelA Kernel::take_a(Arena& arena, int64_t m, int k) const {
  const int64_t stride = skewed(int64_t{k} * size_of(operand()));
  return {arena.take<std::byte>(round_up(m, kPadding) * stride), stride};
}

PanelB Kernel::take_b(Arena& arena, int n, int k) const {
  const int64_t stride = skewed(panel_bytes(round_up(k, kPadding)));
  return {arena.take<std::byte>(ceil_div(round_up(n, kPadding), panel_cols()) * stride), stride};
}

BlockC Kernel::take_c(Arena& arena, int64_t m, int n) {
  const int64_t stride = skewed(int64_t{n} * 4) / 4;
  return {arena.take<float>(round_up(m, kPadding) * stride), stride};
}

void Kernel::store_biased_c(BlockC from, int m, int n, const float* bias, BlockC to) const {
  if (bias == nullptr)
    return store_c(from, Form::plain, m, n, {to.as_a().data, DType::f32, to.as_a().stride});
  for (int i = 0; i < m; ++i)
    std::transform(from.row(i), from.row(i) + n, bias, to.row(i), std::plus{});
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
