// The benchmarks of `make gpu-check`. Each is a test that checks a result, races its runners and
// states its marks. On the emulator the same tests run with tiny shapes, and report no figure.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gpu/library.h"
#include "support/buffer.h"
#include "support/mirror.h"

namespace tilewright::test {

inline constexpr Device kGpu{Device::Kind::cuda, 0};

struct Runner {
  std::string name;
  std::function<void()> run;  // queues one call on the benchmark's stream
  double operations = 0;      // of one call, for the report's rates; 0 leaves a rate out
  double bytes = 0;
};

class Benchmark : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static const gpu::Facts& facts() { return gpu::runtime().devices().front(); }
  static bool emulated() { return facts().emulated; }
  static gpu::Stream stream() { return context().stream; }
  static Context context() { return gpu_context(); }

  // Dense tensors on the device, which last until `free_tensors` or the end of the test. Random
  // ones differ from each other, and repeat themselves after about a million elements.
  Tensor empty(DType dtype, const Dims& shape);  // all bits set: NaN
  Tensor normal(DType dtype, const Dims& shape, double deviation = 1);
  Tensor uniform(DType dtype, const Dims& shape, double low, double high);
  Tensor upload(const Buffer& buffer);  // with its strides
  void free_tensors();

  // Waits for the stream. Of a dense tensor: all of it, or `count` indices of its first axis.
  static Buffer download(const ConstTensor& tensor);
  static Buffer download(const ConstTensor& tensor, int64_t first, int64_t count);

  // For results that must not depend on which blocks run at once: `run` must write the bits that
  // it wrote the time before.
  static void expect_the_same_again(const std::function<void()>& run,
                                    const std::vector<Tensor>& results);

  // The yardstick of a kernel that reads and writes `bytes` in all.
  Runner device_copy(int64_t bytes);

  // Each runner's best time in seconds, which also go into the report. Runners take turns, each
  // call between two events and on a cold L2 cache. Check results first: once the test has failed,
  // nothing is timed and the times are NaN, as they are on the emulator.
  static std::vector<double> race(const std::string& workload, const std::vector<Runner>& runners);

  // A line of the report's summary, met if `measured` is at least `least`.
  static void mark(const std::string& claim, double measured, double least);
  // A line under this benchmark's table: an error, or why a peer is absent.
  static void note(const std::string& text);

 private:
  std::byte* allocate(int64_t bytes);
  Tensor repeated(const Buffer& period, const Dims& shape);

  std::vector<std::shared_ptr<std::byte>> memory_;
  std::mt19937 random_;
};

}  // namespace tilewright::test
