#include "ops/hstu/cpu/scores.h"

#include "ops/hstu/cpu/rows.h"

namespace tilewright::hstu {

using matrix::Form;

Scores::Scores(Arena& arena, const Call& call, int edge_rows, bool keep_time_slots)
    : call_(call),
      walker_(arena, call.problem, call.backend, call.tiling.block, edge_rows),
      times_(arena, call.problem, call.tiling, keep_time_slots),
      q_(call.backend.kernel.take_a(arena, call.tiling.queries, call.problem.qk_dim)),
      k_transposed_(call.backend.kernel.take_b(arena, call.tiling.keys, call.problem.qk_dim)),
      x_(matrix::Kernel::take_c(arena, call.tiling.block.rows, call.tiling.block.cols)),
      row_scales_(arena.take<float>(call.tiling.queries)) {}

void Scores::load_queries(Interval rows) {
  const Problem& problem = call_.problem;
  const int64_t first = problem.sequences[sequence_].query_row + rows.begin;
  rows_ = rows;
  call_.backend.kernel.copy_a(rows_of(problem.q, first, head_), Form::plain, rows.size(),
                              problem.qk_dim, q_);
  const auto scale = [&](int row) {
    return static_cast<float>(problem.row_scale(first + row) * problem.alpha);
  };
  std::fill_n(row_scales_, round_up(rows.size(), matrix::kPadding), scale(0));
  if (problem.attn_scale) {
    for (int row = 1; row < rows.size(); ++row) row_scales_[row] = scale(row);
  }
  if (problem.time) times_.load_queries(sequence_, rows);
}

void Scores::load_keys(Interval keys, const matrix::Source& k) {
  keys_ = keys;
  call_.backend.kernel.pack_b(k, Form::transposed, keys.size(), call_.problem.qk_dim,
                              k_transposed_);
  if (call_.problem.time) times_.load_keys(sequence_, keys);
}

ScoreBlock Scores::compute(const Block& block) const {
  const Problem& problem = call_.problem;
  const matrix::Kernel& kernel = call_.backend.kernel;
  const int rows = block.rows.size(), cols = block.keys.size();
  if (const auto& rab = problem.rab) {
    const int position = problem.sequences[sequence_].position(block.rows.begin);
    const std::byte* corner =
        rab->at(sequence_, rab->shape[1] == 1 ? 0 : head_, position, block.keys.begin);
    kernel.load_c({corner, rab->dtype, rab->byte_stride(2)}, rows, cols, x_);
  }
  kernel.multiply({rows, cols, problem.qk_dim}, kernel.part(q_, block.rows.begin - rows_.begin, 0),
                  kernel.part(k_transposed_, 0, block.keys.begin - keys_.begin), x_,
                  problem.rab.has_value());
  if (problem.time) {
    call_.backend.bias.add_time_bias(times(block), call_.time_weights.tables(offset(block)), x_);
  }
  return {x_, block.padded_rows, block.padded_cols, block.visible};
}

}  // namespace tilewright::hstu
