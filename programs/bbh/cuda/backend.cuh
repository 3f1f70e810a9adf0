// The back end on a GPU. A thread takes a cell, so a warp reads runs of a row of one field.
// Everything is queued on one stream, and the host waits only for what it ferries back.
#pragma once

// clang-format off: this comes first, to make the equations device code
#include "gpu/kernel.cuh"
// clang-format on

#include "bbh/backend.h"
#include "bbh/mesh/memory.h"

namespace tilewright::bbh {

// Small, because a right-hand side takes all of a thread's registers and so few blocks fit.
inline constexpr int kBlockThreads = 128;

struct Cell {
  int i, j, k;
};

TILEWRIGHT_DEVICE int thread_in_grid() {
  return gpu::block_index() * kBlockThreads + gpu::thread_index();
}

// Cell number n of a box, with x fastest.
TILEWRIGHT_DEVICE Cell cell_of(const Box& box, int n) {
  const int row = n / box.size(0);
  return {box.lo[0] + n % box.size(0), box.lo[1] + row % box.size(1),
          box.lo[2] + row / box.size(1)};
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int device);

  std::string description() const override;
  bool is_host() const override { return false; }

  std::shared_ptr<std::byte> allocate(size_t bytes) override;
  void clear(double* data, int64_t count) override;
  void ferry(double* to, const double* from, int64_t count) override;

  void copy(std::span<const Move> moves) override;
  void resample(Transfer transfer, std::span<const Move> moves) override;
  void reflect(const Grid& grid) override;
  void blend(const Blend& blend) override;

  void project(std::span<const Block> blocks) override;
  bool stage(std::span<const StageJob> jobs) override;

  void constraints(std::span<const ConstraintJob> jobs) override;
  void sum_squares(const Block& block, double* sums) override;
  void sample(const Samples& samples, const Block& now, const Grid& curved) override;
  void integrate(const Samples& samples, const Rings& rings) override;

 private:
  // With at least `threads` threads, which the kernel finds by thread_in_grid().
  template <class... Parameters>
  void launch(void (*kernel)(Parameters...), int64_t threads,
              const std::type_identity_t<Parameters>&... arguments) const {
    call_.check().that(threads <= INT32_MAX - kBlockThreads,
                       "a box on a GPU must have fewer than 2^31 cells, got ", threads);
    gpu::launch(kernel, {ceil_div(threads, kBlockThreads), kBlockThreads}, call_.stream(),
                arguments...);
  }

  gpu::Call call_;
  Parcel fault_{*this, 1};  // not zero once a last stage has made a number that is not finite
};

}  // namespace tilewright::bbh
