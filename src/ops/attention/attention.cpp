// A task takes a block of queries of one cache head through its keys with a running softmax. A lone
// token has too few rows to share out, so its keys are cut into parts, which are merged at the end.
#include "ops/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"
#include "ops/attention/cpu/stages.h"
#include "ops/attention/cuda/entry.h"
#include "simd/denormals.h"

namespace tilewright::attention {
namespace {

using matrix::BlockC;
using matrix::Kernel;

// Eight register tiles, whose scores for a span of keys take half of L1.
constexpr int kBlockRows = 48;
constexpr int kSpan = 2 * kPageTokens;

// A part is long enough to hide its merging, and their number bounds the scratch memory. Neither
// depends on the threads, so no result does.
constexpr int64_t kMinPartKeys = 256, kMaxParts = 32;

// With fewer rows, the time goes to reading the cache.
constexpr int kRowsPerRead = 8;

struct Task {
  const Segment* segment;
  int head;
  int first, tokens;           // within the segment
  int64_t key_begin, key_end;  // the first is that of a page
  int parts;                   // of its token. They follow each other in the list
  int partial;                 // its place among the partial results, if parts > 1
};

struct Call {
  Call(const CacheLayer& of_cache, std::span<const Segment> segments, const Operands& given,
       Isa isa)
      : cache(of_cache),
        operands(given),
        stages(table_for_bf16<Stages>(isa)),
        group(given.heads / cache.heads),
        block_tokens(std::max(kBlockRows / group, 1)) {
    for (const Segment& segment : segments) {
      for (int head = 0; head < cache.heads; ++head) {
        // The last block sees the most keys, so it goes first.
        for (int first = round_down(segment.count - 1, block_tokens); first >= 0;
             first -= block_tokens)
          add_block(segment, head, first);
      }
    }
  }

  void add_block(const Segment& segment, int head, int first) {
    const int tokens = std::min(block_tokens, segment.count - first);
    const int64_t begin = round_down(cache.first_visible(segment.position + first), kPageTokens);
    const int64_t end = segment.position + first + tokens, keys = end - begin;
    const int64_t part = segment.count > 1
                             ? keys
                             : round_up(std::max(kMinPartKeys, ceil_div(keys, kMaxParts)), kSpan);
    const auto parts = static_cast<int>(ceil_div(keys, part));
    if (parts > 1) merges.push_back(tasks.size());
    for (int64_t at = begin; at < end; at += part) {
      tasks.push_back(
          {&segment, head, first, tokens, at, std::min(at + part, end), parts, partials});
      partials += parts > 1 ? 1 : 0;
    }
    flops +=
        2.0 * std::max(tokens * group, kRowsPerRead) * keys * (cache.key_dim + cache.value_dim);
  }

  // Row `row` of a task is token row / group, and query head row % group of its cache head.
  float* at(BlockC operand, int dim, const Task& task, int row) const {
    return operand.row(task.segment->row + task.first + row / group) +
           (task.head * group + row % group) * dim;
  }
  // A partial row is its mean value, its largest score, and the sum of its weights.
  int64_t partial_stride() const { return round_up(cache.value_dim + 2, kCacheLine / 4); }

  const CacheLayer& cache;
  const Operands& operands;
  const Stages& stages;
  int group, block_tokens;
  std::vector<Task> tasks;
  std::vector<size_t> merges;  // the first tasks of the tokens that have parts
  int partials = 0;
  double flops = 0;
};

class Worker {
 public:
  Worker(Arena& arena, const Call& call, float* partials)
      : call_(call),
        cache_(call.cache),
        kernel_(cache_.kernel),
        gain_(call.operands.scale * std::numbers::log2e_v<float>),
        partials_{partials, call.partial_stride()},
        q_(kernel_.take_a(arena, max_rows(), round_up(cache_.key_dim, matrix::kPadding))),
        weights_(kernel_.take_a(arena, max_rows(), kSpan)),
        scores_(Kernel::take_c(arena, max_rows(), kSpan)),
        sums_(Kernel::take_c(arena, max_rows(), cache_.value_dim)),
        rows_(arena.take<Row>(max_rows())) {}

  void append(const Segment& segment, int head) const {
    const Operands& given = call_.operands;
    for (int i = 0; i < segment.count; ++i) {
      std::byte* page = segment.page_of(segment.position + i);
      const auto slot = static_cast<int>((segment.position + i) % kPageTokens);
      call_.stages.put_key(given.k.row(segment.row + i) + head * cache_.key_dim, cache_.key_dim,
                           kernel_.b_type(), cache_.keys(page, head), slot);
      call_.stages.put_value(given.v.row(segment.row + i) + head * cache_.value_dim,
                             cache_.value_dim, kernel_.b_type(), cache_.values(page, head), slot);
    }
  }

  void run(const Task& task) {
    const int rows = task.tokens * call_.group, dv = cache_.value_dim;
    for (int row = 0; row < rows; ++row) {
      call_.stages.put_query(call_.at(call_.operands.q, cache_.key_dim, task, row), cache_.key_dim,
                             kernel_.operand(), kernel_.part(q_, row, 0).data);
      rows_[row] = {};
    }
    Kernel::clear(sums_, rows, dv);
    for (int64_t first = task.key_begin; first < task.key_end; first += kSpan)
      add_span(task, first, static_cast<int>(std::min<int64_t>(kSpan, task.key_end - first)));
    for (int row = 0; row < rows; ++row) {
      if (task.parts == 1) {
        call_.stages.finish(rows_[row], sums_.row(row), dv,
                            call_.at(call_.operands.out, dv, task, row));
        continue;
      }
      float* partial = partials_.row(task.partial * call_.group + row);
      partial[dv + 1] = call_.stages.finish(rows_[row], sums_.row(row), dv, partial);
      partial[dv] = rows_[row].largest;
    }
  }

  void merge(const Task& task) const {
    const int dv = cache_.value_dim;
    for (int row = 0; row < call_.group; ++row) {
      const auto partial = [&](int part) {
        return partials_.row((task.partial + part) * call_.group + row);
      };
      float largest = partial(0)[dv], total = 0, weights[kMaxParts];
      for (int part = 1; part < task.parts; ++part) largest = std::max(largest, partial(part)[dv]);
      for (int part = 0; part < task.parts; ++part) {
        weights[part] = partial(part)[dv + 1] * std::exp2((partial(part)[dv] - largest) * gain_);
        total += weights[part];
      }
      float* out = call_.at(call_.operands.out, dv, task, row);
      std::fill_n(out, dv, 0.0F);
      for (int part = 0; part < task.parts; ++part) {
        const float share = weights[part] / total, *mean = partial(part);
        for (int i = 0; i < dv; ++i) out[i] += share * mean[i];
      }
    }
  }

 private:
  int max_rows() const { return call_.block_tokens * call_.group; }

  void add_span(const Task& task, int64_t first, int keys) {
    const Segment& segment = *task.segment;
    const int rows = task.tokens * call_.group;
    for (int col = 0; col < keys; col += kPageTokens) {
      kernel_.multiply({rows, std::min(kPageTokens, keys - col), cache_.key_dim}, q_,
                       cache_.keys(segment.page_of(first + col), task.head), scores_.at(0, col));
    }
    const auto column = [&](int64_t at) {
      return static_cast<int>(std::clamp<int64_t>(at - first, 0, keys));
    };
    for (int token = 0; token < task.tokens; ++token) {
      const int64_t position = segment.position + task.first + token;
      for (Row& row : std::span(rows_ + token * call_.group, call_.group)) {
        row.begin = column(cache_.first_visible(position));
        row.end = column(position + 1);
      }
    }
    call_.stages.soften({rows_, rows, round_up(keys, matrix::kPadding), gain_, scores_,
                         kernel_.operand(), weights_, sums_, cache_.value_dim});
    for (int col = 0; col < keys; col += kPageTokens) {
      kernel_.multiply_add({rows, cache_.value_dim, std::min(kPageTokens, keys - col)},
                           kernel_.part(weights_, 0, col),
                           cache_.values(segment.page_of(first + col), task.head), sums_);
    }
  }

  const Call& call_;
  const CacheLayer& cache_;
  const Kernel& kernel_;
  float gain_;
  BlockC partials_;
  matrix::PanelA q_, weights_;
  BlockC scores_, sums_;
  Row* rows_;
};

}  // namespace

CacheLayer::CacheLayer(DType dtype, Isa isa, int kv_heads, int dk, int dv, int sliding_window,
                       int64_t start, Device on)
    : kernel(Kernel::for_weights(dtype, isa)),
      heads(kv_heads),
      key_dim(dk),
      value_dim(dv),
      window(sliding_window),
      device(on),
      offset_(start),
      key_bytes_(kPageTokens / kernel.panel_cols() * kernel.panel_bytes(dk)),
      value_bytes_(ceil_div(dv, kernel.panel_cols()) * kernel.panel_bytes(kPageTokens)) {
  if (check.beside("the cache", {.device = device}).on_cpu()) return;
  if (dtype != DType::bf16)
    check.fail(Error::Kind::unsupported, "on a GPU, the cache must be bf16, got ", name(dtype));
  head_shape_for(dk, dv);
  key_bytes_ = int64_t{kPageTokens} * gpu_pitch(dk) * size_of(dtype);
  value_bytes_ = int64_t{kPageTokens} * gpu_pitch(dv) * size_of(dtype);
}

void attend(const CacheLayer& cache, std::span<const Segment> segments, const Operands& operands,
            const Context& context) {
  if (cache.device.kind == Device::Kind::cuda) {
    gpu::Call on_gpu(check.beside("the cache", {.device = cache.device}), context);
    return TILEWRIGHT_FROM_CUDA(tilewright_cuda_attention)(cache, {cache, segments, operands},
                                                           operands, on_gpu);
  }
  const Call call(cache, segments, operands, isa_for(context));
  const int threads = threads_for(context, call.flops);
  const int64_t partial_floats = call.partials * call.group * call.partial_stride();
  const Scratch scratch(context, partial_floats * sizeof(float), bytes_for<Worker>(call, nullptr),
                        threads);
  auto* partials = scratch.shared().take<float>(partial_floats);
  const bool appends = operands.k.data != nullptr;
  TaskQueue heads(std::ssize(segments) * cache.heads), tasks(std::ssize(call.tasks));
  TaskQueue merges(std::ssize(call.merges));
  parallel(threads, [&](Team team) {
    [[maybe_unused]] const simd::FlushToZero flush;
    const Kernel::Engaged engaged(cache.kernel);
    Arena arena = scratch.of_worker(team.worker);
    Worker worker(arena, call, partials);
    if (appends) {
      heads.deal(team, [&](int64_t i) {
        worker.append(segments[i / cache.heads], static_cast<int>(i % cache.heads));
      });
      team.barrier();
    }
    tasks.drain([&](int64_t i) { worker.run(call.tasks[i]); });
    if (call.merges.empty()) return;
    team.barrier();
    merges.deal(team, [&](int64_t i) { worker.merge(call.tasks[call.merges[i]]); });
  });
}

}  // namespace tilewright::attention
