// The forward pass. A task pins a block of queries and its f32 sums, and streams the keys and
// values that it can see:
//
//   x = q k^T + R        p = x sigmoid(alpha x)        sums += p v        out = s alpha sums
//
// K and V are packed a tile at a time, straight from the caller's rows or pages into L2. Packing
// them once for all tasks would send a copy of both through memory, and need a barrier.
#include "ops/hstu/cpu/passes.h"
#include "ops/hstu/cpu/rows.h"
#include "ops/hstu/cpu/scores.h"
#include "simd/denormals.h"

namespace tilewright::hstu {
namespace {

using matrix::Form;
using matrix::Kernel;

// On a diagonal, a block wastes half its height in keys per row. 16 rows still fill the pipes.
constexpr int kForwardEdgeRows = 16;

class ForwardWorker {
 public:
  ForwardWorker(Arena& arena, const Call& call, const MutableArray& out, HstuTuning tuning)
      : call_(call),
        kernel_(call.backend.kernel),
        out_(out),
        tuning_(tuning),
        scores_(arena, call, std::max(kForwardEdgeRows, kernel_.k_step()), false),
        v_(kernel_.take_b(arena, call.problem.v_dim, call.tiling.keys)),
        p_(kernel_.operand() == DType::f32
               ? scores_.buffer().as_a()
               : kernel_.take_a(arena, call.tiling.block.rows, call.tiling.block.cols)),
        sums_(Kernel::take_c(arena, call.tiling.queries, call.problem.v_dim)),
        row_table_(arena.take<const std::byte*>(call.tiling.keys)) {}

  void run(const Task& task) {
    const Problem& problem = call_.problem;
    const Sequence& sequence = problem.sequences[task.sequence];
    const int head = task.heads.begin;
    const Interval rows = piece(sequence.queries, call_.tiling.queries, task.block);
    scores_.select(task.sequence, head);
    scores_.load_queries(rows);
    Kernel::clear(sums_, round_up(rows.size(), kernel_.m_step()), problem.v_dim);

    const Cover cover = problem.mask(task.sequence).cover(rows);
    const Interval tiles = cover.tiles(call_.tiling.keys);
    const int last_key = std::min(sequence.length, round_up(cover.hull().end, scores_.col_step()));
    for (int step = 0; step < tiles.size(); ++step) {
      const int tile = tiles.begin + order(task, step, tiles.size());
      const Interval keys = piece(last_key, call_.tiling.keys, tile);
      if (!cover.touches(keys)) continue;
      load_keys(task.sequence, head, keys);
      add_tile(rows, keys);
    }
    kernel_.store_scaled_c(sums_, rows.size(), problem.v_dim, scores_.row_scales(),
                           rows_of(out_, sequence.query_row + rows.begin, head));
  }

 private:
  // The order comes from the task, never from the worker, so that sums repeat bit for bit.
  int order(const Task& task, int step, int tiles) const {
    if (tuning_.swizzle && task.block % 2 == 1) step = tiles - 1 - step;
    return tuning_.interleave ? (step + task.block) % tiles : step;
  }

  // Does nothing for the tile that the previous task ended on.
  void load_keys(int sequence, int head, Interval keys) {
    const std::array tile{sequence, head, keys.begin, keys.end};
    if (tile == loaded_) return;
    loaded_ = tile;
    const Problem& problem = call_.problem;
    scores_.load_keys(keys, key_rows(problem, KeySide::k, sequence, head, keys, row_table_));
    kernel_.pack_b(key_rows(problem, KeySide::v, sequence, head, keys, row_table_), Form::plain,
                   problem.v_dim, keys.size(), v_);
  }

  void add_tile(Interval rows, Interval keys) {
    const auto alpha = static_cast<float>(call_.problem.alpha);
    scores_.for_each_block([&](const Block& block, const ScoreBlock& x) {
      call_.backend.stages.activate(kernel_.operand(), x, alpha, p_);
      kernel_.multiply_add({block.rows.size(), call_.problem.v_dim, block.keys.size()}, p_,
                           kernel_.part(v_, block.keys.begin - keys.begin, 0),
                           sums_.at(block.rows.begin - rows.begin, 0));
    });
  }

  const Call& call_;
  const Kernel& kernel_;
  const MutableArray& out_;
  HstuTuning tuning_;
  Scores scores_;
  matrix::PanelB v_;
  matrix::PanelA p_;
  matrix::BlockC sums_;
  const std::byte** row_table_;
  std::array<int, 4> loaded_{};
};

}  // namespace

void run_forward(const Problem& problem, const MutableArray& out, const ForwardPlan& plan,
                 const Backend& backend, int threads, const Context& context) {
  const Call call{problem, backend, plan.tiling};
  const Scratch scratch(context, 0, bytes_for<ForwardWorker>(call, out, plan.tuning), threads);
  clear_spare_rows(problem, out, &Sequence::query_row, &Sequence::queries);
  TaskQueue queue(std::ssize(plan.schedule.tasks()));
  parallel(threads, [&](Team team) {
    [[maybe_unused]] const simd::FlushToZero flush;
    const Kernel::Engaged engaged(backend.kernel);
    Arena arena = scratch.of_worker(team.worker);
    ForwardWorker worker(arena, call, out, plan.tuning);
    plan.schedule.run(team, queue, [&](const Task& task) { worker.run(task); });
  });
}

}  // namespace tilewright::hstu
