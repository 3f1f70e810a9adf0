// The loops of an emulated product (plan.h). All workers go through them together:
//
//   for each tile of C:
//     for each slice of k:
//       split patches of A and B into planes
//       for each sum, and each part of a plane of B that fits L2: multiply the strips of A by it
//     join the tile's blocks, and store them
#include "ops/emulated_gemm/cpu/driver.h"

#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/phases.h"
#include "ops/emulated_gemm/cpu/fp64.h"
#include "ops/emulated_gemm/cpu/scheme.h"
#include "ops/emulated_gemm/plan.h"
#include "simd/standard_arithmetic.h"

namespace tilewright::emulation {
namespace {

// A patch is 128 KiB of doubles, so it waits in L2. Its shape gives long runs in the caller's
// matrix and in the planes: rows of A run along k, and panels of B are 64 lines wide.
constexpr int kPatchValues = 16 << 10;
int patch_lines(Lines values, bool is_a) {
  if (is_a) return runs_along_k(values) ? 16 : kBlock;
  return runs_along_k(values) ? kBlock : 4 * kBlock;
}

// One worker finishes a page's width of C, so that what it fetches ahead is mostly its own.
constexpr int kFinishCols = 512;

// Splitting a value, or joining an entry, takes about as long per term as this many flops.
constexpr double kFlopsPerTerm = 16;

// Of a side of the whole product. It is short enough for the kernels, which count in int.
struct Piece {
  int64_t first;
  int size;
};

Piece piece(int64_t first, int64_t end, int most) {
  return {first, static_cast<int>(lesser(end - first, most))};
}

// Writes the wanted part of `count` entries in a row of C.
void store_row(const Fp64Stages& stages, const Problem& problem, int64_t row, int64_t col,
               int count, const double* entries) {
  const int64_t first = problem.triangle == Triangle::upper ? std::max(col, row) : col;
  const int64_t end =
      problem.triangle == Triangle::lower ? std::min(col + count, row + 1) : col + count;
  if (first >= end) return;
  stages.store_row(entries + (first - col), static_cast<int>(end - first), problem.alpha,
                   problem.beta, &problem.c(row, first), problem.c.col_stride);
}

struct SharedBuffers {
  SharedBuffers(Arena& arena, const Method& method, const Plan& plan, const matrix::Kernel& kernel)
      : block_bytes(method.sums() * plan.sum_bytes),
        strip_bytes(plan.tile_cols / kBlock * block_bytes),
        sums(arena.take<std::byte>(plan.tile_rows / kBlock * strip_bytes)),
        a(planes(arena, method.terms, plan.tile_rows, plan.depth * size_of(kernel.operand()))),
        b(planes(arena, method.terms, plan.tile_cols / kernel.panel_cols(),
                 kernel.panel_bytes(plan.depth))) {}

  static Planes planes(Arena& arena, int terms, int64_t count, int64_t bytes) {
    const int64_t stride = matrix::skewed(bytes), plane_bytes = matrix::skewed(count * stride);
    return {arena.take<std::byte>(terms * plane_bytes), stride, plane_bytes};
  }

  std::byte* sums_at(int row, int col) const {
    return sums + row / kBlock * strip_bytes + col / kBlock * block_bytes;
  }

  int64_t block_bytes, strip_bytes;
  std::byte* sums;  // [block row][block column][sum]
  Planes a, b;
};

struct OwnBuffers {
  explicit OwnBuffers(Arena& arena)
      : patch(arena.take<double>(2 * kPatchValues)),  // with room to skew its rows
        entries(arena.take<double>(kBlock * kBlock)),
        products(matrix::Kernel::take_c(arena, kBlock, Scheme::kProductCols)) {}

  double *patch, *entries;
  matrix::BlockC products;
};

struct Job {
  const Problem& problem;
  const Operands& operands;
  const Choice& choice;
  const Scheme& scheme;
  const Fp64Stages& fp64;
  const Plan& plan;
  const SharedBuffers& shared;
  Phases::Counter tasks = {};
  std::atomic<int64_t> fp64_entries = 0;
};

class Worker {
 public:
  Worker(Job& job, Team team, Arena arena)
      : job_(job), team_(team), phases_(job.tasks, team), own_(arena) {}

  void run() {
    const Problem& problem = job_.problem;
    const Plan& plan = job_.plan;
    for (int64_t row = 0; row < problem.m(); row += plan.tile_rows) {
      for (int64_t col = 0; col < problem.n(); col += plan.tile_cols) {
        rows_ = piece(row, problem.m(), plan.tile_rows);
        cols_ = piece(col, problem.n(), plan.tile_cols);
        if (!problem.wants(row, col, rows_.size, cols_.size)) continue;
        for (int64_t l = 0; l < problem.k() && job_.choice.method.terms > 0; l += plan.depth) {
          slice_ = piece(l, problem.k(), plan.depth);
          split();
          multiply();
        }
        const int across = ceil_div(cols_.size, kFinishCols);
        phases_.run(ceil_div(rows_.size, kBlock) * across, [&](int task) {
          const int first = task % across * kFinishCols;
          for (int j = first; j < std::min(first + kFinishCols, cols_.size); j += kBlock)
            finish(task / across * kBlock, j);
        });
      }
    }
  }

 private:
  Planes a_at(int line, int l) const {
    const auto [data, stride, plane_bytes] = job_.shared.a;
    return {job_.scheme.kernel().part(matrix::PanelA{data, stride}, line, l).data, stride,
            plane_bytes};
  }
  Planes b_at(int line, int l) const {
    const auto [data, stride, plane_bytes] = job_.shared.b;
    return {job_.scheme.kernel().part(matrix::PanelB{data, stride}, l, line).data, stride,
            plane_bytes};
  }

  void split() {
    struct Cut {
      Piece range;
      int lines;
      bool is_a;
    };
    const Cut a{rows_, patch_lines(job_.problem.a, true), true};
    const Cut b{cols_, patch_lines(job_.problem.b, false), false};
    const auto along_k = [&](Cut cut) { return ceil_div(slice_.size, kPatchValues / cut.lines); };
    const auto count = [&](Cut cut) { return ceil_div(cut.range.size, cut.lines) * along_k(cut); };
    phases_.run(count(a) + count(b), [&](int task) {
      const Cut cut = task < count(a) ? a : b;
      const int index = cut.is_a ? task : task - count(a), most = kPatchValues / cut.lines;
      const int line = index / along_k(cut) * cut.lines, l = index % along_k(cut) * most;
      const int length = std::min(most, slice_.size - l);
      const Patch patch{own_.patch, matrix::skewed(8 * (cut.is_a ? most : cut.lines)) / 8,
                        std::min(cut.lines, cut.range.size - line), round_up(length, kBlock),
                        cut.is_a};
      job_.scheme.split(cut.range.first + line, slice_.first + l, length, patch,
                        cut.is_a ? a_at(line, l) : b_at(line, l));
    });
  }

  // A part of B is loaded into L2 once for each task that uses it, so a task takes all the strips.
  // The parts that would leave workers idle in the last round are shared out by strips instead.
  void multiply() {
    const int resident = job_.plan.resident_cols, across = ceil_div(cols_.size, resident);
    const int parts = job_.choice.method.sums() * across, whole = round_down(parts - 1, team_.size);
    const int strips = ceil_div(rows_.size, kBlock);
    phases_.run(whole + (parts - whole) * team_.size, [&](int task) {
      const int part = task < whole ? task : whole + (task - whole) / team_.size;
      const Team sharing = task < whole ? Team{0, 1} : Team{task % team_.size, team_.size};
      const auto [first, end] = sharing.share(strips);
      const int col = part % across * resident;
      for (int strip = first; strip < end; ++strip)
        multiply_strip(part / across, strip * kBlock, col, std::min(col + resident, cols_.size));
    });
  }

  void multiply_strip(int index, int row, int col, int end) {
    while (col < end && !is_emulated(row, col)) col += kBlock;
    while (col < end && !is_emulated(row, end - 1)) end = round_down(end - 1, kBlock);
    if (col >= end) return;
    job_.scheme.multiply(
        index,
        {{std::min(kBlock, rows_.size - row), end - col, round_up(slice_.size, kBlock)},
         a_at(row, 0),
         b_at(col, 0),
         job_.shared.sums_at(row, col) + index * job_.plan.sum_bytes,
         job_.shared.block_bytes,
         slice_.first > 0},
        own_.products);
  }

  // Of the block that holds this entry of the tile.
  bool is_emulated(int row, int col) const {
    const int64_t i = (rows_.first + row) / kBlock, j = (cols_.first + col) / kBlock;
    const auto& fp64_blocks = job_.choice.fp64_blocks;
    return job_.problem.wants(i * kBlock, j * kBlock, kBlock, kBlock) &&
           (fp64_blocks.empty() || fp64_blocks[i * ceil_div(job_.problem.n(), kBlock) + j] == 0);
  }

  void finish(int row, int col) {
    const Problem& problem = job_.problem;
    const Piece rows = piece(rows_.first + row, problem.m(), kBlock);
    const Piece cols = piece(cols_.first + col, problem.n(), kBlock);
    if (!problem.wants(rows.first, cols.first, rows.size, cols.size)) return;
    const bool emulated = is_emulated(row, col);
    if (emulated) {
      job_.scheme.join(rows.first, cols.first, job_.shared.sums_at(row, col), job_.plan.sum_bytes,
                       own_.entries);
    }
    const int64_t count = multiply_in_fp64(job_.fp64, problem, job_.operands, rows.first,
                                           cols.first, !emulated, own_.entries);
    if (count > 0) job_.fp64_entries += count;
    for (int i = 0; i < rows.size; ++i)
      store_row(job_.fp64, problem, rows.first + i, cols.first, cols.size,
                own_.entries + i * kBlock);
  }

  Job& job_;
  Team team_;
  Phases phases_;
  OwnBuffers own_;
  Piece rows_{}, cols_{}, slice_{};
};

}  // namespace

int64_t multiply(const Problem& problem, const Operands& operands, const Choice& choice,
                 const Context& context) {
  const Isa isa = isa_for(context);
  const Method& method = choice.method;
  const Scheme scheme(method, operands, isa);
  const matrix::Kernel& kernel = scheme.kernel();
  const Plan plan = make_plan(method, problem.m(), problem.n(), problem.k(),
                              {size_of(kernel.operand()), this_cpu().l2_bytes});
  const auto m = static_cast<double>(problem.m()), n = static_cast<double>(problem.n());
  const auto k = static_cast<double>(problem.k());
  const int threads =
      threads_for(context, 2 * m * n * k + kFlopsPerTerm * method.terms * ((m + n) * k + m * n));

  const Scratch scratch(context, bytes_for<SharedBuffers>(method, plan, kernel),
                        bytes_for<OwnBuffers>(), threads);
  Arena arena = scratch.shared();
  const SharedBuffers shared(arena, method, plan, kernel);
  Job job{problem, operands, choice, scheme, table_for_width<Fp64Stages>(isa), plan, shared};
  parallel(threads, [&](Team team) {
    const simd::StandardArithmetic arithmetic;
    const matrix::Kernel::Engaged engaged(kernel);
    Worker(job, team, scratch.of_worker(team.worker)).run();
  });
  return job.fp64_entries;
}

void scale_c(const Problem& problem, const Context& context) {
  if (problem.beta == 1) return;
  const auto& stages = table_for_width<Fp64Stages>(isa_for(context));
  Problem of_zeros = problem;
  of_zeros.alpha = 0;
  const std::array<double, kBlock> zeros{};
  for (int64_t row = 0; row < problem.m(); ++row) {
    for (int64_t col = 0; col < problem.n(); col += kBlock)
      store_row(stages, of_zeros, row, col, piece(col, problem.n(), kBlock).size, zeros.data());
  }
}

}  // namespace tilewright::emulation
