#pragma once

#include "core/cpu.h"
#include "core/dispatch.h"
#include "ops/sampled_softmax/cpu/stages.h"
#include "ops/sampled_softmax/problem.h"

namespace tilewright::sampled_softmax {

// Positions per task: enough to hide a task's start, and few enough that their rows stay in cache.
inline constexpr int kChunk = 256;

// A problem in the form that the stages take.
struct Backend {
  Backend(const Problem& problem, const Context& context)
      : stages(table_for_width<Stages>(isa_for(context))),
        h(rows_of(problem.h, problem)),
        table(rows_of(problem.table, problem)),
        width(round_up(problem.dim(), kRowPadding)),
        chunks(ceil_div(problem.positions(), kChunk)) {}

  static Rows rows_of(const Array& array, const Problem& problem) {
    return {array.data, array.dtype, array.byte_stride(0), problem.dim(),
            problem.options.normalize};
  }

  const Stages& stages;
  Rows h, table;
  int width;  // of a row in an f32 buffer
  int64_t chunks;
};

}  // namespace tilewright::sampled_softmax
