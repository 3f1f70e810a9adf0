// Models of Gemma 4's layout with random INT4 weights, at any size and on any device.
#pragma once

#include "llm/engine.h"

namespace tilewright::test {

struct ModelShape {
  struct Attention {
    int kv_heads, dim, window;
  };

  int layers, width, hidden, vocabulary, heads;
  Attention sliding, full;
  int full_every;
  bool delta_nets = false;  // in place of the sliding layers, as in Qwen3.5
};

inline constexpr ModelShape kGemma12b{48, 3840, 15360, 262144, 16, {8, 256, 1024}, {1, 512, 0}, 6};
inline constexpr ModelShape kTinyGemma{4, 64, 96, 75, 2, {1, 32, 20}, {1, 64, 0}, 2};

struct ModelOptions {
  Device device = {};  // the CPU computes in f32
  int streamed_layers = 0;
  bool has_weights = true;  // otherwise their memory is only allocated
};

// The weights depend on the shape alone.
struct RandomModel {
  explicit RandomModel(const ModelShape& shape, const ModelOptions& options = {});

  std::vector<BFloat16> table;  // of the embedding
  int64_t weight_bytes = 0;     // that a step reads
  std::shared_ptr<const llm::Model> model;
};

std::vector<llm::Token> random_prompt(int length, int vocabulary);

// Runs all to their ends, and returns their new tokens.
std::vector<std::vector<llm::Token>> run_all(llm::Engine& engine,
                                             const std::vector<llm::Request>& requests);

// Every prompt's logits, one after another.
std::vector<float> logits_of(const RandomModel& model, const llm::EngineOptions& options,
                             const std::vector<int>& lengths);

// The relative L2 error, which docs/llm.md bounds by kLogitBound for 16-bit activations.
double distance(std::span<const float> got, std::span<const float> expected);
inline constexpr double kLogitBound = 0.06;

// The HPC101 course's: ten greedy requests of 250 to 2000 tokens, with 320 new tokens in all.
// A `divisor` shortens them.
std::vector<llm::Request> reference_workload(int vocabulary, int divisor = 1);

// For that workload, with the cache in what the model leaves of `limit`, as tw.LLM plans it.
llm::EngineOptions reference_options(const RandomModel& model, int64_t limit);

}  // namespace tilewright::test
