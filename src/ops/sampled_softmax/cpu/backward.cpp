// The backward pass. dh was all but finished by the forward pass; the work is the table's gradient,
// a scatter of N (1 + M) rows.
//
// Each chunk of positions sorts its contributions by slab, a run of items whose sums fit in L2.
// A task then owns a slab and goes through the chunks in order. So the scatter stays in cache,
// needs no atomics, has the same order for any number of threads, and writes each row of dtable
// once.
#include <algorithm>
#include <bit>
#include <numeric>

#include "core/parallel.h"
#include "core/workspace.h"
#include "ops/sampled_softmax/cpu/backend.h"
#include "simd/denormals.h"

namespace tilewright::sampled_softmax {
namespace {

// log2 of the items in a slab: half of L2, but at least four slabs a thread, for balance.
int slab_bits(const Problem& problem, int width, int threads) {
  const int64_t fitting = this_cpu().l2_bytes / 2 / (int64_t{width} * 4);
  const int64_t items = std::min(fitting, problem.items() / (int64_t{4} * threads));
  return static_cast<int>(std::bit_width(std::clamp<uint64_t>(items, 1, 1 << 16))) - 1;
}

class TableGradient {
 public:
  // A worker's buffers.
  struct Own {
    Own(Arena& arena, const TableGradient& shared)
        : ids(arena.take<int32_t>(int64_t{kChunk} * shared.problem_.candidates())),
          sums(arena.take<float>(int64_t{shared.backend_.width} << shared.bits_)) {}
    int32_t* ids;
    float* sums;
  };

  TableGradient(Arena& arena, const Problem& problem, const Backend& backend, int threads)
      : problem_(problem),
        backend_(backend),
        bits_(slab_bits(problem, backend.width, threads)),
        slabs_(ceil_div(problem.items(), int64_t{1} << bits_)),
        units_(arena.take<float>(problem.positions() * backend.width)),
        lists_(arena.take<Contribution>(problem.positions() * problem.candidates())),
        ends_(arena.take<int32_t>(backend.chunks * (slabs_ + 1))) {}

  int64_t slabs() const { return slabs_; }

  // A counting sort, which keeps the order of positions within a slab.
  void sort(int64_t chunk, const Array& saved, const Own& own) const {
    const int64_t first = chunk * kChunk;
    const int count = static_cast<int>(std::min<int64_t>(kChunk, problem_.positions() - first));
    const int candidates = problem_.candidates(), bits = bits_;
    int32_t* cursors = ends(chunk);
    std::fill_n(cursors - 1, slabs_ + 1, 0);
    for (int n = 0; n < count; ++n) {
      backend_.stages.unit_row(backend_.h, first + n, units_ + (first + n) * backend_.width);
      problem_.read_candidates(first + n, own.ids + n * candidates);
    }
    for (int i = 0; i < count * candidates; ++i) ++cursors[own.ids[i] >> bits];
    std::exclusive_scan(cursors, cursors + slabs_, cursors, 0);

    Contribution* sorted = list(chunk);
    for (int n = 0; n < count; ++n) {
      const auto* weights = reinterpret_cast<const float*>(saved.at(first + n));
      for (int j = 0; j < candidates; ++j) {
        const int32_t id = own.ids[n * candidates + j];
        sorted[cursors[id >> bits]++] = {static_cast<uint16_t>(n),
                                         static_cast<uint16_t>(id & ((1 << bits) - 1)), weights[j]};
      }
    }
  }

  void write(int64_t slab, float scale, const MutableArray& dtable, const Own& own) const {
    const int width = backend_.width;
    const int64_t first = slab << bits_;
    const int64_t count = std::min(int64_t{1} << bits_, problem_.items() - first);
    std::fill_n(own.sums, count * width, 0.0F);
    for (int64_t chunk = 0; chunk < backend_.chunks; ++chunk) {
      const int begin = ends(chunk)[slab - 1];
      backend_.stages.scatter(list(chunk) + begin, ends(chunk)[slab] - begin,
                              units_ + chunk * kChunk * width, own.sums, width);
    }
    for (int64_t i = 0; i < count; ++i) {
      backend_.stages.finish_row(backend_.table, first + i, own.sums + i * width, scale,
                                 dtable.at(first + i));
    }
  }

 private:
  Contribution* list(int64_t chunk) const {
    return lists_ + chunk * kChunk * problem_.candidates();
  }
  // Where each slab's part of a chunk's list ends. Entry -1 is 0.
  int32_t* ends(int64_t chunk) const { return ends_ + chunk * (slabs_ + 1) + 1; }

  const Problem& problem_;
  const Backend& backend_;
  int bits_;
  int64_t slabs_;
  float* units_;  // h / |h|
  Contribution* lists_;
  int32_t* ends_;
};

}  // namespace

void run_backward(const Problem& problem, const Array& saved, double dloss,
                  const std::optional<MutableArray>& dh, const std::optional<MutableArray>& dtable,
                  const Context& context) {
  const Backend backend(problem, context);
  const int threads = threads_for(context, problem.flops());
  const auto positions = static_cast<double>(std::max<int64_t>(problem.positions(), 1));
  const auto scale = static_cast<float>(dloss / (positions * problem.options.temperature));

  Arena counter;
  const TableGradient layout(counter, problem, backend, threads);
  const Scratch scratch(context, counter.used(), bytes_for<TableGradient::Own>(layout), threads);
  Arena shared = scratch.shared();
  const TableGradient table(shared, problem, backend, threads);

  TaskQueue chunks(backend.chunks), slabs(dtable ? table.slabs() : 0);
  parallel(threads, [&](Team team) {
    [[maybe_unused]] const simd::FlushToZero flush;
    Arena arena = scratch.of_worker(team.worker);
    const TableGradient::Own own(arena, table);
    chunks.drain([&](int64_t chunk) {
      if (dtable) table.sort(chunk, saved, own);
      const int64_t end = std::min(problem.positions(), (chunk + 1) * kChunk);
      for (int64_t n = chunk * kChunk; dh && n < end; ++n) {
        const auto* pull = reinterpret_cast<const float*>(saved.at(n, problem.candidates()));
        backend.stages.finish_row(backend.h, n, pull, scale, dh->at(n));
      }
    });
    team.barrier();
    slabs.drain([&](int64_t slab) { table.write(slab, scale, *dtable, own); });
  });
}

}  // namespace tilewright::sampled_softmax
