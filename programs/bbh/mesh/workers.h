// The ranks, the threads of each, and the kernels that they run.
#pragma once

#include "bbh/cpu/kernels.h"
#include "common/communicator.h"
#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"

namespace tilewright::bbh {

struct Workers {
  program::Communicator ranks;
  Context context;

  const StencilKernels& stencils() const {
    return table_for_width<StencilKernels>(isa_for(context));
  }
  const TransferKernels& transfers() const {
    return table_for_width<TransferKernels>(isa_for(context));
  }

  // Runs task(0) to task(count - 1) on this rank's threads.
  void for_each(int64_t count, const auto& task) const {
    if (count == 0) return;
    TaskQueue queue(count);
    parallel(max_threads(context), [&](Team) { queue.drain(task); });
  }
};

}  // namespace tilewright::bbh
