#include "gpu_check/benchmark.h"

#include <cmath>
#include <numeric>

#include "gpu_check/report.h"

namespace tilewright::test {
namespace {

// Drawing a billion numbers on the host would take a minute. A prime, so that no two rows agree.
constexpr int64_t kPeriod = 1'048'573;
// A race ends after the most rounds, or after the fewest once it has taken its seconds.
constexpr int kMostRounds = 30, kFewestRounds = 3;
constexpr double kRaceSeconds = 3;

int64_t elements(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::vector<double> best_times(const std::vector<Runner>& runners, gpu::Stream stream, int most) {
  gpu::Runtime& runtime = gpu::runtime();
  const gpu::Facts& facts = runtime.devices().front();
  const size_t sweep_bytes = facts.emulated ? 1 : 2 * facts.l2_bytes;
  const auto sweep = runtime.allocate(sweep_bytes);
  const auto start = runtime.create_event(), end = runtime.create_event();
  std::vector<double> best(runners.size(), HUGE_VAL);
  double spent = 0;
  for (int round = 0; round < most && (round < kFewestRounds || spent < kRaceSeconds); ++round) {
    for (size_t i = 0; i < runners.size(); ++i) {
      runtime.fill(sweep.get(), 0, sweep_bytes, stream);
      runtime.record(*start, stream);
      runners[i].run();
      runtime.record(*end, stream);
      runtime.synchronize(*end);
      const double seconds = runtime.seconds_between(*start, *end);
      best[i] = std::min(best[i], seconds);
      spent += seconds;
    }
  }
  return best;
}

}  // namespace

void Benchmark::SetUp() {
  report().begin(testing::UnitTest::GetInstance()->current_test_info()->name());
}

void Benchmark::TearDown() {
  report().end(!HasFailure());
  free_tensors();
}

std::byte* Benchmark::allocate(int64_t bytes) {
  return bytes == 0 ? nullptr : memory_.emplace_back(gpu::runtime().allocate(bytes)).get();
}

void Benchmark::free_tensors() {
  gpu::runtime().synchronize(stream());
  memory_.clear();
  gpu::runtime().trim_pool();
}

Tensor Benchmark::empty(DType dtype, const Dims& shape) {
  const int64_t bytes = elements(shape) * size_of(dtype);
  std::byte* memory = allocate(bytes);
  if (bytes > 0) gpu::runtime().fill(memory, 0xFF, bytes, stream());
  return {memory, dtype, shape, {}, kGpu};
}

Tensor Benchmark::upload(const Buffer& buffer) {
  const Array host = buffer.array();
  int64_t last = 0;
  for (int axis = 0; axis < host.shape.size(); ++axis) {
    last += (host.shape[axis] - 1) * host.strides[axis];
  }
  const int64_t bytes = buffer.size() == 0 ? 0 : (last + 1) * size_of(host.dtype);
  std::byte* memory = allocate(bytes);
  if (bytes > 0) gpu::runtime().copy(memory, host.data, bytes, stream());
  gpu::runtime().synchronize(stream());
  return {memory, host.dtype, host.shape, host.strides, kGpu};
}

// What is filled is copied onto the rest, so it doubles at each step.
Tensor Benchmark::repeated(const Buffer& period, const Dims& shape) {
  const DType dtype = period.array().dtype;
  const int64_t bytes = elements(shape) * size_of(dtype);
  std::byte* memory = allocate(bytes);
  int64_t filled = period.size() * size_of(dtype);
  if (bytes > 0) gpu::runtime().copy(memory, period.array().data, filled, stream());
  for (; filled < bytes; filled *= 2) {
    gpu::runtime().copy(memory + filled, memory, std::min(filled, bytes - filled), stream());
  }
  gpu::runtime().synchronize(stream());
  return {memory, dtype, shape, {}, kGpu};
}

Tensor Benchmark::normal(DType dtype, const Dims& shape, double deviation) {
  const int64_t count = std::min(elements(shape), kPeriod);
  return repeated(Buffer::normal(random_, dtype, {count}, deviation), shape);
}

Tensor Benchmark::uniform(DType dtype, const Dims& shape, double low, double high) {
  Buffer period(dtype, {std::min(elements(shape), kPeriod)});
  std::uniform_real_distribution draw(low, high);
  for (int64_t i = 0; i < period.size(); ++i) period.set(i, draw(random_));
  return repeated(period, shape);
}

Buffer Benchmark::download(const ConstTensor& tensor) {
  Buffer host(tensor.dtype, tensor.shape);
  const int64_t bytes = host.size() * size_of(tensor.dtype);
  if (bytes > 0) gpu::runtime().copy(host.tensor().data, tensor.data, bytes, stream());
  gpu::runtime().synchronize(stream());
  return host;
}

Buffer Benchmark::download(const ConstTensor& tensor, int64_t first, int64_t count) {
  std::vector<int64_t> shape(tensor.shape.begin(), tensor.shape.end());
  shape[0] = first;
  const int64_t skipped = elements(Dims(shape)) * size_of(tensor.dtype);
  shape[0] = count;
  return download(
      {static_cast<const std::byte*>(tensor.data) + skipped, tensor.dtype, Dims(shape)});
}

void Benchmark::expect_the_same_again(const std::function<void()>& run,
                                      const std::vector<Tensor>& results) {
  std::vector<Buffer> before;
  before.reserve(results.size());
  for (const Tensor& result : results) before.push_back(download(result));
  run();
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_TRUE(download(results[i]) == before[i]) << "result " << i << " has changed";
  }
}

Runner Benchmark::device_copy(int64_t bytes) {
  const Dims half{ceil_div(bytes, 8)};
  const Tensor from = normal(DType::f32, half), to = empty(DType::f32, half);
  const auto run = [=] { gpu::runtime().copy(to.data, from.data, 4 * half[0], stream()); };
  return {"device copy", run, 0, static_cast<double>(bytes)};
}

std::vector<double> Benchmark::race(const std::string& workload,
                                    const std::vector<Runner>& runners) {
  std::vector<double> seconds(runners.size(), NAN);
  if (HasFailure()) return seconds;
  best_times(runners, stream(), 1);  // loads kernels and grows the pool
  if (!emulated()) seconds = best_times(runners, stream(), kMostRounds);
  for (size_t i = 0; i < runners.size(); ++i) {
    const Runner& runner = runners[i];
    report().row({workload, runner.name, seconds[i], seconds[0], runner.operations, runner.bytes});
  }
  return seconds;
}

void Benchmark::mark(const std::string& claim, double measured, double least) {
  report().mark(claim, emulated() ? NAN : measured, least);
}

void Benchmark::note(const std::string& text) { report().note(text); }

}  // namespace tilewright::test
