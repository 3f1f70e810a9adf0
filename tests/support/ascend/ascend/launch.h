// Stands in for src/ascend/launch.h: the kernel is queued for the model's cores.
#pragma once

#include <functional>
#include <type_traits>

#include "ascend/entry.h"

namespace AscendC::model {

// Each core of each block will run `kernel`, at the next wait for the stream.
void enqueue(tilewright::ascend::Launch launch, std::function<void()> kernel);

template <class... Parameters>
void enqueue(tilewright::ascend::Launch launch, void (*kernel)(Parameters...),
             std::decay_t<Parameters>... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  enqueue(launch, [=] { kernel(arguments...); });
}

}  // namespace AscendC::model

#define TILEWRIGHT_LAUNCH(kernel, launch, ...) \
  ::AscendC::model::enqueue(launch, kernel, __VA_ARGS__)
