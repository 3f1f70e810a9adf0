#include "ops/moe/cpu/experts.h"

#include <algorithm>

namespace tilewright::moe {

using matrix::BlockC;
using matrix::Kernel;

ExpertWorker::ExpertWorker(Arena& arena, const Call& call, const Assignment& assignment)
    : call_(call),
      layer_(call.layer),
      kernel_(layer_.kernel),
      assignment_(assignment),
      rows_(layer_.take_a(arena, layer_.routed().gate_up, call.plan.rows)),
      scales_(arena.take<float>(call.plan.rows)),
      sums_(Kernel::take_c(arena, call.plan.rows, std::max(2 * kRun, call.plan.slab_cols))),
      hidden_(Kernel::take_c(arena, call.plan.rows,
                             std::max(call.sizes.hidden, call.sizes.shared_hidden))),
      slab_(Kernel::take_c(arena, call.plan.slab_tokens, call.plan.slab_cols)),
      buffers_(layer_.int4_down ? layer_.int4_down->take_buffers(arena, call.plan.rows)
                                : matrix::QuantizedKernel::Buffers{}) {}

void ExpertWorker::multiply(const PackedMatrices& weights, int rows, int cols, matrix::PanelA a,
                            matrix::PanelB b, const std::byte* then) const {
  if (weights.int4 != nullptr)
    return weights.int4->multiply({rows, cols, a, b.data, sums_, nullptr, then}, buffers_);
  kernel_.multiply_weights({rows, cols, weights.inputs}, a, b, sums_, then);
}

void ExpertWorker::gather(const Piece& piece) {
  const int32_t* tokens = assignment_.pairs(piece.bank).tokens + piece.first;
  const int64_t bytes = layer_.row_bytes(layer_.routed().gate_up);
  for (int row = 0; row < piece.rows; ++row) {
    std::copy_n(kernel_.part(call_.tokens.rows, tokens[row], 0).data, bytes,
                kernel_.part(rows_, row, 0).data);
    scales_[row] = call_.tokens.scales[tokens[row]];
  }
}

void ExpertWorker::gate_and_up(int index, int part) {
  const Piece& piece = assignment_.pieces()[index];
  const Bank& bank = layer_.banks[piece.bank];
  const int parts = assignment_.parts();
  const BlockC hidden = parts == 1 ? hidden_ : assignment_.meeting_place(piece);
  const auto weights = [&](int run) {
    return kernel_.part(bank.gate_up.of(piece.expert), 0, 2 * kRun * run);
  };
  gather(piece);
  const int end = bank.runs() * (part + 1) / parts;
  for (int run = bank.runs() * part / parts; run < end; ++run) {
    const int col = run * kRun;
    multiply(bank.gate_up, piece.rows, 2 * bank.width(run), rows_, weights(run),
             run + 1 < end ? weights(run + 1).data : nullptr);
    layer_.expert_stages.activate(
        layer_.options.activation, piece.rows, std::min(kRun, bank.hidden - col), sums_,
        sums_.at(0, bank.width(run)), scales_, bank.gate_scales.at(piece.expert, col),
        bank.up_scales.at(piece.expert, col), hidden.at(0, col));
  }
  if (assignment_.finishes_last(index)) finish_hidden(piece, hidden);
}

void ExpertWorker::finish_hidden(const Piece& piece, BlockC hidden) {
  const Pairs& pairs = assignment_.pairs(piece.bank);
  layer_.to_operand(layer_.banks[piece.bank].down, hidden, piece.rows,
                    kernel_.part(pairs.hidden, piece.first, 0), scales_);
  if (kernel_.b_type() != DType::i8) return;
  for (int row = 0; row < piece.rows; ++row) pairs.factors[piece.first + row] *= scales_[row];
}

// The rows of a piece that belong to some tokens.
Piece ExpertWorker::within(Piece piece, int first_token, int tokens) const {
  if (tokens == call_.sizes.tokens) return piece;
  const int32_t* all = assignment_.pairs(piece.bank).tokens;
  const int32_t* end = all + piece.first + piece.rows;
  const int32_t* first = std::lower_bound(all + piece.first, end, first_token);
  piece.first = static_cast<int>(first - all);
  piece.rows = static_cast<int>(std::lower_bound(first, end, first_token + tokens) - first);
  return piece;
}

void ExpertWorker::down(int first_token, int first_col) {
  const int tokens = std::min(call_.plan.slab_tokens, call_.sizes.tokens - first_token);
  const int cols = std::min(call_.plan.slab_cols, layer_.dim - first_col);
  const Array& x = call_.arguments.x;
  if (layer_.options.residual) {
    kernel_.load_c({x.at(first_token, first_col), x.dtype, x.byte_stride(0)}, tokens, cols, slab_);
  } else {
    Kernel::clear(slab_, tokens, cols);
  }

  const auto weights = [&](const Piece& piece) {
    return kernel_.part(layer_.banks[piece.bank].down.of(piece.expert), 0, first_col);
  };
  const std::span<const Piece> pieces = assignment_.pieces();
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Piece piece = within(pieces[i], first_token, tokens);
    if (piece.rows == 0) continue;
    const Bank& bank = layer_.banks[piece.bank];
    const Pairs& pairs = assignment_.pairs(piece.bank);
    multiply(bank.down, piece.rows, cols, kernel_.part(pairs.hidden, piece.first, 0),
             weights(piece), i + 1 < pieces.size() ? weights(pieces[i + 1]).data : nullptr);
    layer_.expert_stages.add_to_tokens(piece.rows, cols, sums_, pairs.factors + piece.first,
                                       bank.down_scales.at(piece.expert, first_col),
                                       pairs.tokens + piece.first, first_token, slab_);
  }
  const MutableArray& y = *call_.arguments.y;
  kernel_.store_c(slab_, matrix::Form::plain, tokens, cols,
                  {y.at(first_token, first_col), y.dtype, y.byte_stride(0)});
}

}  // namespace tilewright::moe
