// How a product is cut up: a pure function of shapes and machine facts.
//
// C goes by in tiles, and within a tile k goes by in slices. A slice of each operand is split into
// one plane of int8 per term, and the planes' products are added to the tile's sums.
#pragma once

#include "ops/emulated_gemm/problem.h"

namespace tilewright::emulation {

struct Machine {
  int a_bytes;  // per value of a plane of A: 2 on levels that multiply 16-bit integers
  int64_t l2_bytes;
};

struct Plan {
  int tile_rows, tile_cols;  // multiples of kBlock
  int depth;                 // of a slice; a multiple of kBlock too
  int resident_cols;         // of a plane of B, kept in L2 while the rows of A pass
  int64_t sum_bytes;         // of one of a block's sums
  int64_t bytes;             // of all planes and sums, without padding
};

Plan make_plan(const Method& method, int64_t m, int64_t n, int64_t k, const Machine& machine);

}  // namespace tilewright::emulation
