#include "llm/step.h"

#include "core/cpu.h"
#include "core/dispatch.h"
#include "llm/rope.h"

namespace tilewright::llm {

Step::Step(const CacheLayout& layout, std::span<const Token> of_tokens,
           std::span<const Segment> of_segments, const Context& in_context)
    : context(in_context),
      stages(table_for_width<Stages>(layout.isa)),
      rows(static_cast<int>(of_tokens.size())),
      tokens(of_tokens),
      segments(of_segments),
      pages(layout.groups.size()) {
  context.max_isa = layout.isa;
  for (int group = 0; group < std::ssize(pages); ++group) {
    for (const auto& [row, count, cache] : segments)
      pages[group].push_back(cache->segment(group, row, count));
  }
}

Rows Step::angles(const Rope& rope) const {
  const auto [entry, is_new] = angles_.try_emplace(&rope, size_t{1} * rows * rope.width());
  const Rows table{entry->second.data(), rope.width()};
  if (!is_new) return table;
  for (const auto& [row, count, cache] : segments) {
    for (int i = 0; i < count; ++i) rope.find_angles(cache->length() + i, table.row(row + i));
  }
  return table;
}

}  // namespace tilewright::llm
