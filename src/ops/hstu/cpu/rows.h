// Where one head's rows are in the caller's [tokens, heads, dim] arrays.
#pragma once

#include "matrix/blocks.h"
#include "ops/hstu/problem.h"

namespace tilewright::hstu {

inline matrix::Source rows_of(const Array& array, int64_t first, int head) {
  return {array.at(first, head), array.dtype, array.byte_stride(0)};
}

inline matrix::Destination rows_of(const MutableArray& array, int64_t first, int head) {
  return {array.at(first, head), array.dtype, array.byte_stride(0)};
}

enum class KeySide { k, v };

// Rows `keys` of a sequence's k or v. With a paged cache they are scattered, and their addresses
// are written to `table`.
matrix::Source key_rows(const Problem& problem, KeySide side, int sequence, int head, Interval keys,
                        const std::byte** table);

// Zeroes the rows that lie between one sequence's last row in use and the next one's start.
void clear_spare_rows(const Problem& problem, const MutableArray& array, int64_t Sequence::* start,
                      int Sequence::* used);

}  // namespace tilewright::hstu
