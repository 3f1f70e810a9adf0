// The tiles of the GPU kernels. Registers set them: a thread has 255, of which 192 hold sums.
#pragma once

namespace tilewright::hstu::cuda {

// Kernels exist for heads of these two widths, and pad narrower ones with zeros on chip.
inline constexpr int kNarrowHead = 64;
inline constexpr int kWideHead = 128;

// Each pass has a plain kernel, and a general one with smaller shares for its warps. That takes the
// biases and, in the backward pass, a scale that differs by query.
struct Tiling {
  int queries;
  int keys;
  int warps;  // they share the pinned side equally
};

// With 32 queries to a warp, each fragment of K and V that leaves shared memory feeds two products;
// with 16, shared memory would be slower than the tensor cores. Biases need those registers.
constexpr Tiling forward_tiling(bool general) { return {128, 64, general ? 8 : 4}; }

// A warp pins as many keys as leave dk and dv 128 registers. The general tile is a quarter of the
// size, to leave room for its bias and gradient within the 99 KiB of the smallest GPUs.
constexpr Tiling backward_tiling(bool general, int width) {
  return general ? Tiling{32, 64, 4} : Tiling{64, 128, width == kWideHead ? 8 : 4};
}

}  // namespace tilewright::hstu::cuda
