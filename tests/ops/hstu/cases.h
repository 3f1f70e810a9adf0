// The calls that every back end must get right.
#pragma once

#include "ops/hstu/case.h"

namespace tilewright::test {

std::map<std::string, HstuCase> hstu_edge_cases(DType dtype);

struct HeadSizes {
  int most = 35;
  int step = 1;
};

// Any mask, with the options drawn up to the lengths, and any mixture of the other features.
HstuCase random_hstu_case(unsigned seed, DType dtype, int longest, HeadSizes heads = {});

// Compares the results of `call` with its FP64 formula.
void expect_formula(const HstuCase& call, const Tensors& results, double slack = 1);

// Compares with what Meta's and FBGEMM's own references gave in FP64, or skips without the files.
void expect_peers(std::span<const DType> dtypes,
                  const std::function<Tensors(const HstuCase&)>& run);

}  // namespace tilewright::test
