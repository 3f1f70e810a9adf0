// A call of the delta rule, with its data by the names of the arguments.
#pragma once

#include <map>
#include <string>

#include "ops/gdn/back_end.h"
#include "support/strides.h"

namespace tilewright::test {

struct RuleSizes {
  int64_t batch, tokens, key_heads, value_heads, dk, dv;
};

struct RuleResults {
  Buffer o, state, last_states;
  bool operator==(const RuleResults&) const = default;
};

struct RuleCase {
  RuleCase() = default;
  // With l2norm and an initial state. Offsets make it ragged.
  RuleCase(RuleSizes sizes, DType dtype, const std::vector<int64_t>& offsets = {});

  RuleResults run(const BackEnd& back_end, Layout layout = Layout::dense) const;
  RuleResults expected() const;  // in f64
  // The same call on tokens [first, end) of a batch of one, starting from `state`.
  RuleCase part(int64_t first, int64_t end, const Buffer& state) const;

  std::map<std::string, Buffer> tensors;
  DeltaRuleOptions options;
  int64_t kept = 0;
  bool in_place = false;
};

// The limits of docs/gdn.md.
double rule_limit(DType dtype);

// Against the reference, within those limits.
testing::AssertionResult is_right(const RuleCase& call, const BackEnd& back_end);

// Whether each head of each of the batch's rows has a relative L2 error of at most `limit`. The
// heads are on `head_axis`.
testing::AssertionResult heads_are_close(const Buffer& got, const Buffer& expected, int head_axis,
                                         double limit);
testing::AssertionResult is_close(const RuleResults& got, const RuleResults& expected,
                                  double limit);

}  // namespace tilewright::test
