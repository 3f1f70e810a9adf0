#pragma once

#include "core/dispatch.h"

namespace tilewright::matrix {

// For sources that have a copy for each step of matrix/int8_step.h, and perhaps for some `Better`
// levels too. A level with matrix instructions has the operands of the one below it.
template <class Table, Isa... Better>
const Table& table_for_int8(Isa isa) {
  using enum Isa;
  return *find_table<Table, Better..., avx512_vnni, avx512, avx2_vnni, avx2, neon_dot, rvv256,
                     rvv128, portable>(isa);
}

}  // namespace tilewright::matrix
