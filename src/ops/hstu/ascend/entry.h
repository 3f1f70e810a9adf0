// HSTU's kernels, as the Ascend library exports them, and the programs that the host writes for
// them.
//
// A program gives each group a list of steps. A step is one block of scores, with all decided: its
// operands' places in L1, which of them to load, and its mask. So no kernel knows a mask's rule, a
// schedule or the order of a walk.
#pragma once

#include "ascend/entry.h"

namespace tilewright::hstu::npu {

// Of a block of scores, and of a head: such an operand fills half of L0A or L0B.
constexpr int kMaxSide = 128;
// A vector core takes this many columns of scores, or rows of sums, at a time. Twice as many would
// leave its buffer no room for the next chunk's.
constexpr int kChunkSide = 32;
// The cube core is this many steps ahead of the vector cores. With one, a step's loads would start
// only when the vector cores have just one step of work left.
constexpr int kLead = 2;

enum class Pass : uint8_t {
  forward,
  backward,     // dk, dv, f32 sums for dq, and the gradient of a bias per head
  round_dq,     // those sums, to dq
  shared_bias,  // the gradient of a bias that heads share: a block's steps are its heads
};

// A step's queries, with their rows of dout, or its keys, with their values.
struct Side {
  int64_t row;       // in the tensors
  int32_t position;  // in the sequence
  uint8_t count;
  uint8_t slot;  // in L1
  bool load;     // or else an earlier step has left them there
};

constexpr int32_t kNone = -1;

struct Step {
  Side queries, keys;
  int32_t sequence, head;
  // Offsets in the program's constants, or kNone.
  int32_t mask;      // a bit for each score, padding included, in the scores' own layout
  int32_t factors;   // a float for each query: its scale, over the call's `gain`
  int32_t dq_sums;   // a block of Arguments::dq_sums
  uint8_t sums;      // the place in L0C of the pinned side's sums
  bool first, last;  // of the steps that add to those
  bool adds;         // the sums are then added to the result, and do not replace it
};

// A tensor of 16-bit elements. Only a bias has a stride between sequences.
struct Strided {
  uint64_t address;  // 0 if it is absent
  int64_t row_stride, head_stride, sequence_stride;
};

// How a pass uses a group's memories.
struct Layout {
  int32_t block_queries, block_keys;
  int32_t query_slots, key_slots;  // in L1
  int32_t lead;                    // the ring has one slot more
  int32_t planes;                  // of scores in a slot: z, and in a backward pass dout . v
  int32_t slot_bytes;
  // Both are off only to measure what they save.
  bool nz;     // scores stay in NZ, and are not row-major between the cores
  bool reuse;  // an operand of two products is loaded once
};

struct Arguments {
  Strided q, k, v, rab, dout;
  Strided out, dq, dk, dv, drab;
  // Group g has the steps from starts[g] to starts[g + 1].
  uint64_t starts, steps, constants;
  uint64_t ring, dq_sums;
  Layout layout;
  int32_t qk_dim, v_dim;
  float alpha, gain;
  Pass pass;
  bool bf16;
};

// Rows to fill with zeros: `to` has the shape [sequences, heads, rows, width].
struct Clearing {
  Strided to;
  int64_t sequences, heads, rows, width;
};

TILEWRIGHT_ASCEND_ENTRY void tilewright_ascend_hstu(ascend::Launch launch,
                                                    const Arguments& arguments);
TILEWRIGHT_ASCEND_ENTRY void tilewright_ascend_hstu_clear(ascend::Launch launch,
                                                          const Clearing& clearing);

}  // namespace tilewright::hstu::npu
