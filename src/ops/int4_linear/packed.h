// The linear layer on a GPU. Its weights are one blob without addresses in it, which the host packs
// and its owner may copy anywhere, at any time. Products take bf16 and give f32, whatever the
// Precision: integer weights are exact, and f16 or f32 ones are rounded to bf16 when packed.
#pragma once

#include <span>

#include "ops/int4_linear/problem.h"

namespace tilewright::linear {

// All that a blob's layout depends on.
struct Format {
  DType dtype;  // of Weights::matrix
  int outputs, inputs;
  int group_size = 0;             // for INT4
  DType scale_type = DType::f32;  // for integer weights
  bool has_zeros = false, has_bias = false;
  // With Weights::groups, the inputs once each group is padded, which is `inputs` for equal groups
  // of a multiple of 32. Otherwise 0.
  int ordered_depth = 0;

  bool operator==(const Format&) const = default;
};

Format format_of(const Problem& problem);

// A multiple of 256.
int64_t packed_bytes(const Format& format);

// Writes every one of those bytes, in the host's memory.
void pack(const Problem& problem, std::byte* blob, const Context& context = {});

struct Packed {
  Format format;
  const std::byte* blob;  // on the GPU, aligned to 16 bytes
};

// Queues layers that have the same input, with their outputs side by side in y. Neighbours of one
// kind share their launches. Rows need no alignment, but decoding is faster with 16 bytes.
void forward(std::span<const Packed> parts, matrix::BlockC x, int rows, matrix::BlockC y,
             Device device, const Context& context);

// The most that a part of such a call borrows from the runtime's pool.
int64_t scratch_bytes(const Format& format, int rows);

}  // namespace tilewright::linear
