#pragma once

#include "core/dispatch.h"

namespace tilewright::matrix {

// For sources that write the operands of Kernel(DType::i8, isa) themselves, and so have a copy for
// each of their forms. AMX shares VNNI's.
template <class Table>
const Table& table_for_int8(Isa isa) {
#if defined(__x86_64__)
  if (isa >= Isa::avx512_vnni) return table<Table, Isa::avx512_vnni>();
  if (isa == Isa::avx2_vnni) return table<Table, Isa::avx2_vnni>();
#endif
  return table_for_width<Table>(isa);
}

}  // namespace tilewright::matrix
