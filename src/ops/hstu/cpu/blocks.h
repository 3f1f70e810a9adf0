// Cutting a tile into the blocks that have something to compute.
//
// Blocks lie on a grid that is anchored to the sequence, not to the tile. So however the tiles are
// cut, a score meets the same code and every sum has the same order.
#pragma once

#include "ops/hstu/cpu/backend.h"
#include "ops/hstu/problem.h"
#include "ops/hstu/tiles.h"

namespace tilewright::hstu {

struct Block {
  Interval rows;
  Interval keys;  // begins at a panel of the tile
  // Stages cover a little more than the block, so that the products' padding is zero.
  int padded_rows, padded_cols;
  Visibility visible;
};

class BlockWalker {
 public:
  // Along a mask's edge, blocks are only `edge_rows` tall, so that they can follow it closely.
  BlockWalker(Arena& arena, const Problem& problem, const Backend& backend, BlockShape shape,
              int edge_rows);

  // Keys up to a multiple of this past the last visible one must be packed, or be padding.
  int col_step() const { return col_step_; }

  void walk(int sequence, int head, Interval rows, Interval keys, const auto& visit) const {
    const Mask mask = problem_.mask(sequence);
    for (int row = rows.begin; row < rows.end; row += shape_.rows) {
      const Interval strip{row, std::min(rows.end, row + shape_.rows)};
      const Cover cover = mask.cover(strip);
      for (int key = keys.begin; key < keys.end; key += shape_.cols) {
        const Interval chunk{key, key + shape_.cols};
        if (!cover.touches(chunk)) continue;
        const bool full = cover.full.contains(chunk);
        const int height = full ? shape_.rows : edge_rows_;
        for (int top = strip.begin; top < strip.end; top += height) {
          const Interval part{top, std::min(strip.end, top + height)};
          const Block block = full ? whole(part, chunk) : trimmed(mask, part, chunk);
          if (block.keys.empty()) continue;
          visit(problem_.dropout_p > 0 ? with_dropout(block, sequence, head) : block);
        }
      }
    }
  }

 private:
  Block whole(Interval rows, Interval keys) const;
  Block trimmed(const Mask& mask, Interval rows, Interval keys) const;
  Block with_dropout(Block block, int sequence, int head) const;
  Visibility show_all(int rows, int padded_rows) const;
  Visibility visibility(int first_col = 0) const;

  const Problem& problem_;
  const Backend& backend_;
  BlockShape shape_;
  int edge_rows_;
  int col_step_;
  int words_;       // per row of bits
  uint64_t* bits_;  // [shape_.rows][words_]
};

}  // namespace tilewright::hstu
