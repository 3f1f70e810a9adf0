// A step's passes. Rows are f32 at any column, so lanes take successive floats: a warp's access
// still fills its sectors, and a thread's loads are all issued before the first is used.
#include <numbers>

#include "llm/cuda/entries.h"
#include "ops/rmsnorm/cuda/team.cuh"

namespace tilewright::llm {
namespace {

using gpu::kWarp;

constexpr int kThreads = 128;  // of the kernels without barriers: small, to spread a decode step

TILEWRIGHT_DEVICE float* row_of(Rows rows, int64_t row) { return rows.data + row * rows.stride; }

TILEWRIGHT_DEVICE float inverse_rms(float squares, int cols, float eps) {
  return 1 / std::sqrt(squares / static_cast<float>(cols) + eps);
}

// ---- Join: a team reads its row once, and writes each result once.

constexpr int kMaxTeam = 1024, kHeld = kMaxJoinCols / kMaxTeam;
using Values = gpu::Vec<float, kHeld>;

struct Sums {
  float of_change[kWarp], of_y[kWarp];
};

// A thread's columns of a row. A warp's are adjacent, so one address and constants reach them all.
// Those past the end read as zeros.
struct Columns {
  int first, end;

  TILEWRIGHT_DEVICE Values read(const float* row, gpu::Site site = {}) const {
    Values values{};
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (i * kWarp < end - first) values[i] = gpu::load(row + first + i * kWarp, site);
    }
    return values;
  }

  TILEWRIGHT_DEVICE void write(float* row, const Values& values, gpu::Site site = {}) const {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (i * kWarp < end - first) gpu::store(row + first + i * kWarp, values[i], site);
    }
  }
};

__global__ void __launch_bounds__(kMaxTeam)
    join(const __grid_constant__ Join p, const __grid_constant__ norm::Team team, int rows) {
  Sums& sums = gpu::shared_as<Sums>();
  const int64_t row = team.index();
  if (row >= rows) return;
  const Columns columns{team.member() / kWarp * kWarp * kHeld + gpu::lane_index(), p.cols};
  const auto normalize = [&](Values& values, Factors norm, float (&of_warps)[kWarp]) {
    const Values factors = columns.read(norm.data);
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      squares = std::fma(values[i], values[i], squares);
      values[i] *= factors[i];  // now, so that their registers are free across the barrier
    }
    const float r = inverse_rms(team.sum(squares, of_warps), p.cols, norm.eps);
#pragma unroll
    for (int i = 0; i < kHeld; ++i) values[i] *= r;
  };

  Values y = columns.read(row_of(p.x, row));
  if (p.change.data != nullptr) {
    Values change = columns.read(row_of(p.change, row));
    if (p.after.data != nullptr) normalize(change, p.after, sums.of_change);
#pragma unroll
    for (int i = 0; i < kHeld; ++i) y[i] = (y[i] + change[i]) * p.scale;
    columns.write(row_of(p.y, row), y);
  }
  if (p.before.data == nullptr) return;
  normalize(y, p.before, sums.of_y);
  columns.write(row_of(p.normed, row), y);
}

// ---- Heads: a warp for each. It reads its head for the norm, and again, from L1, in pairs.

struct Runs {
  Heads of[kMaxRuns];
  int heads;  // in a row, over all runs
};

__global__ void __launch_bounds__(kThreads) heads(const __grid_constant__ Runs runs, int rows) {
  const int warp = gpu::block_index() * (kThreads / kWarp) + gpu::warp_index();
  const int row = warp / runs.heads, lane = gpu::lane_index();
  if (row >= rows) return;
  int head = warp % runs.heads, run = 0;
  for (; head >= runs.of[run].count; ++run) head -= runs.of[run].count;
  const Heads& p = runs.of[run];
  const float* x = row_of(p.x, row) + head * p.x_pitch;
  float* y = row_of(p.y, row) + head * p.y_pitch;

  float r = 1;
  if (p.norm.data != nullptr) {
    float squares = 0;
#pragma unroll 4
    for (int col = lane; col < p.dim; col += kWarp) {
      const float value = gpu::load(x + col);
      squares = std::fma(value, value, squares);
    }
    r = inverse_rms(gpu::sum_of_lanes(squares), p.dim, p.norm.eps);
  }
  const auto normed = [&](int col) {
    float value = gpu::load(x + col);
    if (p.norm.data != nullptr) value *= r * gpu::load(p.norm.data + col);
    if (p.gates.data == nullptr) return value;
    const float gate = gpu::load(row_of(p.gates, row) + head * p.dim + col);
    return value * gate * gpu::sigmoid(gate);
  };

  const auto& [angles, pairs, interleaved] = p.turn;
  for (int pair = lane; pair < pairs; pair += kWarp) {
    const int first = interleaved ? 2 * pair : pair, second = first + (interleaved ? 1 : pairs);
    const float a = normed(first), b = normed(second);
    const float* angle = row_of(angles, row) + pair;
    const float cos = gpu::load(angle), sin = gpu::load(angle + pairs);
    gpu::store(y + first, a * cos - b * sin);
    gpu::store(y + second, b * cos + a * sin);
  }
  for (int col = 2 * pairs + lane; col < p.dim; col += kWarp) gpu::store(y + col, normed(col));
}

// ---- Element by element

TILEWRIGHT_DEVICE float element(const Gating& p, int row, int col) {
  // GELU's 1 + tanh(u) is 2 sigmoid(2 u), with u = sqrt(2 / pi) (g + 0.044715 g^3).
  constexpr auto kSlope = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  const float g = gpu::load(row_of(p.gates, row) + col), x = gpu::load(row_of(p.x, row) + col);
  const float share =
      gpu::sigmoid(p.f == Gate::gelu_tanh ? kSlope * g * (1 + 0.044715F * g * g) : g);
  return (p.f == Gate::sigmoid ? share : g * share) * x;
}

// Of a Join without norms.
TILEWRIGHT_DEVICE float element(const Join& p, int row, int col) {
  return (gpu::load(row_of(p.x, row) + col) + gpu::load(row_of(p.change, row) + col)) * p.scale;
}

TILEWRIGHT_DEVICE float element(const Scaling& p, int row, int col) {
  const bool has_logits = p.logits.data != nullptr;
  return gpu::load(row_of(p.x, row) + col) *
         (has_logits ? gpu::sigmoid(gpu::load(row_of(p.logits, row))) : p.factor);
}

TILEWRIGHT_DEVICE float element(const Capping& p, int row, int col) {
  const float x = gpu::load(row_of(p.x, row) + col);
  return p.cap * std::tanh(x / p.cap) + x * 0;
}

constexpr int kElements = 4;  // to a thread: with two inputs, 64 kB in flight on a multiprocessor
constexpr int kSpan = kThreads * kElements;

template <class Pass>
__global__ void __launch_bounds__(kThreads) map(const __grid_constant__ Pass p, Rows y, int spans) {
  const int row = gpu::block_index() / spans;
  const int first = gpu::block_index() % spans * kSpan + gpu::thread_index();
  gpu::Vec<float, kElements> values{};
#pragma unroll
  for (int i = 0; i < kElements; ++i) {
    if (first + i * kThreads < p.cols) values[i] = element(p, row, first + i * kThreads);
  }
#pragma unroll
  for (int i = 0; i < kElements; ++i) {
    if (first + i * kThreads < p.cols) gpu::store(row_of(y, row) + first + i * kThreads, values[i]);
  }
}

template <class Pass>
void launch_map(int rows, const Pass& pass, Rows y, const gpu::Call& call) {
  const int spans = ceil_div(pass.cols, kSpan);
  gpu::launch(map<Pass>, {int64_t{rows} * spans, kThreads}, call.stream(), pass, y, spans);
}

}  // namespace

void tilewright_cuda_join(int rows, const Join& pass, gpu::Call& call) {
  if (pass.after.data == nullptr && pass.before.data == nullptr)
    return launch_map(rows, pass, pass.y, call);
  const norm::Team team(greater(pass.cols, kWarp * kHeld), kHeld, kMaxTeam);  // whole warps
  gpu::launch(join, team.grid(rows, sizeof(Sums)), call.stream(), pass, team, rows);
}

void tilewright_cuda_heads(int rows, std::span<const Heads> runs, gpu::Call& call) {
  call.check().that(runs.size() <= kMaxRuns, "a pass must have at most ", kMaxRuns,
                    " runs of heads, got ", runs.size());
  Runs all{};
  for (size_t run = 0; run < runs.size(); ++run) all.heads += (all.of[run] = runs[run]).count;
  const int64_t blocks = ceil_div(int64_t{rows} * all.heads, kThreads / kWarp);
  gpu::launch(heads, {blocks, kThreads}, call.stream(), all, rows);
}

void tilewright_cuda_gating(int rows, const Gating& pass, gpu::Call& call) {
  launch_map(rows, pass, pass.y, call);
}

void tilewright_cuda_scaling(int rows, const Scaling& pass, gpu::Call& call) {
  launch_map(rows, pass, pass.x, call);
}

void tilewright_cuda_capping(int rows, const Capping& pass, gpu::Call& call) {
  launch_map(rows, pass, pass.x, call);
}

}  // namespace tilewright::llm
