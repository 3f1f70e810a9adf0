// The delta rule's driver. A task's states stay in L2 from its first token to its last, first
// through the chunked form and then, for short sequences and kept states, through the recurrence.
#include <algorithm>

#include "core/cpu.h"
#include "core/parallel.h"
#include "ops/gdn/cpu/chunked.h"
#include "simd/denormals.h"

namespace tilewright::gdn {
namespace {

using matrix::BlockC;
using matrix::Kernel;

class RuleWorker {
 public:
  RuleWorker(Arena& arena, const Backend& backend)
      : backend_(backend),
        problem_(backend.problem),
        plan_(backend.plan),
        chunked_(arena, backend),
        room_(arena.take<Strip>(plan_.strips_per_task)),
        states_(arena.take<float>(plan_.strips_per_task * state_floats())),
        k_(Kernel::take_c(arena, 1, problem_.dk())),
        q_(Kernel::take_c(arena, 1, problem_.dk())),
        v_(Kernel::take_c(arena, 1, plan_.width)),
        o_(Kernel::take_c(arena, 1, plan_.width)) {}

  void run(int64_t task) {
    const int64_t unit = task / plan_.tasks_per_key_head;
    const Sequence& sequence = problem_.sequences[unit / problem_.key_heads()];
    choose_strips(unit % problem_.key_heads(), task % plan_.tasks_per_key_head);
    const int64_t chunked = chunked_tokens(problem_, sequence);
    if (chunked == 0 && sequence.length > 0 && can_step_in_place()) {
      for (int64_t t = 0; t < sequence.length; ++t) step(sequence, t, true);
      return;
    }
    load_states(sequence);
    const auto chunk = [&](int64_t t) {
      const auto count = static_cast<int>(std::clamp<int64_t>(chunked - t, 0, kChunk));
      return Tokens{sequence.batch, sequence.first + t, count};
    };
    for (int64_t t = 0; t < chunked; t += kChunk)
      chunked_.advance(strips_, chunk(t), chunk(t + kChunk));
    keep_states(sequence, chunked);
    for (int64_t t = chunked; t < sequence.length; ++t) {
      step(sequence, t, false);
      keep_states(sequence, t + 1);
    }
    if (problem_.final_state) store_states(*problem_.final_state, sequence.slot);
  }

 private:
  int64_t state_floats() const { return round_up(problem_.dk(), matrix::kPadding) * plan_.width; }

  void choose_strips(int64_t key_head, int64_t part) {
    const int64_t first = part * plan_.strips_per_task;
    const int64_t left = problem_.group() * plan_.strips_per_head - first;
    strips_ = {room_, static_cast<size_t>(std::min<int64_t>(left, plan_.strips_per_task))};
    for (int i = 0; i < std::ssize(strips_); ++i) {
      const int col = static_cast<int>((first + i) % plan_.strips_per_head) * plan_.width;
      strips_[i] = {key_head * problem_.group() + (first + i) / plan_.strips_per_head,
                    col,
                    std::min(plan_.width, problem_.dv() - col),
                    {states_ + i * state_floats(), plan_.width}};
    }
  }

  // Whether the recurrence can work on the caller's states where they lie.
  bool can_step_in_place() const {
    const auto is_dense = [](const auto& state) { return state && state->strides[3] == 1; };
    return is_dense(problem_.initial_state) && is_dense(problem_.final_state) &&
           problem_.kept_states() == 0;
  }

  void load_states(const Sequence& sequence) {
    for (const auto& [head, col, cols, state, gauge] : strips_) {
      if (const auto& initial = problem_.initial_state) {
        backend_.mover.read(matrix_of(*initial, 2, 3, sequence.slot, head, 0, col), problem_.dk(),
                            cols, state);
      } else {
        Kernel::clear(state, problem_.dk(), cols);
      }
    }
  }

  // To the [Hv, dk, dv] that `index` picks.
  void store_states(const MutableArray& to, auto... index) {
    constexpr int kAxis = sizeof...(index) + 1;
    for (const auto& [head, col, cols, state, gauge] : strips_) {
      backend_.mover.write(state, problem_.dk(), cols,
                           matrix_of(to, kAxis, kAxis + 1, index..., head, 0, col));
    }
  }

  // Fills the entries of last_states that are due after `done` tokens.
  void keep_states(const Sequence& sequence, int64_t done) {
    const int64_t due = problem_.kept_states() - 1 - (sequence.length - done);
    for (int64_t entry = done == 0 ? 0 : std::max<int64_t>(due, 0); entry <= due; ++entry)
      store_states(*problem_.last_states, sequence.number, entry);
  }

  void step(const Sequence& sequence, int64_t t, bool in_place) {
    const Tokens token{sequence.batch, sequence.first + t, 1};
    const Mover& mover = backend_.mover;
    const int dk = problem_.dk();
    const int64_t key_head = strips_[0].head / problem_.group();
    mover.read(token.of(problem_.k, key_head), 1, dk, k_);
    mover.read(token.of(problem_.q, key_head), 1, dk, q_);
    Scalars scalars;
    backend_.read_factors({k_.as_a().data, DType::f32, 0}, {q_.as_a().data, DType::f32, 0}, 1,
                          scalars);
    for (const auto& [head, col, cols, state, gauge] : strips_) {
      backend_.read_gates(token, head, scalars);
      mover.read(token.of(problem_.v, head, col), 1, cols, v_);
      Step job{dk,
               cols,
               state.data,
               state.data,
               state.stride,
               state.stride,
               k_.data,
               q_.data,
               v_.data,
               o_.data,
               scalars.key[0],
               scalars.query[0],
               scalars.decay[0],
               scalars.beta[0]};
      if (in_place) {
        const Array& initial = *problem_.initial_state;
        job.to = reinterpret_cast<float*>(problem_.final_state->at(sequence.slot, head, 0, col));
        job.to_stride = problem_.final_state->strides[2];
        job.from = t > 0 ? job.to
                         : reinterpret_cast<const float*>(initial.at(sequence.slot, head, 0, col));
        job.from_stride = t > 0 ? job.to_stride : initial.strides[2];
      }
      backend_.stages.step(job);
      mover.write(o_, 1, cols, token.of(problem_.o, head, col));
    }
  }

  const Backend& backend_;
  const RuleProblem& problem_;
  const Plan& plan_;
  ChunkedForm chunked_;
  Strip* room_;
  std::span<Strip> strips_;
  float* states_;
  BlockC k_, q_, v_, o_;  // one token's
};

}  // namespace

void run(const RuleProblem& problem, const Context& context) {
  const Isa isa = isa_for(context);
  const Dims& v = problem.v.shape;
  const auto sequences = std::ssize(problem.sequences);
  const double steps = static_cast<double>(v[0]) * v[1] + sequences;
  const int threads = threads_for(context, 6 * steps * v[2] * problem.dk() * problem.dv());
  if (sequences == 0 || v[2] == 0 || problem.dv() == 0) return;
  const Backend backend(problem, make_plan(problem, threads, this_cpu().l2_bytes), isa);
  const Scratch scratch(context, 0, bytes_for<RuleWorker>(backend), threads);
  TaskQueue tasks(sequences * problem.key_heads() * backend.plan.tasks_per_key_head);
  parallel(threads, [&](Team team) {
    [[maybe_unused]] const simd::FlushToZero flush;
    Arena arena = scratch.of_worker(team.worker);
    RuleWorker worker(arena, backend);
    const auto run_task = [&](int64_t task) { worker.run(task); };
    if (!backend.plan.has_chunks) return tasks.deal(team, run_task);
    const Kernel::Engaged engaged(backend.kernel);
    tasks.drain(run_task);
  });
}

}  // namespace tilewright::gdn
