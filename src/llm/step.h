// One pass of some tokens through a model, as its blocks see it. Its rows lie on its device.
#pragma once

#include <map>
#include <span>

#include "llm/backend.h"
#include "llm/request.h"

namespace tilewright::llm {

class Block;
class Rope;
class Step;
class Streamer;

// The places in a block where linears take their input: its own, that of its last linear, and in
// latent attention that of q_up and the latent.
enum class Port : std::uint8_t { first, last, queries, latent };

// Sees what the linears are given, for calibration.
class Observer {
 public:
  virtual void input(const Step& step, const Block& block, Port port, Rows x, int cols) = 0;
  // The rows that a mixture's experts take, and each row's choice of experts. Always on the host.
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

// Hands out rows of memory that may be a GPU's, so the Arena inside only counts.
class RowArena {
 public:
  explicit RowArena(std::byte* memory) : memory_(memory) {}

  Rows take(int rows, int cols) {
    auto* first = reinterpret_cast<float*>(memory_ + taken_.used());
    return {first, matrix::Kernel::take_c(taken_, rows, cols).stride};
  }

 private:
  std::byte* memory_;
  Arena taken_;
};

class Step {
 public:
  Step(const CacheLayout& layout, Backend& on_backend, std::span<const Token> of_tokens,
       std::span<const Segment> of_segments);

  // The same tokens on the CPU, for a block that reads no cache.
  Step on_host() const;

  // Counts against Block::scratch_cols() as room_for(cols).
  Rows take(RowArena& arena, int cols) const { return arena.take(rows, cols); }
  static int64_t room_for(int cols) { return cols + 64; }

  // These are the back end's, for all rows.
  void run(const auto& pass) const { backend.run(rows, pass); }
  void write(Rows y, int cols, const std::function<void(Rows)>& fill) const {
    backend.write(rows, cols, y, fill);
  }
  Rows read(Rows x, int count, int cols) const { return backend.read(count, cols, x); }

  // tilewright::view, of the device's memory.
  auto view(auto* data, const Dims& shape, const Dims& strides = {}) const {
    auto tensor = tilewright::view(data, shape, strides);
    tensor.device = device;
    return tensor;
  }

  void show(const Block& block, Port port, Rows x, int cols) const {
    if (observer != nullptr) observer->input(*this, block, port, x, cols);
  }

  // With each row's angles, which all layers that share `rope` share too.
  Turn turn(const Rope& rope) const;

  Backend& backend;
  Device device;
  Context context;
  const Stages& stages;  // the host's
  int rows;
  std::span<const Token> tokens;
  std::span<const Segment> segments;
  std::vector<std::vector<attention::Segment>> pages;  // the segments, for each group of the cache
  Rows layer_inputs = {};                              // see LayerInputs
  int layer_input_cols = 0;
  Streamer* streamer = nullptr;  // needed by a model with streamed layers
  Observer* observer = nullptr;

 private:
  mutable std::map<const Rope*, std::shared_ptr<std::byte>> angles_;
};

}  // namespace tilewright::llm
