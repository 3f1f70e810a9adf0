// The vector cores' share of a step: from scores to the weights of the second products.
//
//   z = alpha (q . k + R)      p = m z sigma(z)      g = m dp sigma(z) (1 + z (1 - sigma(z)))
//
// A chunk is a flat piece of the ring's slot. Only the bias and the scales need its layout.
// In fp16, s p would be subnormal, so s and alpha wait until the sums are rounded. A scale per
// query cannot wait past a sum over queries: backward, p and g take its ratio to the largest.
#pragma once

#include "ops/hstu/ascend/chunks.h"

namespace tilewright::hstu::npu {

template <class T>
class Weigher {
 public:
  __aicore__ inline Weigher(TPipe& pipe, const Arguments& arguments, Stages<T>& stages)
      : args_(arguments),
        stages_(stages),
        sigma_(buffer<TPosition::VECCALC, float>(pipe, kChunk)),
        work_(buffer<TPosition::VECCALC, float>(pipe, kChunk)),
        head_sums_(buffer<TPosition::VECCALC, float>(pipe, kMaxSide / kChunkStep * kChunk)) {}

  __aicore__ inline void weigh(const Step& step, const RingSlot<T>& slot) {
    for (int column = first_chunk(); column < step.keys.count; column += kChunkStep) {
      const Chunk chunk{step, stages_.begin_loads(), column,
                        smaller(step.keys.count - column, kChunkSide)};
      load(chunk, slot);
      stages_.begin_arithmetic();
      find_denominators(chunk);
      if (args_.pass == Pass::forward) {
        forward(chunk, slot);
      } else {
        backward(chunk, slot);
      }
      stages_.end();
    }
  }

 private:
  struct Chunk {
    const Step& step;
    const Stage<T>& stage;
    int column, keys;

    __aicore__ inline int rows() const { return padded(step.queries.count); }
    __aicore__ inline int size() const { return rows() * padded(keys); }
    __aicore__ inline int offset() const { return rows() * column; }
    __aicore__ inline Panel row_major(const LocalTensor<float>& data) const {
      return Panel::row_major(data, rows(), padded(keys));
    }
    __aicore__ inline Window<T> cells(const Strided& bias) const {
      return {row_of<T>(bias, step.queries.position, step.head,
                        step.sequence)[step.keys.position + column],
              step.queries.count, keys, bias.row_stride};
    }
  };

  __aicore__ inline Panel scores(const Chunk& chunk, const LocalTensor<float>& data) const {
    return args_.layout.nz ? Panel::nz(data, chunk.rows(), padded(chunk.keys))
                           : chunk.row_major(data);
  }

  __aicore__ inline void load(const Chunk& chunk, const RingSlot<T>& slot) const {
    const Step& step = chunk.step;
    const Stage<T>& stage = chunk.stage;
    AscendC::DataCopy(stage.z, slot.z[chunk.offset()], chunk.size());
    if (args_.rab.address != 0) chunk.cells(args_.rab).load(stage.window);
    if (step.mask != kNone) {
      AscendC::DataCopy(stage.mask,
                        at_address<uint8_t>(args_.constants, step.mask + chunk.offset() / 8),
                        chunk.size() / 8);
    }
    if (args_.pass == Pass::forward) return;
    AscendC::DataCopy(stage.dp, slot.dp[chunk.offset()], chunk.size());
    if (step.factors != kNone) {
      AscendC::DataCopy(stage.factors, at_address<float>(args_.constants + step.factors),
                        chunk.rows());
    }
  }

  // Leaves z, and 1 + e^-z in `sigma_`. Where that is infinite, dividing by it rightly gives 0.
  __aicore__ inline void find_denominators(const Chunk& chunk) const {
    const LocalTensor<float>& z = chunk.stage.z;
    const int size = chunk.size();
    if (args_.rab.address != 0) {
      AscendC::Cast(work_, chunk.stage.window, AscendC::RoundMode::CAST_NONE, size);
      vector_barrier();
      add_to(scores(chunk, z), chunk.row_major(work_));
    }
    AscendC::Muls(sigma_, z, -args_.alpha, size);
    vector_barrier();
    AscendC::Muls(z, z, args_.alpha, size);
    AscendC::Exp(sigma_, sigma_, size);
    vector_barrier();
    AscendC::Adds(sigma_, sigma_, 1.0F, size);
    vector_barrier();
  }

  __aicore__ inline void forward(const Chunk& chunk, const RingSlot<T>& slot) const {
    const LocalTensor<float>& p = chunk.stage.z;
    AscendC::Div(p, p, sigma_, chunk.size());
    vector_barrier();
    hide(chunk, p);
    const LocalTensor<T> narrow_p = narrow(p, chunk.size());
    stages_.begin_stores();
    AscendC::DataCopy(slot.p[chunk.offset()], narrow_p, chunk.size());
  }

  __aicore__ inline void backward(const Chunk& chunk, const RingSlot<T>& slot) const {
    const LocalTensor<float>&p = chunk.stage.z, &g = chunk.stage.dp;
    const int size = chunk.size();
    differentiate(p, g, size);
    if (chunk.step.factors != kNone) {
      const Panel factors = stages_.row_factors(chunk.rows());
      multiply_by(scores(chunk, p), factors);
      multiply_by(scores(chunk, g), factors);
    }
    hide(chunk, g);
    if (args_.pass == Pass::shared_bias) return sum_over_heads(chunk, g);

    hide(chunk, p);
    if (args_.drab.address != 0) round_bias_gradient(chunk, g);
    const LocalTensor<T> narrow_p = narrow(p, size), narrow_g = narrow(g, size);
    stages_.begin_stores();
    AscendC::DataCopy(slot.p[chunk.offset()], narrow_p, size);
    AscendC::DataCopy(slot.g[chunk.offset()], narrow_g, size);
    if (args_.drab.address != 0) chunk.cells(args_.drab).store(chunk.stage.window);
  }

  // z becomes p, and dp becomes g = dp (sigma + p (1 - sigma)).
  __aicore__ inline void differentiate(const LocalTensor<float>& z, const LocalTensor<float>& dp,
                                       int size) const {
    AscendC::Duplicate(work_, 1.0F, size);
    vector_barrier();
    AscendC::Div(sigma_, work_, sigma_, size);
    vector_barrier();
    AscendC::Mul(z, z, sigma_, size);
    AscendC::Sub(work_, work_, sigma_, size);
    vector_barrier();
    AscendC::Mul(work_, work_, z, size);
    vector_barrier();
    AscendC::Add(work_, work_, sigma_, size);
    vector_barrier();
    AscendC::Mul(dp, dp, work_, size);
    vector_barrier();
  }

  __aicore__ inline void sum_over_heads(const Chunk& chunk, const LocalTensor<float>& g) const {
    const LocalTensor<float> sums = head_sums_[chunk.column / kChunkStep * kChunk];
    if (chunk.step.first) {
      AscendC::Duplicate(sums, 0.0F, chunk.size());
      vector_barrier();
    }
    AscendC::Add(sums, sums, g, chunk.size());
    vector_barrier();
    if (chunk.step.last) round_bias_gradient(chunk, sums);
    stages_.begin_stores();
    if (chunk.step.last) chunk.cells(args_.drab).store(chunk.stage.window);
  }

  __aicore__ inline void round_bias_gradient(const Chunk& chunk,
                                             const LocalTensor<float>& g) const {
    copy_scaled(chunk.row_major(work_), scores(chunk, g), args_.alpha * args_.gain);
    AscendC::Cast(chunk.stage.window, work_, AscendC::RoundMode::CAST_RINT, chunk.size());
  }

  // It selects, since a hidden cell of the bias may hold NaN.
  __aicore__ inline static void hide(const Chunk& chunk, const LocalTensor<float>& values) {
    if (chunk.step.mask == kNone) return;
    AscendC::Select(values, chunk.stage.mask, values, 0.0F,
                    AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE, chunk.size());
    vector_barrier();
  }

  __aicore__ inline static LocalTensor<T> narrow(const LocalTensor<float>& values, int size) {
    const LocalTensor<T> in_place = values.template ReinterpretCast<T>();
    AscendC::Cast(in_place, values, AscendC::RoundMode::CAST_RINT, size);
    return in_place;
  }

  const Arguments& args_;
  Stages<T>& stages_;
  LocalTensor<float> sigma_, work_;
  LocalTensor<float> head_sums_;  // of g, for each of this core's chunks of a block
};

}  // namespace tilewright::hstu::npu
