// Causal softmax attention over a paged cache, for prefill and decode at once.
//
// A page holds kPageTokens positions. Each head's keys and values lie in it as the B operands of
// the two products, so they are read where they are, and nothing is packed but the queries.
// A GPU's pages have the layout of gpu_plan.h instead, and may start out as anything.
#pragma once

#include <span>

#include "matrix/kernel.h"
#include "tilewright/context.h"

namespace tilewright::attention {

inline constexpr int kPageTokens = 64;

// One layer's place in the pages, which it shares with other layers. A fresh page must be zeros.
struct CacheLayer {
  // `dtype` is f32 or bf16, and bf16 on a GPU.
  CacheLayer(DType dtype, Isa isa, int kv_heads, int dk, int dv, int sliding_window, int64_t start,
             Device on = {});

  int64_t bytes() const { return heads * (key_bytes_ + value_bytes_); }
  matrix::PanelB keys(std::byte* page, int head) const {
    return {page + offset_ + head * (key_bytes_ + value_bytes_), kernel.panel_bytes(key_dim)};
  }
  matrix::PanelB values(std::byte* page, int head) const {
    return {keys(page, head).data + key_bytes_, kernel.panel_bytes(kPageTokens)};
  }
  // The first position that the token at `position` sees.
  int64_t first_visible(int64_t position) const {
    return window > 0 ? greater<int64_t>(position - window + 1, 0) : 0;
  }

  matrix::Kernel kernel;
  int heads, key_dim, value_dim;
  int window;  // the keys that a token sees, its own included; 0 for all
  Device device;

 private:
  int64_t offset_, key_bytes_, value_bytes_;
};

// Consecutive tokens of one sequence.
struct Segment {
  int row, count;    // of q, k, v and out
  int64_t position;  // of the first
  // From the page of its first visible position to that of its last token. Earlier ones may be
  // gone.
  std::byte* const* pages;
  int64_t first_page;

  std::byte* page_of(int64_t at) const { return pages[at / kPageTokens - first_page]; }
};

// A row holds a token's heads side by side. Query head h reads cache head h / (heads / its heads).
struct Operands {
  matrix::BlockC q;
  matrix::BlockC k, v;  // written to the cache first, unless their data is null
  matrix::BlockC out;
  int heads;
  float scale;  // positive
};

// The context's level must be the cache's. On a GPU it queues its work: rows and pages lie there,
// and segments and their lists of pages on the host.
void attend(const CacheLayer& cache, std::span<const Segment> segments, const Operands& operands,
            const Context& context);

// The most that such a call borrows on a GPU, besides 8 bytes for each page.
int64_t gpu_scratch_bytes(const CacheLayer& cache, int heads, int rows);

}  // namespace tilewright::attention
