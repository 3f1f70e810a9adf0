// The loss and its gradients in plain FP64 loops, for tests.
#pragma once

#include <vector>

#include "ops/sampled_softmax/problem.h"

namespace tilewright::sampled_softmax {

struct Reference {
  double loss = 0;
  std::vector<double> dh, dtable;  // dense and row-major
};

Reference reference(const Problem& problem);

}  // namespace tilewright::sampled_softmax
