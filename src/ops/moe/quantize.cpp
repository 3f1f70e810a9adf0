// Float weights to int8, by the same stage that quantises the activations.
#include <algorithm>
#include <cmath>

#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"
#include "ops/moe/layer.h"

namespace tilewright {
namespace {

constexpr Checker check_int8("quantize_int8");
constexpr int kRowsPerTask = 64;

// Two axes are three with one matrix.
template <class A>
A with_matrices(A array, int rank) {
  if (array.shape.size() == rank) return array;
  array.shape = rank == 3 ? Dims{1, array.shape[0], array.shape[1]} : Dims{1, array.shape[0]};
  array.strides = rank == 3 ? Dims{0, array.strides[0], 1} : Dims{0, array.strides[0]};
  return array;
}

}  // namespace

void quantize_int8(const QuantizeInputs& inputs, const QuantizeOutputs& outputs,
                   const Context& context) {
  const bool stacked = inputs.w.shape.size() > 2;
  const Array given = stacked
                          ? check_int8.input("w", inputs.w, kFloats, {{"E"}, {"rows"}, {"columns"}})
                          : check_int8.input("w", inputs.w, kFloats, {{"rows"}, {"columns"}});
  const Array w = with_matrices(given, 3);
  check_int8.that(w.shape[2] >= 1 && w.shape[2] < moe::kMaxWidth, "w must have columns in [1, ",
                  moe::kMaxWidth, "), got shape ", given.shape);
  const int64_t rows = w.shape[1], total = w.shape[0] * rows;
  const auto cols = static_cast<int>(w.shape[2]);
  const Dims scale_shape = stacked ? Dims{w.shape[0], rows} : Dims{rows};
  const auto q =
      with_matrices(check_int8.output_like("q", outputs.q, {{}, DType::i8, given.shape, {}}), 3);
  const auto scales = with_matrices(
      check_int8.output_like("scales", outputs.scales, {{}, DType::f32, scale_shape, {}}), 2);

  const matrix::Kernel kernel(DType::f32, isa_for(context));
  const auto& stages = table_for_bf16<moe::ExpertStages>(isa_for(context));
  const int threads = threads_for(context, static_cast<double>(total) * cols);
  const size_t padded = round_up(cols, kCacheLine);
  Arena counter;
  const auto take_rows = [&](Arena& arena) {
    return std::pair(arena.take<float>(padded), arena.take<std::byte>(padded));
  };
  take_rows(counter);
  const Scratch scratch(context, 0, counter.used(), threads);
  TaskQueue queue(ceil_div(total, kRowsPerTask));
  parallel(threads, [&](Team team) {
    Arena arena = scratch.of_worker(team.worker);
    const auto row = take_rows(arena);
    queue.drain([&](int64_t task) {
      for (int64_t i = task * kRowsPerTask; i < std::min(total, (task + 1) * kRowsPerTask); ++i) {
        kernel.load_c({w.at(i / rows, i % rows), w.dtype, 0}, 1, cols, {row.first, 0});
        float scale = 0;
        stages.to_operand(DType::i8, {row.first, 0}, 1, cols, cols, {row.second, 0}, &scale);
        scales.set(scale, i / rows, i % rows);
        std::copy_n(row.second, cols, q.at(i / rows, i % rows));
      }
    });
  });
  for (int64_t i = 0; i < total; ++i) {
    check_int8.that(std::isfinite(scales.real(i / rows, i % rows)),
                    "w must be finite, got a NaN or an infinity in row ", i % rows, " of matrix ",
                    i / rows);
  }
}

}  // namespace tilewright
