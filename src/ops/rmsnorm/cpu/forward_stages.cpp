// The forward pass. A row is swept twice:
//
//   gather   R = x + residual, to residual_out and in f32 to scratch; the squares of R
//   scale    y = R r factor silu(gate), with R from scratch
//
// Each input is read once, and before its place is written, so outputs may be inputs. One loop
// scales a row and gathers a later one into the same scratch, which keeps every stream of memory
// moving: a fifth faster than sweeps that take turns. Short rows go in groups, which share one
// horizontal sum, square root and division.
#include "core/dispatch.h"
#include "ops/rmsnorm/cpu/stages.h"
#include "ops/rmsnorm/cpu/vectors.h"

namespace tilewright::norm {
namespace {

using simd::Element;

void make_factors(const std::byte* weight, DType dtype, int width, float offset, float* factors) {
  if (weight == nullptr) {
    return for_columns(0, width, [=](Columns at) { at.store(factors, simd::splat(1)); });
  }
  simd::with_float_type(dtype, [=]<DType T>() {
    for_columns(0, width, [=](Columns at) { at.store(factors, at.load<T>(weight) + offset); });
  });
}

template <DType T>
TILEWRIGHT_INLINE Vec rounded(Vec v) {
  return Element<T>::widen(Element<T>::narrow(v));
}

// The residual is exact, and the instruction that rounds to bf16 flushes subnormals. Integers do it
// instead. A NaN needs no care: one that comes from adding bf16 values has a zero lower half.
template <DType T>
TILEWRIGHT_INLINE auto narrow_sum(Vec sum) {
  if constexpr (T == DType::bf16) {
    const auto bits = simd::as<simd::Words>(sum);
    return simd::low_halves((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
  } else {
    return Element<T>::narrow(sum);
  }
}

template <DType T>
constexpr int kLine = kCacheLine / size_of(T);  // columns

// What a call has besides x.
enum class Extra { none, residual, gate };

// The two sweeps over one row each. `round` is Norm::round_steps, which hot loops make a constant.
template <DType T, Extra Has>
struct Gather {
  const std::byte* x;
  const std::byte* residual;
  std::byte* residual_out;
  float* kept;
  DotProduct squares = {};

  TILEWRIGHT_INLINE Vec load(Columns at) const {
    return Has == Extra::residual ? at.load<T>(x) + at.load<T>(residual) : at.load<T>(x);
  }

  TILEWRIGHT_INLINE void keep(Columns at, Vec sum, bool round) {
    if constexpr (Has == Extra::residual) {
      const auto stored = narrow_sum<T>(sum);
      at.put(residual_out, stored);
      if (round) sum = Element<T>::widen(stored);
    }
    at.whole().store(kept, sum);
    squares.add(sum, sum);
  }
};

template <DType T, Extra Has, DType G>
struct Scale {
  const float* kept;
  const float* factors;
  const std::byte* gate;
  std::byte* y;
  float r;
  bool round_product;

  TILEWRIGHT_INLINE Vec result(Columns at, bool round) const {
    const Vec unit = at.load(kept) * r;
    const Vec product = (round ? rounded<T>(unit) : unit) * at.load(factors);
    if constexpr (Has != Extra::gate) return product;
    const Vec z = at.load<G>(gate);
    return (round && round_product ? rounded<T>(product) : product) * z * sigmoid_of(z);
  }

  // Does the first `columns`, and moves on past them.
  TILEWRIGHT_INLINE void finish(int64_t columns, bool round) {
    for_columns(0, columns, [&](Columns at) { at.store<T>(y, result(at, round)); });
    skip(columns);
  }

  TILEWRIGHT_INLINE void skip(int64_t columns) {
    kept += columns, factors += columns, y += columns * size_of(T);
    if constexpr (Has == Extra::gate) gate += columns * size_of(G);
  }
};

// Both sweeps over `columns`, which are whole cache lines. `scale` may be further along its row.
template <bool Round, bool Bypass, DType T, Extra Has, DType G>
TILEWRIGHT_INLINE void sweep_both(const Scale<T, Has, G>& scale, Gather<T, Has>& gather,
                                  int64_t columns) {
  for (int64_t first = 0; first < columns; first += kLine<T>) {
    const Columns line{first, kLanes};
    line.prefetch<T>(gather.x);
    if constexpr (!Bypass) line.prefetch<T>(scale.y);
    if constexpr (Has == Extra::gate) line.prefetch<G>(scale.gate);
    if constexpr (Has == Extra::residual) {
      line.prefetch<T>(gather.residual);
      line.prefetch<T>(gather.residual_out);
    }
#pragma GCC unroll 2
    for (int column = 0; column < kLine<T>; column += kLanes) {
      // Loads go before stores: large tensors share their addresses' low bits, and a load waits
      // for an earlier store that seems to match.
      const Columns at{first + column, kLanes};
      const Vec sum = gather.load(at);
      const auto y = Element<T>::narrow(scale.result(at, Round));
      Bypass ? simd::store_past_cache(scale.y + at.first * size_of(T), y) : at.put(scale.y, y);
      gather.keep(at, sum, Round);
    }
  }
}

// Scales row `last` from `kept` and gathers row `next` in its place, each if it exists. Returns the
// latter's squares, summed by lane.
template <DType T, Extra Has, DType G>
TILEWRIGHT_INLINE Vec replace_row(const Norm& norm, const ForwardRows& rows, int64_t last, float r,
                                  int64_t next, float* kept) {
  const bool round = T != DType::f32 && norm.round_steps;
  Gather<T, Has> gather{rows.x[next], rows.residual[next], rows.residual_out[next], kept};
  int64_t both = 0;
  if (last >= 0 && last < rows.count) {
    Scale<T, Has, G> scale{kept, norm.factors,      rows.gate[last], rows.y[last],
                           r,    norm.round_product};
    int64_t left = norm.width;
    if (next < rows.count) {
      const auto sweep = [&]<bool Bypass>() {
        both = round_down(left, kLine<T>);
        round ? sweep_both<true, Bypass>(scale, gather, both)
              : sweep_both<false, Bypass>(scale, gather, both);
      };
      if (norm.bypass_cache) {  // which takes y's lines whole, so scaling runs ahead to one's start
        const auto to_line = -reinterpret_cast<uintptr_t>(scale.y) % kCacheLine / size_of(T);
        const auto lead = lesser<int64_t>(to_line, left);
        scale.finish(lead, round);
        left -= lead;
        sweep.template operator()<true>();
      } else {
        sweep.template operator()<false>();
      }
      scale.skip(both);
    }
    scale.finish(left - both, round);
  }
  if (next < rows.count) {
    for_columns(both, norm.width, [&](Columns at) { gather.keep(at, gather.load(at), round); });
  }
  return gather.squares.lanes();
}

// Row n has place n % group in scratch, from when it is gathered until row n + group is. The
// arguments are copies, which the stores cannot alias.
template <DType T, Extra Has, DType G = T>
[[gnu::flatten]] void normalize_as(const Norm norm, const ForwardRows rows, float* scratch) {
  const int pitch = padded(norm.width);
  const int group = lesser(forward_scratch_floats(norm.width) / pitch, kLanes);
  Vec r{};
  for (int64_t first = -group; first < rows.count; first += group) {
    Vec squares[kLanes];
    for (int i = 0; i < kLanes; ++i) {
      squares[i] = i < group ? replace_row<T, Has, G>(norm, rows, first + i, r[i],
                                                      first + group + i, scratch + i * pitch)
                             : Vec{};
    }
    // Every lane is summed by the same tree, so a row's bits do not depend on its place.
    r = 1.0F / simd::sqrt(simd::sums_of_lanes(squares) / static_cast<float>(norm.width) + norm.eps);
  }
  if (norm.bypass_cache) simd::order_stores();
}

void normalize(const Norm& norm, const ForwardRows& rows, float* scratch) {
  simd::with_float_type(norm.dtype, [&]<DType T>() {
    if (rows.residual) return normalize_as<T, Extra::residual>(norm, rows, scratch);
    if (!rows.gate) return normalize_as<T, Extra::none>(norm, rows, scratch);
    simd::with_float_type(norm.gate_dtype,
                          [&]<DType G>() { normalize_as<T, Extra::gate, G>(norm, rows, scratch); });
  });
}

constexpr ForwardStages kStages{make_factors, normalize};

}  // namespace
}  // namespace tilewright::norm

TILEWRIGHT_EXPORT_TABLE(tilewright::norm::kStages)
