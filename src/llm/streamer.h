// Runs layers whose weights do not fit on the GPU. They take turns in two slots, each a pinned
// buffer and its twin on the device: while a layer runs from one, the next is copied into the
// other.
#pragma once

#include <array>

#include "gpu/runtime.h"
#include "llm/block.h"
#include "llm/linear.h"

namespace tilewright::llm {

struct StreamedLayer {
  BlockPtr block;
  std::vector<Linear> linears;  // all of the block's, at home on the host

  int64_t bytes() const;
};

class Streamer {
 public:
  // Both must outlive it, and there is at least one layer.
  Streamer(std::span<const StreamedLayer> layers, Backend& backend);

  // What it takes of the GPU's memory, and as much again of the host's.
  static int64_t bytes_for(std::span<const StreamedLayer> layers);

  // Starts the first layer's copy, which then overlaps whatever is queued before `forward`.
  void begin() { stage(0); }
  void forward(const Step& step, RowArena arena, Rows x);

  // Where a linear's blob lies while its layer runs.
  const std::byte* address_of(const std::byte* blob) const;

 private:
  struct Slot {
    std::shared_ptr<std::byte> pinned, on_device;
    std::shared_ptr<gpu::Event> copied, used;
  };

  void stage(size_t layer);

  std::span<const StreamedLayer> layers_;
  Backend& backend_;
  std::shared_ptr<void> copies_;  // their stream
  std::array<Slot, 2> slots_;
  std::map<const std::byte*, const std::byte*> addresses_;
};

}  // namespace tilewright::llm
