#pragma once

#include "core/parallel.h"
#include "simd/denormals.h"

namespace tilewright::llm {

// Calls visit(row) for every row, on as many threads as passes over `cols` floats are worth.
void for_each_row(const Context& context, int rows, int64_t cols, const auto& visit) {
  constexpr double kFlopsPerFloat = 16;  // a product does as many while a pass moves one
  parallel(threads_for(context, kFlopsPerFloat * static_cast<double>(rows * cols)), [&](Team team) {
    [[maybe_unused]] const simd::FlushToZero flush;
    const auto [first, end] = team.share(rows);
    for (int row = first; row < end; ++row) visit(row);
  });
}

}  // namespace tilewright::llm
