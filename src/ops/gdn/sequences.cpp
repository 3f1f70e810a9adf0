#include "ops/gdn/sequences.h"

#include <algorithm>

namespace tilewright::gdn {

std::vector<Sequence> read_sequences(const Checker& check, int64_t batch, int64_t tokens,
                                     const std::optional<ConstTensor>& cu_seqlens) {
  std::vector<Sequence> sequences;
  if (!cu_seqlens) {
    for (int64_t i = 0; i < batch; ++i) sequences.push_back({i, i, 0, tokens, i});
    return sequences;
  }
  const Array offsets = check.integers("cu_seqlens", *cu_seqlens, {{"n + 1"}});
  check.that(batch == 1, "cu_seqlens needs a batch of B = 1, got B = ", batch);
  check.that(offsets.shape[0] > 0, "cu_seqlens must start at 0, got no entries");
  int64_t first = offsets.integer(0);
  check.that(first == 0, "cu_seqlens must start at 0, got ", first);
  for (int64_t i = 0; i + 1 < offsets.shape[0]; ++i) {
    const int64_t end = offsets.integer(i + 1);
    check.that(end >= first, "cu_seqlens must not decrease, got ", end, " after ", first);
    sequences.push_back({i, 0, first, end - first, i});
    first = end;
  }
  check.that(first == tokens, "cu_seqlens must end at T = ", tokens, ", got ", first);
  std::ranges::stable_sort(sequences, std::greater(), &Sequence::length);
  return sequences;
}

void assign_slots(const Checker& check, const ConstTensor& state_indices, int64_t slots,
                  std::vector<Sequence>& sequences) {
  const Array indices =
      check.integers("state_indices", state_indices, {{"n", std::ssize(sequences)}});
  std::vector<int64_t> taken;
  for (Sequence& sequence : sequences) {
    sequence.slot = taken.emplace_back(indices.integer(sequence.number));
    check.that(sequence.slot >= 0 && sequence.slot < slots, "state_indices[", sequence.number,
               "] must be in [0, ", slots, "), the rows of the pool, got ", sequence.slot);
  }
  std::ranges::sort(taken);
  if (const auto twice = std::ranges::adjacent_find(taken); twice != taken.end()) {
    check.fail(Error::Kind::invalid_value, "state_indices must all differ, got ", *twice, " twice");
  }
}

}  // namespace tilewright::gdn
