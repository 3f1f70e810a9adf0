// A function of each token's row, from which a model is put together. It never changes.
#pragma once

#include <memory>

#include "core/check.h"
#include "llm/step.h"

namespace tilewright::llm {

class Block {
 public:
  virtual ~Block() = default;

  virtual int width() const = 0;
  // The floats per row that forward() takes from its arena.
  virtual int64_t scratch_cols() const = 0;
  // y may be x. The arena is a copy, so all that is taken from it is free again afterwards.
  virtual void forward(const Step& step, RowArena arena, Rows x, Rows y) const = 0;
};

using BlockPtr = std::shared_ptr<const Block>;

// For the sizes of parts that must fit together.
inline void require_size(std::string_view what, int64_t size, int64_t expected) {
  Checker("model").that(size == expected && size > 0, what, " must be ", expected, ", got ", size);
}

}  // namespace tilewright::llm
