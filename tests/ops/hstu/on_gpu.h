// Running an HstuCase on a GPU, real or emulated.
#pragma once

#include "ops/hstu/cases.h"
#include "support/mirror.h"

namespace tilewright::test {

inline constexpr std::array kHalfTypes{DType::bf16, DType::f16};
inline constexpr int kAlignedGap = 8;  // elements in 16 bytes

inline Placement placed_by(Mirror& mirror, int gap) {
  return {[&](const ConstTensor& tensor) { return mirror(tensor); },
          [&](const Tensor& tensor) { return mirror(tensor); }, gap};
}

// With its layout as it is, but for results that are aligned if their head size allows.
inline Tensors run_as_laid_out(const HstuCase& call) {
  Mirror mirror;
  Tensors results = call.run(gpu_context(), placed_by(mirror, kAlignedGap));
  mirror.fetch();
  return results;
}

// Gives q, k, v and dout different strides that are aligned, or with no `gap` makes them dense.
inline HstuCase realigned(HstuCase call, int gap = kAlignedGap) {
  int gaps = 0;
  for (const char* name : {"v", "k", "dout", "q"}) {
    if (!call.tensors.contains(name)) continue;
    Buffer& rows = call.tensors[name];
    rows = Buffer::of(rows.array().dtype, rows.shape(), rows.values(), gap * gaps++);
  }
  return call;
}

inline Tensors run_on_gpu(const HstuCase& call) { return run_as_laid_out(realigned(call)); }

}  // namespace tilewright::test
