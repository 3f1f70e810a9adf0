// The cube core's share of a step, in two stages with the vector cores' between them:
//
//                score                       accumulate
//   forward      z = Q K'                    out += P V
//   backward     z = Q K',  dp = dout V'     dv += P' dout,  dq += G K,  dk += G' Q
//
// Half of L0C keeps the pinned side's sums for a whole task. All other products pass through the
// other half. Q, K, V and dout stay in L1 from the first stage to the second.
#pragma once

#include "ops/hstu/ascend/memory.h"

namespace tilewright::hstu::npu {

// A tensor's slots in L1.
template <class T>
class Operand {
 public:
  __aicore__ inline Operand(TPipe& pipe, const Strided& tensor, int dim, int rows, int slots)
      : tensor_(tensor), dim_(dim), size_(rows * padded(dim)) {
    if (tensor.address != 0) slots_ = buffer<TPosition::A1, T>(pipe, slots * size_);
  }

  __aicore__ inline Nz<T> operator[](const Side& side) const {
    return {slots_[side.slot * size_], padded(side.count), padded(dim_)};
  }

  __aicore__ inline void load(const Side& side, int head) const {
    load_rows((*this)[side], row_of<T>(tensor_, side.row, head), side.count, dim_,
              static_cast<int>(tensor_.row_stride));
  }

 private:
  const Strided& tensor_;
  int dim_, size_;
  LocalTensor<T> slots_;
};

template <class T>
class Products {
 public:
  __aicore__ inline Products(TPipe& pipe, const Arguments& arguments)
      : args_(arguments),
        layout_(arguments.layout),
        q_(pipe, args_.q, args_.qk_dim, layout_.block_queries, layout_.query_slots),
        dout_(pipe, args_.dout, args_.v_dim, layout_.block_queries, layout_.query_slots),
        k_(pipe, args_.k, args_.qk_dim, layout_.block_keys, layout_.key_slots),
        v_(pipe, args_.v, args_.v_dim, layout_.block_keys, layout_.key_slots),
        weights_(buffer<TPosition::A1, T>(pipe, 2 * layout_.planes * block_scores())),
        sums_(buffer<TPosition::CO1, float>(pipe, kMaxSide * kMaxSide)),
        passing_(buffer<TPosition::CO1, float>(pipe, kMaxSide * kMaxSide)),
        multiplier_(pipe),
        operands_loaded_(pipe),
        weights_loaded_(pipe),
        turn_read_(pipe),
        reloaded_(pipe),
        all_read_(pipe),
        passing_done_(pipe),
        sums_done_(pipe),
        passing_free_(pipe),
        sums_free_(pipe) {
    turn_read_.prime();
    passing_free_.prime();
  }

  // A turn has one stage of each kind. Its loads wait only for the turn before the last to have
  // read L1, and the host gives them slots that nothing later is still to read.
  __aicore__ inline void begin_turn() const { turn_read_.wait(turn_); }
  __aicore__ inline void end_turn() {
    turn_read_.set(turn_);
    turn_ ^= 1;
  }

  __aicore__ inline void score(const Step& step, const RingSlot<T>& slot) {
    const Side &queries = step.queries, &keys = step.keys;
    const bool backward = args_.pass != Pass::forward;
    if (queries.load) q_.load(queries, step.head);
    if (queries.load && backward) dout_.load(queries, step.head);
    if (keys.load) k_.load(keys, step.head);
    if (keys.load) v_.load(keys, step.head);
    operands_loaded_.order(turn_);
    send_scores(slot.z, q_[queries], k_[keys]);
    if (backward) send_scores(slot.dp, dout_[queries], v_[keys]);
  }

  // The turn's last set must still follow its first wait.
  __aicore__ inline void score_nothing() const { operands_loaded_.order(turn_); }

  __aicore__ inline void accumulate(const Step& step, const RingSlot<T>& slot) {
    if (args_.pass == Pass::forward) accumulate_out(step, slot);
    if (args_.pass == Pass::backward) accumulate_gradients(step, slot);
  }

  __aicore__ inline void finish() const {
    turn_read_.drain();
    passing_free_.drain();
    multiplier_.finish();
  }

 private:
  __aicore__ inline int block_scores() const { return layout_.block_queries * layout_.block_keys; }

  __aicore__ inline void accumulate_out(const Step& step, const RingSlot<T>& slot) {
    const Nz<T> p = weights(step, 0), v = v_[step.keys];
    const Nz<float> out{sums_[step.sums * layout_.block_queries * v.columns], p.rows, v.columns};
    load_weights(p, slot.p);
    weights_loaded_.order(turn_);
    multiplier_.multiply(out, p, v, step.first);
    if (!step.last) return;
    sums_done_.order();
    store_rows(slot.sums, out);
    sums_free_.order();
  }

  __aicore__ inline void accumulate_gradients(const Step& step, const RingSlot<T>& slot) {
    const Nz<T> p = weights(step, 0), g = weights(step, 1);
    const Nz<T> q = q_[step.queries], dout = dout_[step.queries], k = k_[step.keys];
    const int first = step.sums * layout_.block_keys * (q.columns + dout.columns);
    const Nz<float> dk{sums_[first], k.rows, q.columns};
    const Nz<float> dv{sums_[first + k.rows * q.columns], k.rows, dout.columns};
    load_weights(p, slot.p);
    load_weights(g, slot.g);
    weights_loaded_.order(turn_);
    if (!layout_.reuse) reload_operands(step);

    // dq is first, so that it leaves L0C while the other two products run.
    const Nz<float> dq = begin_passing(g, k, q.rows, k.columns);
    AscendC::SetAtomicAdd<float>();
    store_rows(dq_sums_of(args_, step), dq);
    AscendC::SetAtomicNone();
    passing_free_.set();

    multiplier_.multiply(dv, p.t(), dout, step.first);
    if (!layout_.reuse) reload_weights(g, slot.g);
    multiplier_.multiply(dk, g.t(), q, step.first);
    if (!step.last) return;
    sums_done_.order();
    store_rows(slot.sums, dk);
    store_rows(slot.sums[dk.rows * dk.columns], dv);
    sums_free_.order();
  }

  // A product that is ready for Fixpipe. The caller sets `passing_free_` after that.
  __aicore__ inline Nz<float> begin_passing(const Nz<T>& a, const Nz<T>& b, int rows, int columns) {
    const Nz<float> c{passing_, rows, columns};
    passing_free_.wait();
    multiplier_.multiply(c, a, b, true);
    passing_done_.order();
    return c;
  }

  __aicore__ inline void send_scores(const GlobalTensor<float>& to, const Nz<T>& of_queries,
                                     const Nz<T>& of_keys) {
    const Nz<float> scores = begin_passing(of_queries, of_keys.t(), of_queries.rows, of_keys.rows);
    if (layout_.nz) {
      store_nz(to, scores);
    } else {
      for (int column = 0; column < scores.columns; column += kChunkSide) {
        store_rows(to[scores.rows * column], scores.strips(column, kChunkSide));
      }
    }
    passing_free_.set();
  }

  __aicore__ inline Nz<T> weights(const Step& step, int plane) const {
    return {weights_[(turn_ * layout_.planes + plane) * block_scores()], padded(step.queries.count),
            padded(step.keys.count)};
  }

  // A strip has 16 columns whatever its type, so NZ scores that are cast one by one are NZ weights.
  __aicore__ inline void load_weights(const Nz<T>& to, const GlobalTensor<T>& from) const {
    if (layout_.nz) return AscendC::DataCopy(to.data, from, to.rows * to.columns);
    for (int column = 0; column < to.columns; column += kChunkSide) {
      const Nz<T> chunk = to.strips(column, kChunkSide);
      load_rows(chunk, from[to.rows * column], to.rows, chunk.columns, chunk.columns);
    }
  }

  // The four loads that reuse saves.
  __aicore__ inline void reload_operands(const Step& step) const {
    all_read_.order();
    q_.load(step.queries, step.head);
    dout_.load(step.queries, step.head);
    k_.load(step.keys, step.head);
    reloaded_.order();
  }
  __aicore__ inline void reload_weights(const Nz<T>& to, const GlobalTensor<T>& from) const {
    all_read_.order();
    load_weights(to, from);
    reloaded_.order();
  }

  const Arguments& args_;
  const Layout& layout_;
  const Operand<T> q_, dout_, k_, v_;
  LocalTensor<T> weights_;  // p, or p and g, of this turn and the last
  LocalTensor<float> sums_, passing_;
  Multiplier<T> multiplier_;
  int turn_ = 0;  // its parity

  Flags<HardEvent::MTE2_MTE1, 2> operands_loaded_, weights_loaded_;
  Flags<HardEvent::MTE1_MTE2, 2> turn_read_;
  Flags<HardEvent::MTE2_MTE1> reloaded_;
  Flags<HardEvent::MTE1_MTE2> all_read_;
  Flags<HardEvent::M_FIX> passing_done_, sums_done_;
  Flags<HardEvent::FIX_M> passing_free_, sums_free_;
};

}  // namespace tilewright::hstu::npu
