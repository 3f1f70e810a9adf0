#include "core/dispatch.h"
#include "ops/moe/cpu/stages.h"
#include "simd/elementary.h"

namespace tilewright::moe {
namespace {

using simd::kLanes;
using simd::Vec;

constexpr float kLowest = -__builtin_inff();
constexpr float kOut = __builtin_nanf("");  // taken, or past the end: no comparison holds for it

TILEWRIGHT_INLINE Vec where_before(int size, int first, Vec v, float otherwise) {
  return simd::as<simd::IntVec>(simd::lane_numbers()) < size - first ? v : simd::splat(otherwise);
}

// exp2 loses a NaN.
TILEWRIGHT_INLINE Vec exp(Vec x) {
  return x == x ? simd::exp2(x * simd::kLog2E) : x;  // NOLINT(misc-redundant-expression)
}

// A true division, so that scores tie where the plain formula's do: near 1, they all decide.
TILEWRIGHT_INLINE Vec sigmoid(Vec z) { return 1.0F / (1.0F + exp(-z)); }

// Leaves exp(z - max z) in `logits`, and returns their sum.
float exponentiate(int experts, float* logits) {
  Vec highest = simd::splat(kLowest);
  for (int e = 0; e < experts; e += kLanes) {
    highest = simd::max(where_before(experts, e, simd::load(logits + e), kLowest), highest);
  }
  const float top = simd::max_of_lanes(highest);
  Vec sums{};
  for (int e = 0; e < experts; e += kLanes) {
    const Vec term = where_before(experts, e, exp(simd::load(logits + e) - top), 0);
    simd::store(logits + e, term);
    sums += term;
  }
  return simd::sum_of_lanes(sums);
}

void score(Scoring scoring, int experts, float* logits, const float* bias, float* choices) {
  const float total = scoring == Scoring::softmax ? exponentiate(experts, logits) : 0;
  for (int e = 0; e < experts; e += kLanes) {
    const Vec v = simd::load(logits + e);
    const Vec s = scoring == Scoring::softmax ? v / total : sigmoid(v);
    simd::store(logits + e, s);
    simd::store(choices + e, s + simd::load(bias + e));
  }
}

// A pass per choice, of two instructions a vector, beats one scalar scan for any K in use.
void take_best(float* values, int size, int count, int32_t* indices) {
  for (int i = 0; i < size; i += kLanes) {
    simd::store(
        values + i,
        where_before(size, i, simd::max(simd::load(values + i), simd::splat(kLowest)), kOut));
  }
  for (int rank = 0; rank < count; ++rank) {
    Vec highest = simd::splat(kLowest);
    for (int i = 0; i < size; i += kLanes) highest = simd::max(simd::load(values + i), highest);
    const Vec best = simd::splat(simd::max_of_lanes(highest));
    int first = 0;
    while (simd::equal_bits(simd::load(values + first), best) == 0) first += kLanes;
    const Vec found = simd::load(values + first);
    const int lane = __builtin_ctz(simd::equal_bits(found, best));
    indices[rank] = first + lane;
    // A whole vector, which the next pass's load can take straight from the store.
    simd::store(values + first,
                simd::as<simd::IntVec>(simd::lane_numbers()) == lane ? simd::splat(kOut) : found);
  }
}

float gate(const float* a, const float* b, int size) {
  Vec sums{};
  for (int i = 0; i < size; i += kLanes) sums += simd::load(a + i) * simd::load(b + i);
  return sigmoid(simd::splat(simd::sum_of_lanes(sums)))[0];
}

constexpr RoutingStages kStages{score, take_best, gate};

}  // namespace
}  // namespace tilewright::moe

TILEWRIGHT_EXPORT_TABLE(tilewright::moe::kStages)
