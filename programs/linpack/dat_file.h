// HPL.dat, the input of netlib's HPL.
#pragma once

#include <iosfwd>

#include "linpack/dat_lines.h"
#include "linpack/sweep.h"

namespace tilewright::linpack {

inline constexpr int kMostValues = 20;  // in a list
// Far beyond any memory, so that a size is refused for the memory that it would take.
inline constexpr std::int64_t kLargestSize = 1'000'000'000'000'000;

// Where HPL replaces a value that is out of range, this does the same and warns. Throws BadInput.
Sweep parse_dat(const std::string& text, const std::string& file, const DatLines::Warn& warn);

// In a form that HPL itself reads too.
void write_dat(std::ostream& out, const Sweep& sweep, const std::string& title);

}  // namespace tilewright::linpack
