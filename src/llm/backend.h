// All that differs between devices in a step, apart from the operators that it calls. A back end
// serves one thread at a time. On a GPU it has a stream of its own, and only `read` and `wait` are
// meant to wait for it.
#pragma once

#include <functional>

#include "llm/cache.h"
#include "llm/passes.h"

namespace tilewright::llm {

class Backend : public Memory {
 public:
  Device device() const { return device_; }
  // For operators: with the layout's level, and the stream.
  const Context& context() const { return context_; }

  // Calls `work` with the CPU's threads at hand, or with the GPU current.
  virtual void lead(const std::function<void()>& work) = 0;
  virtual void wait() = 0;
  // For blocks that run on the CPU whatever the device.
  virtual Backend& host() = 0;

  // Sets y to what `fill` writes on the host. What lies between its rows is lost.
  virtual void write(int rows, int cols, Rows y, const std::function<void(Rows)>& fill) = 0;
  // x on the host, where it lasts until the next `read`. On the CPU, x itself.
  virtual Rows read(int rows, int cols, Rows x) = 0;

  virtual void run(int rows, const Join& pass) = 0;
  virtual void run(int rows, std::span<const Heads> runs) = 0;
  virtual void run(int rows, const Gating& pass) = 0;
  virtual void run(int rows, const Scaling& pass) = 0;
  virtual void run(int rows, const Capping& pass) = 0;

 protected:
  Backend(Device device, Isa isa, const Context& context) : device_(device), context_(context) {
    context_.max_isa = isa;
  }

  void use_stream(void* stream) { context_.stream = stream; }

 private:
  Device device_;
  Context context_;
};

std::unique_ptr<Backend> make_cpu_backend(Isa isa, const Context& context);
std::unique_ptr<Backend> make_cuda_backend(Device device, Isa isa, const Context& context);

inline std::unique_ptr<Backend> make_backend(const CacheLayout& layout, const Context& context) {
  return is_gpu(layout.device) ? make_cuda_backend(layout.device, layout.isa, context)
                               : make_cpu_backend(layout.isa, context);
}

}  // namespace tilewright::llm
