// Host bytes that travel as a kernel's arguments. A copy from pageable memory may wait for the
// stream, and a graph would keep its address instead of its contents.
#include "gpu/put.h"

#include <cstring>

#include "gpu/kernel.cuh"

namespace tilewright::gpu {
namespace {

constexpr int kThreads = 128;
// A launch costs by the size of its arguments, and most tables are this small.
constexpr int kSmallBytes = 1024;

template <int Bytes>
struct Parcel {
  Vec<uint32_t, 4> pieces[Bytes / kVectorBytes];
};

template <int Bytes>
__global__ void unpack(const __grid_constant__ Parcel<Bytes> parcel, std::byte* to, int bytes) {
  const int piece = block_index() * kThreads + thread_index(), first = piece * kVectorBytes;
  if (first + kVectorBytes <= bytes) {
    return store(reinterpret_cast<uint32_t*>(to + first), parcel.pieces[piece]);
  }
  for (int i = first; i < bytes; ++i) store(to + i, reinterpret_cast<const std::byte*>(&parcel)[i]);
}

template <int Bytes>
void send(std::byte* to, std::span<const std::byte> bytes, Stream stream) {
  Parcel<Bytes> parcel{};
  std::memcpy(&parcel, bytes.data(), bytes.size());
  const int size = static_cast<int>(bytes.size());
  launch(unpack<Bytes>, {ceil_div(size, kThreads * kVectorBytes), kThreads}, stream, parcel, to,
         size);
}

}  // namespace

void launch_put(std::byte* to, std::span<const std::byte> bytes, Stream stream) {
  Checker("put").that(bytes.size() <= Runtime::kPutBytes, "a table must have at most ",
                      Runtime::kPutBytes, " bytes, got ", bytes.size());
  if (bytes.size() <= kSmallBytes) return send<kSmallBytes>(to, bytes, stream);
  send<Runtime::kPutBytes>(to, bytes, stream);
}

}  // namespace tilewright::gpu
