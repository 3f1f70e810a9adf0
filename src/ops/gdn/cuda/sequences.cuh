// A batch's sequences as kernels find them. Nobody has checked the offsets and indices, so offsets
// are clamped, and a sequence whose index is outside the pool has no slot.
#pragma once

#include "ops/gdn/cuda/view.cuh"
#include "ops/gdn/sequences.h"

namespace tilewright::gdn {

// A sequence with this slot starts from a state of NaN, so that its results show the mistake, and
// leaves no state.
inline constexpr int64_t kNoSlot = -1;

class Sequences {
 public:
  explicit Sequences(const Batch& batch)
      : offsets_(batch.cu_seqlens),
        indices_(batch.state_indices),
        count_(batch.count),
        tokens_(batch.tokens),
        slots_(batch.slots) {}

  constexpr int64_t count() const { return count_; }

  TILEWRIGHT_DEVICE Sequence operator[](int64_t number) const {
    Sequence sequence{number, number, 0, tokens_, number};
    if (offsets_) {
      sequence.batch = 0;
      sequence.first = offset(number);
      sequence.length = greater(offset(number + 1) - sequence.first, 0);
    }
    if (indices_) {
      const int64_t slot = load_integer(indices_.data, indices_.dtype, indices_.offset(number));
      sequence.slot = slot >= 0 && slot < slots_ ? slot : kNoSlot;
    }
    return sequence;
  }

  // Each sequence is cut into pieces of `size` tokens, which are numbered through the batch. The
  // numbers have gaps, so that they need no prefix sum. Even an empty sequence has one.
  int64_t pieces(int size) const {
    return offsets_.data != nullptr ? tokens_ / size + count_ : count_ * pieces_per_row(size);
  }

  TILEWRIGHT_DEVICE int64_t first_piece(const Sequence& sequence, int size) const {
    return offsets_ ? sequence.first / size + sequence.number
                    : sequence.number * pieces_per_row(size);
  }

  // The piece may lie past this sequence's end.
  TILEWRIGHT_DEVICE Sequence owner_of(int64_t piece, int size) const {
    if (!offsets_) return (*this)[piece / pieces_per_row(size)];
    // Earlier sequences have a piece each, and at most tokens_ / size more between them.
    int64_t low = greater(piece - tokens_ / size, 0), high = lesser(piece, count_ - 1);
    while (low < high) {
      const int64_t middle = (low + high + 1) / 2;
      if (offset(middle) / size + middle <= piece) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return (*this)[low];
  }

 private:
  constexpr int64_t pieces_per_row(int size) const { return greater(ceil_div(tokens_, size), 1); }

  TILEWRIGHT_DEVICE int64_t offset(int64_t number) const {
    const int64_t given = load_integer(offsets_.data, offsets_.dtype, offsets_.offset(number));
    return lesser(greater(given, 0), tokens_);
  }

  Input<1> offsets_, indices_;
  int64_t count_, tokens_, slots_;
};

}  // namespace tilewright::gdn
