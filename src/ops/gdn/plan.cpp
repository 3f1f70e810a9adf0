#include "ops/gdn/plan.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tilewright::gdn {
namespace {

// A chunk makes several passes over the state however short it is. On Zen 5 those take as long as
// four to five tokens of the recurrence.
constexpr int64_t kMinChunkedTokens = 5;

// One panel of the matrix core, whose operands then stay in L1. The recurrence is bound by memory,
// and does best on whole rows.
constexpr int kChunkWidth = 64, kRecurrentWidth = 128;
constexpr int kMinWidth = 32;

// Packing q and k and their products with each other take as long as this many columns.
// On a GPU, they take as many cycles of shared memory.
constexpr int kSharedCost = 32;

}  // namespace

int64_t chunked_tokens(const RuleProblem& problem, const Sequence& sequence) {
  return chunked_tokens(sequence.length, problem.kept_states(), kMinChunkedTokens);
}

Plan make_plan(const RuleProblem& problem, int threads, int64_t l2_bytes) {
  const Sequence& longest = problem.sequences.front();
  const bool has_chunks = chunked_tokens(problem, longest) > 0;
  // The work, as a number of key heads of the longest sequence.
  double units = 0;
  for (const Sequence& sequence : problem.sequences) units += sequence.length + 1.0;
  units *= problem.key_heads() / (longest.length + 1.0);

  Plan best{};
  double least = std::numeric_limits<double>::infinity();
  for (int width = has_chunks ? kChunkWidth : kRecurrentWidth; width >= kMinWidth; width /= 2) {
    const int per_head = ceil_div(problem.dv(), width);
    const int64_t strips = problem.group() * per_head;
    // The states get half of L2.
    const int64_t fit = std::clamp<int64_t>(l2_bytes / 2 / (4 * width * problem.dk()), 1, strips);
    // Narrow strips are for idle threads alone: their register tiles are slower.
    const int most = best.width == 0 ? static_cast<int>(fit) : 1;
    for (int per_task = most; per_task >= 1; --per_task) {
      const int64_t tasks = ceil_div(strips, per_task);
      const double rounds = std::ceil(units * static_cast<double>(tasks) / threads);
      const double time = rounds * (kSharedCost + per_task * width);
      if (time >= least) continue;
      least = time;
      best = {width, per_head, per_task, tasks, has_chunks};
    }
  }
  return best;
}

CudaPlan make_plan(const RuleProblem& problem, const gpu::Facts& facts) {
  const Batch& batch = problem.batch;
  const bool fits = problem.q.dtype != DType::f32 && problem.dk() >= kMinHalfDepth &&
                    problem.dk() <= kCudaChunkDepth;
  // The host cannot see the lengths. A token to each sequence is a decode step, in all likelihood.
  const bool decodes = batch.cu_seqlens && batch.tokens <= batch.count;
  if (!fits || decodes ||
      chunked_tokens(batch.tokens, problem.kept_states(), kFewestCudaTokens) == 0) {
    return {0, true};
  }
  // A block fills a multiprocessor, and its chunks follow each other: narrow strips shorten them.
  CudaPlan best{0, batch.cu_seqlens || problem.kept_states() > 0};
  int64_t least = std::numeric_limits<int64_t>::max();
  const int widest = facts.shared_bytes >= kCudaWidestBytes ? kCudaWidest : kCudaWidest / 2;
  for (int width = widest; width >= kMinWidth; width /= 2) {
    const int64_t blocks = batch.count * problem.v.shape[2] * ceil_div(problem.dv(), width);
    const int64_t time = ceil_div(blocks, facts.multiprocessors) * (kSharedCost + width);
    if (time >= least) continue;
    least = time;
    best.width = width;
  }
  return best;
}

}  // namespace tilewright::gdn
