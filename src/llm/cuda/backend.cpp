// The host's side of a step on a GPU: its stream, its memory, and the pinned rows between the two.
#include "llm/backend.h"

#include <utility>

#include "llm/cuda/entries.h"

namespace tilewright::llm {
namespace {

// Holds the embeddings and angles of several steps of prompts, by which the host may run ahead.
constexpr size_t kMaxOutboxBytes = 64 << 20;

size_t bytes_of(int rows, int cols, Rows x) {
  return sizeof(float) * ((rows - 1) * x.stride + cols);
}

struct Pinned {
  // No copy may be using it.
  void reserve(gpu::Runtime& runtime, size_t bytes) {
    if (bytes <= capacity) return;
    *this = {};
    *this = {runtime.allocate_pinned(bytes), bytes};
  }

  std::shared_ptr<std::byte> memory;
  size_t capacity = 0;
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(Device device, Isa isa, const Context& context)
      : Backend(device, isa, context),
        check_(checker_on(device)),
        host_(make_cpu_backend(isa, context)),
        stream_(enter().runtime().create_stream()) {
    use_stream(stream_.get());
  }

  // Pages and scratch rows have gone back to the pool, which would keep them from other programs.
  ~CudaBackend() override {
    try {
      CudaBackend::wait();
      enter().runtime().trim_pool();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next use of the device reports it
    }
  }

  // From the pool, which never waits, and does not round pages up to 2 MiB.
  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    gpu::Runtime& runtime = gpu::runtime();
    return {
        enter().runtime().borrow(bytes, stream()),
        [&runtime, stream = stream()](std::byte* memory) { runtime.give_back(memory, stream); }};
  }

  void copy(std::byte* to, const std::byte* from, size_t bytes) override {
    if (from == nullptr) return enter().runtime().fill(to, 0, bytes, stream());
    enter().runtime().copy(to, from, bytes, stream());
  }

  void lead(const std::function<void()>& work) override {
    const gpu::Call call = enter();
    work();
  }

  void wait() override {
    enter().runtime().synchronize(stream());
    in_flight_ = 0;
  }

  Backend& host() override { return *host_; }

  // The outbox grows until it holds what is written between two waits.
  void write(int rows, int cols, Rows y, const std::function<void(Rows)>& fill) override {
    const gpu::Call call = enter();
    const size_t bytes = bytes_of(rows, cols, y);
    if (const size_t needed = in_flight_ + bytes; needed > outbox_.capacity) {
      wait();
      outbox_.reserve(call.runtime(), greater(lesser(2 * needed, kMaxOutboxBytes), bytes));
    }
    std::byte* staged = outbox_.memory.get() + in_flight_;
    in_flight_ += round_up(bytes, kCacheLine);
    fill({reinterpret_cast<float*>(staged), y.stride});
    call.runtime().copy(y.data, staged, bytes, stream());
  }

  Rows read(int rows, int cols, Rows x) override {
    const gpu::Call call = enter();
    const size_t bytes = bytes_of(rows, cols, x);
    inbox_.reserve(call.runtime(), bytes);
    call.runtime().copy(inbox_.memory.get(), x.data, bytes, stream());
    wait();
    return {reinterpret_cast<float*>(inbox_.memory.get()), x.stride};
  }

  void run(int rows, const Join& pass) override {
    launch(TILEWRIGHT_FROM_CUDA(tilewright_cuda_join), rows, pass);
  }
  void run(int rows, std::span<const Heads> runs) override {
    launch(TILEWRIGHT_FROM_CUDA(tilewright_cuda_heads), rows, runs);
  }
  void run(int rows, const Gating& pass) override {
    launch(TILEWRIGHT_FROM_CUDA(tilewright_cuda_gating), rows, pass);
  }
  void run(int rows, const Scaling& pass) override {
    launch(TILEWRIGHT_FROM_CUDA(tilewright_cuda_scaling), rows, pass);
  }
  void run(int rows, const Capping& pass) override {
    launch(TILEWRIGHT_FROM_CUDA(tilewright_cuda_capping), rows, pass);
  }

 private:
  // The GPU is current while the result lives.
  gpu::Call enter() const { return {check_, context()}; }
  gpu::Stream stream() const { return stream_.get(); }

  void launch(auto* entry, int rows, const auto& pass) const {
    gpu::Call call = enter();
    entry(rows, pass, call);
  }

  Checker check_;
  std::unique_ptr<Backend> host_;
  std::shared_ptr<void> stream_;
  Pinned inbox_, outbox_;
  size_t in_flight_ = 0;  // bytes of the outbox that copies may still be reading
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(Device device, Isa isa, const Context& context) {
  return std::make_unique<CudaBackend>(device, isa, context);
}

}  // namespace tilewright::llm
