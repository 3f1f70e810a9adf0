#include "llm/stages.h"

#include "core/dispatch.h"
#include "simd/convert.h"
#include "simd/elementary.h"

namespace tilewright::llm {
namespace {

using simd::kLanes;
using simd::Vec;

// One vector of a row, of which `count` lanes exist.
struct At {
  int first, count;

  TILEWRIGHT_INLINE Vec load(const float* row) const {
    return simd::load_up_to<Vec>(row + first, 4 * count);
  }
  TILEWRIGHT_INLINE Vec load_or(const float* row, float beyond) const {
    if (count == kLanes) return load(row);
    return simd::lane_numbers() < static_cast<uint32_t>(count) ? load(row) : simd::splat(beyond);
  }
  TILEWRIGHT_INLINE void store(float* row, Vec v) const {
    simd::store_floats<DType::f32>(reinterpret_cast<std::byte*>(row + first), 0, count, v);
  }
};

[[gnu::flatten]] void for_each_vector(int size, const auto body) {
  int first = 0;
  for (; first + kLanes <= size; first += kLanes) body(At{first, kLanes});
  if (first < size) body(At{first, size - first});
}

void widen(const std::byte* x, DType dtype, int size, float scale, float* y) {
  simd::with_float_type(dtype, [=]<DType T>() {
    for_each_vector(size,
                    [=](At at) { at.store(y, simd::load_floats<T>(x, at.first, size) * scale); });
  });
}

void add(const float* a, const float* b, int size, float scale, float* y) {
  for_each_vector(size, [=](At at) { at.store(y, (at.load(a) + at.load(b)) * scale); });
}

void gate(Gate f, const float* gates, const float* x, int size, float* y) {
  const auto run = [=](auto function) {
    for_each_vector(size, [=](At at) { at.store(y, function(at.load(gates)) * at.load(x)); });
  };
  if (f == Gate::silu) return run([](Vec v) { return simd::silu(v); });
  if (f == Gate::gelu_tanh) return run([](Vec v) { return simd::gelu_tanh(v); });
  run([](Vec v) { return simd::sigmoid(v); });
}

void rotate(float* x, int half, const float* cos_sin) {
  for_each_vector(half, [=](At at) {
    const Vec a = at.load(x), b = at.load(x + half);
    const Vec cos = at.load(cos_sin), sin = at.load(cos_sin + half);
    at.store(x, a * cos - b * sin);
    at.store(x + half, b * cos + a * sin);
  });
}

// tanh(u) = 2 sigmoid(2 u) - 1
void soft_cap(float* x, int size, float cap) {
  for_each_vector(size, [=](At at) {
    const Vec v = at.load(x);
    at.store(x, simd::sigmoid(v, 2 / cap) * (2 * cap) - cap + v * 0);
  });
}

// As integers, magnitudes are in order with infinity and NaN above them all.
bool all_finite(const float* x, int size) {
  simd::IntVec largest{};
  for_each_vector(size, [&](At at) {
    const auto bits = simd::as<simd::IntVec>(simd::abs(at.load(x)));
    largest = bits > largest ? bits : largest;
  });
  return simd::max_of_lanes(largest) < 0x7F800000;
}

int index_of_largest(const float* x, int size) {
  Vec top = simd::splat(x[0]);
  for_each_vector(size, [&](At at) { top = simd::max(at.load_or(x, x[0]), top); });
  const Vec largest = simd::splat(simd::max_of_lanes(top));
  for (int first = 0; first < size; first += kLanes) {
    const At at{first, lesser(kLanes, size - first)};
    if (const uint32_t bits = simd::equal_bits(at.load_or(x, x[0]), largest))
      return first + __builtin_ctz(bits);
  }
  return 0;
}

// In runs, because one f32 sum over a whole vocabulary would lose its small terms.
double sum_of_exp(const float* x, int size, float shift, float gain, float* terms) {
  constexpr int kRun = 256 * kLanes;
  double total = 0;
  for (int first = 0; first < size; first += kRun) {
    Vec sum{};
    for_each_vector(lesser(kRun, size - first), [&](At at) {
      const Vec power = (at.load_or(x + first, -__builtin_inff()) - shift) * (gain * simd::kLog2E);
      const Vec term = power > -126 ? simd::exp2(power) : Vec{};
      sum += term;
      if (terms != nullptr) at.store(terms + first, term);
    });
    total += simd::sum_of_lanes(sum);
  }
  return total;
}

constexpr Stages kStages{widen,     add, gate, rotate, soft_cap, all_finite, index_of_largest,
                         sum_of_exp};

}  // namespace
}  // namespace tilewright::llm

TILEWRIGHT_EXPORT_TABLE(tilewright::llm::kStages)
