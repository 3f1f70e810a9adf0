// The chunked form: kChunk tokens at a time on the matrix core. rule_stages.h has the formulas.
#pragma once

#include <span>

#include "ops/gdn/cpu/backend.h"

namespace tilewright::gdn {

class ChunkedForm {
 public:
  ChunkedForm(Arena& arena, const Backend& backend);

  // Takes strips of one key head through `tokens`. `next` are fetched meanwhile; if there are
  // none, the states come out true, with no gauge.
  void advance(std::span<Strip> strips, Tokens tokens, Tokens next);

 private:
  matrix::Source dense(Strided<const std::byte> rows, int count);
  void load_keys(Tokens tokens, int64_t key_head);
  void carry(const Strip& strip, float factor);

  const Backend& backend_;
  const RuleProblem& problem_;
  const matrix::Kernel& kernel_;
  matrix::PanelA keys_and_queries_;  // k_i in row 2 i, and q_i in row 2 i + 1
  matrix::PanelA keys_transposed_;
  matrix::PanelB key_columns_, state_, update_;
  matrix::BlockC dots_, recalled_, values_, o_;
  Coefficients* coefficients_;
  Scalars scalars_;
  // For a q or k whose last stride is not 1.
  matrix::BlockC widened_;
  std::byte* gathered_;
};

}  // namespace tilewright::gdn
