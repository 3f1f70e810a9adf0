// How the delta rule is cut into tasks: a pure function of shapes and machine facts.
//
// The columns of a state never mix, so it is cut into strips of `width` columns. A task takes some
// strips of one key head's value heads through a whole sequence. The cut changes no result.
#pragma once

#include "gpu/runtime.h"
#include "ops/gdn/problem.h"

namespace tilewright::gdn {

// A shorter key spreads the rounding of a 16-bit state over too few terms: single elements are then
// off by more than 5e-3. It would not fill an AMX tile either.
inline constexpr int kMinHalfDepth = 32;

struct Plan {
  int width;
  int strips_per_head;
  int strips_per_task;
  int64_t tasks_per_key_head;
  bool has_chunks;
};

Plan make_plan(const RuleProblem& problem, int threads, int64_t l2_bytes);

// How many of a sequence's first tokens go in chunks: none, or at least `fewest`. The rest take the
// recurrence, as they must where the state before a token is one of those `kept`.
constexpr int64_t chunked_tokens(int64_t length, int64_t kept, int64_t fewest) {
  const int64_t tokens = length - greater(kept - 1, 0);
  return tokens >= fewest ? tokens : 0;
}

// On the CPU.
int64_t chunked_tokens(const RuleProblem& problem, const Sequence& sequence);

// On a GPU, chunks cost two launches and a whole chunk of 64, which should take about as long as
// this many tokens of the recurrence.
inline constexpr int kFewestCudaTokens = 16;
// A warp of the chunked kernel keeps 16 columns of this many rows in a quarter of its registers.
inline constexpr int kCudaChunkDepth = 128;
// The widest strip on a GPU needs 115 KiB of shared memory, which sm_86 and sm_89 lack.
inline constexpr int kCudaWidest = 128, kCudaWidestBytes = 115 << 10;

struct CudaPlan {
  int width;       // of a strip on tensor cores: 32, 64 or 128; 0 if no sequence goes in chunks
  bool has_steps;  // whether any sequence may need the recurrence
};

CudaPlan make_plan(const RuleProblem& problem, const gpu::Facts& facts);

}  // namespace tilewright::gdn
