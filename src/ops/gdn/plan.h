// How the delta rule is cut into tasks: a pure function of shapes and machine facts.
//
// The columns of a state never mix, so it is cut into strips of `width` columns. A task takes some
// strips of one key head's value heads through a whole sequence. The cut changes no result.
#pragma once

#include "ops/gdn/problem.h"

namespace tilewright::gdn {

struct Plan {
  int width;
  int strips_per_head;
  int strips_per_task;
  int64_t tasks_per_key_head;
  bool has_chunks;
};

Plan make_plan(const RuleProblem& problem, int threads, int64_t l2_bytes);

// How many of a sequence's first tokens go in chunks. The rest take the recurrence.
int64_t chunked_tokens(const RuleProblem& problem, const Sequence& sequence);

}  // namespace tilewright::gdn
