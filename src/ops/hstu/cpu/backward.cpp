// The backward pass. A key task pins a block of keys with its dk and dv, and streams the queries
// that can see it; backward_tile.h has the arithmetic, and query_sums.h the way that dq is shared.
#include "ops/hstu/cpu/backward_tile.h"
#include "ops/hstu/cpu/passes.h"
#include "ops/hstu/cpu/query_sums.h"
#include "ops/hstu/cpu/rows.h"
#include "simd/denormals.h"

namespace tilewright::hstu {
namespace {

using matrix::BlockC;
using matrix::Kernel;

class BackwardWorker {
 public:
  BackwardWorker(Arena& arena, const Call& call, const Gradients& gradients)
      : call_(call),
        gradients_(gradients),
        tile_(arena, call, gradients),
        own_dq_(Kernel::take_c(arena, call.tiling.queries, call.problem.qk_dim)) {}

  std::optional<TimeGradients>& time_gradients() { return tile_.time_gradients(); }

  // Without `dq_sums`, dq is left to the query tasks.
  void run_keys(const Task& task, QuerySums* dq_sums) {
    const Sequence& sequence = call_.problem.sequences[task.sequence];
    const Mask mask = call_.problem.mask(task.sequence);
    const Interval keys = piece(sequence.length, call_.tiling.keys, task.block);
    for (int head = task.heads.begin; head < task.heads.end; ++head) {
      tile_.select(task.sequence, head);
      tile_.load_keys(keys);
      tile_.start_keys();
      // From the last query up: under a causal mask every key block starts there, so each follows
      // one tile behind the block before it, and has less far to go.
      for (int i = ceil_div(sequence.queries, call_.tiling.queries) - 1; i >= 0; --i) {
        const Interval rows = piece(sequence.queries, call_.tiling.queries, i);
        const Cover cover = mask.cover(rows);
        const bool visible = cover.touches(keys);
        if (visible) tile_.load_queries(rows);
        const auto add = [&](std::optional<BlockC> dq) {
          if (visible) tile_.add(BackwardTile::Keys::add, dq);
        };
        if (dq_sums == nullptr) {
          add(std::nullopt);
        } else {
          take_turn(task, head, rows, key_blocks(cover), *dq_sums, add);
        }
      }
      tile_.finish_keys();
    }
  }

  void run_queries(const Task& task) {
    const Sequence& sequence = call_.problem.sequences[task.sequence];
    const Interval rows = piece(sequence.queries, call_.tiling.queries, task.block);
    const Cover cover = call_.problem.mask(task.sequence).cover(rows);
    tile_.select(task.sequence, task.heads.begin);
    tile_.load_queries(rows);
    clear_dq(own_dq_, rows);
    const Interval blocks = key_blocks(cover);
    for (int j = blocks.begin; j < blocks.end; ++j) {
      const Interval keys = piece(sequence.length, call_.tiling.keys, j);
      if (!cover.touches(keys)) continue;
      tile_.load_keys(keys);
      tile_.add(BackwardTile::Keys::skip, own_dq_);
    }
    store_dq(own_dq_, task, task.heads.begin, rows);
  }

 private:
  // The key blocks that a tile of queries spans. Block 0 answers for a tile that sees nothing.
  Interval key_blocks(const Cover& cover) const {
    return cover.hull().empty() ? Interval{0, 1} : cover.tiles(call_.tiling.keys);
  }

  // Of the key `blocks` that share these rows of dq, the first clears them and the last stores
  // them.
  void take_turn(const Task& task, int head, Interval rows, Interval blocks, QuerySums& shared,
                 const auto& add) {
    if (!blocks.contains({task.block, task.block + 1})) return;
    const bool alone = blocks.size() == 1;
    const int64_t index = shared.index(task.sequence, head, rows.begin / call_.tiling.queries);
    const BlockC dq = alone ? own_dq_ : shared.sums(index);
    if (task.block == blocks.begin) {
      clear_dq(dq, rows);
    } else {
      shared.turn(index).wait_for(task.block - blocks.begin);
    }
    add(dq);
    if (task.block == blocks.end - 1) {
      store_dq(dq, task, head, rows);
    } else {
      shared.turn(index).pass();
    }
  }

  void clear_dq(BlockC dq, Interval rows) const {
    Kernel::clear(dq, round_up(rows.size(), call_.backend.kernel.m_step()), call_.problem.qk_dim);
  }

  void store_dq(BlockC dq, const Task& task, int head, Interval rows) const {
    const int64_t first = call_.problem.sequences[task.sequence].query_row + rows.begin;
    call_.backend.kernel.store_c(dq, matrix::Form::plain, rows.size(), call_.problem.qk_dim,
                                 rows_of(gradients_.dq, first, head));
  }

  const Call& call_;
  const Gradients& gradients_;
  BackwardTile tile_;
  BlockC own_dq_;
};

// Key tasks write each sequence's [queries x keys] corner of drab. This zeroes the rest of a
// matrix.
void clear_unused_cells(const MutableArray& drab, const Problem& problem, int64_t matrix) {
  const int64_t b = matrix / drab.shape[1], head = matrix % drab.shape[1], side = drab.shape[2];
  const Sequence& sequence = problem.sequences[b];
  for (int64_t i = 0; i < side; ++i) {
    const int64_t used = i >= sequence.position(0) && i < sequence.length ? sequence.length : 0;
    std::fill_n(drab.at(b, head, i, used), (side - used) * size_of(drab.dtype), std::byte{0});
  }
}

}  // namespace

void run_backward(const Problem& problem, const Gradients& gradients, const BackwardPlan& plan,
                  const Backend& backend, int threads, const Context& context) {
  const Call call{problem, backend, plan.tiling};
  QuerySums dq_sums(problem, plan);
  Arena shared;
  dq_sums.allocate(shared);
  const Scratch scratch(context, shared.used(), bytes_for<BackwardWorker>(call, gradients),
                        threads);
  shared = scratch.shared();
  dq_sums.allocate(shared);

  clear_spare_rows(problem, gradients.dq, &Sequence::query_row, &Sequence::queries);
  clear_spare_rows(problem, gradients.dk, &Sequence::key_row, &Sequence::length);
  clear_spare_rows(problem, gradients.dv, &Sequence::key_row, &Sequence::length);

  const auto& drab = gradients.drab;
  TaskQueue key_queue(std::ssize(plan.key_tasks.tasks()));
  TaskQueue query_queue(std::ssize(plan.query_tasks.tasks()));
  TaskQueue drab_queue(drab ? drab->shape[0] * drab->shape[1] : 0);
  std::vector<std::optional<TimeGradients>> time_shares(threads);
  parallel(threads, [&](Team team) {
    [[maybe_unused]] const simd::FlushToZero flush;
    const Kernel::Engaged engaged(backend.kernel);
    Arena arena = scratch.of_worker(team.worker);
    BackwardWorker worker(arena, call, gradients);
    if (auto& share = time_shares[team.worker] = worker.time_gradients()) share->clear();
    plan.key_tasks.run(team, key_queue, [&](const Task& task) {
      worker.run_keys(task, plan.one_pass ? &dq_sums : nullptr);
    });
    plan.query_tasks.run(team, query_queue, [&](const Task& task) { worker.run_queries(task); });
    drab_queue.drain([&](int64_t matrix) { clear_unused_cells(*drab, problem, matrix); });
  });
  TimeGradients::write(time_shares, problem, gradients);
}

}  // namespace tilewright::hstu
