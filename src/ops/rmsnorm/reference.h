// The norm and its gradients in plain FP64 loops, for tests. Results are dense and row-major.
#pragma once

#include <vector>

#include "ops/rmsnorm/problem.h"

namespace tilewright::norm {

// The llama roundings on the way are made; the outputs' own are not.
struct Reference {
  std::vector<double> y, residual_out;
};

struct ReferenceGradients {
  std::vector<double> dx, dweight, dgate;
};

Reference reference(const Problem& problem);

ReferenceGradients reference_backward(const Problem& problem, const Array& dy,
                                      const std::optional<Array>& dresidual_out);

}  // namespace tilewright::norm
