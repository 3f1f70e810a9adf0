#include "tilewright/compat/hpc101.h"

#include <cstdio>

#include "gpu/library.h"
#include "tilewright/emulated_gemm.h"

namespace tilewright::hpc101 {
namespace {

int multiply(Device::Kind kind, int m, int n, int k, const double* a, const double* b, double* c,
             int splits, void* stream) try {
  const Device device{kind, kind == Device::Kind::cuda ? gpu::runtime().current_device() : 0};
  const auto by_columns = [&](auto* data, int rows, int cols) {
    auto tensor = view(data, {rows, cols}, {1, rows});
    tensor.device = device;
    return tensor;
  };
  emulated_gemm({by_columns(a, m, k), by_columns(b, k, n)}, {by_columns(c, m, n)},
                {EmulationScheme::classic, greater(splits, 1), true}, {.stream = stream});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tilewright: %s\n", error.what());
  return 1;
}

}  // namespace

int gemm(int m, int n, int k, const double* a, const double* b, double* c, int splits) {
  return multiply(Device::Kind::cpu, m, n, k, a, b, c, splits, nullptr);
}

int gemm(int m, int n, int k, const double* a, const double* b, double* c, int splits,
         void* /*handle*/, void* stream) {
  return multiply(Device::Kind::cuda, m, n, k, a, b, c, splits, stream);
}

}  // namespace tilewright::hpc101
