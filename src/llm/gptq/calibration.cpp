#include "llm/gptq/calibration.h"

#include <algorithm>
#include <limits>
#include <list>

#include "gpu/blas.h"

namespace tilewright::gptq {
namespace {

using llm::Rows;

void copy(Rows from, int64_t rows, int cols, Rows to) {
  for (int64_t i = 0; i < rows; ++i) std::copy_n(from.row(i), cols, to.row(i));
}

class Watcher final : public llm::Observer {
 public:
  Watcher(const Watch& watch, int64_t first) : watch_(watch), first_(first) {}

  void input(const llm::Step& step, const llm::Block& block, llm::Port port, Rows x,
             int cols) override {
    const auto found = watch_.hessians.find({&block, port});
    if (found == watch_.hessians.end()) return;
    llm::require_size("a Hessian's size", found->second->size(), cols);
    llm::require_device("a Hessian", found->second->device(), step.device);
    found->second->add(x, step.rows, step.context);
  }

  void routed(const llm::Step& step, const llm::Block& block, Rows x,
              std::span<const int32_t> ids) override {
    const auto found = watch_.routed.find(&block);
    if (found == watch_.routed.end()) return;
    const Routed& to = found->second;
    llm::require_size("the columns of ids", to.top_k, std::ssize(ids) / step.rows);
    copy(x, step.rows, block.width(), to.inputs.at(first_, 0));
    std::ranges::copy(ids, to.ids + first_ * to.top_k);
  }

 private:
  const Watch& watch_;
  int64_t first_;  // of the step's tokens
};

void run_chunk(const Pass& pass, llm::Step& step, int64_t first, llm::RowArena arena) {
  const int width = pass.inputs.width();
  const Rows x = step.take(arena, width);
  if (pass.stages.empty() || pass.inputs.layer_inputs) pass.inputs.forward(step, arena, x);
  for (const Stage& stage : pass.stages) {
    step.write(x, width, [&](Rows to) { copy(stage.x.at(first, 0), step.rows, width, to); });
    stage.block->forward(step, arena, x, x);
  }
  if (first >= pass.y_rows) return;
  const auto kept = static_cast<int>(std::min<int64_t>(step.rows, pass.y_rows - first));
  copy(step.read(x, kept, width), kept, width, pass.y.at(first, 0));
}

int64_t activation_bytes(const llm::Inputs& inputs, int64_t scratch_cols) {
  const int64_t cols = scratch_cols + llm::Step::room_for(inputs.width()) + inputs.scratch_cols();
  return int64_t{sizeof(float)} * kChunkTokens * cols;
}

// A chunk holds the caches of the sequences within it, and of one more at each end.
int64_t cache_bytes(const llm::CacheLayout& layout, std::span<const int64_t> lengths) {
  int64_t most = 0, held = 0, tokens = 0;  // of the sequences from `first` up to `last`
  for (size_t first = 0, last = 0; last < lengths.size(); ++last) {
    for (; first < last && tokens - lengths[first] >= kChunkTokens; ++first) {
      held -= layout.bytes_for(lengths[first], kChunkTokens);
      tokens -= lengths[first];
    }
    held += layout.bytes_for(lengths[last], kChunkTokens);
    tokens += lengths[last];
    most = std::max(most, held);
  }
  return most;
}

}  // namespace

int64_t device_pass_bytes(const llm::CacheLayout& layout, const llm::Inputs& inputs,
                          std::span<const llm::BlockPtr> blocks, std::span<const int64_t> lengths) {
  int64_t cols = 0;
  for (const llm::BlockPtr& block : blocks) cols = std::max(cols, block->scratch_cols());
  return activation_bytes(inputs, cols) + cache_bytes(layout, lengths) +
         int64_t{gpu::Blas::kWorkspaceBytes};
}

void run(const Pass& pass, const Watch& watch, const Context& context) {
  int64_t cols = 0;
  for (const Stage& stage : pass.stages) {
    llm::require_size("a block's width", stage.block->width(), pass.inputs.width());
    cols = std::max(cols, stage.block->scratch_cols());
  }
  const auto backend = llm::make_backend(pass.layout, context);
  const auto activations = backend->allocate(activation_bytes(pass.inputs, cols));
  const llm::RowArena arena(activations.get());
  llm::PagePool pool(std::numeric_limits<int64_t>::max() / 2, *backend);
  std::list<llm::Cache> caches;  // the last may go on into the next chunk
  auto length = pass.lengths.begin();
  for (int64_t first = 0; length != pass.lengths.end();) {
    std::vector<llm::Segment> segments;
    int rows = 0;
    bool goes_on = !caches.empty();
    while (rows < kChunkTokens && length != pass.lengths.end()) {
      llm::Cache& cache = goes_on ? caches.back() : caches.emplace_back(pass.layout);
      const auto count =
          static_cast<int>(std::min<int64_t>(*length - cache.length(), kChunkTokens - rows));
      cache.extend(count, pool);
      segments.push_back({rows, count, &cache});
      rows += count;
      goes_on = cache.length() + count < *length;
      if (!goes_on) ++length;
    }
    llm::Step step(pass.layout, *backend, pass.tokens.subspan(first, rows), segments);
    Watcher watcher(watch, first);
    step.observer = &watcher;
    backend->lead([&] { run_chunk(pass, step, first, arena); });
    first += rows;
    caches.back().advance(segments.back().count);
    caches.erase(caches.begin(), goes_on ? std::prev(caches.end()) : caches.end());
  }
}

}  // namespace tilewright::gptq
