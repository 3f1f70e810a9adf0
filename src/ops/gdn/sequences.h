// How a batch divides into sequences, and where each keeps its state.
#pragma once

#include <optional>
#include <vector>

#include "core/check.h"

namespace tilewright::gdn {

struct Sequence {
  int64_t number;
  int64_t batch, first, length;  // its tokens
  int64_t slot;                  // its row of the states
};

// The arguments that give the sequences, with their types and shapes checked.
struct Batch {
  int64_t count = 0;   // of sequences
  int64_t tokens = 0;  // T
  int64_t slots = 0;   // rows of the states
  std::optional<Array> cu_seqlens = {}, state_indices = {};
};

Batch check_batch(const Checker& check, int64_t rows, int64_t tokens,
                  const std::optional<ConstTensor>& cu_seqlens);

// Makes the states a pool of `slots` rows.
void add_pool(const Checker& check, const ConstTensor& state_indices, int64_t slots, Batch& batch);

// Longest first, so that no long one starts last. Empty on a GPU, where only kernels may read them.
std::vector<Sequence> read_sequences(const Checker& check, const Batch& batch);

}  // namespace tilewright::gdn
