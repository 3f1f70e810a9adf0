#include "ops/sampled_softmax/cpu/stages.h"

#include "core/dispatch.h"
#include "simd/convert.h"
#include "simd/elementary.h"

namespace tilewright::sampled_softmax {
namespace {

using simd::kLanes;
using simd::load_floats;
using simd::Vec;

constexpr float kMinLength = 1e-6F;

TILEWRIGHT_INLINE const std::byte* row_of(const Rows& rows, int64_t row) {
  return rows.data + row * rows.stride;
}

template <DType T>
TILEWRIGHT_INLINE float length_of(const std::byte* row, int dim) {
  Vec squares{};
  for (int e = 0; e < dim; e += kLanes) {
    const Vec x = load_floats<T>(row, e, dim);
    squares += x * x;
  }
  return __builtin_sqrtf(simd::sum_of_lanes(squares));
}

TILEWRIGHT_INLINE float inverse_of(float length) {
  return 1.0F / (length < kMinLength ? kMinLength : length);
}

void inverse_lengths(Rows rows, int64_t first, int64_t count, float* scales) {
  simd::with_float_type(rows.dtype, [=]<DType T>() {
    for (int64_t i = 0; i < count; ++i) {
      scales[i] = rows.normalize ? inverse_of(length_of<T>(row_of(rows, first + i), rows.dim)) : 1;
    }
  });
}

void unit_row(Rows rows, int64_t row, float* unit) {
  float scale = 0;
  inverse_lengths(rows, row, 1, &scale);
  simd::with_float_type(rows.dtype, [=]<DType T>() {
    for (int e = 0; e < round_up(rows.dim, kRowPadding); e += kLanes) {
      simd::store(unit + e,
                  e < rows.dim ? load_floats<T>(row_of(rows, row), e, rows.dim) * scale : Vec{});
    }
  });
}

// Writes each candidate's cosine to `weights`. One vector of candidates shares a horizontal sum.
template <DType T>
void cosines(const Rows table, const float* inverse_lengths, const Position at) {
  const int dim = table.dim;
  for (int first = 0; first < at.candidates; first += kLanes) {
    Vec dots[kLanes];
    float scales[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      const std::byte* row = row_of(table, at.ids[first + lane]);
      const std::byte* next = row_of(table, at.next_ids[first + lane]);
      Vec sum{};
      for (int e = 0; e < dim; e += kLanes) {
        if (e * size_of(T) % kCacheLine == 0) __builtin_prefetch(next + e * size_of(T), 0, 2);
        sum += simd::load(at.query + e) * load_floats<T>(row, e, dim);
      }
      dots[lane] = sum;
      scales[lane] = inverse_lengths[at.ids[first + lane]];
    }
    simd::store(at.weights + first, simd::sums_of_lanes(dots) * simd::load(scales));
  }
}

// Turns the cosines in `weights` into softmax - one-hot.
Odds softmax(const Position at, float temperature) {
  const float positive = at.weights[0];
  // The positive is set apart, so that a confident prediction's small loss keeps its digits.
  const auto where_negative = [&](int first, Vec v, Vec otherwise) {
    const auto index = simd::as<simd::IntVec>(simd::lane_numbers()) + first;
    const auto ids = simd::load<simd::IntVec>(at.ids + first);
    return ((index < at.candidates) & (ids != at.ids[0])) != 0 ? v : otherwise;
  };
  Vec highest = simd::splat(positive);
  for (int first = 0; first < at.candidates; first += kLanes) {
    highest = simd::max(highest, where_negative(first, simd::load(at.weights + first), highest));
  }
  const float top = simd::max_of_lanes(highest);

  Vec sums{};
  for (int first = 0; first < at.candidates; first += kLanes) {
    const Vec exponent = (simd::load(at.weights + first) - top) * (simd::kLog2E / temperature);
    // exp2 loses a NaN; 0 * exponent brings it back.
    const Vec term = where_negative(first, simd::exp2(exponent) + 0.0F * exponent, Vec{});
    simd::store(at.weights + first, term);
    sums += term;
  }
  const float gap = (top - positive) / temperature;
  const float negatives = simd::sum_of_lanes(sums);
  const float own = gap == 0 ? 1 : simd::exp2(simd::splat(gap * -simd::kLog2E))[0] + 0 * gap;
  const float total = negatives + own;
  for (int first = 0; first < at.candidates; first += kLanes) {
    simd::store(at.weights + first, simd::load(at.weights + first) * (1.0F / total));
  }
  at.weights[0] = -negatives / total;
  return {gap, negatives, total};
}

// The rows are still in L1, which is why this part of the backward pass is done here.
template <DType T>
void pull(const Rows table, const float* inverse_lengths, const Position at) {
  constexpr int kVectors = 4;  // independent sums, to cover the latency of the multiply-add
  for (int first = 0; first < table.dim; first += kVectors * kLanes) {
    Vec sums[kVectors] = {};
    for (int j = 0; j < at.candidates; ++j) {
      const std::byte* row = row_of(table, at.ids[j]);
      const float weight = at.weights[j] * inverse_lengths[at.ids[j]];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const int e = first + v * kLanes;
        if (e < table.dim) sums[v] += weight * load_floats<T>(row, e, table.dim);
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      if (first + v * kLanes < table.dim) simd::store(at.pull + first + v * kLanes, sums[v]);
    }
  }
}

Odds score(Rows table, const float* inverse_lengths, float temperature, const Position& at) {
  Odds odds{};
  simd::with_float_type(table.dtype, [&]<DType T>() {
    cosines<T>(table, inverse_lengths, at);
    odds = softmax(at, temperature);
    if (at.pull != nullptr) pull<T>(table, inverse_lengths, at);
  });
  return odds;
}

void scatter(const Contribution* list, int count, const float* units, float* sums, int width) {
  for (int i = 0; i < count; ++i) {
    const auto [position, item, weight] = list[i];
    const float* from = units + int64_t{position} * width;
    float* to = sums + int64_t{item} * width;
    for (int e = 0; e < width; e += kLanes) {
      simd::store(to + e, simd::load(to + e) + weight * simd::load(from + e));
    }
  }
}

// For u = x / |x|, dx = (du - u (u . du)) / |x|. Below the least length, u is just a multiple of x.
void finish_row(Rows rows, int64_t index, const float* by_unit, float scale, std::byte* gradient) {
  simd::with_float_type(rows.dtype, [=]<DType T>() {
    const std::byte* row = row_of(rows, index);
    const int dim = rows.dim;
    const auto du = [=](int e) {
      return load_floats<DType::f32>(reinterpret_cast<const std::byte*>(by_unit), e, dim);
    };
    const float length = rows.normalize ? length_of<T>(row, dim) : 1.0F;
    const float inverse = inverse_of(length);
    Vec dots{};
    if (rows.normalize && length >= kMinLength) {
      for (int e = 0; e < dim; e += kLanes) dots += load_floats<T>(row, e, dim) * du(e);
    }
    const float along = simd::sum_of_lanes(dots) * inverse * inverse;
    for (int e = 0; e < dim; e += kLanes) {
      const Vec dx = du(e) - load_floats<T>(row, e, dim) * along;
      simd::store_floats<T>(gradient, e, dim, dx * (inverse * scale));
    }
  });
}

constexpr Stages kStages{inverse_lengths, unit_row, score, scatter, finish_row};

}  // namespace
}  // namespace tilewright::sampled_softmax

TILEWRIGHT_EXPORT_TABLE(tilewright::sampled_softmax::kStages)
