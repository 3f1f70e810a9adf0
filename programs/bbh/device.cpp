#include "bbh/device.h"

#include <charconv>

#include "bbh/case.h"
#include "bbh/cuda/entry.h"
#include "common/node.h"
#include "common/program.h"
#include "tilewright/error.h"

namespace tilewright::bbh {
namespace {

using program::BadInput;

void refuse_grid(double needed, const char* where, double available) {
  throw BadInput("the grid needs ", program::gibibytes(needed), " of memory on a ", where,
                 " that has ", program::gibibytes(available),
                 " free: lower static_cells, moving_cells or levels");
}

// With what the driver sets aside at the first launch: a stack for each thread that can be
// resident.
std::shared_ptr<std::byte> reserve(double bytes) {
  constexpr double kStackBytes = 4096, kResidentThreads = 2048;  // the latter on a multiprocessor
  gpu::Runtime& runtime = gpu::runtime();
  const int multiprocessors = runtime.devices()[runtime.current_device()].multiprocessors;
  bytes += kStackBytes * kResidentThreads * multiprocessors;
  const double available = runtime.free_bytes();
  if (bytes > available) refuse_grid(bytes, "GPU", available);
  return runtime.allocate(bytes);
}

// Nothing for "cuda" alone.
std::optional<int> index_in(const std::string& device) {
  constexpr std::string_view kPrefix = "cuda:";
  if (device == "cuda") return std::nullopt;
  if (device.starts_with(kPrefix)) {
    int index = 0;
    const char* end = device.data() + device.size();
    const auto [rest, error] = std::from_chars(device.data() + kPrefix.size(), end, index);
    if (error == std::errc() && rest == end && index >= 0) return index;
  }
  throw BadInput("--device must be cpu, cuda or cuda:N, got '", device, "'");
}

}  // namespace

std::shared_ptr<Backend> open_backend(const std::string& device, double bytes,
                                      const program::Communicator& ranks, const Context& context) {
  if (lower_case(device) == "cpu") {
    if (const auto lack = program::memory_shortfall(ranks, bytes)) {
      refuse_grid(lack->needed, "node", lack->available);
    }
    return cpu_backend(context);
  }
  const std::optional<int> named = index_in(lower_case(device));
  const program::Communicator node = ranks.node();
  std::shared_ptr<Backend> backend;
  // All ranks hold theirs at once, since none can tell which others share its GPU.
  std::shared_ptr<std::byte> room;
  program::together(ranks, [&] {
    try {
      const int count = std::ssize(gpu::runtime().devices());
      if (named >= count) throw BadInput("--device ", device, ": the GPUs here number ", count);
      TILEWRIGHT_FROM_CUDA(tilewright_cuda_bbh)(named.value_or(node.rank() % count), backend);
      room = reserve(bytes);
    } catch (const Error& error) {
      throw BadInput("--device ", device, ": ", error.what());
    }
  });
  return backend;
}

}  // namespace tilewright::bbh
