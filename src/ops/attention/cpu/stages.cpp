#include "ops/attention/cpu/stages.h"

#include "core/dispatch.h"
#include "matrix/layout.h"
#include "ops/padded.h"
#include "simd/convert.h"
#include "simd/elementary.h"

namespace tilewright::attention {
namespace {

using matrix::address;
using matrix::PanelB;
using simd::kLanes;
using simd::Vec;
using simd::Words;

template <DType T>
void put_key_as(const float* key, int size, PanelB keys, int slot) {
  constexpr int kWords = kLanes * size_of(T) / 4;
  const int words = ceil_div(size * size_of(T), 4);
  for (int first = 0; first < words; first += kWords) {
    uint32_t staged[kWords];
    simd::store(staged, simd::Element<T>::narrow(load_padded(key, first * 4 / size_of(T), size)));
    for (int i = 0; i < lesser(kWords, words - first); ++i)
      simd::store(address(keys, first + i, slot), staged[i]);
  }
}

void put_key(const float* key, int size, DType dtype, PanelB keys, int slot) {
  (dtype == DType::f32 ? put_key_as<DType::f32> : put_key_as<DType::bf16>)(key, size, keys, slot);
}

void put_value(const float* value, int size, DType dtype, PanelB values, int slot) {
  for (int col = 0; col < size; col += kLanes) {
    const Vec v = load_padded(value, col, size);
    if (dtype == DType::f32) {
      simd::store(address(values, slot, col), v);
      continue;
    }
    // Two tokens share each word. The odd one always comes second.
    std::byte* at = address(values, slot / 2, col);
    const Words bits = simd::zero_extend(simd::round_to_bf16(v));
    simd::store(at, slot % 2 == 0 ? bits : (simd::load<Words>(at) & 0xFFFF) | bits << 16);
  }
}

void put_query(const float* query, int size, DType operand, std::byte* to) {
  for (int col = 0; col < round_up(size, 32); col += kLanes) {
    const Vec v = load_padded(query, col, size);
    operand == DType::f32 ? simd::store(to + 4 * col, v)
                          : simd::store(to + 2 * col, simd::round_to_bf16(v));
  }
}

// Sets columns [begin, end) to -infinity, whose weight is 0.
TILEWRIGHT_INLINE void hide(float* scores, int begin, int end) {
  for (int col = round_down(begin, kLanes); col < end; col += kLanes) {
    const Words from_begin = simd::lane_numbers() + static_cast<uint32_t>(col - begin);
    simd::store(scores + col, from_begin < static_cast<uint32_t>(end - begin)
                                  ? simd::splat(-__builtin_inff())
                                  : simd::load(scores + col));
  }
}

// All the maxima come first: each is a long chain, and they overlap.
template <DType Operand>
void soften_as(const Span s) {
  constexpr auto kAccuracy = Operand == DType::bf16 ? simd::Accuracy::bf16 : simd::Accuracy::full;
  for (int r = 0; r < s.count; ++r) {
    Row& row = s.rows[r];
    float* scores = s.scores.row(r);
    hide(scores, 0, row.begin);
    hide(scores, row.end, s.cols);
    Vec top = simd::splat(row.largest);
    for (int col = 0; col < s.cols; col += 2 * kLanes)
      top = simd::max(top, simd::max(simd::load(scores + col), simd::load(scores + col + kLanes)));
    const float largest = simd::max_of_lanes(top);
    if (largest == row.largest) continue;
    const Vec shrink = simd::exp2(simd::splat((row.largest - largest) * s.gain));
    row.largest = largest;
    simd::store(row.totals, simd::load(row.totals) * shrink);
    for (int col = 0; col < s.value_dim; col += kLanes)
      simd::store(s.sums.row(r) + col, simd::load(s.sums.row(r) + col) * shrink);
  }
  for (int r = 0; r < s.count; ++r) {
    const float *scores = s.scores.row(r), largest = s.rows[r].largest;
    std::byte* weights = address(s.weights, r, 0);
    Vec total = simd::load(s.rows[r].totals);
    for (int col = 0; col < s.cols; col += kLanes) {
      const Vec weight = simd::exp2<kAccuracy>((simd::load(scores + col) - largest) * s.gain);
      total += weight;
      simd::store(weights + col * size_of(Operand), simd::Element<Operand>::narrow(weight));
    }
    simd::store(s.rows[r].totals, total);
  }
}

void soften(const Span& span) {
  (span.operand == DType::f32 ? soften_as<DType::f32> : soften_as<DType::bf16>)(span);
}

float finish(const Row& row, const float* sums, int size, float* mean) {
  const float total = simd::sum_of_lanes(simd::load(row.totals)), inverse = 1 / total;
  for (int col = 0; col < size; col += kLanes) {
    simd::store_floats<DType::f32>(reinterpret_cast<std::byte*>(mean), col, size,
                                   simd::load(sums + col) * inverse);
  }
  return total;
}

constexpr Stages kStages{put_key, put_value, put_query, soften, finish};

}  // namespace
}  // namespace tilewright::attention

TILEWRIGHT_EXPORT_TABLE(tilewright::attention::kStages)
