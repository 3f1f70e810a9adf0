// The two persistent kernels, as the driver chooses and launches them.
#pragma once

#include "ops/hstu/cuda/tasks.cuh"

namespace tilewright::hstu::cuda {

// Sums of g over tasks, each null if it is not wanted. They start at 0.
struct BiasSums {
  BasicSquares<std::byte> dense;  // drab itself, or f32 if its head stride is 0
  double* by_bucket;              // like ts_w
  double* by_offset;              // like pos_w
};

struct BackwardArguments {
  Rows dout;
  MutableRows dk, dv;
  float* dq_sums;  // see query_sums.cuh
  BiasSums bias_sums;
};

struct Variant {
  DType dtype;
  int width;  // kNarrowHead or kWideHead
  bool general;
};

template <class Outputs>
struct Kernel {
  void (*entry)(Arguments, Plan, Outputs);
  Tiling tiling;
  int shared_bytes;

  int threads() const { return tiling.warps * kWarp; }
};

Kernel<MutableRows> forward_kernel(const Variant& variant);
Kernel<BackwardArguments> backward_kernel(const Variant& variant);

template <Half T, int Width, bool General>
struct VariantTag {};

// Calls choose(VariantTag<...>()).
template <class Choose>
auto for_variant(const Variant& variant, Choose choose) {
  const auto for_type = [&]<class T>(T /*element*/) {
    if (variant.width == kWideHead) {
      return variant.general ? choose(VariantTag<T, kWideHead, true>())
                             : choose(VariantTag<T, kWideHead, false>());
    }
    return variant.general ? choose(VariantTag<T, kNarrowHead, true>())
                           : choose(VariantTag<T, kNarrowHead, false>());
  };
  return variant.dtype == DType::bf16 ? for_type(BFloat16()) : for_type(Float16());
}

}  // namespace tilewright::hstu::cuda
