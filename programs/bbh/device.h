// Choosing a run's back end.
#pragma once

#include "bbh/backend.h"
#include "common/communicator.h"

namespace tilewright::bbh {

// `device` is "cpu", "cuda:N", or "cuda", which deals a node's GPUs out to its ranks. Throws
// BadInput if one is absent, or has no room for `bytes` from each of its ranks. Collective.
std::shared_ptr<Backend> open_backend(const std::string& device, double bytes,
                                      const program::Communicator& ranks, const Context& context);

}  // namespace tilewright::bbh
