// From rows of f32 to the B fragments of mma.
#pragma once

#include "ops/int4_linear/cuda/band.cuh"

namespace tilewright::linear {

// Inputs before they are rounded.
using WideInputs = Vec<Vec<float, 4>, 2>;

TILEWRIGHT_DEVICE Inputs rounded(const WideInputs& x) {
  return gpu::bits_as<Inputs>(gpu::narrow<BFloat16>(gpu::bits_as<Vec<float, 8>>(x)));
}
TILEWRIGHT_DEVICE Inputs rounded(const Inputs& x) { return x; }

// The lane's place in a slab, for each of its two steps.
TILEWRIGHT_DEVICE int first_input(int slab, int step) {
  return slab * kSlab + 16 * step + gpu::lane_index() % 4 * 4;
}

// For rows of whole, aligned vectors. What lies past the rows or the inputs is 0.
TILEWRIGHT_DEVICE WideInputs load_inputs(const Product& p, int group, int slab, Site site = {}) {
  const int row = group * kRowGroup + gpu::lane_index() / 4;
  WideInputs x{};
#pragma unroll
  for (int step = 0; step < 2; ++step) {
    const int k = first_input(slab, step);
    if (row < p.rows && k < p.inputs) x[step] = gpu::load<4>(p.x.data + row * p.x.stride + k, site);
  }
  return x;
}

// For any rows, in any order of inputs. `order` may be null.
TILEWRIGHT_DEVICE WideInputs gather_inputs(const Product& p, const int32_t* order, int group,
                                           int slab) {
  const int row = group * kRowGroup + gpu::lane_index() / 4;
  WideInputs x{};
  if (row >= p.rows) return x;
#pragma unroll
  for (int step = 0; step < 2; ++step) {
    const int k = first_input(slab, step);
    const Vec<int32_t, 4> inputs =
        order != nullptr ? gpu::load<4>(order + k) : Vec<int32_t, 4>{k, k + 1, k + 2, k + 3};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (inputs[i] >= 0 && inputs[i] < p.inputs)
        x[step][i] = gpu::load(p.x.data + row * p.x.stride + inputs[i]);
    }
  }
  return x;
}

}  // namespace tilewright::linear
