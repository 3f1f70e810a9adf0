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
    return for_columns(width, [=](Columns at) { at.store(factors, simd::splat(1)); });
  }
  simd::with_float_type(dtype, [=]<DType T>() {
    for_columns(width, [=](Columns at) { at.store(factors, at.load<T>(weight) + offset); });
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

// What a call has besides x.
enum class Extra { none, residual, gate };

template <DType T, Extra Has, DType G = T>
class Sweeps {
 public:
  TILEWRIGHT_INLINE Sweeps(const Norm& norm, const ForwardRows& rows)
      : norm_(norm),
        x_(rows.x, norm.width),
        extra_(Has == Extra::gate ? rows.gate : rows.residual, norm.width),
        y_(rows.y, norm.width),
        residual_out_(rows.residual_out, norm.width) {}

  // Scales row `last` from `kept`, and gathers row `next` in its place. Returns the latter's
  // squares, summed by lane.
  template <bool Scales, bool Gathers>
  TILEWRIGHT_INLINE Vec run(int64_t last, float r, int64_t next, float* kept) const {
    DotProduct squares;
    for_columns(norm_.width, [&](Columns at) {
      if (Scales && Gathers && at.starts_line<T>()) prefetch(last, next, at);
      // Loads go before stores: large tensors share their addresses' low bits, and a load waits
      // for an earlier store that seems to match.
      Vec sum = Gathers ? load_sum(next, at) : Vec{};
      if constexpr (Scales) at.store<T>(y_[last], scaled(last, at, at.whole().load(kept) * r));
      if constexpr (Gathers) {
        if constexpr (Has == Extra::residual) sum = store_sum(next, at, sum);
        at.whole().store(kept, sum);
        squares.add(sum, sum);
      }
    });
    return squares.lanes();
  }

 private:
  TILEWRIGHT_INLINE void prefetch(int64_t last, int64_t next, Columns at) const {
    x_.prefetch(next, at);
    y_.prefetch(last, at);
    if constexpr (Has != Extra::none) extra_.prefetch(Has == Extra::gate ? last : next, at);
    if constexpr (Has == Extra::residual) residual_out_.prefetch(next, at);
  }

  TILEWRIGHT_INLINE Vec load_sum(int64_t row, Columns at) const {
    if constexpr (Has == Extra::residual) return at.load<T>(x_[row]) + at.load<T>(extra_[row]);
    return at.load<T>(x_[row]);
  }

  // Returns the R to normalise.
  TILEWRIGHT_INLINE Vec store_sum(int64_t row, Columns at, Vec sum) const {
    const auto stored = narrow_sum<T>(sum);
    at.put(residual_out_[row], stored);
    return norm_.round_steps ? Element<T>::widen(stored) : sum;
  }

  TILEWRIGHT_INLINE Vec scaled(int64_t row, Columns at, Vec unit) const {
    const Vec product = (norm_.round_steps ? rounded<T>(unit) : unit) * at.load(norm_.factors);
    if constexpr (Has != Extra::gate) return product;
    const Vec z = at.load<G>(extra_[row]);
    return (norm_.round_product ? rounded<T>(product) : product) * z * sigmoid_of(z);
  }

  Norm norm_;  // a copy, which the stores cannot alias
  Stream<T, const std::byte> x_;
  Stream<G, const std::byte> extra_;
  Stream<T, std::byte> y_, residual_out_;
};

// Row n has place n % group in scratch, from when it is gathered until row n + group is.
template <DType T, Extra Has, DType G = T>
[[gnu::flatten]] void normalize_as(const Norm& norm, const ForwardRows& rows, float* scratch) {
  const Sweeps<T, Has, G> sweeps(norm, rows);
  const int64_t count = rows.count, pitch = padded(norm.width);
  const int64_t group = lesser(forward_scratch_floats(norm.width) / pitch, kLanes);
  Vec squares[kLanes] = {};
  // Every lane is summed by the same tree, so a row's bits do not depend on its place.
  const auto inverse_rms = [&] {
    Vec sums[kLanes];
    for (int i = 0; i < kLanes; ++i) sums[i] = squares[i];
    return 1.0F / simd::sqrt(simd::sums_of_lanes(sums) / static_cast<float>(norm.width) + norm.eps);
  };
  for (int64_t i = 0; i < lesser(group, count); ++i) {
    squares[i] = sweeps.template run<false, true>(0, 0, i, scratch + i * pitch);
  }
  for (int64_t first = 0; first < count; first += group) {
    const Vec r = inverse_rms();
    for (int64_t i = 0; i < lesser(group, count - first); ++i) {
      const int64_t row = first + i;
      float* kept = scratch + i * pitch;
      squares[i] = row + group < count
                       ? sweeps.template run<true, true>(row, r[i], row + group, kept)
                       : sweeps.template run<true, false>(row, r[i], 0, kept);
    }
  }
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
