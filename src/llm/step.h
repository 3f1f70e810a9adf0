// One pass of some tokens through a model, as its blocks see it.
#pragma once

#include <map>
#include <span>

#include "core/parallel.h"
#include "llm/cache.h"
#include "llm/request.h"
#include "llm/stages.h"
#include "simd/denormals.h"

namespace tilewright::llm {

using Rows = matrix::BlockC;  // of floats, one for each token

class Block;
class Rope;
class Step;

// The places in a block where linears take their input: its own, that of its last linear, and in
// latent attention that of q_up and the latent.
enum class Port : std::uint8_t { first, last, queries, latent };

// Sees what the linears are given, for calibration.
class Observer {
 public:
  virtual void input(const Step& step, const Block& block, Port port, Rows x, int cols) = 0;
  // The rows that a mixture's experts take, and each row's choice of experts.
  virtual void routed(const Step& step, const Block& block, Rows x,
                      std::span<const int32_t> ids) = 0;

 protected:
  ~Observer() = default;
};

// The next tokens of one request. Its cache has been extended by them, but not advanced.
struct Segment {
  int row, count;
  const Cache* cache;
};

class Step {
 public:
  Step(const CacheLayout& layout, std::span<const Token> of_tokens,
       std::span<const Segment> of_segments, const Context& in_context);

  // Counts against Block::scratch_cols() as room_for(cols).
  Rows take(Arena& arena, int cols) const { return matrix::Kernel::take_c(arena, rows, cols); }
  static int64_t room_for(int cols) { return cols + 64; }

  // Calls visit(row) for every row, on as many threads as passes over `cols` floats are worth.
  void for_each_row(int64_t cols, const auto& visit) const {
    parallel(threads_for(context, kFlopsPerFloat * static_cast<double>(rows * cols)),
             [&](Team team) {
               [[maybe_unused]] const simd::FlushToZero flush;
               const int end = rows * (team.worker + 1) / team.size;
               for (int row = rows * team.worker / team.size; row < end; ++row) visit(row);
             });
  }

  void show(const Block& block, Port port, Rows x, int cols) const {
    if (observer != nullptr) observer->input(*this, block, port, x, cols);
  }

  // Each row's cosines and sines. All layers that share `rope` share these.
  Rows angles(const Rope& rope) const;

  Context context;
  const Stages& stages;
  int rows;
  std::span<const Token> tokens;
  std::span<const Segment> segments;
  std::vector<std::vector<attention::Segment>> pages;  // the segments, for each group of the cache
  Rows layer_inputs = {};                              // see LayerInputs
  int layer_input_cols = 0;
  Observer* observer = nullptr;

 private:
  static constexpr double kFlopsPerFloat = 16;  // a product does as many while a pass moves one

  mutable std::map<const Rope*, std::vector<float>> angles_;
};

}  // namespace tilewright::llm
