#include "ops/hstu/ascend/launcher.h"

#include <algorithm>

namespace tilewright::hstu::npu {

// Programs start on a line of the scalar unit's cache, so that two launches share none.
Launcher::Launcher(ascend::Call& call, const Problem& problem, const Plan& plan,
                   const Scales& scales, const Arguments& arguments)
    : call_(call),
      program_(problem, plan, scales.factors),
      arguments_(arguments),
      capacity_(2 * round_up(program_.max_bytes(), kCacheLine)),
      programs_(call.scratch<std::byte>(capacity_)) {
  const int64_t slots = int64_t{plan.groups} * (plan.layout.lead + 1);
  arguments_.ring = address_of(call.scratch<std::byte>(slots * plan.layout.slot_bytes));
  arguments_.layout = plan.layout;
  arguments_.gain = scales.gain;
}

Program& Launcher::program(Pass pass) {
  if (pass != arguments_.pass || program_.is_full()) flush();
  arguments_.pass = pass;
  return program_;
}

void Launcher::flush() {
  const Image image = program_.take();
  if (image.groups == 0) return;
  if (used_ + std::ssize(image.bytes) > capacity_) {
    call_.wait();
    used_ = 0;
  }
  call_.upload(programs_ + used_, image.bytes);
  arguments_.starts = address_of(programs_ + used_);
  arguments_.steps = arguments_.starts + image.steps_offset;
  arguments_.constants = arguments_.starts + image.constants_offset;
  used_ += round_up<int64_t>(std::ssize(image.bytes), kCacheLine);
  call_.launch(TILEWRIGHT_FROM_ASCEND(tilewright_ascend_hstu), image.groups, arguments_);
}

void launch_clearing(const ascend::Call& call, const Strided& tensor, const Dims& shape) {
  const Clearing all = shape.size() == 3 ? Clearing{tensor, 1, shape[1], shape[0], shape[2]}
                                         : Clearing{tensor, shape[0], shape[1], shape[2], shape[3]};
  const int64_t rows = all.sequences * all.heads * all.rows;
  if (rows == 0) return;
  const auto cores = static_cast<int>(std::min<int64_t>(rows, call.facts().vector_cores));
  call.launch(TILEWRIGHT_FROM_ASCEND(tilewright_ascend_hstu_clear), cores, all);
}

}  // namespace tilewright::hstu::npu
