#include "ops/gdn/sequences.h"

#include <algorithm>

namespace tilewright::gdn {
namespace {

std::vector<Sequence> cut_at(const Checker& check, const Array& offsets, int64_t tokens) {
  std::vector<Sequence> sequences;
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

void assign_slots(const Checker& check, const Array& indices, int64_t slots,
                  std::vector<Sequence>& sequences) {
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

}  // namespace

Batch check_batch(const Checker& check, int64_t rows, int64_t tokens,
                  const std::optional<ConstTensor>& cu_seqlens) {
  if (!cu_seqlens) return {rows, tokens, rows};
  const Array offsets = check.integers("cu_seqlens", *cu_seqlens, {{"n + 1"}});
  check.that(rows == 1, "cu_seqlens needs a batch of B = 1, got B = ", rows);
  check.that(offsets.shape[0] > 0, "cu_seqlens must start at 0, got no entries");
  const int64_t count = offsets.shape[0] - 1;
  check.that(count > 0 || tokens == 0, "cu_seqlens must end at T = ", tokens, ", got one entry");
  return {count, tokens, count, offsets};
}

void add_pool(const Checker& check, const ConstTensor& state_indices, int64_t slots, Batch& batch) {
  batch.state_indices = check.integers("state_indices", state_indices, {{"n", batch.count}});
  batch.slots = slots;
}

std::vector<Sequence> read_sequences(const Checker& check, const Batch& batch) {
  std::vector<Sequence> sequences;
  if (check.on_cuda()) return sequences;
  if (batch.cu_seqlens) {
    sequences = cut_at(check, *batch.cu_seqlens, batch.tokens);
  } else {
    for (int64_t i = 0; i < batch.count; ++i) sequences.push_back({i, i, 0, batch.tokens, i});
  }
  if (batch.state_indices) assign_slots(check, *batch.state_indices, batch.slots, sequences);
  return sequences;
}

}  // namespace tilewright::gdn
