// Run-time choice among the copies of a source file that is compiled once per level.
//
// Each copy exports constant tables of plain functions. src/CMakeLists.txt makes the copies,
// and the functions here must name the same levels.
#pragma once

#include <type_traits>

#include "tilewright/isa.h"

namespace tilewright {

template <class Table, Isa Level>
const Table& table();

// For sources compiled per vector width.
template <class Table>
const Table& table_for_width([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa >= Isa::avx512) return table<Table, Isa::avx512>();
  if (isa >= Isa::avx2) return table<Table, Isa::avx2>();
#endif
  return table<Table, Isa::portable>();
}

// For sources that write bf16, which have one more copy: it rounds with a single instruction.
template <class Table>
const Table& table_for_bf16(Isa isa) {
#if defined(__x86_64__)
  if (isa >= Isa::avx512_bf16) return table<Table, Isa::avx512_bf16>();
#endif
  return table_for_width<Table>(isa);
}

}  // namespace tilewright

// At global scope: makes `constant` this copy's table.
#define TILEWRIGHT_EXPORT_TABLE(constant)                                              \
  template <>                                                                          \
  const decltype(constant)& tilewright::table<std::remove_const_t<decltype(constant)>, \
                                              tilewright::Isa::TILEWRIGHT_LEVEL>() {   \
    return constant;                                                                   \
  }
