// The ranks, and on each the back end that holds its share of the fields.
#pragma once

#include "bbh/mesh/memory.h"
#include "common/communicator.h"

namespace tilewright::bbh {

struct Workers {
  program::Communicator ranks;
  Context context;  // of the host's work, such as the initial data
  std::shared_ptr<Backend> backend = cpu_backend(context);
  // For messages. They pass through the host, so that any MPI will do.
  mutable Parcel outbox{*backend}, inbox{*backend};
};

}  // namespace tilewright::bbh
