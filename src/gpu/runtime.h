// What host code may ask of a GPU, without CUDA's headers. The CUDA library implements it
// (cuda_runtime.cpp), and so does the tests' emulator. Operators use it through gpu::Call.
//
// Members act on the calling thread's current device, may be called from any thread, and throw
// Error. Only `synchronize`, `allocate`, `allocate_pinned` and freeing what those gave may wait.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/integer.h"

// Marks a function of the CUDA library that the main library finds by name.
#define TILEWRIGHT_CUDA_ENTRY extern "C" [[gnu::visibility("default")]]

namespace tilewright::gpu {

using Stream = void*;  // a cudaStream_t; null is the default stream
struct Event;
struct Graph;

// All that a plan may know of a device.
struct Facts {
  std::string name;
  int capability = 0;  // 80 for sm_80
  int multiprocessors = 0;
  int shared_bytes = 0;  // the most that one block may ask for
  size_t l2_bytes = 0;
  size_t memory_bytes = 0;
  bool emulated = false;
};

class Runtime {
 public:
  // The most that `put` takes: a kernel's arguments may fill 32764 bytes.
  static constexpr size_t kPutBytes = 32000;

  virtual ~Runtime() = default;

  virtual std::span<const Facts> devices() const = 0;
  virtual int current_device() = 0;
  // Makes `device` current, and returns the one that was.
  virtual int exchange_device(int device) = 0;

  // Memory that lasts, aligned to 256 bytes: on the device, or on the host for copies to overlap.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  virtual std::shared_ptr<std::byte> allocate_pinned(size_t bytes) = 0;
  virtual size_t free_bytes() = 0;

  // Memory for the work that is queued on `stream` between the two calls. It comes from a pool that
  // keeps its high-water mark until it is trimmed, or from the graph that is being captured.
  virtual std::byte* borrow(size_t bytes, Stream stream) = 0;
  virtual void give_back(std::byte* memory, Stream stream) noexcept = 0;
  virtual void trim_pool() = 0;

  // Either side may be on the host. Unless it is pinned there, the call may wait for the stream.
  virtual void copy(void* to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void fill(void* to, int byte, size_t bytes, Stream stream) = 0;
  // Sends host bytes as a kernel's arguments, so they are taken at once, by a graph too, and
  // nothing waits. `to` is aligned to 16 bytes.
  virtual void put(std::byte* to, std::span<const std::byte> bytes, Stream stream) = 0;

  // A stream that does not wait for the default one.
  virtual std::shared_ptr<void> create_stream() = 0;
  virtual void synchronize(Stream stream) = 0;

  virtual std::shared_ptr<Event> create_event() = 0;
  virtual void record(Event& event, Stream stream) = 0;
  virtual void wait_for(Event& event, Stream stream) = 0;  // the stream waits, not the host
  virtual void synchronize(Event& event) = 0;
  virtual double seconds_between(Event& start, Event& end) = 0;  // both have been reached

  // Records what `work` queues on `stream`, without running it.
  virtual std::shared_ptr<Graph> capture(Stream stream, const std::function<void()>& work) = 0;
  virtual bool is_capturing(Stream stream) = 0;
  virtual void replay(Graph& graph, Stream stream) = 0;
};

// The CUDA library's own runtime, which lives as long as the process. Throws without a driver.
TILEWRIGHT_CUDA_ENTRY Runtime* tilewright_cuda_runtime();

}  // namespace tilewright::gpu
