#include "ops/hstu/cpu/rows.h"

#include <algorithm>

namespace tilewright::hstu {

matrix::Source key_rows(const Problem& problem, KeySide side, int sequence, int head, Interval keys,
                        const std::byte** table) {
  const Sequence& s = problem.sequences[sequence];
  const Array& array = side == KeySide::k ? problem.k : problem.v;
  if (!problem.pages) return rows_of(array, s.key_row + keys.begin, head);

  const auto& [cache, offsets, ids] = *problem.pages;
  const auto page_size = static_cast<int>(cache.shape[2]);
  const int cached_end = std::min(keys.end, s.length - s.targets);
  const int64_t stride = cache.byte_stride(2);
  int key = keys.begin;
  while (key < cached_end) {
    const int page = key / page_size, first = page * page_size;
    const std::byte* slots = cache.at(ids[offsets[sequence] + page], side == KeySide::v, 0, head);
    for (; key < std::min(cached_end, first + page_size); ++key) {
      table[key - keys.begin] = slots + (key - first) * stride;
    }
  }
  for (; key < keys.end; ++key) {
    table[key - keys.begin] = array.at(s.query_row + key - s.position(0), head);
  }
  return {nullptr, array.dtype, 0, table};
}

void clear_spare_rows(const Problem& problem, const MutableArray& array, int64_t Sequence::* start,
                      int Sequence::* used) {
  int64_t next = array.shape[0];
  for (auto s = problem.sequences.rbegin(); s != problem.sequences.rend(); ++s) {
    for (int64_t row = (*s).*start + (*s).*used; row < next; ++row) {
      for (int head = 0; head < problem.heads; ++head) {
        std::fill_n(array.at(row, head), array.shape[2] * size_of(array.dtype), std::byte{0});
      }
    }
    next = (*s).*start;
  }
}

}  // namespace tilewright::hstu
