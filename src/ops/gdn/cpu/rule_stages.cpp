#include "ops/gdn/cpu/rule_stages.h"

#include "core/dispatch.h"
#include "matrix/layout.h"
#include "simd/convert.h"

namespace tilewright::gdn {
namespace {

using matrix::address;
using matrix::BlockC;
using matrix::PanelB;
using simd::kLanes;
using simd::Vec;
using simd::Words;

template <int Count>
TILEWRIGHT_INLINE void unrolled(const auto& body) {
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) body(i);
}

void inverse_lengths(matrix::Source rows, int count, int size, float eps, float gain,
                     float* factors) {
  simd::with_float_type(rows.dtype, [&]<DType T>() {
    for (int i = 0; i < count; ++i) {
      Vec squares{};
      for (int col = 0; col < size; col += kLanes) {
        const Vec x = simd::load_floats<T>(rows.row(i), col, size);
        squares += x * x;
      }
      factors[i] = gain / __builtin_sqrtf(simd::sum_of_lanes(squares) + eps);
    }
  });
}

// Each row of D is the one before times a token's decay. Unlike exp(G_i - G_j) of running sums,
// that loses nothing after a huge g, and takes -inf as it comes.
float weigh(const Scalars& scalars, BlockC dots, int rows, float gauge, Coefficients& out) {
  constexpr int kVectors = kChunk / kLanes;
  Vec decays[kVectors] = {};
  float from_start = 1;
  for (int i = 0; i < rows; ++i) {
    const auto bits = simd::as<uint32_t>(gauge * scalars.decay[i]);
    const auto decay = simd::as<float>(bits & 0x7F800000);
    gauge = simd::as<float>((bits & 0x007FFFFF) | 0x3F800000);
    const float a = scalars.key[i], b = scalars.query[i] * gauge, write = a * scalars.beta[i];
    from_start *= decay;
    out.u_by_v[i] = write / gauge;
    out.u_by_state[i] = -write * a * from_start;
    out.o_by_state[i] = b * from_start;
    unrolled<kVectors>([&](int v) {
      const int col = v * kLanes;
      const auto on_diagonal = simd::lane_numbers() == static_cast<uint32_t>(i - col);
      decays[v] = on_diagonal ? simd::splat(1) : decays[v] * decay;
      simd::store(out.u_by_u[i] + col,
                  simd::load(dots.row(2 * i) + col) * (-write * a) * decays[v]);
      simd::store(out.o_by_u[i] + col, simd::load(dots.row(2 * i + 1) + col) * b * decays[v]);
    });
  }
  out.state_by_state = from_start;
  unrolled<kVectors>([&](int v) { simd::store(out.to_end + v * kLanes, decays[v]); });
  return gauge;
}

// Rows `row` and `row + 1` of a B operand.
template <DType Operand>
TILEWRIGHT_INLINE void store_pair(PanelB to, int row, int col, Vec first, Vec second) {
  if constexpr (Operand == DType::bf16) {
    simd::store(address(to, row / 2, col), simd::round_to_bf16_pairs(first, second));
  } else {
    simd::store(address(to, row, col), first);
    simd::store(address(to, row + 1, col), second);
  }
}

template <DType Operand>
void carry_as(BlockC state, int dk, int padded, int cols, float decay, PanelB to) {
  const auto take = [=](int row, int col) {
    if (row >= dk) return Vec{};
    const Vec old = simd::load(state.row(row) + col);
    simd::store(state.row(row) + col, old * decay);
    return old;
  };
  for (int row = 0; row < padded; row += 2) {
    for (int col = 0; col < cols; col += kLanes)
      store_pair<Operand>(to, row, col, take(row, col), take(row + 1, col));
  }
}

void carry(BlockC state, int dk, int padded, int cols, float decay, DType operand, PanelB to) {
  (operand == DType::bf16 ? carry_as<DType::bf16> : carry_as<DType::f32>)(state, dk, padded, cols,
                                                                          decay, to);
}

template <DType Operand>
TILEWRIGHT_INLINE Vec rounded(Vec u) {
  return simd::Element<Operand>::widen(simd::Element<Operand>::narrow(u));
}

// Not to be called from a lambda: g++ deletes a function that does nothing but prefetch.
TILEWRIGHT_INLINE void fetch_pair(const Ahead& ahead, int row) {
  const std::byte* first = ahead.data + row * ahead.stride;
  for (int at = 0; at < ahead.bytes; at += kCacheLine) {
    __builtin_prefetch(first + at, 0, 2);
    __builtin_prefetch(first + ahead.stride + at, 0, 2);
  }
}

// Two tokens at a time: each earlier U_j is loaded once for both of their U and o.
template <DType Operand, int Vectors>
void substitute_columns(const Coefficients& c, const Substitution s, int col) {
  if constexpr (Vectors > 1) {
    if (s.cols - col <= (Vectors - 1) * kLanes)
      return substitute_columns<Operand, Vectors - 1>(c, s, col);
  }
  const auto at = [col](BlockC block, int row, int v) { return block.row(row) + col + v * kLanes; };
  int i = 0;
  for (; i < s.rows; i += 2) {
    if (col == 0) {
      for (const Ahead& ahead : s.ahead) fetch_pair(ahead, i);
    }
    Vec u[2][Vectors], o[2][Vectors];
    unrolled<2>([&](int r) {
      const int row = i + r;

      unrolled<Vectors>([&](int v) {
        u[r][v] = simd::load(at(s.values, row, v)) * c.u_by_v[row];
        u[r][v] += simd::load(at(s.recalled, 2 * row, v)) * c.u_by_state[row];
        o[r][v] = simd::load(at(s.recalled, 2 * row + 1, v)) * c.o_by_state[row];
      });
    });
    for (int j = 0; j < i; ++j) {
      unrolled<Vectors>([&](int v) {
        const Vec earlier = simd::load(at(s.values, j, v));
        unrolled<2>([&](int r) {
          u[r][v] += earlier * c.u_by_u[i + r][j];
          o[r][v] += earlier * c.o_by_u[i + r][j];
        });
      });
    }
    unrolled<Vectors>([&](int v) {
      u[0][v] = rounded<Operand>(u[0][v]);
      u[1][v] = rounded<Operand>(u[1][v] + u[0][v] * c.u_by_u[i + 1][i]);
      o[0][v] += u[0][v] * c.o_by_u[i][i];
      o[1][v] += u[0][v] * c.o_by_u[i + 1][i];
      o[1][v] += u[1][v] * c.o_by_u[i + 1][i + 1];
      unrolled<2>([&](int r) {
        simd::store(at(s.values, i + r, v), u[r][v]);
        simd::store(at(s.o, i + r, v), o[r][v]);
      });
      store_pair<Operand>(s.update, i, col + v * kLanes, u[0][v] * c.to_end[i],
                          i + 1 < s.rows ? u[1][v] * c.to_end[i + 1] : Vec{});
    });
  }
  for (; i < kChunk; i += 2)
    unrolled<Vectors>(
        [&](int v) { store_pair<Operand>(s.update, i, col + v * kLanes, Vec{}, Vec{}); });
}

void substitute(const Coefficients& coefficients, const Substitution& strip) {
  const auto run = strip.operand == DType::bf16
                       ? substitute_columns<DType::bf16, matrix::kPanelVectors>
                       : substitute_columns<DType::f32, matrix::kPanelVectors>;
  for (int col = 0; col < strip.cols; col += matrix::kPanelCols) run(coefficients, strip, col);
}

// The state comes from memory once. The second pass runs backwards, to start on the rows that the
// first has left in L1. A strip that is not Whole is one partial vector.
template <int Vectors, bool Whole>
void step_columns(const Step s, int col) {
  const int size = Whole ? Vectors * kLanes : s.cols - col;
  const auto load = [=](const float* row, int v) {
    return simd::load_floats<DType::f32>(reinterpret_cast<const std::byte*>(row + col), v * kLanes,
                                         size);
  };
  const auto store = [=](float* row, int v, Vec x) {
    simd::store_floats<DType::f32>(reinterpret_cast<std::byte*>(row + col), v * kLanes, size, x);
  };
  Vec u[Vectors] = {}, o[Vectors] = {};
  for (int r = 0; r < s.dk; ++r)
    unrolled<Vectors>([&](int v) { u[v] += load(s.from + r * s.from_stride, v) * s.k[r]; });
  unrolled<Vectors>(
      [&](int v) { u[v] = (load(s.v, v) - u[v] * (s.key * s.decay)) * (s.key * s.beta); });
  for (int r = s.dk - 1; r >= 0; --r) {
    const float k = s.k[r], q = s.q[r];
    unrolled<Vectors>([&](int v) {
      const Vec state = load(s.from + r * s.from_stride, v) * s.decay + u[v] * k;
      store(s.to + r * s.to_stride, v, state);
      o[v] += state * q;
    });
  }
  unrolled<Vectors>([&](int v) { store(s.o, v, o[v] * s.query); });
}

// U and o take half of the registers.
template <int Vectors = 2 * matrix::kPanelVectors>
void step_from(const Step& s, int col) {
  for (; col + Vectors * kLanes <= s.cols; col += Vectors * kLanes)
    step_columns<Vectors, true>(s, col);
  if constexpr (Vectors > 1) {
    step_from<Vectors / 2>(s, col);
  } else if (col < s.cols) {
    step_columns<1, false>(s, col);
  }
}

void step(const Step& s) { step_from(s, 0); }

constexpr RuleStages kStages{inverse_lengths, weigh, carry, substitute, step};

}  // namespace
}  // namespace tilewright::gdn

TILEWRIGHT_EXPORT_TABLE(tilewright::gdn::kStages)
