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

// Longest first, so that no long one starts last. Each has the slot of its own number.
std::vector<Sequence> read_sequences(const Checker& check, int64_t batch, int64_t tokens,
                                     const std::optional<ConstTensor>& cu_seqlens);

// Gives the sequences their slots in a pool of `slots` states.
void assign_slots(const Checker& check, const ConstTensor& state_indices, int64_t slots,
                  std::vector<Sequence>& sequences);

}  // namespace tilewright::gdn
