// The delta rule on tensor cores, a chunk of 64 tokens at a time.
//
// q and k stay as they came, so that as factors they are exact. Token i has a_i, the norm factor of
// k_i, and b_i, that of q_i times `scale`. D_ij is the decay from token j to i, and c_i that from
// the chunk's start. From the state S before the chunk:
//
//   A = (I + M)^-1,  M_ij = beta_i a_i a_j D_ij (k_i . k_j) for j < i
//   R_i = beta_i (v_i - c_i a_i k_i S)
//   N = A R
//   o_i = c_i b_i q_i S + sum over j <= i of P_ij N_j,  P_ij = b_i a_j D_ij (q_i . k_j)
//   S = c_last S + sum over j of k_j^T a_j D_last,j N_j
//
// A and the tokens' factors do not depend on S, so prepare.cuh finds them for all chunks at once.
// prefill.cuh does the rest, chunk after chunk.
#pragma once

#include "gpu/warp_tile.cuh"
#include "ops/gdn/cuda/arguments.cuh"

namespace tilewright::gdn {

inline constexpr int kChunkTokens = 64;
inline constexpr int kBand = 16;  // the rows of one mma
inline constexpr int kBands = kChunkTokens / kBand;

// A chunk's q or k, padded with zeros.
template <class T>
using KeyTile = SharedTile<T, kChunkTokens, kCudaChunkDepth>;

// A lower triangular 64 x 64 matrix of 16-bit elements, as its ten blocks of 16 x 16. A block is 16
// bytes for each lane, in whichever order its reader wants.
struct Triangle {
  using Piece = Vec<uint32_t, 4>;
  TILEWRIGHT_DEVICE Piece* block(int row, int column) {
    return pieces[row * (row + 1) / 2 + column];
  }

  Piece pieces[kBands * (kBands + 1) / 2][kWarp];
};

// All that prepare leaves for prefill, of one chunk and value head. Tokens past the sequence's end
// have beta = 0 and no decay.
struct Record {
  // A. Piece 16 h + j of a block holds rows 8 h to 8 h + 7 of its column j.
  Triangle inverse;
  float log2_decay[kChunkTokens];  // of c
  float key[kChunkTokens];         // a
  float query[kChunkTokens];       // b
  float beta[kChunkTokens];
  float recall[kChunkTokens];  // beta c a
  float read[kChunkTokens];    // c b
  float write[kChunkTokens];   // a D_last
};

// Calls visit(dots, first_column) for the products of one band of `rows` with the keys, 32 keys at
// a time, up to the diagonal. 32 gives a warp four independent chains of mma.
template <class T, class Visit>
TILEWRIGHT_DEVICE void for_lower_products(KeyTile<T>& rows, KeyTile<T>& keys, int band,
                                          Visit visit) {
#pragma unroll 1
  for (int first = 0; first <= kBand * band; first += 2 * kBand) {
    Accumulator<float, kBand, 2 * kBand> dots;
    multiply<kCudaChunkDepth>(dots, rows.from(kBand * band, 0), keys.from(first, 0));
    visit(dots, first);
  }
}

}  // namespace tilewright::gdn
