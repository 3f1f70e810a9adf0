#include "ops/gdn/cpu/chunked.h"

namespace tilewright::gdn {
namespace {

using matrix::Form;
using matrix::Kernel;
using matrix::PanelA;
using matrix::Source;

// Part `part` of `parts` of each row. Rows lie a whole token apart, which is too far for the
// hardware's prefetchers.
template <class Byte>
Ahead ahead_of(Strided<Byte> rows, int cols, int part = 0, int parts = 1) {
  if (!rows.has_dense_rows()) return {};
  const int bytes = cols * size_of(rows.dtype);
  const int share = round_up(ceil_div(bytes, parts), kCacheLine);
  return {rows.data + lesser(part * share, bytes), rows.row_stride,
          lesser(bytes - part * share, share)};
}

}  // namespace

ChunkedForm::ChunkedForm(Arena& arena, const Backend& backend)
    : backend_(backend),
      problem_(backend.problem),
      kernel_(backend.kernel),
      keys_and_queries_(kernel_.take_a(arena, 2 * kChunk, problem_.dk())),
      keys_transposed_(kernel_.take_a(arena, problem_.dk(), kChunk)),
      key_columns_(kernel_.take_b(arena, kChunk, problem_.dk())),
      state_(kernel_.take_b(arena, backend.plan.width, problem_.dk())),
      update_(kernel_.take_b(arena, backend.plan.width, kChunk)),
      dots_(Kernel::take_c(arena, 2 * kChunk, kChunk)),
      recalled_(Kernel::take_c(arena, 2 * kChunk, backend.plan.width)),
      values_(Kernel::take_c(arena, kChunk, backend.plan.width)),
      o_(Kernel::take_c(arena, kChunk, backend.plan.width)),
      coefficients_(arena.take<Coefficients>(1)),
      scalars_(),
      widened_(Kernel::take_c(arena, kChunk, problem_.dk())),
      gathered_(arena.take<std::byte>(kChunk * problem_.dk() * size_of(problem_.q.dtype))) {}

// Valid until the next call.
Source ChunkedForm::dense(Strided<const std::byte> rows, int count) {
  if (rows.has_dense_rows()) return {rows.data, rows.dtype, rows.row_stride};
  const int dk = problem_.dk(), size = size_of(rows.dtype);
  backend_.mover.read(rows, count, dk, widened_);
  backend_.mover.write(widened_, count, dk, {gathered_, rows.dtype, dk * size, size});
  return {gathered_, rows.dtype, dk * size};
}

void ChunkedForm::load_keys(Tokens tokens, int64_t key_head) {
  const int dk = problem_.dk(), count = tokens.count;
  const int64_t stride = 2 * keys_and_queries_.stride;
  const PanelA k{keys_and_queries_.data, stride}, q{k.data + stride / 2, stride};
  kernel_.copy_a(dense(tokens.of(problem_.k, key_head), count), Form::plain, count, dk, k);
  kernel_.copy_a(dense(tokens.of(problem_.q, key_head), count), Form::plain, count, dk, q);
  // From these copies: the caller's rows may all fall into the same few sets of L1.
  const Source keys{k.data, kernel_.operand(), stride};
  backend_.read_factors(keys, {q.data, kernel_.operand(), stride}, count, scalars_);
  kernel_.copy_a(keys, Form::transposed, dk, count, keys_transposed_);
  kernel_.pack_b(keys, Form::transposed, count, dk, key_columns_);
  kernel_.multiply({2 * count, count, dk}, keys_and_queries_, key_columns_, dots_);
}

void ChunkedForm::carry(const Strip& strip, float factor) {
  const int dk = problem_.dk();
  backend_.stages.carry(strip.state, dk, round_up(dk, kernel_.k_step()), strip.cols, factor,
                        kernel_.operand(), state_);
}

void ChunkedForm::advance(std::span<Strip> strips, Tokens tokens, Tokens next) {
  const RuleStages& stages = backend_.stages;
  const int dk = problem_.dk(), count = tokens.count, parts = static_cast<int>(strips.size());
  const int64_t key_head = strips[0].head / problem_.group();
  load_keys(tokens, key_head);
  for (int part = 0; part < parts; ++part) {
    auto& [head, col, cols, state, gauge] = strips[part];
    if (part == 0 || col == 0) {
      backend_.read_gates(tokens, head, scalars_);
      gauge = stages.weigh(scalars_, dots_, count, gauge, *coefficients_);
    } else {
      gauge = strips[part - 1].gauge;
    }
    carry(strips[part], coefficients_->state_by_state);
    kernel_.multiply({2 * count, cols, dk}, keys_and_queries_, state_, recalled_);
    backend_.mover.read(tokens.of(problem_.v, head, col), count, cols, values_);
    Substitution job{count, cols, recalled_, values_, o_, kernel_.operand(), update_, {}};
    if (next.count == kChunk) {
      job.ahead[0] = ahead_of(next.of(problem_.v, head, col), cols);
      job.ahead[1] = ahead_of(next.of(problem_.o, head, col), cols);
      job.ahead[2] = ahead_of(next.of(problem_.k, key_head), dk, part, parts);
      job.ahead[3] = ahead_of(next.of(problem_.q, key_head), dk, part, parts);
    }
    stages.substitute(*coefficients_, job);
    backend_.mover.write(o_, count, cols, tokens.of(problem_.o, head, col));
    kernel_.multiply_add({dk, cols, count}, keys_transposed_, update_, state);
    if (next.count == 0) carry(strips[part], gauge);
  }
}

}  // namespace tilewright::gdn
