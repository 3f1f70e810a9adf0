// The delta rule's launches. Each sequence's first tokens go through prepare and prefill, if it is
// long enough for that, and the others through the recurrence.
#include <bit>

#include "ops/gdn/cuda/entries.h"
#include "ops/gdn/cuda/prefill.cuh"
#include "ops/gdn/cuda/prepare.cuh"
#include "ops/gdn/cuda/recurrent.cuh"
#include "ops/gdn/cuda/restride.cuh"

namespace tilewright::gdn {
namespace {

// Scratch of the model's type and shape, with aligned rows.
template <class Byte>
MutableArray aligned_like(const BasicArray<Byte>& model, Call& call) {
  const Dims& shape = model.shape;
  const int64_t row = round_up(shape[3], kVector<uint16_t>), token = shape[2] * row;
  auto* data = call.scratch<uint16_t>(shape[0] * shape[1] * token);
  return {
      reinterpret_cast<std::byte*>(data), model.dtype, shape, {shape[1] * token, token, row, 1}};
}

// The problem with copies in place of the tensors whose rows are not dense and aligned.
RuleProblem with_aligned_rows(RuleProblem problem, Call& call) {
  for (Array* input : {&problem.q, &problem.k, &problem.v}) {
    if (has_vectors(*input, 3)) continue;
    const MutableArray copy = aligned_like(*input, call);
    launch_restride(*input, copy, call.stream());
    *input = read_only(copy);
  }
  if (!has_vectors(problem.o, 3)) problem.o = aligned_like(problem.o, call);
  return problem;
}

template <class T, int Width>
void launch_prefill(const RuleArguments& p, const Record* records, Stream stream) {
  static_assert(sizeof(PrefillMemory<T, Width>) <=
                (Width < kCudaWidest ? 99 << 10 : kCudaWidestBytes));
  const int64_t blocks = p.sequences.count() * p.heads * ceil_div(p.dv, Width);
  launch(prefill<T, Width>, {blocks, kPrefillThreads<Width>, sizeof(PrefillMemory<T, Width>)},
         stream, p, records);
}

template <class T>
void launch_chunks(const RuleArguments& p, int width, Call& call) {
  const int64_t pieces = p.sequences.pieces(kChunkTokens);
  auto* records = call.scratch<Record>(pieces * p.heads);
  launch(prepare<T>, {pieces * (p.heads / p.group), kPrepareThreads, sizeof(PrepareMemory<T>)},
         call.stream(), p, records);
  const auto launch_strips = width == 32   ? launch_prefill<T, 32>
                             : width == 64 ? launch_prefill<T, 64>
                                           : launch_prefill<T, kCudaWidest>;
  launch_strips(p, records, call.stream());
}

StateVectors state_vectors(const RuleProblem& p) {
  const auto all_along = [&](int axis) {
    return has_vectors(p.initial_state, axis) && has_vectors(p.final_state, axis) &&
           (p.kept_states() == 0 || has_vectors(p.last_states, axis + 1));
  };
  if (p.dv() % kLaneColumns == 0 && all_along(3)) return StateVectors::along_dv;
  return p.dk() % kLaneRows == 0 && all_along(2) ? StateVectors::along_dk : StateVectors::none;
}

template <class T>
void launch_steps(const RuleProblem& problem, const RuleArguments& p, Stream stream) {
  const unsigned across = kWarp / std::bit_ceil<unsigned>(ceil_div(p.dk, kLaneRows));
  const unsigned strips = ceil_div<unsigned>(p.dv, across * kLaneColumns);
  const bool dense = p.dk % kLaneRows == 0 && p.dv % kLaneColumns == 0 &&
                     has_vectors(problem.q, 3) && has_vectors(problem.k, 3) &&
                     has_vectors(problem.v, 3) && has_vectors(problem.o, 3);
  const int64_t blocks = ceil_div(p.sequences.count() * p.heads * strips, kRecurrentWarps);
  launch(dense ? recur<T, true> : recur<T, false>, {blocks, kRecurrentWarps * kWarp}, stream, p,
         {across, strips, state_vectors(problem)});
}

template <class T>
void run_as(const RuleProblem& given, Call& call) {
  const CudaPlan plan = make_plan(given, call.facts());
  const RuleProblem problem = plan.width > 0 ? with_aligned_rows(given, call) : given;
  const RuleArguments arguments(problem, plan);
  if constexpr (Half<T>) {
    if (plan.width > 0) launch_chunks<T>(arguments, plan.width, call);
  }
  if (plan.has_steps) launch_steps<T>(problem, arguments, call.stream());
  if (problem.o.data != given.o.data) launch_restride(read_only(problem.o), given.o, call.stream());
}

}  // namespace
}  // namespace tilewright::gdn

void tilewright::tilewright_cuda_gated_delta_rule(const gdn::RuleProblem& problem,
                                                  gpu::Call& call) {
  if (problem.dk() > gdn::kMaxRecurrentDepth) {
    call.check().fail(Error::Kind::unsupported, "q must have dk of at most ",
                      gdn::kMaxRecurrentDepth, " on a GPU, got shape ", problem.q.shape);
  }
  if (problem.batch.count == 0 || problem.v.shape[2] == 0 || problem.dv() == 0) return;
  const auto run = [&]<class T>(T) { gdn::run_as<T>(problem, call); };
  TILEWRIGHT_WITH_FLOAT_TYPE(problem.q.dtype, run);
}
