// What every kernel of a call is given, and how it reaches rows of f32 that have no alignment.
#pragma once

#include "gpu/kernel.cuh"
#include "ops/attention/gpu_plan.h"

namespace tilewright::attention {

using gpu::Site, gpu::Vec;

struct Arguments {
  TILEWRIGHT_DEVICE BFloat16* keys(std::byte* page, int head, int slot) const {
    return reinterpret_cast<BFloat16*>(page) +
           (head * kPageTokens * (key_pitch + value_pitch) + slot * key_pitch);
  }
  TILEWRIGHT_DEVICE BFloat16* values(std::byte* page, int head, int slot) const {
    return keys(page, head, kPageTokens) + slot * value_pitch;
  }

  // Row `row` of a cache head, in a segment whose first token is row `first` of q and out.
  TILEWRIGHT_DEVICE float* at(matrix::BlockC operand, int dim, int first, int head, int row) const {
    return operand.data + (first + row / group) * operand.stride +
           (head * group + row % group) * dim;
  }
  TILEWRIGHT_DEVICE int64_t partial_row(int partial, int head, int row) const {
    return (int64_t{partial} * heads + head) * partial_rows_of(group) + row;
  }

  matrix::BlockC q, k, v, out;
  int heads, group;  // of the cache, and queries to each
  int key_dim, value_dim, key_pitch, value_pitch;
  int window;  // INT_MAX for none
  float gain;  // from a score to a power of two
  std::byte* const* pages;
  // A part's mean values, with a pitch of value_pitch, and the logarithms of its sums of weights.
  float *means, *logs;
};

template <int N>
TILEWRIGHT_DEVICE bool is_in_vectors(const float* row, int size) {
  return (reinterpret_cast<uintptr_t>(row) / sizeof(float) | size) % N == 0;
}

// N floats from `column`, a multiple of N, with zeros past `size`.
template <int N>
TILEWRIGHT_DEVICE Vec<float, N> load_floats(const float* row, int column, int size,
                                            Site site = {}) {
  Vec<float, N> values{};
  if (is_in_vectors<N>(row, size)) return column < size ? gpu::load<N>(row + column, site) : values;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (column + i < size) values[i] = gpu::load(row + column + i, site);
  }
  return values;
}

template <int N>
TILEWRIGHT_DEVICE void store_floats(float* row, int column, int size, Vec<float, N> values,
                                    Site site = {}) {
  if (column >= size) return;
  if (is_in_vectors<N>(row, size)) return gpu::store(row + column, values, site);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (column + i < size) gpu::store(row + column + i, values[i], site);
  }
}

}  // namespace tilewright::attention
