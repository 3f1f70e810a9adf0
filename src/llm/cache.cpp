#include "llm/cache.h"

#include <algorithm>
#include <utility>

namespace tilewright::llm {
namespace {

using attention::kPageTokens;

// A ring can always go back this far: a prompt that comes again must run its last token again, and
// text that is appended to one may change its last few.
constexpr int kRewindTokens = 16;

// The first page that the token at `position` reads.
int64_t first_page(const CacheLayout::Group& group, int64_t position) {
  return group.window > 0 ? std::max<int64_t>(position - group.window + 1, 0) / kPageTokens : 0;
}

bool is_own(const Page& page) { return page.use_count() == 1; }

}  // namespace

KeyValueSlot CacheLayout::add_key_values(int heads, int key_dim, int value_dim, int window) {
  auto group = std::ranges::find(groups, window, &Group::window);
  if (group == groups.end()) group = groups.insert(group, {window, 0});
  const attention::CacheLayer layer(dtype, isa, heads, key_dim, value_dim, window,
                                    group->page_bytes, device);
  group->page_bytes += layer.bytes();
  return {static_cast<int>(group - groups.begin()), layer};
}

int64_t CacheLayout::add_state(int64_t floats) {
  return std::exchange(state_floats, state_floats + round_up(floats, kCacheLine / 4));
}

int64_t CacheLayout::bytes_for(int64_t tokens, int chunk_tokens) const {
  int64_t bytes = 4 * state_floats;
  for (const auto& [window, page_bytes] : groups) {
    const int64_t ring = ceil_div(int64_t{window} + kRewindTokens + chunk_tokens, kPageTokens) + 1;
    const int64_t pages = ceil_div(tokens, kPageTokens);
    bytes += page_bytes * (window > 0 ? std::min(pages, ring) : pages);
  }
  return bytes;
}

Page PagePool::take(int64_t bytes, const std::byte* source) {
  auto node = free_.extract(bytes);
  if (node.empty()) {
    for (; !free_.empty() && held_ + bytes > budget_; free_.erase(free_.begin()))
      held_ -= free_.begin()->first;
    node = free_.extract(free_.emplace(bytes, memory_.allocate(bytes)));
    peak_held_ = std::max(peak_held_, held_ += bytes);
  }
  std::byte* memory = node.mapped().get();
  memory_.copy(memory, source, bytes);
  peak_used_ = std::max(peak_used_, used_ += bytes);
  return {memory, [this, held = std::move(node)](std::byte*) mutable {
            used_ -= held.key();
            free_.insert(std::move(held));
          }};
}

int64_t Cache::bytes_to_extend(int count) const {
  int64_t bytes = is_own(state_) ? 0 : 4 * layout_->state_floats;
  for (size_t g = 0; g < tables_.size(); ++g) {
    int64_t pages = ceil_div(length_ + count, kPageTokens) - ceil_div(length_, kPageTokens);
    if (length_ % kPageTokens != 0 && !is_own(tables_[g].pages.back())) ++pages;
    bytes += pages * layout_->groups[g].page_bytes;
  }
  return bytes;
}

void Cache::extend(int count, PagePool& pool) {
  if (layout_->state_floats > 0 && !is_own(state_))
    state_ = pool.take(4 * layout_->state_floats, state_.get());
  for (size_t g = 0; g < tables_.size(); ++g) {
    auto& [first, pages, addresses] = tables_[g];
    const int64_t bytes = layout_->groups[g].page_bytes;
    if (length_ % kPageTokens != 0 && !is_own(pages.back()))
      pages.back() = pool.take(bytes, pages.back().get());
    while ((first + std::ssize(pages)) * kPageTokens < length_ + count)
      pages.push_back(pool.take(bytes, nullptr));
    addresses.resize(pages.size());
    std::ranges::transform(pages, addresses.begin(), &Page::get);
  }
}

attention::Segment Cache::segment(int group, int row, int count) const {
  return {row, count, length_, tables_[group].addresses.data(), tables_[group].first};
}

void Cache::advance(int count) {
  length_ += count;
  for (size_t g = 0; g < tables_.size(); ++g) {
    auto& [first, pages, addresses] = tables_[g];
    const int64_t needed = std::max(first, first_page(layout_->groups[g], length_ - kRewindTokens));
    pages.erase(pages.begin(), pages.begin() + (needed - first));
    first = needed;
  }
}

bool Cache::can_rewind(int64_t length) const {
  if (layout_->state_floats > 0) return length == length_;
  for (size_t g = 0; g < tables_.size(); ++g) {
    if (first_page(layout_->groups[g], length) < tables_[g].first) return false;
  }
  return true;
}

void Cache::rewind(int64_t length) {
  length_ = length;
  for (Table& table : tables_) table.pages.resize(ceil_div(length, kPageTokens) - table.first);
}

}  // namespace tilewright::llm
