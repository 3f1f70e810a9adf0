#include "llm/step.h"

#include "core/cpu.h"
#include "core/dispatch.h"
#include "llm/rope.h"

namespace tilewright::llm {

Step::Step(const CacheLayout& layout, Backend& on_backend, std::span<const Token> of_tokens,
           std::span<const Segment> of_segments)
    : backend(on_backend),
      device(backend.device()),
      context(backend.context()),
      stages(table_for_width<Stages>(layout.isa)),
      rows(static_cast<int>(of_tokens.size())),
      tokens(of_tokens),
      segments(of_segments),
      pages(layout.groups.size()) {
  for (int group = 0; group < std::ssize(pages); ++group) {
    for (const auto& [row, count, cache] : segments)
      pages[group].push_back(cache->segment(group, row, count));
  }
}

Step Step::on_host() const {
  Step step({DType::f32, isa_for(context)}, backend.host(), tokens, segments);
  step.observer = observer;
  return step;
}

// The host finds them for every device, so that all turn by the same angles.
Turn Step::turn(const Rope& rope) const {
  std::shared_ptr<std::byte>& memory = angles_[&rope];
  const bool is_new = !memory;
  if (is_new) memory = backend.allocate(sizeof(float) * rows * rope.width());
  const Rows angles{reinterpret_cast<float*>(memory.get()), rope.width()};
  if (is_new) {
    write(angles, rope.width(), [&](Rows table) {
      for (const auto& [row, count, cache] : segments) {
        for (int i = 0; i < count; ++i) rope.find_angles(cache->length() + i, table.row(row + i));
      }
    });
  }
  return {angles, rope.width() / 2, rope.is_interleaved()};
}

}  // namespace tilewright::llm
