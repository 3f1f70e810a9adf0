#include "llm/streamer.h"

#include <algorithm>
#include <cstring>

#include "core/parallel.h"
#include "gpu/call.h"

namespace tilewright::llm {
namespace {

// One core copies more slowly than the bus.
void copy_in_parallel(std::byte* to, const std::byte* from, int64_t bytes, const Context& context) {
  constexpr double kFlopsPerByte = 4;  // a product does as many while a copy moves one
  parallel(threads_for(context, kFlopsPerByte * static_cast<double>(bytes)), [&](Team team) {
    const auto [first, end] = team.share(bytes);
    std::memcpy(to + first, from + first, end - first);
  });
}

}  // namespace

int64_t StreamedLayer::bytes() const {
  int64_t sum = 0;
  for (const Linear& linear : linears) sum += linear.packed_bytes();
  return sum;
}

int64_t Streamer::bytes_for(std::span<const StreamedLayer> layers) {
  int64_t most = 0;
  for (const StreamedLayer& layer : layers) most = std::max(most, layer.bytes());
  return 2 * most;
}

Streamer::Streamer(std::span<const StreamedLayer> layers, Backend& backend)
    : layers_(layers), backend_(backend) {
  const gpu::Call call(checker_on(backend.device()), backend.context());
  gpu::Runtime& runtime = call.runtime();
  const int64_t slot_bytes = bytes_for(layers) / 2;
  copies_ = runtime.create_stream();
  for (Slot& slot : slots_) {
    slot = {runtime.allocate_pinned(slot_bytes), runtime.allocate(slot_bytes),
            runtime.create_event(), runtime.create_event()};
  }
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    const std::byte* address = slots_[layer % 2].on_device.get();
    for (const Linear& linear : layers[layer].linears) {
      call.check().that(linear.streamed_blob() != nullptr,
                        "a streamed layer's linears must be on the host, got one that is not");
      addresses_[linear.streamed_blob()] = address;
      address += linear.packed_bytes();
    }
  }
}

const std::byte* Streamer::address_of(const std::byte* blob) const {
  const auto found = addresses_.find(blob);
  Checker("model").that(found != addresses_.end(),
                        "a linear on the host must be among its layer's, got one that is not");
  return found->second;
}

// The host waits only for the slot's last copy. The next one waits for the layer that used it.
void Streamer::stage(size_t layer) {
  const gpu::Call call(checker_on(backend_.device()), backend_.context());
  gpu::Runtime& runtime = call.runtime();
  const Slot& slot = slots_[layer % 2];
  runtime.synchronize(*slot.copied);
  int64_t bytes = 0;
  for (const Linear& linear : layers_[layer].linears) {
    copy_in_parallel(slot.pinned.get() + bytes, linear.streamed_blob(), linear.packed_bytes(),
                     backend_.context());
    bytes += linear.packed_bytes();
  }
  runtime.wait_for(*slot.used, copies_.get());
  runtime.copy(slot.on_device.get(), slot.pinned.get(), bytes, copies_.get());
  runtime.record(*slot.copied, copies_.get());
}

void Streamer::forward(const Step& step, RowArena arena, Rows x) {
  const gpu::Call call(checker_on(step.device), step.context);
  for (size_t layer = 0; layer < layers_.size(); ++layer) {
    // Before this layer is queued, since one with experts holds the host until it is nearly done.
    if (layer + 1 < layers_.size()) stage(layer + 1);
    const Slot& slot = slots_[layer % 2];
    call.runtime().wait_for(*slot.copied, call.stream());
    layers_[layer].block->forward(step, arena, x, x);
    call.runtime().record(*slot.used, call.stream());
  }
}

}  // namespace tilewright::llm
