// How a vector core holds its work: a chunk at a time, in two stages that it fills in turn.
#pragma once

#include "ops/hstu/ascend/memory.h"

namespace tilewright::hstu::npu {

constexpr int kChunk = kMaxSide * kChunkSide;  // elements

// A padded matrix of floats in the buffer. A repeat of the vector unit takes 8 columns of 8 rows,
// wherever those are, so one operation can join two layouts at full speed.
struct Panel {
  LocalTensor<float> data;
  int rows, columns;
  int row_blocks;                // from a row to the next
  int strip_floats, per_column;  // from 16 columns to the next 16, and within them

  __aicore__ inline static Panel nz(const LocalTensor<float>& data, int rows, int columns) {
    return {data, rows, columns, kFractalSide / kBlockFloats, rows * kFractalSide, 1};
  }
  __aicore__ inline static Panel row_major(const LocalTensor<float>& data, int rows, int columns) {
    return {data, rows, columns, columns / kBlockFloats, kFractalSide, 1};
  }
  // Every column is the same: each row is one block.
  __aicore__ inline static Panel repeated(const LocalTensor<float>& blocks) {
    return {blocks, 0, 0, 1, 0, 0};
  }

  __aicore__ inline int size() const { return rows * columns; }
  __aicore__ inline LocalTensor<float> operator[](int column) const {
    return data[column / kFractalSide * strip_floats + column % kFractalSide * per_column];
  }
};

constexpr int kRepeatRows = kRepeatBytes / kBlockBytes;
constexpr uint64_t kAllLanes = kRepeatBytes / sizeof(float);

__aicore__ inline AscendC::BinaryRepeatParams in_place(const Panel& a, const Panel& b) {
  return AscendC::BinaryRepeatParams(a.row_blocks, a.row_blocks, b.row_blocks,
                                     kRepeatRows * a.row_blocks, kRepeatRows * a.row_blocks,
                                     kRepeatRows * b.row_blocks);
}

__aicore__ inline void add_to(const Panel& a, const Panel& b) {
  for (int j = 0; j < a.columns; j += kBlockFloats) {
    AscendC::Add(a[j], a[j], b[j], kAllLanes, a.rows / kRepeatRows, in_place(a, b));
  }
  vector_barrier();
}

__aicore__ inline void multiply_by(const Panel& a, const Panel& b) {
  for (int j = 0; j < a.columns; j += kBlockFloats) {
    AscendC::Mul(a[j], a[j], b[j], kAllLanes, a.rows / kRepeatRows, in_place(a, b));
  }
  vector_barrier();
}

__aicore__ inline void copy_scaled(const Panel& to, const Panel& from, float factor) {
  const AscendC::UnaryRepeatParams strides(
      to.row_blocks, from.row_blocks, kRepeatRows * to.row_blocks, kRepeatRows * from.row_blocks);
  for (int j = 0; j < to.columns; j += kBlockFloats) {
    AscendC::Muls(to[j], from[j], factor, kAllLanes, to.rows / kRepeatRows, strides);
  }
  vector_barrier();
}

// Rows of a caller's tensor. In the buffer, each is padded to whole blocks with garbage.
template <class T>
struct Window {
  GlobalTensor<T> first;
  int rows, columns;
  int64_t stride;

  __aicore__ inline void load(const LocalTensor<T>& to) const {
    AscendC::DataCopyPad(to, first, AscendC::DataCopyExtParams(rows, bytes(), gap(), 0, 0),
                         AscendC::DataCopyPadExtParams<T>(false, 0, 0, T()));
  }
  __aicore__ inline void store(const LocalTensor<T>& from) const {
    AscendC::DataCopyPad(first, from, AscendC::DataCopyExtParams(rows, bytes(), 0, gap(), 0));
  }

  __aicore__ inline int64_t bytes() const { return columns * sizeof(T); }
  __aicore__ inline int64_t gap() const { return rows > 1 ? stride * sizeof(T) - bytes() : 0; }
};

// Results replace inputs, so a stage goes round three pipes: copy in, vector, copy out.
template <class T>
struct Stage {
  LocalTensor<float> z, dp;
  LocalTensor<T> window;
  LocalTensor<uint8_t> mask;
  LocalTensor<float> factors;
};

// The scalar unit never waits here, so one chunk's copies run beside another's arithmetic.
template <class T>
class Stages {
 public:
  __aicore__ inline explicit Stages(TPipe& pipe)
      : blocks_(buffer<TPosition::VECCALC, float>(pipe, kMaxSide * kBlockFloats)),
        loaded_(pipe),
        computed_(pipe),
        stored_(pipe),
        all_stored_(pipe) {
    for (Stage<T>& stage : stages_) {
      stage.z = buffer<TPosition::VECCALC, float>(pipe, kChunk);
      stage.dp = buffer<TPosition::VECCALC, float>(pipe, kChunk);
      stage.window = buffer<TPosition::VECCALC, T>(pipe, kChunk);
      stage.mask = buffer<TPosition::VECCALC, uint8_t>(pipe, kChunk / 8);
      stage.factors = buffer<TPosition::VECCALC, float>(pipe, kMaxSide);
      // Arithmetic takes in the rows that pad a window, which no copy writes.
      AscendC::Duplicate(stage.window.template ReinterpretCast<half>(), static_cast<half>(0.0F),
                         kChunk);
    }
    Flags<HardEvent::V_MTE2>(pipe).order();
    stored_.prime();
  }

  __aicore__ inline const Stage<T>& begin_loads() const {
    stored_.wait(current_);
    return stages_[current_];
  }
  __aicore__ inline void begin_arithmetic() const { loaded_.order(current_); }
  __aicore__ inline void begin_stores() const {
    vector_barrier();
    computed_.order(current_);
  }
  __aicore__ inline void end() {
    stored_.set(current_);
    current_ ^= 1;
  }

  // Before loading what this core may have stored.
  __aicore__ inline void await_stores() const { all_stored_.order(); }
  __aicore__ inline void finish() const { stored_.drain(); }

  // The stage's factors, one to a row.
  __aicore__ inline Panel row_factors(int rows) const {
    AscendC::Brcb(blocks_, stages_[current_].factors, rows / kRepeatRows,
                  AscendC::BrcbRepeatParams(1, kRepeatRows));
    vector_barrier();
    return Panel::repeated(blocks_);
  }

 private:
  Stage<T> stages_[2];
  LocalTensor<float> blocks_;
  int current_ = 0;
  Flags<HardEvent::MTE2_V, 2> loaded_;
  Flags<HardEvent::V_MTE3, 2> computed_;
  Flags<HardEvent::MTE3_MTE2, 2> stored_;
  Flags<HardEvent::MTE3_MTE2> all_stored_;
};

// The two vector cores of a group take alternate chunks.
__aicore__ inline int first_chunk() {
  return static_cast<int>(AscendC::GetSubBlockIdx()) * kChunkSide;
}
constexpr int kChunkStep = 2 * kChunkSide;

}  // namespace tilewright::hstu::npu
