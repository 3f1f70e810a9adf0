// gpu::Runtime on the CUDA runtime API.
#include <cuda_runtime_api.h>

#include <limits>
#include <mutex>
#include <string>
#include <vector>

#include "gpu/put.h"
#include "gpu/runtime.h"
#include "tilewright/error.h"

namespace tilewright::gpu {

struct Event {
  cudaEvent_t handle = nullptr;
  ~Event() {
    if (handle != nullptr) cudaEventDestroy(handle);
  }
};

struct Graph {
  cudaGraph_t nodes = nullptr;
  cudaGraphExec_t executable = nullptr;
  ~Graph() {
    if (executable != nullptr) cudaGraphExecDestroy(executable);
    if (nodes != nullptr) cudaGraphDestroy(nodes);
  }
};

namespace {

void require(cudaError_t status, const char* doing, size_t bytes = 0) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that a later call does not report it again
  const std::string size = bytes > 0 ? " (" + std::to_string(bytes) + " bytes)" : "";
  throw Error(Error::Kind::unsupported,
              "CUDA cannot " + (doing + size) + ": " + cudaGetErrorString(status));
}

cudaStream_t native(Stream stream) { return static_cast<cudaStream_t>(stream); }

std::vector<Facts> find_devices() {
  int count = 0;
  require(cudaGetDeviceCount(&count), "find a driver and a GPU");
  std::vector<Facts> devices;
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp found{};
    require(cudaGetDeviceProperties(&found, device), "describe a GPU");
    devices.push_back({.name = found.name,
                       .capability = 10 * found.major + found.minor,
                       .multiprocessors = found.multiProcessorCount,
                       .shared_bytes = static_cast<int>(found.sharedMemPerBlockOptin),
                       .l2_bytes = static_cast<size_t>(found.l2CacheSize),
                       .memory_bytes = found.totalGlobalMem});
  }
  return devices;
}

// A pool of our own, so that keeping its memory does not change the default pool for others.
cudaMemPool_t create_pool(int device) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  uint64_t keep = std::numeric_limits<uint64_t>::max();
  cudaMemPool_t pool = nullptr;
  // The first call may come during a capture, which would otherwise forbid this.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  cudaError_t status = cudaMemPoolCreate(&pool, &properties);
  if (status == cudaSuccess) {
    status = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep);
  }
  cudaThreadExchangeStreamCaptureMode(&mode);
  require(status, "create a memory pool");
  return pool;
}

class CudaRuntime final : public Runtime {
 public:
  std::span<const Facts> devices() const override { return devices_; }

  int current_device() override {
    int device = 0;
    require(cudaGetDevice(&device), "name the current device");
    return device;
  }

  int exchange_device(int device) override {
    const int previous = current_device();
    if (device != previous) require(cudaSetDevice(device), "choose the device");
    return previous;
  }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    void* memory = nullptr;
    require(cudaMalloc(&memory, bytes), "allocate device memory", bytes);
    return {static_cast<std::byte*>(memory), cudaFree};
  }

  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override {
    void* memory = nullptr;
    require(cudaMallocHost(&memory, bytes), "allocate pinned memory", bytes);
    return {static_cast<std::byte*>(memory), cudaFreeHost};
  }

  size_t free_bytes() override {
    size_t free = 0, total = 0;
    require(cudaMemGetInfo(&free, &total), "measure free memory");
    return free;
  }

  std::byte* borrow(size_t bytes, Stream stream) override {
    void* memory = nullptr;
    require(cudaMallocFromPoolAsync(&memory, bytes, pool(), native(stream)),
            "allocate device memory", bytes);
    return static_cast<std::byte*>(memory);
  }

  void give_back(std::byte* memory, Stream stream) noexcept override {
    cudaFreeAsync(memory, native(stream));
  }

  void trim_pool() override { require(cudaMemPoolTrimTo(pool(), 0), "trim the memory pool"); }

  void copy(void* to, const void* from, size_t bytes, Stream stream) override {
    require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, native(stream)), "copy", bytes);
  }

  void fill(void* to, int byte, size_t bytes, Stream stream) override {
    require(cudaMemsetAsync(to, byte, bytes, native(stream)), "fill memory", bytes);
  }

  void put(std::byte* to, std::span<const std::byte> bytes, Stream stream) override {
    launch_put(to, bytes, stream);
  }

  std::shared_ptr<void> create_stream() override {
    cudaStream_t stream = nullptr;
    require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    return {stream, cudaStreamDestroy};
  }

  void synchronize(Stream stream) override {
    require(cudaStreamSynchronize(native(stream)), "finish a stream's work");
  }

  std::shared_ptr<Event> create_event() override {
    auto event = std::make_shared<Event>();
    require(cudaEventCreate(&event->handle), "create an event");
    return event;
  }

  void record(Event& event, Stream stream) override {
    require(cudaEventRecord(event.handle, native(stream)), "record an event");
  }

  void wait_for(Event& event, Stream stream) override {
    require(cudaStreamWaitEvent(native(stream), event.handle), "make a stream wait");
  }

  void synchronize(Event& event) override {
    require(cudaEventSynchronize(event.handle), "reach an event");
  }

  double seconds_between(Event& start, Event& end) override {
    float milliseconds = 0;
    require(cudaEventElapsedTime(&milliseconds, start.handle, end.handle), "time two events");
    return milliseconds * 1e-3;
  }

  std::shared_ptr<Graph> capture(Stream stream, const std::function<void()>& work) override {
    auto graph = std::make_shared<Graph>();
    require(cudaStreamBeginCapture(native(stream), cudaStreamCaptureModeThreadLocal),
            "begin a capture");
    try {
      work();
    } catch (...) {
      cudaStreamEndCapture(native(stream), &graph->nodes);
      throw;
    }
    require(cudaStreamEndCapture(native(stream), &graph->nodes), "end a capture");
    require(cudaGraphInstantiate(&graph->executable, graph->nodes), "instantiate a graph");
    return graph;
  }

  bool is_capturing(Stream stream) override {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    require(cudaStreamIsCapturing(native(stream), &status), "tell whether a stream is captured");
    return status != cudaStreamCaptureStatusNone;
  }

  void replay(Graph& graph, Stream stream) override {
    require(cudaGraphLaunch(graph.executable, native(stream)), "launch a graph");
  }

 private:
  cudaMemPool_t pool() {
    const int device = current_device();
    const std::scoped_lock lock(mutex_);
    if (pools_[device] == nullptr) pools_[device] = create_pool(device);
    return pools_[device];
  }

  std::vector<Facts> devices_ = find_devices();
  std::mutex mutex_;
  std::vector<cudaMemPool_t> pools_{devices_.size()};
};

}  // namespace

// Never destroyed: other static objects may still hold its memory at exit.
Runtime* tilewright_cuda_runtime() {
  static Runtime* const runtime = new CudaRuntime;
  return runtime;
}

}  // namespace tilewright::gpu
