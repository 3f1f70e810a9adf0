// The error model (error_model.h) applied on the device: the fewest moduli, or a method's bound.
#include "ops/emulated_gemm/cuda/access.cuh"

namespace tilewright::emulation::cuda {
namespace {

static_assert(kMaxAutomaticModuli <= kWarp);

// A warp's lines in the survey: few, since each takes a chain of divisions.
constexpr int kSurveyLines = 16;

// Finds an operand's worst, with a candidate in each lane.
__global__ void __launch_bounds__(kWarp)
    survey(const __grid_constant__ Side side, const Candidates candidates) {
  if (lane_index() >= candidates.count) return;
  const ErrorModel model = load(candidates.models + lane_index());
  const Line widest = widest_of(side);
  Worst worst;
  for (int i = 0; i < kSurveyLines; ++i) {
    const Line line = load(side.lines + int64_t{block_index()} * kSurveyLines + i);
    worst = {worse(worst.unevenness, unevenness(line, static_cast<double>(side.values.cols))),
             worse(worst.loss, model.relative_loss(line, widest))};
  }
  Worst* all = side.worst + lane_index();
  raise_to(&all->unevenness.spread, worst.unevenness.spread);
  raise_to(&all->unevenness.excess, worst.unevenness.excess);
  raise_to(&all->loss.delta, worst.loss.delta);
  raise_to(&all->loss.norm, worst.loss.norm);
  raise_to(&all->loss.reach, worst.loss.reach);
}

__global__ void __launch_bounds__(kWarp) decide(const __grid_constant__ Job job) {
  const int candidate = lesser(lane_index(), job.candidates.count - 1);
  const ErrorModel model = load(job.candidates.models + candidate);
  const Worst a = load(job.a.worst + candidate), b = load(job.b.worst + candidate);
  const double slack = slack_of(a.unevenness, b.unevenness);
  const double ratio = model.free_ratio(a.loss, b.loss, slack);
  const uint32_t sufficient = ballot(ratio <= model.tolerance());

  int chosen = ratio < kUnbounded ? 0 : -1;
  if (job.candidates.count > 1) {
    const auto suffice = [=](int moduli) { return (sufficient >> (moduli - 1) & 1) != 0; };
    chosen = fewest_free_moduli(slack, suffice) - 1;
  }
  if (lane_index() != greater(chosen, 0)) return;
  if (chosen < 0) return store(&job.decision->needs_g, 1);
  store(&job.decision->terms, model.scaler().method().terms);
  store(&job.decision->ratio, ratio);
}

// A thread's entries of a square, all in one column.
class SquareEntries {
 public:
  static constexpr int kCount = kBlock * kBlock / kThreads;

  TILEWRIGHT_DEVICE SquareEntries(const Job& job, const Panel& panel, const Square& square,
                                  const double* g)
      : job_(job),
        row_(square.row + thread_index() / kBlock * kCount),
        col_(square.col + column_at(thread_index() % kBlock)),
        g_(g + square.offset + (row_ - square.row) * panel.cols + thread_index() % kBlock),
        stride_(panel.cols),
        column_(load(job.b.lines + col_)),
        widest_a_(widest_of(job.a)),
        widest_b_(widest_of(job.b)) {}

  // Whether test(row, its loss, the column's, G) holds for each that is wanted.
  template <class Test>
  TILEWRIGHT_DEVICE bool all(const ErrorModel& model, Test test) const {
    const Loss of_b = model.loss(column_, widest_b_);
    for (int i = 0; i < kCount; ++i) {
      if (!is_wanted(job_.problem, row_ + i, col_)) continue;
      const Loss of_a = model.loss(load(job_.a.lines + row_ + i), widest_a_);
      if (!test(row_ + i, of_a, of_b, load(g_ + i * stride_))) return false;
    }
    return true;
  }

  TILEWRIGHT_DEVICE double canonical_g(int64_t row) const {
    const Power of_a(-load(&job_.a.lines[row].exponent)), of_b(-column_.exponent);
    double sum = 0;
#pragma unroll 4
    for (int64_t l = 0; l < job_.problem.k(); ++l) {
      sum += magnitude(value_at(job_.problem.a, row, l), of_a) *
             magnitude(value_at(job_.problem.b, col_, l), of_b);
    }
    return sum;
  }

 private:
  const Job& job_;
  int64_t row_, col_;
  const double* g_;
  int stride_;
  Line column_, widest_a_, widest_b_;
};

using PerWarp = int[kThreads / kWarp];

TILEWRIGHT_DEVICE int most_of_block(int value, PerWarp& shared) {
  const auto most = [](int x, int y) { return greater(x, y); };
  value = reduce_lanes(value, kWarp, most);
  store(&shared[warp_index()], value);
  sync_block();
  value = reduce_lanes(load(&shared[lane_index() % (kThreads / kWarp)]), kThreads / kWarp, most);
  sync_block();
  return value;
}

// More moduli never serve a square worse, so the order in which squares raise the count is
// immaterial.
__global__ void __launch_bounds__(kThreads)
    raise_moduli(const __grid_constant__ Job job, const Panel panel, const double* g) {
  const Square square(panel);
  if (load(&job.decision->needs_g) == 0 ||
      !job.problem.wants(square.row, square.col, kBlock, kBlock))
    return;
  const SquareEntries entries(job, panel, square, g);
  auto& shared = shared_as<PerWarp>();
  int moduli = most_of_block(thread_index() == 0 ? atomic_max(&job.decision->terms, 0) : 1, shared);
  // The canonical G is one thread's loop over k. So a first round lets all close calls pass, and
  // leaves only those at the count that it reaches.
#pragma unroll 1
  for (int round = 0; round < 2; ++round) {
    for (; moduli <= kMaxAutomaticModuli; ++moduli) {
      const ErrorModel model = load(job.candidates.models + moduli - 1);
      const auto is_served = [&](int64_t row, const Loss& a, const Loss& b, double sum) {
        return model.serves(a, b, sum,
                            [&] { return round == 0 ? kUnbounded : entries.canonical_g(row); });
      };
      if (entries.all(model, is_served)) break;
    }
    moduli = most_of_block(moduli, shared);
  }
  if (thread_index() != 0) return;
  if (moduli <= kMaxAutomaticModuli) {
    atomic_max(&job.decision->terms, moduli);
  } else {
    store(fp64_flag(job, square.row, square.col), 1);
    atomic_or(&job.decision->falls_back, 1);
  }
}

__global__ void __launch_bounds__(kThreads)
    raise_ratio(const __grid_constant__ Job job, const Panel panel, const double* g) {
  if (load(&job.decision->needs_g) == 0) return;
  const ErrorModel model = load(job.candidates.models);
  double most = 0;
  SquareEntries(job, panel, Square(panel), g)
      .all(model, [&](int64_t /*row*/, const Loss& a, const Loss& b, double sum) {
        most = greater(most, model.ratio(a, b, sum));
        return true;
      });
  most = reduce_lanes(most, kWarp, [](double x, double y) { return greater(x, y); });
  if (lane_index() == 0) raise_to(&job.decision->ratio, most);
}

__global__ void __launch_bounds__(kBlock)
    scale_lines(const __grid_constant__ Side side, const Candidates candidates,
                const Decision* decision) {
  const int64_t index = int64_t{block_index()} * kBlock + thread_index();
  const ErrorModel* model = candidates.models + candidates.index_of(load(&decision->terms));
  const Line line = load(side.lines + index);
  const Scale scale = load(model).scaler().of(line, widest_of(side));
  store(side.scalings + index,
        {static_cast<std::int16_t>(scale.shift), scale.truncates, line.finite});
}

}  // namespace

void apply_free_bound(const Job& job, Stream stream) {
  for (const Side& side : {job.a, job.b})
    launch(survey, {ceil_div(side.values.rows, kSurveyLines), kWarp}, stream, side, job.candidates);
  launch(decide, {1, kWarp}, stream, job);
}

void apply_g(const Job& job, const Panel& panel, const double* g, Stream stream) {
  launch(job.candidates.count > 1 ? raise_moduli : raise_ratio,
         Square::grid(panel, sizeof(PerWarp)), stream, job, panel, g);
}

void scale(const Job& job, Stream stream) {
  for (const Side& side : {job.a, job.b})
    launch(scale_lines, {ceil_div(side.values.rows, kBlock), kBlock}, stream, side, job.candidates,
           job.decision);
}

}  // namespace tilewright::emulation::cuda
