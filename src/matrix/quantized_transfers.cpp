// Making the operands of matrix/quantized_tables.h. Compiled per vector width.
#include "core/dispatch.h"
#include "matrix/quantized_layout.h"

namespace tilewright::matrix {
namespace {

using simd::IntVec;
using simd::kLanes;
using simd::Vec;
using simd::Words;

// Exchanges the bits under `mask` with those `distance` above them.
TILEWRIGHT_INLINE Words exchange(Words v, uint32_t mask, int distance) {
  const Words differing = (v ^ v >> distance) & mask;
  return v ^ differing ^ differing << distance;
}

TILEWRIGHT_INLINE Words gather_nibbles(const std::byte* words, const int32_t* inputs) {
  Words word{};
  for (int j = 0; j < kStepInputs; ++j) {
    if (inputs[j] < 0) break;
    const auto source = simd::load<Words>(words + inputs[j] / 8 * kPanelRowBytes);
    word |= (source >> inputs[j] % 8 * 4 & 15) << 4 * j;
  }
  return word;
}

void encode(const QuantizedLayout& layout, const std::byte* words, int first, int steps,
            std::byte* to) {
  if (layout.bits == 8) {
    words += first / kStepInputs * kStepBytes<8>;
    for (int64_t at = 0; at < steps * kStepBytes<8>; at += simd::kBytes)
      simd::store(to + at, simd::load<Words>(words + at) ^ (kSignedCodes<8> ? 0 : 0x80808080));
    return;
  }
  for (int place = first; place < first + steps * kStepInputs; place += kStepInputs) {
    for (int at = 0; at < kPanelRowBytes; at += simd::kBytes, to += simd::kBytes) {
      const Words word = layout.order != nullptr
                             ? gather_nibbles(words + at, layout.order + place)
                             : simd::load<Words>(words + place / 8 * kPanelRowBytes + at);
      simd::store(to, exchange(exchange(word, 0x0000FF00, 8), 0x00F000F0, 4));
    }
  }
}

// Writes whole vectors, so it may spill zeros into the block that is written next.
template <int Digits>
TILEWRIGHT_INLINE BlockScale quantize_block(const float* x, int count, std::byte* low,
                                            std::byte* high) {
  constexpr float kLimit = Digits == 1 ? 127 : 127 * 256 + 127;
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const auto load = [x, count](int i) __attribute__((always_inline)) {
    return simd::load_floats<DType::f32>(reinterpret_cast<const std::byte*>(x), i, count);
  };
  // As integers, magnitudes are in order with NaN above them all. The floor keeps 1 / scale finite.
  auto largest = simd::as<IntVec>(simd::splat(0x1p-100F));
  for (int i = 0; i < count; i += kLanes) {
    const auto bits = simd::as<IntVec>(simd::abs(load(i)));
    largest = bits > largest ? bits : largest;
  }
  const auto range = simd::as<float>(simd::max_of_lanes(largest));
  const float factor = kLimit / range, scale = range * (1 / kLimit);
  Words sum{};
  for (int i = 0; i < count; i += kLanes) {
    const Words a = simd::as<Words>(load(i) * factor + kRounder) - simd::as<uint32_t>(kRounder);
    sum += a;
    simd::store(low + i, simd::low_bytes(a));
    if constexpr (Digits == 2) simd::store(high + i, simd::low_bytes((a + 128) >> 8));
  }
  return {scale + 0 * scale, -simd::sum_of_lanes(sum)};
}

template <int Digits>
void quantize_as(const QuantizedLayout layout, const float* x, PanelA row) {
  const uint32_t zero = layout.has_zeros ? 1 : layout.middle_code();
  float gathered[kMaxBlockInputs];
  for (int block = 0, place = 0; block < layout.block_count; ++block) {
    const int size = layout.blocks[block].steps * kStepInputs;
    const bool gathers = layout.order != nullptr;
    for (int i = 0; gathers && i < size; ++i)
      gathered[i] = layout.order[place + i] < 0 ? 0 : x[layout.order[place + i]];
    // The last step of a row may reach a vector further than its inputs do.
    for (int digit = 0; kLanes < kStepInputs && digit < Digits; ++digit)
      simd::store(row.data + digit * row.stride / 2 + place + size - kLanes, simd::Bytes{});
    BlockScale result = quantize_block<Digits>(gathers ? gathered : x + place,
                                               gathers ? size : lesser(size, layout.inputs - place),
                                               row.data + place, row.data + row.stride / 2 + place);
    result.offset *= zero;
    simd::store(row.data + layout.scales_at + block * sizeof result, result);
    place += size;
  }
}

void quantize(const QuantizedLayout& layout, const float* x, PanelA row) {
  (layout.digits == 1 ? quantize_as<1> : quantize_as<2>)(layout, x, row);
}

template <int Bits>
void decode_as(const QuantizedLayout& layout, CodeBlock block, PanelCursor& from, std::byte* to) {
  enter(layout, block, from);
  Vec scales[kPanelVectors];
  load_scales(layout.scale_type, from.header, scales);
  for (int v = 0; v < kPanelVectors; ++v) {
    const Words zeros =
        layout.has_zeros ? load_zeros(layout, from.header, v) : Words{} + (1U << (Bits - 1));
    const std::byte* step = from.next;
    std::byte* rows = to + v * simd::kBytes;
    for (int left = block.steps; left > 0; --left, step += kStepBytes<Bits>) {
#pragma GCC unroll 8
      for (int j = 0; j < kStepInputs; ++j, rows += kPanelRowBytes) {
        Words codes = load_codes<Bits>(step, j / 4, v) >> j % 4 * 8 & 0xFF;
        if constexpr (kSignedCodes<Bits>) codes ^= 0x80;
        simd::store(rows, simd::convert<Vec>(simd::as<IntVec>(codes - zeros)) * scales[v]);
      }
    }
  }
  from.next += block.steps * kStepBytes<Bits>;
}

void decode(const QuantizedLayout& layout, CodeBlock block, PanelCursor& from, std::byte* to) {
  (layout.bits == 4 ? decode_as<4> : decode_as<8>)(layout, block, from, to);
}

constexpr QuantizedTransfers kTransfers{encode, quantize, decode};

}  // namespace
}  // namespace tilewright::matrix

TILEWRIGHT_EXPORT_TABLE(tilewright::matrix::kTransfers)
