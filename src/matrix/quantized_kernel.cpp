#include "matrix/quantized_kernel.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "matrix/int8_levels.h"

namespace tilewright::matrix {
namespace {

// 8-bit weights are for a model's head, which has a norm's outliers as input and time to spare.
constexpr int kFineBlockInputs = 32;

bool is_in_order(const QuantizedFormat& format) {
  if (format.group_size % kStepInputs != 0 && format.group_size < format.inputs) return false;
  for (int k = 0; format.groups && k < format.inputs; ++k) {
    if (format.groups->integer(k) != k / format.group_size) return false;
  }
  return true;
}

// Element `col` of n rows, each as it is stored.
template <class Bits>
void copy_column(const Array& from, int first, int n, int col, std::byte* to) {
  const std::byte* element = from.at(first, col);
  const int64_t stride = from.byte_stride(0);
  for (int i = 0; i < n; ++i)
    std::memcpy(to + i * sizeof(Bits), element + i * stride, sizeof(Bits));
}

}  // namespace

QuantizedKernel::QuantizedKernel(const QuantizedFormat& format, Precision precision, Isa isa)
    : floats_(DType::f32, isa),
      word_transfers_(table_for_bf16<Transfers>(isa)),
      transfers_(table_for_width<QuantizedTransfers>(isa)),
      products_(table_for_int8<QuantizedProducts, Isa::amx, Isa::neon_i8mm, Isa::ime>(isa)) {
  const int digits = precision == Precision::a8 ? 1 : precision == Precision::a16 ? 2 : 0;
  const int block_inputs = format.bits == 8 && digits == 1 ? kFineBlockInputs : kMaxBlockInputs;
  if (is_in_order(format)) {
    for (int k = 0; k < format.inputs; k += format.group_size) {
      add_group(k / format.group_size, std::min(format.group_size, format.inputs - k),
                block_inputs);
    }
  } else {
    sort_inputs(format, block_inputs);
  }
  layout_ = {.bits = format.bits,
             .digits = digits,
             .scale_type = format.scale_type,
             .has_zeros = format.has_zeros,
             .header_bytes = size_of(format.scale_type) + (format.has_zeros ? 1 : 0),
             .inputs = format.inputs,
             .order = order_.empty() ? nullptr : order_.data(),
             .blocks = blocks_.data(),
             .block_count = static_cast<int>(blocks_.size()),
             .scales_at = places_ + kStepInputs,  // the last vector's store may reach that far
             .panel_bytes = 0};
  layout_.panel_bytes = panel_cols() * (std::ssize(groups_) * layout_.header_bytes +
                                        int64_t{places_} * format.bits / 8);
  const int64_t digit_row = layout_.scales_at + std::ssize(blocks_) * int64_t{sizeof(BlockScale)};
  row_bytes_ = digits == 0 ? skewed(int64_t{4} * places_) : digits * skewed(digit_row);
}

void QuantizedKernel::add_group(int group, int inputs, int block_inputs) {
  groups_.push_back(group);
  for (int k = 0; k < inputs; k += block_inputs) {
    const int steps = ceil_div(std::min(block_inputs, inputs - k), kStepInputs);
    blocks_.push_back({static_cast<std::uint8_t>(steps), k == 0});
    places_ += steps * kStepInputs;
  }
}

// Puts each group's inputs together, and pads them to whole steps.
void QuantizedKernel::sort_inputs(const QuantizedFormat& format, int block_inputs) {
  const auto group_of = [&](int k) {
    return format.groups ? static_cast<int>(format.groups->integer(k)) : k / format.group_size;
  };
  std::vector<int32_t> sorted(format.inputs);
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::stable_sort(sorted, {}, group_of);
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end = std::ranges::upper_bound(first, sorted.end(), group_of(*first), {}, group_of);
    add_group(group_of(*first), static_cast<int>(end - first), block_inputs);
    order_.insert(order_.end(), first, end);
    order_.resize(places_, -1);
    first = end;
  }
}

std::byte* QuantizedKernel::take_spare(Arena& arena) const {
  return arena.take<std::byte>(int64_t{places_} * layout_.bits / 8 * panel_cols());
}

void QuantizedKernel::pack_header(const QuantizedMatrix& from, int first, int n, int group,
                                  std::byte* to) const {
  if (n < panel_cols()) std::fill_n(to, layout_.header_bytes * panel_cols(), std::byte{});
  const int scale_bytes = size_of(layout_.scale_type);
  (scale_bytes == 2 ? copy_column<uint16_t> : copy_column<uint32_t>)(from.scales, first, n, group,
                                                                     to);
  if (!layout_.has_zeros) return;
  std::byte* zeros = to + scale_bytes * panel_cols();
  if (from.zeros) return copy_column<std::byte>(*from.zeros, first, n, group, zeros);
  std::fill_n(zeros, n, static_cast<std::byte>(layout_.middle_code()));
}

void QuantizedKernel::pack_b(const QuantizedMatrix& from, int first, int n, std::byte* to,
                             std::byte* spare) const {
  const int step_bytes = layout_.bits;  // of one column
  const auto bytes = static_cast<int>(from.codes.shape[1]) * size_of(from.codes.dtype);
  for (int row = first; row < first + n; row += panel_cols()) {
    const int cols = std::min(panel_cols(), first + n - row);
    word_transfers_.pack_b(DType::i8, {from.codes.at(row), DType::i8, from.codes.byte_stride(0)},
                           Form::transposed, cols, bytes, step_bytes, {spare, 0});
    auto group = groups_.begin();
    for (int place = 0; const CodeBlock block : blocks_) {
      if (block.opens_group) {
        pack_header(from, row, cols, *group++, to);
        to += layout_.header_bytes * panel_cols();
      }
      transfers_.encode(layout_, spare, place, block.steps, to);
      to += block.steps * step_bytes * panel_cols();
      place += block.steps * kStepInputs;
    }
  }
}

PanelA QuantizedKernel::take_a(Arena& arena, int64_t m) const {
  return {arena.take<std::byte>((m + kSpareRows) * row_bytes_), row_bytes_};
}

void QuantizedKernel::copy_a(BlockC from, int m, PanelA to) const {
  for (int i = 0; i < m; ++i, to.data += to.stride) {
    const float* x = from.row(i);
    auto* row = reinterpret_cast<float*>(to.data);
    if (layout_.digits > 0) {
      transfers_.quantize(layout_, x, to);
    } else if (order_.empty()) {
      std::fill(std::copy_n(x, layout_.inputs, row), row + places_, 0.0F);
    } else {
      std::ranges::transform(order_, row, [x](int32_t k) { return k < 0 ? 0 : x[k]; });
    }
  }
}

QuantizedKernel::Buffers QuantizedKernel::take_buffers(Arena& arena, int m) const {
  if (layout_.digits > 0) return {};
  return {floats_.take_b(arena, panel_cols(), kMaxBlockInputs),
          Kernel::take_c(arena, m, panel_cols())};
}

void QuantizedKernel::multiply(const QuantizedProduct& product, const Buffers& buffers) const {
  layout_.digits > 0 ? products_.multiply(layout_, product) : multiply_exactly(product, buffers);
}

// One block of one panel at a time becomes f32, in L1.
void QuantizedKernel::multiply_exactly(const QuantizedProduct& product,
                                       const Buffers& buffers) const {
  PanelCursor cursor{product.b};
  for (int col = 0; col < product.n; col += panel_cols()) {
    const int cols = std::min(panel_cols(), product.n - col);
    for (int place = 0; const CodeBlock block : blocks_) {
      transfers_.decode(layout_, block, cursor, buffers.weights.data);
      floats_.multiply({product.m, cols, block.steps * kStepInputs},
                       floats_.part(product.a, 0, place), buffers.weights, buffers.sums, place > 0);
      place += block.steps * kStepInputs;
    }
    floats_.store_biased_c(buffers.sums, product.m, cols,
                           product.bias != nullptr ? product.bias + col : nullptr,
                           product.c.at(0, col));
  }
}

}  // namespace tilewright::matrix
