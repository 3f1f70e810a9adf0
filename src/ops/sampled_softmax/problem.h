// A call that has passed validation: every id is a row of the table.
#pragma once

#include <optional>

#include "core/array.h"
#include "tilewright/sampled_softmax.h"

namespace tilewright::sampled_softmax {

struct Problem {
  Array h, table, positives, negatives;
  SampledSoftmaxOptions options;

  int64_t positions() const { return h.shape[0]; }
  int64_t items() const { return table.shape[0]; }
  int dim() const { return static_cast<int>(h.shape[1]); }
  int candidates() const { return 1 + static_cast<int>(negatives.shape[1]); }
  double flops() const {
    return 4.0 * static_cast<double>(positions() * candidates() + items()) * dim();
  }

  // A position's candidates, the positive first.
  void read_candidates(int64_t position, int32_t* ids) const;
};

// `saved` holds for each position the loss's gradient by each candidate's score, and then the sum
// of the candidates' unit rows under those weights.
double run_forward(const Problem& problem, const std::optional<MutableArray>& saved,
                   const Context& context);

void run_backward(const Problem& problem, const Array& saved, double dloss,
                  const std::optional<MutableArray>& dh, const std::optional<MutableArray>& dtable,
                  const Context& context);

}  // namespace tilewright::sampled_softmax
