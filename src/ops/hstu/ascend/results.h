// The vector cores' last word on a block of f32 sums: scale it, round it, and write its rows.
#pragma once

#include "ops/hstu/ascend/chunks.h"

namespace tilewright::hstu::npu {

template <class T>
class ResultWriter {
 public:
  __aicore__ inline ResultWriter(const Arguments& arguments, Stages<T>& stages)
      : args_(arguments), stages_(stages) {}

  // What the cube core has left in the ring after a last step.
  __aicore__ inline void write_pinned(const Step& step, const GlobalTensor<float>& sums) {
    if (args_.pass == Pass::forward) {
      write(step, sums, {args_.out, step.queries, args_.v_dim, args_.gain, step.factors});
    } else if (args_.pass == Pass::backward) {
      write(step, sums, {args_.dk, step.keys, args_.qk_dim, args_.alpha * args_.gain, kNone});
      write(step, sums[padded(step.keys.count) * padded(args_.qk_dim)],
            {args_.dv, step.keys, args_.v_dim, args_.gain, kNone});
    }
  }

  __aicore__ inline void write_dq(const Step& step) {
    write(step, dq_sums_of(args_, step),
          {args_.dq, step.queries, args_.qk_dim, args_.alpha * args_.gain, kNone});
  }

 private:
  struct Result {
    const Strided& tensor;
    const Side& side;
    int dim;
    float gain;
    int32_t factors;
  };

  __aicore__ inline void write(const Step& step, const GlobalTensor<float>& from,
                               const Result& to) {
    for (int row = first_chunk(); row < to.side.count; row += kChunkStep) {
      const Window<T> rows{row_of<T>(to.tensor, to.side.row + row, step.head),
                           smaller(to.side.count - row, kChunkSide), to.dim, to.tensor.row_stride};
      const Stage<T>& stage = stages_.begin_loads();
      const Panel sums = Panel::row_major(stage.z, padded(rows.rows), padded(to.dim));
      AscendC::DataCopy(sums.data, from[row * sums.columns], sums.size());
      if (to.factors != kNone) {
        AscendC::DataCopy(stage.factors, at_address<float>(args_.constants + to.factors, row),
                          sums.rows);
      }
      if (step.adds) {
        stages_.await_stores();
        rows.load(stage.window);
      }

      stages_.begin_arithmetic();
      if (to.factors != kNone) multiply_by(sums, stages_.row_factors(sums.rows));
      AscendC::Muls(sums.data, sums.data, to.gain, sums.size());
      if (step.adds) {
        AscendC::Cast(stage.dp, stage.window, AscendC::RoundMode::CAST_NONE, sums.size());
        vector_barrier();
        AscendC::Add(sums.data, sums.data, stage.dp, sums.size());
      }
      vector_barrier();
      AscendC::Cast(stage.window, sums.data, AscendC::RoundMode::CAST_RINT, sums.size());

      stages_.begin_stores();
      rows.store(stage.window);
      stages_.end();
    }
  }

  const Arguments& args_;
  Stages<T>& stages_;
};

}  // namespace tilewright::hstu::npu
