// What the two forms of the delta rule share.
#pragma once

#include "ops/gdn/cpu/rule_stages.h"
#include "ops/gdn/cpu/strided.h"
#include "ops/gdn/plan.h"

namespace tilewright::gdn {

// Up to kChunk tokens of one sequence.
struct Tokens {
  int64_t batch, first;
  int count;

  template <class Byte>
  Strided<Byte> of(const BasicArray<Byte>& array, int64_t head, int col = 0) const {
    return matrix_of(array, 1, 3, batch, first, head, col);
  }
};

// Some columns of one value head.
struct Strip {
  int64_t head;
  int col, cols;
  matrix::BlockC state;
  float gauge = 1;  // between chunks, what `state` is yet to be multiplied by
};

// What every worker of a call shares.
struct Backend {
  Backend(const RuleProblem& call, const Plan& cut, Isa isa);

  // Sets the scalars of a key head, from its rows.
  void read_factors(matrix::Source k, matrix::Source q, int count, Scalars& scalars) const;
  // Sets the scalars of a value head.
  void read_gates(Tokens tokens, int64_t head, Scalars& scalars) const;

  const RuleProblem& problem;
  Plan plan;
  matrix::Kernel kernel;
  Mover mover;
  const RuleStages& stages;
};

}  // namespace tilewright::gdn
