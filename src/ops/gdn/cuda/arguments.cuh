// The delta rule's problem as its three kernels take it, and the gates that they read from it.
#pragma once

#include "ops/gdn/cuda/sequences.cuh"
#include "ops/gdn/plan.h"

namespace tilewright::gdn {

struct Gates {
  float log_decay = 0, beta = 0;  // these change no state
};

struct RuleArguments {
  RuleArguments(const RuleProblem& p, const CudaPlan& plan)
      : q(p.q),
        k(p.k),
        v(p.v),
        o(p.o),
        g(p.g),
        beta(p.beta),
        a_log(p.a_log),
        dt_bias(p.dt_bias),
        initial_state(p.initial_state),
        final_state(p.final_state),
        last_states(p.last_states),
        sequences(p.batch),
        kept(p.kept_states()),
        heads(p.v.shape[2]),
        group(p.group()),
        dk(p.dk()),
        dv(p.dv()),
        scale(static_cast<float>(*p.options.scale)),
        sigmoid_gain(p.options.beta_sigmoid ? (p.options.allow_neg_eigval ? 2 : 1) : 0),
        l2norm(p.options.l2norm),
        has_chunks(plan.width > 0) {}

  // How many of the sequence's first tokens the chunked kernels take.
  TILEWRIGHT_DEVICE int64_t chunked(const Sequence& sequence) const {
    return has_chunks ? chunked_tokens(sequence.length, kept, kFewestCudaTokens) : 0;
  }

  // What a row of q or k is multiplied by.
  TILEWRIGHT_DEVICE float norm_factor(float sum_of_squares) const {
    return l2norm ? 1 / std::sqrt(sum_of_squares + kL2NormEps) : 1;
  }

  // With the exact functions: a decay's error compounds over every later token.
  TILEWRIGHT_DEVICE Gates gates(int64_t batch, int64_t token, int64_t head) const {
    Gates gates{0, 1};
    if (g) gates.log_decay = load_real(g.data, g.dtype, g.offset(batch, token, head));
    if (beta) gates.beta = load_real(beta.data, beta.dtype, beta.offset(batch, token, head));
    if (a_log) {
      float a = gates.log_decay;
      if (dt_bias) a += load_real(dt_bias.data, dt_bias.dtype, dt_bias.offset(head));
      const float rate = std::exp(load_real(a_log.data, a_log.dtype, a_log.offset(head)));
      gates.log_decay = -rate * (a > 20 ? a : std::log1p(std::exp(a)));
    }
    if (sigmoid_gain != 0) gates.beta = sigmoid_gain / (1 + std::exp(-gates.beta));
    return gates;
  }

  Input<4> q, k, v;
  Output<4> o;
  Input<3> g, beta;
  Input<1> a_log, dt_bias;
  Input<4> initial_state;
  Output<4> final_state;
  Output<5> last_states;
  Sequences sequences;
  int64_t kept;
  unsigned heads, group;  // value heads: in all, and per key head
  int dk, dv;
  float scale;
  float sigmoid_gain;  // 0 if beta is given as it is
  bool l2norm, has_chunks;
};

// One head's state [dk, dv] in global memory.
template <class Float>
struct StateView {
  TILEWRIGHT_DEVICE Float* at(int row, int column) const {
    return data + row * row_stride + column * column_stride;
  }

  Float* data;  // null if there is none
  int64_t row_stride, column_stride;
};

// Of initial_state or final_state.
template <class Byte>
TILEWRIGHT_DEVICE auto state_of(const View<Byte, 4>& states, const Sequence& sequence,
                                int64_t head) {
  auto* data =
      states && sequence.slot != kNoSlot ? states.template at<float>(sequence.slot, head) : nullptr;
  using Float = std::remove_pointer_t<decltype(data)>;
  return StateView<Float>{data, states.strides[2], states.strides[3]};
}

TILEWRIGHT_DEVICE StateView<float> kept_state_of(const Output<5>& states, const Sequence& sequence,
                                                 int64_t entry, int64_t head) {
  return {states.at<float>(sequence.number, entry, head), states.strides[3], states.strides[4]};
}

// Every element of a state that has no data.
TILEWRIGHT_DEVICE float blank_state(const Sequence& sequence) {
  return sequence.slot == kNoSlot ? NAN : 0;
}

}  // namespace tilewright::gdn
