#include "llm/gptq/grid.h"

#include <cmath>
#include <limits>

#include "core/check.h"
#include "core/cpu.h"
#include "core/parallel.h"
#include "core/workspace.h"
#include "matrix/kernel.h"

namespace tilewright::gptq {
namespace {

constexpr Checker check("round_to_nearest");
constexpr int kRowsPerTask = 16;  // few enough to share out one small expert
constexpr int kMiddle = 8;

// The scale of a group of zeros. f16's least number is normal once widened; for the other types
// this leaves products with activations normal too, which keeps kernels at full speed.
float least_scale(DType type) { return type == DType::f16 ? 0x1p-24F : 0x1p-60F; }

float rounded_to(DType type, float value) {
  if (type == DType::bf16) return to_float(to_bfloat16(value));
  return type == DType::f16 ? to_float(to_float16(value)) : value;
}

// Compares bits, which vectorises, and makes a NaN the largest of its sign.
std::pair<float, float> range_of(std::span<const float> weights) {
  std::uint32_t lowest = 0x80000000U;  // -0
  std::int32_t highest = 0;
  for (const float weight : weights) {
    lowest = std::max(lowest, std::bit_cast<std::uint32_t>(weight));
    highest = std::max(highest, std::bit_cast<std::int32_t>(weight));
  }
  return {std::bit_cast<float>(lowest), std::bit_cast<float>(highest)};
}

// `codes` is padded to whole words.
void pack(std::span<const std::int32_t> codes, std::uint32_t* words) {
  for (size_t c = 0; c < codes.size() / kCodesPerWord; ++c) {
    std::uint32_t word = 0;
    for (int j = 0; j < kCodesPerWord; ++j) {
      word |= static_cast<std::uint32_t>(codes[c * kCodesPerWord + j]) << (4 * j);
    }
    words[c] = word;
  }
}

}  // namespace

Grid fit_grid(std::span<const float> weights, bool symmetric, DType scale_type) {
  const auto [lo, hi] = range_of(weights);
  if (!std::isfinite(lo) || !std::isfinite(hi)) return {std::numeric_limits<float>::infinity(), 0};
  const float span = symmetric ? 2 * std::max(-lo, hi) : hi - lo;
  const float scale = std::max(rounded_to(scale_type, span / kMaxCode), least_scale(scale_type));
  return {scale, symmetric ? kMiddle : Grid{scale, 0}.code(-lo)};
}

void round_to_nearest(const ConstTensor& weights, int64_t group_size, const Rounded& outputs,
                      const Context& context) {
  const Array w = check.input("weights", weights, kFloats, {{"N"}, {"K"}});
  check.that(w.shape[1] <= std::numeric_limits<int>::max(), "K must fit in 32 bits");
  const int64_t rows = w.shape[0], words = ceil_div(w.shape[1], kCodesPerWord);
  const auto inputs = static_cast<int>(w.shape[1]);
  check.that(group_size >= 1 && inputs % group_size == 0, "group_size must divide K = ", inputs,
             ", got ", group_size);
  const int64_t groups = inputs / group_size;
  const Checker::Shape by_group = {{"N", rows}, {"K / G", groups}};
  const auto matrix =
      check.output("matrix", outputs.matrix, {DType::i32}, {{"N", rows}, {"ceil(K / 8)", words}});
  const auto scales = check.output("scales", outputs.scales, kFloats, by_group);
  std::optional<MutableArray> zeros;
  if (outputs.zeros) zeros = check.output("zeros", *outputs.zeros, {DType::i8}, by_group);

  const matrix::Kernel kernel(DType::f32, isa_for(context));
  const auto round_row = [&](int64_t n, float* row, std::span<std::int32_t> codes) {
    kernel.load_c({w.at(n), w.dtype, 0}, 1, inputs, {row, 0});
    for (int64_t g = 0; g < groups; ++g) {
      const std::span<const float> group(row + g * group_size, group_size);
      const Grid grid = fit_grid(group, !zeros, scales.dtype);
      if (!std::isfinite(grid.scale)) return false;
      scales.set(grid.scale, n, g);
      if (zeros) write_integer(zeros->at(n), DType::i8, g, grid.zero);
      std::ranges::transform(group, &codes[g * group_size],
                             [grid](float x) { return grid.code(x); });
    }
    pack(codes, reinterpret_cast<std::uint32_t*>(matrix.at(n)));
    return true;
  };

  const size_t padded = round_up(inputs, kCacheLine);
  const int threads = threads_for(context, static_cast<double>(rows) * inputs);
  const Scratch scratch(context, 0, padded * (sizeof(float) + sizeof(std::int32_t)), threads);
  std::atomic<bool> is_finite = true;
  TaskQueue queue(ceil_div(rows, kRowsPerTask));
  parallel(threads, [&](Team team) {
    Arena arena = scratch.of_worker(team.worker);
    auto* row = arena.take<float>(padded);
    const std::span codes(arena.take<std::int32_t>(padded), words * kCodesPerWord);
    std::ranges::fill(codes, 0);
    queue.drain([&](int64_t task) {
      for (int64_t n = task * kRowsPerTask; n < std::min(rows, (task + 1) * kRowsPerTask); ++n) {
        if (!round_row(n, row, codes)) is_finite = false;
      }
    });
  });
  check.that(is_finite, "weights must be finite, got a NaN or an infinity");
}

}  // namespace tilewright::gptq
