// What a request remembers of its tokens: pages of keys and values, and delta-rule states.
//
// Layers with the same window share their pages. Full layers keep them all. Sliding layers keep a
// ring of them: a page that falls out of the window goes back to the pool, to serve as the next.
// Copies of a Cache share their memory until one of them writes, so remembering a prefix is free.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "llm/memory.h"
#include "ops/attention/attention.h"

namespace tilewright::llm {

struct KeyValueSlot {
  int group;
  attention::CacheLayer layer;
};

struct CacheLayout {
  struct Group {
    int window;  // 0 for full layers
    int64_t page_bytes;
  };

  KeyValueSlot add_key_values(int heads, int key_dim, int value_dim, int window);
  // Returns their offset in the state.
  int64_t add_state(int64_t floats);
  // The most that a cache takes on its way to `tokens`, growing by up to `chunk_tokens` at a time.
  int64_t bytes_for(int64_t tokens, int chunk_tokens) const;

  DType dtype;
  Isa isa;
  Device device = {};  // of the cache, and of the blocks that use it
  std::vector<Group> groups = {};
  int64_t state_floats = 0;
};

using Page = std::shared_ptr<std::byte>;

// Keeps pages that come back for reuse, as far as its budget allows. It must outlive them.
class PagePool {
 public:
  explicit PagePool(int64_t budget, Memory& memory = Memory::of_host())
      : memory_(memory), budget_(budget) {}

  bool has_room(int64_t bytes) const { return used_ + bytes <= budget_; }
  // A copy of `source`, or zeros if that is null.
  Page take(int64_t bytes, const std::byte* source);
  // Frees the pages that have come back.
  void release() {
    free_.clear();
    held_ = used_;
  }

  int64_t budget() const { return budget_; }
  int64_t used() const { return used_; }
  int64_t peak_used() const { return peak_used_; }
  int64_t peak_held() const { return peak_held_; }

 private:
  Memory& memory_;
  int64_t budget_, used_ = 0, held_ = 0, peak_used_ = 0, peak_held_ = 0;
  std::multimap<int64_t, Page> free_;  // by size
};

class Cache {
 public:
  explicit Cache(const CacheLayout& layout) : layout_(&layout), tables_(layout.groups.size()) {}

  int64_t length() const { return length_; }

  // Before a step: makes room for `count` more tokens, in memory of its own.
  int64_t bytes_to_extend(int count) const;
  void extend(int count, PagePool& pool);
  // During it.
  attention::Segment segment(int group, int row, int count) const;
  float* state() const { return reinterpret_cast<float*>(state_.get()); }
  // After it.
  void advance(int count);

  // To at most its length. A state cannot go back at all, nor a ring much once it has wrapped.
  bool can_rewind(int64_t length) const;
  void rewind(int64_t length);

 private:
  struct Table {
    int64_t first = 0;  // the number of pages[0]
    std::vector<Page> pages;
    std::vector<std::byte*> addresses;  // of the pages, between extend() and advance()
  };

  const CacheLayout* layout_;
  std::vector<Table> tables_;
  Page state_;
  int64_t length_ = 0;
};

}  // namespace tilewright::llm
