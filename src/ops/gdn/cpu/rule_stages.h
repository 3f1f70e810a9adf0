// The delta rule's vector kernels. Compiled per level.
//
// q and k stay as they came, so that bf16 operands are exact, and their factors go into scalars.
// With a_i the factor of k_i, and b_i that of q_i times `scale`, token i adds k_i^T U_i to S:
//
//   U_i = a_i beta_i (v_i - a_i k_i S'),   S' being the state after its decay
//
// Within a chunk that starts from S, with D_ij the decay from token j to i and c_i that from the
// start to i:
//
//   U_i = a_i beta_i (v_i - a_i c_i k_i S - sum over j < i of a_i D_ij (k_i . k_j) U_j)
//   o_i = b_i (c_i q_i S + sum over j <= i of D_ij (q_i . k_j) U_j)
//   S   = c_last S + sum over j of k_j^T D_last,j U_j
//
// The products with S are the matrix core's. The sums over j are a forward substitution in f32,
// which costs no more than multiplying by an inverse would, and needs no inverse.
//
// The last product takes U as bf16. The substitution goes on with the rounded U_j, so later tokens
// correct its error as they would any wrong memory; otherwise nearly equal keys pile it up to
// several percent. For that, D_last,j must not round U_j again. So the chunked form keeps S / m,
// where the gauge m in [1, 2) is the mantissa of all the decay so far. What is left of each decay
// is a power of two, and the same formulas hold with v_i / m_i for v_i and b_i m_i for b_i.
#pragma once

#include "matrix/blocks.h"

namespace tilewright::gdn {

// The work within a chunk grows with this, and the passes over S shrink. It is one AMX tile deep.
inline constexpr int kChunk = 32;

// Up to kChunk tokens of one value head.
struct Scalars {
  float key[kChunk], query[kChunk];  // a and b
  float decay[kChunk], beta[kChunk];
};

// What multiplies each term of the formulas above.
struct alignas(kCacheLine) Coefficients {
  float u_by_u[kChunk][kChunk], o_by_u[kChunk][kChunk];
  float u_by_v[kChunk], u_by_state[kChunk], o_by_state[kChunk];
  float to_end[kChunk];  // D_last,j
  float state_by_state;
};

// Rows to bring into the cache during a stage: `bytes` from each, `stride` apart.
struct Ahead {
  const std::byte* data;
  int64_t stride;
  int bytes;
};

// One strip of columns through one chunk. Blocks are padded to whole vectors, and to even rows.
struct Substitution {
  int rows, cols;
  matrix::BlockC recalled;  // k_i S in row 2 i, and q_i S in row 2 i + 1
  matrix::BlockC values;    // v, which becomes U
  matrix::BlockC o;
  DType operand;
  matrix::PanelB update;  // out: D_last,j U_j, with zeros to kChunk rows
  Ahead ahead[4];
};

// One token of the recurrence, on one strip. Only `cols` columns of the states are touched.
struct Step {
  int dk, cols;
  const float* from;
  float* to;                       // may be `from`
  int64_t from_stride, to_stride;  // floats
  const float *k, *q, *v;
  float* o;
  float key, query, decay, beta;
};

struct RuleStages {
  // factors[i] = gain / sqrt(row i . row i + eps)
  void (*inverse_lengths)(matrix::Source rows, int count, int size, float eps, float gain,
                          float* factors);
  // `dots` has k_i . k_j in row 2 i, and q_i . k_j in row 2 i + 1.
  // Returns the gauge after the chunk.
  float (*weigh)(const Scalars& scalars, matrix::BlockC dots, int rows, float gauge,
                 Coefficients& out);
  // Packs the state as a B with `padded` rows, and then multiplies it by `decay`.
  void (*carry)(matrix::BlockC state, int dk, int padded, int cols, float decay, DType operand,
                matrix::PanelB to);
  void (*substitute)(const Coefficients& coefficients, const Substitution& strip);
  void (*step)(const Step& step);
};

}  // namespace tilewright::gdn
