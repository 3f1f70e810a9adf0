// Running one block of a model over all the calibration tokens, and watching its linears' inputs.
#pragma once

#include <map>

#include "llm/gptq/hessian.h"
#include "llm/model.h"

namespace tilewright::gptq {

// Of a step: two slices of a Gram matrix's update, and enough for any product to run at full speed.
inline constexpr int kChunkTokens = 1024;

// What a mixture's experts were given. The rows are the caller's, one for each token.
struct Routed {
  llm::Rows inputs;
  int32_t* ids;  // [tokens][top_k]
  int64_t top_k;
};

struct Watch {
  std::map<std::pair<const llm::Block*, llm::Port>, Hessian*> hessians;
  std::map<const llm::Block*, Routed> routed;
};

// A block, and each token's row before it.
struct Stage {
  llm::BlockPtr block;
  llm::Rows x;
};

struct Pass {
  const llm::CacheLayout& layout;
  const llm::Inputs& inputs;
  std::span<const llm::Token> tokens;
  std::span<const int64_t> lengths;  // of the sequences that the tokens form
  // The last is the one that matters. Any before it only fill the caches that it borrows. With
  // none, the result is the tokens' embedding.
  std::vector<Stage> stages;
  llm::Rows y;     // may be the last stage's x
  int64_t y_rows;  // results beyond these are dropped
};

void run(const Pass& pass, const Watch& watch, const Context& context = {});

// The most that `run` holds of a GPU's memory, beside weights, Hessians and what operators borrow.
// It covers a pass over any run of these sequences.
int64_t device_pass_bytes(const llm::CacheLayout& layout, const llm::Inputs& inputs,
                          std::span<const llm::BlockPtr> blocks, std::span<const int64_t> lengths);

}  // namespace tilewright::gptq
