#include "ops/emulated_gemm/plan.h"

#include "core/even_piece.h"

namespace tilewright::emulation {
namespace {

// AMX keeps 32 rows of a slice in its 48 KiB of L1. Sums of 1024 products are also far from the
// limit of int32, even with 16 pairs of digits in one.
constexpr int kMaxDepth = 1024;

// An operand is split once per tile that it meets. With AMX that is a tenth of the time at this
// side, and less elsewhere.
constexpr int kMaxTileSide = 4096;

// Holds a whole tile of 24 moduli. With padding and the workers' own buffers it stays under 1 GiB.
constexpr int64_t kMaxBytes = int64_t{768} << 20;

}  // namespace

Plan make_plan(const Method& method, int64_t m, int64_t n, int64_t k, const Machine& machine) {
  Plan plan{};
  plan.depth = even_piece(k, kMaxDepth, kBlock);
  // A residue or a double per entry. The extra line keeps a block's sums out of each other's sets.
  plan.sum_bytes = kBlock * kBlock * (method.scheme == EmulationScheme::crt ? 1 : 8) + kCacheLine;
  for (int side = kMaxTileSide; side == kMaxTileSide || plan.bytes > kMaxBytes; side -= kBlock) {
    plan.tile_rows = even_piece(m, side, kBlock);
    plan.tile_cols = even_piece(n, side, kBlock);
    const int64_t rows = plan.tile_rows, cols = plan.tile_cols;
    plan.bytes = method.terms * (rows * machine.a_bytes + cols) * plan.depth +
                 method.sums() * plan.sum_bytes * (rows / kBlock) * (cols / kBlock);
  }
  // Half of L2. The rest is for the rows of A and the sums, which stream through.
  plan.resident_cols = even_piece(plan.tile_cols, machine.l2_bytes / 2 / plan.depth, kBlock);
  return plan;
}

}  // namespace tilewright::emulation
