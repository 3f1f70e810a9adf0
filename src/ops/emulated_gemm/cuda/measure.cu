// Measuring lines (line.h): one pass for their extremes, and one for the sums that need those.
// Maxima and integer sums do not depend on their order, so blocks meet through atomics.
#include "ops/emulated_gemm/cuda/access.cuh"

namespace tilewright::emulation::cuda {
namespace {

// A thread's values. So many make its atomics a small part of the traffic.
constexpr int kPerThread = 128;
// Loads in flight: 64 KiB for each multiprocessor, at half occupancy.
constexpr int kBatch = 8;

// A fold takes values, merges with other lanes, and adds its result to the line's.
class FindExtremes {
 public:
  TILEWRIGHT_DEVICE FindExtremes(const Side& /*side*/, int64_t /*line*/) {}

  TILEWRIGHT_DEVICE void take(double x) {
    constexpr Bits kFraction = (Bits{1} << 52) - 1;
    const Bits bits = bits_as<Bits>(std::abs(x));  // those of a NaN are above infinity's
    const Bits rest = (bits & kFraction) == 0 ? 0 : bits & (bits - 1);
    const double finest = std::abs(x) - bits_as<double>(rest);
    found_.largest = greater(found_.largest, bits);
    if (bits != 0) found_.fineness = greater(found_.fineness, ~bits_as<Bits>(finest));
  }

  TILEWRIGHT_DEVICE void merge(int lanes) {
    const auto most = [](Bits x, Bits y) { return greater(x, y); };
    found_.largest = reduce_lanes(found_.largest, lanes, most);
    found_.fineness = reduce_lanes(found_.fineness, lanes, most);
  }

  TILEWRIGHT_DEVICE void publish(const Side& side, int64_t line) const {
    atomic_max(&side.extremes[line].largest, found_.largest);
    atomic_max(&side.extremes[line].fineness, found_.fineness);
  }

 private:
  Extremes found_{};
};

class FindSums {
 public:
  TILEWRIGHT_DEVICE FindSums(const Side& side, int64_t line)
      : scaling_(load(side.scalings + line)), power_(kMeasureBits + scaling_.shift) {}

  TILEWRIGHT_DEVICE void take(double x) {
    if (x == 0 || !scaling_.finite) return;
    // At least 1 also where the scaled value has underflowed.
    const uint32_t v = greater(static_cast<uint32_t>(std::ceil(power_.times(std::abs(x)))), 1);
    sum_ += v;
    squares_ += Bits{v} * v;
  }

  TILEWRIGHT_DEVICE void merge(int lanes) {
    sum_ = sum_of_lanes(sum_, lanes);
    squares_ = sum_of_lanes(squares_, lanes);
  }

  TILEWRIGHT_DEVICE void publish(const Side& side, int64_t line) const {
    atomic_add(reinterpret_cast<Bits*>(&side.lines[line].sum), sum_);
    atomic_add(reinterpret_cast<Bits*>(&side.lines[line].squares), squares_);
  }

 private:
  Scaling scaling_;
  Power power_;
  uint32_t sum_ = 0;  // a warp's is at most 2^27
  Bits squares_ = 0;
};

// A warp follows memory: its lanes share a line that runs along it, and otherwise have one each.
constexpr int lanes_per_line(const Lines& values) { return runs_along_k(values) ? kWarp : 1; }

template <class Fold>
__global__ void __launch_bounds__(kThreads) fold_lines(const __grid_constant__ Side side) {
  const Lines& values = side.values;
  const int lanes = lanes_per_line(values), lines = kThreads / lanes;
  const auto groups = static_cast<int>(ceil_div(values.rows, lines));
  const int64_t line = int64_t{block_index() % groups} * lines + thread_index() / lanes;
  const int64_t start = int64_t{block_index() / groups} * lanes * kPerThread;
  const int64_t end = lesser(start + lanes * kPerThread, values.cols);
  const int lane = thread_index() % lanes;

  Fold fold(side, lesser(line, values.rows - 1));
  for (int64_t l = start + lane; l < end; l += kBatch * lanes) {
    double batch[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) batch[i] = value_at(values, line, l + i * lanes);
#pragma unroll
    for (const double x : batch) fold.take(x);
  }
  fold.merge(lanes);
  if (lane == 0 && line < values.rows) fold.publish(side, line);
}

__global__ void __launch_bounds__(kBlock) describe_lines(const __grid_constant__ Side side) {
  const int64_t index = int64_t{block_index()} * kBlock + thread_index();
  const Extremes extremes = load(side.extremes + index);
  const Line line =
      line_with(bits_as<double>(extremes.largest), bits_as<double>(~extremes.fineness));
  store(side.lines + index, line);
  store(side.scalings + index, {static_cast<std::int16_t>(-line.exponent), false, line.finite});
  if (!line.finite) atomic_or(side.special + block_index(), 1);
  const double widest =
      reduce_lanes(line.largest, kWarp, [](double x, double y) { return greater(x, y); });
  if (lane_index() == 0) raise_to(side.widest, widest);
}

}  // namespace

void measure(const Side& side, bool with_sums, Stream stream) {
  const int lanes = lanes_per_line(side.values);
  const Grid grid{
      ceil_div(side.values.rows, kThreads / lanes) * ceil_div(side.values.cols, lanes * kPerThread),
      kThreads};
  launch(fold_lines<FindExtremes>, grid, stream, side);
  launch(describe_lines, {ceil_div(side.values.rows, kBlock), kBlock}, stream, side);
  if (with_sums) launch(fold_lines<FindSums>, grid, stream, side);
}

}  // namespace tilewright::emulation::cuda
