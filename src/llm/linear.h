// A model's linear layer, packed for the CPU or for a GPU. Copies share the weights.
#pragma once

#include "llm/step.h"
#include "ops/int4_linear/packed.h"

namespace tilewright::llm {

class Linear {
 public:
  // Where a GPU's weights are kept.
  enum class Home : std::uint8_t { device, host };  // the second for a Streamer

  // Only the CPU has a choice of precisions.
  Linear(const linear::Weights& weights, Precision precision, Device device = {},
         Home home = Home::device, const Context& context = {});
  // From a blob that is packed already. Without one it cannot run, but a model of such linears
  // knows all its sizes.
  Linear(const linear::Format& format, std::shared_ptr<const std::byte> blob, Device device,
         Home home = Home::device)
      : format_(format), blob_(std::move(blob)), device_(device), home_(home) {}

  int inputs() const { return format_.inputs; }
  int outputs() const { return format_.outputs; }
  int64_t packed_bytes() const;
  const linear::Format& format() const { return format_; }
  // Null unless its home is the host.
  const std::byte* streamed_blob() const { return home_ == Home::host ? blob_.get() : nullptr; }

  void forward(const Step& step, Rows x, Rows y) const {
    forward({this, 1}, step, step.rows, x, y);
  }
  // Of linears with one input, whose outputs lie side by side.
  static void forward(std::span<const Linear> parts, const Step& step, int rows, Rows x, Rows y);

 private:
  linear::Packed packed_for(const Step& step) const;

  std::optional<linear::Linear> on_cpu_;
  linear::Format format_;
  std::shared_ptr<const std::byte> blob_;
  Device device_;
  Home home_;
};

}  // namespace tilewright::llm
