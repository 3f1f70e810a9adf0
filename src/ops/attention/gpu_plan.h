// How a call is cut into a GPU's blocks: a pure function of its sizes.
//
// The rows of a segment, for one cache head, are its tokens times the query heads of that head, so
// a block reads each key once for all of them. A task is a block for each cache head.
#pragma once

#include <array>
#include <vector>

#include "core/check.h"
#include "ops/attention/attention.h"

namespace tilewright::attention {

inline constexpr Checker check("attention");

// In a GPU's page, a head has its keys and then its values as rows of bf16, padded with zeros to
// whole 16 bytes.
constexpr int gpu_pitch(int dim) { return round_up(dim, 8); }

// Of a step through the keys. At 512 wide, they and their values take 64 KiB of shared memory.
inline constexpr int kTileKeys = 32;
inline constexpr int kWarpRows = 16;  // of mma

// A block is `row_warps` by `slices` warps. A slice is a share of the keys' and values' columns.
struct BlockShape {
  int row_warps, slices;
};

// The kernels that there are. Narrower heads are padded to the next.
struct HeadShape {
  int key_dim, value_dim;
  BlockShape prompt;  // slices as wide as registers allow: 256 takes 64 for queries, 128 for sums
  BlockShape lone;    // for a token by itself, narrow ones, so that more threads copy
};

inline constexpr std::array<HeadShape, 5> kHeadShapes{{{64, 64, {4, 1}, {1, 1}},
                                                       {128, 128, {4, 1}, {1, 2}},
                                                       {256, 256, {4, 1}, {1, 4}},
                                                       {512, 512, {4, 2}, {1, 4}},
                                                       {576, 512, {2, 4}, {1, 4}}}};  // latents

// Its index. Throws if there is none.
int head_shape_for(int key_dim, int value_dim);

// Positions count from the first page that its segment reads.
struct alignas(16) GpuTask {
  int pages;          // that page, in GpuPlan::pages
  int row, position;  // of the segment's first token
  int first, rows;    // among the segment's rows
  int key_begin, key_end;
  int partial;  // its place among the partial results, or -1 if it has all its keys
};

// The rows of a lone token whose keys are cut into parts.
struct alignas(16) GpuMerge {
  int row, first, rows;
  int partial, parts;
};

struct alignas(16) GpuAppend {
  std::byte* page;
  int slot, row;
};

struct GpuPlan {
  GpuPlan(const CacheLayer& cache, std::span<const Segment> segments, const Operands& operands);

  int shape;
  std::vector<std::byte*> pages;  // each from this layer's place on
  std::vector<GpuAppend> appends;
  std::vector<GpuTask> prompts, lones;
  std::vector<GpuMerge> merges;
  int64_t partial_rows = 0;  // in all: [partials][cache heads][partial_rows_of(group)]
};

constexpr int partial_rows_of(int group) { return lesser(group, kWarpRows); }

}  // namespace tilewright::attention
