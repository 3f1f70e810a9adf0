// Run-time choice among the copies of a source file that is compiled once per level.
//
// Each copy exports constant tables of plain functions. src/CMakeLists.txt makes the copies,
// and the functions here must name the same levels.
#pragma once

#include <type_traits>

#include "core/levels.h"

namespace tilewright {

template <class Table, Isa Level>
const Table& table();

// The copy at the first of the levels that `isa` includes, or null. Levels of other architectures
// are passed over, and need not be linked.
template <class Table, Isa Level, Isa... Others>
const Table* find_table([[maybe_unused]] Isa isa) {
  if constexpr (is_built(Level)) {
    if (includes(isa, Level)) return &table<Table, Level>();
  }
  if constexpr (sizeof...(Others) > 0) return find_table<Table, Others...>(isa);
  return nullptr;
}

// For sources compiled per vector width, and perhaps for some `Better` levels too.
template <class Table, Isa... Better>
const Table& table_for_width(Isa isa) {
  return *find_table<Table, Better..., Isa::avx512, Isa::avx2, Isa::sve256, Isa::rvv256,
                     Isa::rvv128, Isa::portable>(isa);
}

// For sources that write bf16, which have more copies: those round with a single instruction.
template <class Table>
const Table& table_for_bf16(Isa isa) {
  return table_for_width<Table, Isa::avx512_bf16, Isa::sve256, Isa::neon_i8mm>(isa);
}

}  // namespace tilewright

// At global scope: makes `constant` this copy's table.
#define TILEWRIGHT_EXPORT_TABLE(constant)                                              \
  template <>                                                                          \
  const decltype(constant)& tilewright::table<std::remove_const_t<decltype(constant)>, \
                                              tilewright::Isa::TILEWRIGHT_LEVEL>() {   \
    return constant;                                                                   \
  }
