// gpu::Runtime on the emulator. One lock covers it all, kernels included.
#include "gpu/runtime.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include "gpu/put.h"
#include "support/emulator/block.h"
#include "support/emulator/budget.h"
#include "support/emulator/streams.h"

namespace tilewright::gpu {

struct Event {
  emulator::Mark mark;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
  std::weak_ptr<emulator::Recording> capture;  // if it was recorded during one
};

struct Graph {
  std::shared_ptr<const emulator::Recording> works;
};

}  // namespace tilewright::gpu

namespace tilewright::emulator {
namespace {

using gpu::Event, gpu::Graph, gpu::Stream;

thread_local int this_device = 0;
thread_local int captures = 0;  // in progress

// Where the host keeps one side of a copy.
std::byte* host_bytes(const void* pointer, size_t bytes) {
  const Address address(pointer);
  if (!address.on_device()) return static_cast<std::byte*>(const_cast<void*>(pointer));
  if (std::byte* memory = Allocation::find(address, bytes)) return memory;
  fail("a copy or fill of ", bytes, " bytes is ", Allocation::why_not(address));
}

bool is_pageable(const void* pointer, size_t bytes) {
  return !Address(pointer).on_device() && !is_pinned(pointer, bytes);
}

void forbid_in_capture(const char* doing) {
  if (captures == 0) return;
  throw Error(Error::Kind::unsupported, std::string("CUDA cannot ") + doing +
                                            ": operation not permitted when stream is capturing");
}

class Emulator final : public gpu::Runtime {
 public:
  Emulator() { exchange_model({}); }

  std::span<const gpu::Facts> devices() const override { return facts_; }

  int current_device() override { return this_device; }

  int exchange_device(int device) override {
    if (device < 0 || device >= std::ssize(facts_)) {
      throw Error(Error::Kind::unsupported,
                  "CUDA cannot choose the device: invalid device ordinal");
    }
    return std::exchange(this_device, device);
  }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    forbid_in_capture("allocate device memory");
    auto allocation = take(bytes);
    allocation->open();
    std::byte* address = allocation->address();
    return {address, [this, allocation](std::byte*) mutable {
              finish_before_freeing();
              allocation.reset();
            }};
  }

  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    forbid_in_capture("allocate pinned memory");
    ++tally_.allocations;
    return {emulator::allocate_pinned(bytes), [this](std::byte* memory) {
              const std::scoped_lock freeing(mutex_);
              finish_before_freeing();
              free_pinned(memory);
            }};
  }

  size_t free_bytes() override {
    return model_.memory_bytes - lesser(memory_in_use(), model_.memory_bytes);
  }

  std::byte* borrow(size_t bytes, Stream stream) override {
    const std::scoped_lock lock(mutex_);
    Queue& queue = queue_of(stream);
    const bool pooled = !queue.recording;
    if (pooled) tally_.allocations += budgets_[this_device].borrow(bytes, model_.memory_bytes);
    auto allocation = pooled ? std::make_shared<Allocation>(this_device, bytes) : take(bytes);
    queue.push([allocation] { allocation->open(); });
    loans_[allocation->address()] = {allocation, pooled};
    return allocation->address();
  }

  void give_back(std::byte* memory, Stream stream) noexcept override {
    const std::scoped_lock lock(mutex_);
    streams_.quietly([&] {
      const auto loan = loans_.extract(memory);
      if (loan.empty()) fail("memory is given back that was not borrowed");
      const auto allocation = loan.mapped().allocation;
      if (loan.mapped().pooled) budgets_[allocation->device()].give_back(allocation->size());
      queue_of(stream).push([allocation] { allocation->close(); });
    });
  }

  void trim_pool() override {
    const std::scoped_lock lock(mutex_);
    budgets_[this_device].trim();
  }

  void copy(void* to, const void* from, size_t bytes, Stream stream) override {
    const std::scoped_lock lock(mutex_);
    if (bytes == 0) return;
    Queue& queue = queue_of(stream);
    if (model_.computes) {
      queue.push([=] { std::memmove(host_bytes(to, bytes), host_bytes(from, bytes), bytes); });
    } else if (!Address(to).on_device()) {
      queue.push([=] { std::memset(to, 0, bytes); });
    }
    if (!queue.recording && (is_pageable(to, bytes) || is_pageable(from, bytes))) wait(queue);
  }

  void fill(void* to, int byte, size_t bytes, Stream stream) override {
    const std::scoped_lock lock(mutex_);
    if (bytes == 0 || !model_.computes) return;
    if (is_pageable(to, bytes)) fail("a fill is at ", to, ", an address of the host");
    queue_of(stream).push([=] { std::memset(host_bytes(to, bytes), byte, bytes); });
  }

  void put(std::byte* to, std::span<const std::byte> bytes, Stream stream) override {
    gpu::launch_put(to, bytes, stream);
  }

  std::shared_ptr<void> create_stream() override {
    const std::scoped_lock lock(mutex_);
    return {streams_.create(this_device), [this](Stream stream) {
              const std::scoped_lock destroying(mutex_);
              streams_.destroy(stream);
            }};
  }

  void synchronize(Stream stream) override {
    const std::scoped_lock lock(mutex_);
    wait(queue_of(stream));
  }

  std::shared_ptr<Event> create_event() override { return std::make_shared<Event>(); }

  void record(Event& event, Stream stream) override {
    const std::scoped_lock lock(mutex_);
    Queue& queue = queue_of(stream);
    event = {};
    event.capture = queue.recording;
    if (queue.recording) return;
    event.time = std::make_shared<std::chrono::steady_clock::time_point>();
    queue.push([time = event.time] { *time = std::chrono::steady_clock::now(); });
    event.mark = queue.mark();
  }

  // A stream that waits for a captured event joins the capture.
  void wait_for(Event& event, Stream stream) override {
    const std::scoped_lock lock(mutex_);
    Queue& queue = queue_of(stream);
    if (const auto recording = event.capture.lock()) {
      queue.recording = recording;
    } else {
      queue.push_wait(event.mark);
    }
  }

  void synchronize(Event& event) override {
    const std::scoped_lock lock(mutex_);
    if (event.mark.queue) wait(*event.mark.queue);
  }

  double seconds_between(Event& start, Event& end) override {
    const std::scoped_lock lock(mutex_);
    if (!start.time || !end.time || !start.mark.is_reached() || !end.mark.is_reached()) {
      throw Error(Error::Kind::unsupported, "CUDA cannot time two events: device not ready");
    }
    return std::chrono::duration<double>(*end.time - *start.time).count();
  }

  std::shared_ptr<Graph> capture(Stream stream, const std::function<void()>& work) override {
    if (stream == nullptr) {
      throw Error(Error::Kind::unsupported, "CUDA cannot begin a capture on the default stream");
    }
    const auto recording = std::make_shared<Recording>();
    {
      const std::scoped_lock lock(mutex_);
      queue_of(stream).recording = recording;
    }
    ++captures;
    const std::shared_ptr<void> end(nullptr, [&](void*) {
      const std::scoped_lock lock(mutex_);
      --captures;
      streams_.end_capture(recording);
    });
    work();
    return std::make_shared<Graph>(std::make_shared<Recording>(std::move(*recording)));
  }

  bool is_capturing(Stream stream) override {
    const std::scoped_lock lock(mutex_);
    return queue_of(stream).recording != nullptr;
  }

  void replay(Graph& graph, Stream stream) override {
    const std::scoped_lock lock(mutex_);
    queue_of(stream).push([works = graph.works] {
      for (const Work& work : *works) work();
    });
  }

  // ---- Beyond gpu::Runtime

  void enqueue(std::function<void()> thread, const gpu::Grid& grid, Stream stream) {
    const std::scoped_lock lock(mutex_);
    if (grid.blocks < 1 || grid.threads < 1 || grid.threads > kMostThreads ||
        grid.threads % kWarp != 0) {
      fail("a launch has ", grid.blocks, " blocks of ", grid.threads, " threads");
    }
    if (grid.shared_bytes < 0 || grid.shared_bytes > model_.shared_bytes) {
      fail("a launch asks for ", grid.shared_bytes, " bytes of shared memory, and the limit is ",
           model_.shared_bytes);
    }
    Queue& queue = queue_of(stream);
    if (queue.device != this_device) {
      fail("a launch on device ", this_device, " has a stream of device ", queue.device);
    }
    if (!model_.computes) return;
    queue.push([this, launch = Launch{std::move(thread), grid, this_device}] {
      ++tally_.launches;
      run_grid(launch, model_.reversed, counters_);
    });
  }

  Model model() const { return model_; }

  Model exchange_model(const Model& model) {
    const std::scoped_lock lock(mutex_);
    streams_.finish_quietly();
    facts_.assign(model.devices, {.name = "Tilewright emulator",
                                  .capability = model.capability,
                                  .multiprocessors = model.multiprocessors,
                                  .shared_bytes = model.shared_bytes,
                                  .l2_bytes = 40 << 20,
                                  .memory_bytes = model.memory_bytes,
                                  .emulated = true});
    return std::exchange(model_, model);
  }

  size_t memory_in_use() {
    const std::scoped_lock lock(mutex_);
    return budgets_[this_device].in_use();
  }

  Profile profile(const std::function<void()>& work) {
    const std::scoped_lock lock(mutex_);
    streams_.finish_quietly();
    streams_.report();
    Counters counters;
    tally_ = {};
    counters_ = &counters;
    const std::shared_ptr<void> end(nullptr, [&](void*) { counters_ = nullptr; });
    work();
    streams_.finish_quietly();
    streams_.report();
    counters.add_to(tally_);
    return std::exchange(tally_, {});
  }

 private:
  Queue& queue_of(Stream stream) { return streams_.find(stream, this_device); }

  // Memory that counts against the device until its last owner lets go.
  std::shared_ptr<Allocation> take(size_t bytes) {
    budgets_[this_device].take(bytes, model_.memory_bytes);
    ++tally_.allocations;
    return {new Allocation(this_device, bytes), [this](const Allocation* allocation) {
              const std::scoped_lock lock(mutex_);
              budgets_[allocation->device()].release(allocation->size());
              delete allocation;
            }};
  }

  void wait(Queue& queue) {
    forbid_in_capture("finish a stream's work");
    ++tally_.host_waits;
    streams_.report();
    queue.run();
  }

  void finish_before_freeing() {
    const std::scoped_lock lock(mutex_);
    ++tally_.host_waits;
    streams_.finish_quietly();
  }

  struct Loan {
    std::shared_ptr<Allocation> allocation;
    bool pooled;  // or it belongs to a graph
  };

  std::recursive_mutex mutex_;
  Model model_;
  std::vector<gpu::Facts> facts_;
  std::map<int, Budget> budgets_;  // by device
  std::map<std::byte*, Loan> loans_;
  Streams streams_;
  Profile tally_;
  Counters* counters_ = nullptr;
};

// Never destroyed: other static objects may still hold its memory at exit.
Emulator& instance() {
  static auto* const emulator = new Emulator;
  return *emulator;
}

}  // namespace

bool reversed_by_default() {
  const char* chosen = std::getenv("TILEWRIGHT_EMULATOR_ORDER");
  const std::string_view order = chosen != nullptr ? chosen : "forward";
  if (order != "forward" && order != "reversed") {
    fail("TILEWRIGHT_EMULATOR_ORDER must be forward or reversed, got '", order, "'");
  }
  return order == "reversed";
}

Machine::Machine(const Model& model) : previous_(instance().exchange_model(model)) {}
// NOLINTNEXTLINE(bugprone-exception-escape): only making the instance throws, and it exists
Machine::~Machine() { instance().exchange_model(previous_); }

size_t memory_in_use() { return instance().memory_in_use(); }
Profile profile(const std::function<void()>& work) { return instance().profile(work); }

void enqueue(std::function<void()> thread, const gpu::Grid& grid, void* stream) {
  instance().enqueue(std::move(thread), grid, stream);
}

// By sm_80's limits: 2048 threads, 32 blocks, and 1 KiB of shared memory that each block takes for
// itself. Registers are unknown here.
int blocks_per_multiprocessor(int threads, int shared_bytes) {
  const int by_memory = (instance().model().shared_bytes + 1024) / (shared_bytes + 1024);
  return lesser(lesser(2048 / threads, 32), by_memory);
}

}  // namespace tilewright::emulator

tilewright::gpu::Runtime* tilewright::gpu::tilewright_cuda_runtime() {
  return &emulator::instance();
}
