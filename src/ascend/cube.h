// Products on a cube core: GM -> L1 -> L0A, L0B -> L0C -> GM.
//
// A matrix on chip is padded with zeros to whole fractals, and every product takes in the padding.
// So no side is ever 1, which Mmad reads differently, and no operand holds garbage.
#pragma once

#include "ascend/pipe.h"

namespace tilewright::ascend {

__aicore__ inline int padded(int side) { return steps_in(side, kFractalSide) * kFractalSide; }

// A padded matrix in L1 or L0C, as NZ: strips of 16 columns, each of them row-major.
template <class T>
struct Nz {
  LocalTensor<T> data;
  int rows, columns;
  bool transposed = false;  // as an operand

  __aicore__ inline Nz t() const { return {data, rows, columns, !transposed}; }
  __aicore__ inline Nz strips(int column, int width) const {
    return {data[rows * column], rows, smaller(width, columns - column)};
  }
};

// From a row-major matrix, whose rows are `stride` elements apart.
template <class T>
__aicore__ inline void load_rows(const Nz<T>& to, const GlobalTensor<T>& from, int rows,
                                 int columns, int stride) {
  AscendC::DataCopy(to.data, from,
                    AscendC::Nd2NzParams(1, rows, columns, 0, stride, to.rows, 1, 0));
  if (rows == to.rows) return;
  const AscendC::InitConstValueParams<half> zeros(to.columns / kFractalSide, to.rows - rows, rows,
                                                  static_cast<half>(0.0F));
  AscendC::InitConstValue(to.data[rows * kFractalSide].template ReinterpretCast<half>(), zeros);
}

// Both stores write the padding too.
__aicore__ inline void store_nz(const GlobalTensor<float>& to, const Nz<float>& from) {
  const int strip_blocks = from.rows * kFractalSide / kBlockFloats;
  AscendC::Fixpipe<float, float, AscendC::CFG_NZ>(
      to, from.data,
      AscendC::FixpipeParamsV220(from.columns, from.rows, from.rows, strip_blocks, false));
}

__aicore__ inline void store_rows(const GlobalTensor<float>& to, const Nz<float>& from) {
  AscendC::Fixpipe<float, float, AscendC::CFG_ROW_MAJOR>(
      to, from.data,
      AscendC::FixpipeParamsV220(from.columns, from.rows, from.rows, from.columns, false));
}

// Owns L0A and L0B, and uses their halves in turn: one product loads while the last one runs.
template <class T>
class Multiplier {
 public:
  __aicore__ inline explicit Multiplier(TPipe& pipe)
      : a_(buffer<TPosition::A2, T>(pipe, 2 * kHalf)),
        b_(buffer<TPosition::B2, T>(pipe, 2 * kHalf)),
        loaded_(pipe),
        free_(pipe) {
    free_.prime();
  }

  // c = a b, or c += a b. The caller orders L1 and c.
  __aicore__ inline void multiply(const Nz<float>& c, const Nz<T>& a, const Nz<T>& b,
                                  bool overwrite) {
    const LocalTensor<T> left = a_[half_ * kHalf], right = b_[half_ * kHalf];
    free_.wait(half_);
    load(left, a, a.transposed);
    load(right, b, !b.transposed);
    loaded_.order(half_);
    const int depth = a.transposed ? a.rows : a.columns;
    AscendC::Mmad(c.data, left, right,
                  AscendC::MmadParams(c.rows, c.columns, depth, 0, false, overwrite));
    if (c.rows * c.columns < kPipelineFractals * kFractal) AscendC::PipeBarrier<PIPE_M>();
    free_.set(half_);
    half_ ^= 1;
  }

  __aicore__ inline void finish() const { free_.drain(); }

 private:
  static constexpr int kFractal = kFractalSide * kFractalSide;
  static constexpr int kHalf = kOperandBytes / 2 / sizeof(T);
  // A smaller c is still in the cube's pipeline when the next product would add to it.
  static constexpr int kPipelineFractals = 10;

  // L0A and L0B both list an operand's fractals row by row, which is the order of a transposed
  // one's in L1. They differ within a fractal, which `flip` transposes.
  __aicore__ inline static void load(const LocalTensor<T>& to, const Nz<T>& from, bool flip) {
    const int down = from.rows / kFractalSide, across = from.columns / kFractalSide;
    if (from.transposed) {
      AscendC::LoadData(to, from.data,
                        AscendC::LoadData2DParams(0, down * across, 1, 0, 0, flip, 0));
      return;
    }
    for (int row = 0; row < down; ++row) {
      AscendC::LoadData(to[row * across * kFractal], from.data[row * kFractal],
                        AscendC::LoadData2DParams(0, across, down, 0, 0, flip, 0));
    }
  }

  LocalTensor<T> a_, b_;
  Flags<HardEvent::MTE1_M, 2> loaded_;
  Flags<HardEvent::M_MTE1, 2> free_;
  int half_ = 0;
};

}  // namespace tilewright::ascend
