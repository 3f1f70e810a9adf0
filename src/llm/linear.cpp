#include "llm/linear.h"

#include "llm/streamer.h"

namespace tilewright::llm {

Linear::Linear(const linear::Weights& weights, Precision precision, Device device, Home home,
               const Context& context)
    : device_(device), home_(home) {
  if (!is_gpu(device)) {
    on_cpu_.emplace(weights, precision, context);
    format_ = {weights.matrix.dtype, on_cpu_->outputs(), on_cpu_->inputs()};
    return;
  }
  const linear::Problem problem = linear::validate(weights);
  format_ = linear::format_of(problem);
  const size_t bytes = linear::packed_bytes(format_);
  const std::shared_ptr<std::byte> blob = Memory::of_host().allocate(bytes);
  linear::pack(problem, blob.get(), context);
  blob_ = home == Home::host ? blob : upload(device, {blob.get(), bytes});
}

int64_t Linear::packed_bytes() const {
  return on_cpu_ ? static_cast<int64_t>(on_cpu_->packed_bytes()) : linear::packed_bytes(format_);
}

linear::Packed Linear::packed_for(const Step& step) const {
  require_device("a linear", device_, step.device);
  const Checker check("model");
  check.that(blob_ != nullptr, "a linear must have weights, got only its shape");
  if (home_ == Home::device) return {format_, blob_.get()};
  check.that(step.streamer != nullptr, "a linear on the host must be streamed, got no streamer");
  return {format_, step.streamer->address_of(blob_.get())};
}

void Linear::forward(std::span<const Linear> parts, const Step& step, int rows, Rows x, Rows y) {
  if (is_gpu(step.device)) {
    std::vector<linear::Packed> packed;
    for (const Linear& part : parts) packed.push_back(part.packed_for(step));
    return linear::forward(packed, x, rows, y, step.device, step.context);
  }
  for (const Linear& part : parts) {
    if (!part.on_cpu_) return require_device("a linear", part.device_, step.device);
    part.on_cpu_->forward(x, rows, y, step.context);
    y = y.at(0, part.outputs());
  }
}

}  // namespace tilewright::llm
