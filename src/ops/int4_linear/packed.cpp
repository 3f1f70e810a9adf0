// The layer's driver for a GPU.
#include "ops/int4_linear/cuda/entry.h"
#include "ops/int4_linear/layout.h"

namespace tilewright::linear {

void forward(std::span<const Packed> parts, matrix::BlockC x, int rows, matrix::BlockC y,
             Device device, const Context& context) {
  if (rows <= 0 || parts.empty()) return;
  check.that(device.kind == Device::Kind::cuda, "packed weights must be on a GPU, got ", device);
  for (const Packed& part : parts) {
    check.that(part.format.inputs == parts[0].format.inputs, "parts must all have ",
               parts[0].format.inputs, " inputs, got ", part.format.inputs);
    check.that(reinterpret_cast<uintptr_t>(part.blob) % gpu::kVectorBytes == 0,
               "packed weights must start on a multiple of ", gpu::kVectorBytes, " bytes, got ",
               static_cast<const void*>(part.blob));
  }
  gpu::Call call(check.beside("x", {.device = device}), context);
  TILEWRIGHT_FROM_CUDA(tilewright_cuda_linear)(parts, x, rows, y, call);
}

int64_t scratch_bytes(const Format& format, int rows) {
  return round_up<int64_t>(rows, kRowGroup) * Layout(format).depth * size_of(DType::bf16);
}

}  // namespace tilewright::linear
