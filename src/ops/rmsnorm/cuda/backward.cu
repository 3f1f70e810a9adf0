// The backward pass. With u = R r, s = silu(gate), and g = dy (weight_offset + weight) s:
//
//   dx = r (g - u mean(g u)) + dresidual_out      dgate = dy u (weight_offset + weight) silu'(gate)
//   dweight = the sum over rows of dy u s
//
// A team takes successive rows, a part, and keeps its share of dweight in registers. Further
// launches add the parts up in a fixed order, so there are no atomics and the bits never vary.
#include "ops/rmsnorm/cuda/entries.h"
#include "ops/rmsnorm/cuda/team.cuh"

namespace tilewright::norm {
namespace {

using gpu::kWarp;

// Columns per thread, which keeps five values for each. That spills in the 64 registers that a
// thread of a larger team would have.
constexpr int kTermsHeld = 8, kMaxBackwardTeam = 512;
// A part's sums are written and read again, which is a sixth of the traffic of 8 rows of 16 bits.
constexpr int64_t kMinPartRows = 8;
// More parts than fill the largest GPU would only add to that traffic.
constexpr int64_t kMaxThreads = 1 << 18;
// A block of `add_up` sums this many parts, 32 to a thread: two launches then serve any call.
constexpr int kSumWarps = 8, kFanIn = 32 * kSumWarps;

using Term = gpu::Vec<float, kTermsHeld>;

struct Backward {
  Inputs in;
  Rows dy, dresidual_out, dx, dgate;
  Rows sums;  // f32 [parts, H]; absent if dweight is
  Team team;
  int64_t part_rows;
};

struct TeamSums {
  float squares[kWarp], products[kWarp];
};

// What a thread keeps of a span between the two sweeps.
struct Terms {
  Term sum, dy, factor, gate;
};

template <class T, int N>
TILEWRIGHT_DEVICE Terms read_terms(const Backward& p, const Share<N, kTermsHeld>& share,
                                   int64_t row) {
  const auto dy = share.template fetch<T>(p.dy, row);
  Terms terms;
  terms.sum = share.template read_sum<T>(p.in, row);
  terms.dy = share.widen(dy);
  terms.gate = share.read_any(p.in.gate, row);
  terms.factor = share.read_any(p.in.weight, 0);
#pragma unroll
  for (int i = 0; i < kTermsHeld; ++i) terms.factor[i] += p.in.weight_offset;
  return terms;
}

// dy s.
TILEWRIGHT_DEVICE float gated(const Backward& p, const Terms& terms, int i) {
  return p.in.gate ? terms.dy[i] * terms.gate[i] * gpu::sigmoid(terms.gate[i]) : terms.dy[i];
}

template <class T, int N>
TILEWRIGHT_DEVICE void write_gradients(const Backward& p, const Share<N, kTermsHeld>& share,
                                       int64_t row, const Terms& terms, float r, float along,
                                       Term& dweight) {
  if (p.dgate) {
    Term dgate;
#pragma unroll
    for (int i = 0; i < kTermsHeld; ++i) {
      const float z = terms.gate[i], slope = gpu::sigmoid(z) * (1 + z * gpu::sigmoid(-z));
      dgate[i] = terms.dy[i] * (terms.sum[i] * r) * terms.factor[i] * slope;
    }
    share.write_any(p.dgate, row, dgate);
  }
  Term dx;
#pragma unroll
  for (int i = 0; i < kTermsHeld; ++i) {
    const float unit = terms.sum[i] * r, by_product = gated(p, terms, i);
    dx[i] = r * (by_product * terms.factor[i] - unit * along);
    dweight[i] += by_product * unit;
  }
  const Term by_residual = share.widen(share.template fetch<T>(p.dresidual_out, row));
#pragma unroll
  for (int i = 0; i < kTermsHeld; ++i) dx[i] += by_residual[i];
  share.template write<T>(p.dx, row, dx);
}

template <class T, int N>
__global__ void __launch_bounds__(kMaxBackwardTeam)
    differentiate(const __grid_constant__ Backward p) {
  const Team& team = p.team;
  TeamSums& shared = gpu::shared_as<TeamSums>();
  const int64_t part = team.index();
  Term dweight{};
  for (int64_t step = 0; step < p.part_rows; ++step) {
    // A team past the last row has no columns, but stays for its warp's sums.
    const int64_t wanted = part * p.part_rows + step, row = lesser(wanted, p.in.rows - 1);
    const int width = row == wanted ? p.in.width : 0;
    const auto share_at = [&](int first) {
      return Share<N, kTermsHeld>{first, width - first, team.member(), team.size};
    };

    Terms terms;
    float squares = 0, products = 0;
    int first = 0;
    for (;; first += team.span) {
      terms = read_terms<T>(p, share_at(first), row);
#pragma unroll
      for (int i = 0; i < kTermsHeld; ++i) {
        squares += terms.sum[i] * terms.sum[i];
        products += gated(p, terms, i) * terms.factor[i] * terms.sum[i];
      }
      if (first == team.last_span) break;
    }
    const float r = p.in.inverse_rms(team.sum(squares, shared.squares));
    const float along = team.sum(products, shared.products) * r / static_cast<float>(p.in.width);

    // The sums of a row with several spans live in memory; others go there after their last row.
    const bool spanned = team.last_span > 0;
    const bool ends = step == p.part_rows - 1 || row == p.in.rows - 1;
    while (true) {
      const auto share = share_at(first);
      if (spanned) {
        dweight = step > 0 ? share.widen(share.template fetch<float>(p.sums, part)) : Term{};
      }
      write_gradients<T>(p, share, row, terms, r, along, dweight);
      if (spanned || ends) share.template write<float>(p.sums, part, dweight);
      if (first == 0) break;
      first -= team.span;
      terms = read_terms<T>(p, share_at(first), row);
    }
  }
}

// Row i of `to` is the sum of rows kFanIn i and on of `from`. A block takes 32 columns.
__global__ void add_up(const float* from, int64_t count, int64_t pitch, int width, void* to,
                       DType dtype) {
  auto& of_warps = gpu::shared_as<float[kSumWarps][kWarp]>();
  const int lane = gpu::lane_index(), warp = gpu::warp_index(), strips = ceil_div(width, kWarp);
  const int64_t group = gpu::block_index() / strips, end = lesser(count, (group + 1) * kFanIn);
  const int column = gpu::block_index() % strips * kWarp + lane;
  float sum = 0;
  if (column < width) {
    for (int64_t row = group * kFanIn + warp; row < end; row += kSumWarps) {
      sum += gpu::load(from + row * pitch + column);
    }
  }
  gpu::store(&of_warps[warp][lane], sum);
  gpu::sync_block();
  if (warp > 0 || column >= width) return;
  for (int other = 1; other < kSumWarps; ++other) sum += gpu::load(&of_warps[other][lane]);
  gpu::store_real(to, dtype, group * pitch + column, sum);
}

}  // namespace

void tilewright_cuda_rmsnorm_backward(const Problem& problem, const Gradients& d, gpu::Call& call) {
  const Inputs in(problem);
  const Team team(in.width, kTermsHeld, kMaxBackwardTeam);
  const int64_t part_rows =
      d.dweight ? greater(kMinPartRows, ceil_div(in.rows, kMaxThreads / team.size)) : 1;
  const int64_t parts = ceil_div(in.rows, part_rows), pitch = round_up(in.width, kWarp);
  static_assert(kMaxThreads / 8 <= kFanIn * kFanIn, "the smallest team has 8 threads");
  const int64_t groups = parts > kFanIn ? ceil_div(parts, kFanIn) : 0;
  float* sums = call.scratch<float>(d.dweight ? (parts + groups) * pitch : 0);

  const MutableArray by_part{
      reinterpret_cast<std::byte*>(sums), DType::f32, {parts, in.width}, {pitch, 1}};
  const Backward p{in,   d.dy,     d.dresidual_out, d.dx, d.dgate, d.dweight ? by_part : Rows(),
                   team, part_rows};
  const auto run = [&]<class T, int N>() {
    gpu::launch(differentiate<T, N>, team.grid(parts, sizeof(TeamSums)), call.stream(), p);
  };
  with_access(problem, run, d.dy, d.dresidual_out, d.dx, d.dgate);
  if (!d.dweight) return;

  const auto add = [&](const float* from, int64_t count, int64_t results, void* to, DType dtype) {
    constexpr int kThreads = kSumWarps * kWarp;
    const gpu::Grid grid{results * pitch / kWarp, kThreads, kThreads * sizeof(float)};
    gpu::launch(add_up, grid, call.stream(), from, count, pitch, in.width, to, dtype);
  };
  if (groups == 0) return add(sums, parts, 1, d.dweight->data, d.dweight->dtype);
  add(sums, parts, groups, sums + parts * pitch, DType::f32);
  add(sums + parts * pitch, groups, 1, d.dweight->data, d.dweight->dtype);
}

}  // namespace tilewright::norm
