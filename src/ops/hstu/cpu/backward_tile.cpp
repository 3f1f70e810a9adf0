#include "ops/hstu/cpu/backward_tile.h"

#include "ops/hstu/cpu/rows.h"

namespace tilewright::hstu {
namespace {

using matrix::Form;
using matrix::Kernel;

// Twice the forward pass's: the rows are k in two of the products, which load and store their sums
// once per block.
constexpr int kBackwardEdgeRows = 32;

GradientBlock take_gradient_block(Arena& arena, const Kernel& kernel, BlockShape shape,
                                  bool keep_g) {
  const matrix::BlockC dp = Kernel::take_c(arena, shape.rows, shape.cols);
  return {
      dp,
      nullptr,
      keep_g,
      kernel.take_b(arena, shape.cols, shape.rows),
      kernel.take_b(arena, shape.cols, shape.rows),
      kernel.operand() == DType::f32 ? dp.as_a() : kernel.take_a(arena, shape.rows, shape.cols)};
}

}  // namespace

BackwardTile::BackwardTile(Arena& arena, const Call& call, const Gradients& gradients)
    : call_(call),
      kernel_(call.backend.kernel),
      gradients_(gradients),
      scores_(arena, call, std::max(kBackwardEdgeRows, kernel_.k_step()), gradients.has_time()),
      dout_(kernel_.take_a(arena, call.tiling.queries, call.problem.v_dim)),
      dout_transposed_(kernel_.take_a(arena, call.problem.v_dim, call.tiling.queries)),
      q_transposed_(kernel_.take_a(arena, call.problem.qk_dim, call.tiling.queries)),
      v_transposed_(kernel_.take_b(arena, call.tiling.keys, call.problem.v_dim)),
      k_(kernel_.take_b(arena, call.problem.qk_dim, call.tiling.keys)),
      dk_transposed_(Kernel::take_c(arena, call.problem.qk_dim, call.tiling.keys)),
      dv_transposed_(Kernel::take_c(arena, call.problem.v_dim, call.tiling.keys)),
      block_(take_gradient_block(arena, kernel_, call.tiling.block,
                                 gradients.drab || gradients.has_time())) {
  if (gradients.drab) drab_ = Kernel::take_c(arena, call.problem.longest(), call.tiling.keys);
  if (gradients.has_time()) time_gradients_.emplace(arena, call.problem, call.tiling);
}

void BackwardTile::select(int sequence, int head) {
  sequence_ = sequence;
  head_ = head;
  scores_.select(sequence, head);
}

void BackwardTile::load_keys(Interval keys) {
  const Problem& problem = call_.problem;
  const int64_t first = sequence().key_row + keys.begin;
  const matrix::Source k = rows_of(problem.k, first, head_);
  keys_ = keys;
  kernel_.pack_b(k, Form::plain, problem.qk_dim, keys.size(), k_);
  scores_.load_keys(keys, k);
  kernel_.pack_b(rows_of(problem.v, first, head_), Form::transposed, keys.size(), problem.v_dim,
                 v_transposed_);
}

void BackwardTile::load_queries(Interval rows) {
  const Problem& problem = call_.problem;
  const int64_t first = sequence().query_row + rows.begin;
  const matrix::Source dout = rows_of(gradients_.dout, first, head_);
  rows_ = rows;
  scores_.load_queries(rows);
  kernel_.copy_a(rows_of(problem.q, first, head_), Form::transposed, problem.qk_dim, rows.size(),
                 q_transposed_);
  kernel_.copy_a(dout, Form::plain, rows.size(), problem.v_dim, dout_);
  kernel_.copy_a(dout, Form::transposed, problem.v_dim, rows.size(), dout_transposed_);
}

void BackwardTile::start_keys() {
  const Problem& problem = call_.problem;
  Kernel::clear(dk_transposed_, round_up(problem.qk_dim, kernel_.m_step()), keys_.size());
  Kernel::clear(dv_transposed_, round_up(problem.v_dim, kernel_.m_step()), keys_.size());
  // With one head for all, the sum runs on from the task's previous head.
  if (gradients_.drab && (head_ == 0 || gradients_.drab->shape[1] > 1)) {
    Kernel::clear(drab_, sequence().queries, keys_.size());
  }
  if (time_gradients_) time_gradients_->start_keys(sequence(), keys_);
}

void BackwardTile::add(Keys keys, std::optional<matrix::BlockC> dq) {
  const Problem& problem = call_.problem;
  scores_.for_each_block([&](const Block& block, const ScoreBlock& x) {
    const int row = block.rows.begin - rows_.begin, rows = block.rows.size();
    const int col = block.keys.begin - keys_.begin, cols = block.keys.size();
    kernel_.multiply({rows, cols, problem.v_dim}, kernel_.part(dout_, row, 0),
                     kernel_.part(v_transposed_, 0, col), block_.dp);
    block_.row_scales = scores_.row_scales() + row;
    call_.backend.stages.differentiate(kernel_.operand(), x, static_cast<float>(problem.alpha),
                                       block_);
    if (keys == Keys::add) add_key_gradients(block);
    if (dq) {
      kernel_.multiply_add({rows, problem.qk_dim, cols}, block_.g_rows, kernel_.part(k_, col, 0),
                           dq->at(row, 0));
    }
  });
  if (keys == Keys::add && time_gradients_) time_gradients_->finish_tile();
}

void BackwardTile::add_key_gradients(const Block& block) {
  const int row = block.rows.begin - rows_.begin, rows = block.rows.size();
  const int col = block.keys.begin - keys_.begin, cols = block.keys.size();
  const BiasStages& bias = call_.backend.bias;
  if (time_gradients_) {
    time_gradients_->add(bias, scores_.times(block), scores_.offset(block), block_.dp);
  }
  if (gradients_.drab) bias.add_block(rows, cols, block_.dp, drab_.at(block.rows.begin, col));
  kernel_.multiply_add({call_.problem.v_dim, cols, rows}, kernel_.part(dout_transposed_, 0, row),
                       block_.p, dv_transposed_.at(0, col));
  kernel_.multiply_add({call_.problem.qk_dim, cols, rows}, kernel_.part(q_transposed_, 0, row),
                       block_.g, dk_transposed_.at(0, col));
}

void BackwardTile::finish_keys() {
  const int64_t first = sequence().key_row + keys_.begin;
  kernel_.store_c(dk_transposed_, Form::transposed, call_.problem.qk_dim, keys_.size(),
                  rows_of(gradients_.dk, first, head_));
  kernel_.store_c(dv_transposed_, Form::transposed, call_.problem.v_dim, keys_.size(),
                  rows_of(gradients_.dv, first, head_));
  if (gradients_.drab) store_rab_gradient();
  if (time_gradients_) time_gradients_->finish_keys();
}

void BackwardTile::store_rab_gradient() const {
  const MutableArray& drab = *gradients_.drab;
  const bool shared = drab.shape[1] == 1;
  if (sequence().queries == 0 || (shared && head_ < call_.problem.heads - 1)) return;
  std::byte* corner = drab.at(sequence_, shared ? 0 : head_, sequence().position(0), keys_.begin);
  kernel_.store_c(drab_, Form::plain, sequence().queries, keys_.size(),
                  {corner, drab.dtype, drab.byte_stride(2)});
}

}  // namespace tilewright::hstu
