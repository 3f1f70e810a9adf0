// The entry points: validate a call's tensors, then run it.
#include "tilewright/moe.h"

#include "ops/moe/cpu/call.h"

namespace tilewright {

using moe::check;

struct MoE::State : moe::Layer {
  using Layer::Layer;

  Array tokens(const ConstTensor& x) const {
    return check.input("x", x, kFloats, {{"N"}, {"D", dim}});
  }
  MutableArray result(const Tensor& y, const Array& x) const {
    return check.output_like("y", y, x);
  }

  void require_router() const {
    check.that(router.data != nullptr,
               "routing needs w_router, and this layer was made without one");
  }

  void run(const moe::Arguments& arguments, int64_t top_k, const Context& context) const {
    const int64_t count = arguments.x.shape[0];
    check.that(top_k < moe::kMaxPairs && count <= moe::kMaxPairs / (top_k + 1),
               "x must have N (K + 1) of at most ", moe::kMaxPairs, ", got N = ", count,
               " and K = ", top_k);
    if (count > 0) moe::run(*this, arguments, static_cast<int>(top_k), context);
  }
};

MoE::MoE(const MoeWeights& weights, const MoeOptions& options, const Context& context)
    : state_(std::make_shared<const State>(moe::validate(weights, options), context)) {}

void MoE::forward(const ConstTensor& x, const Tensor& y, const Context& context) const {
  state_->require_router();
  const Array tokens = state_->tokens(x);
  state_->run({.x = tokens, .y = state_->result(y, tokens)}, state_->options.top_k, context);
}

void MoE::route(const ConstTensor& x, const Tensor& ids, const Tensor& weights,
                const Context& context) const {
  state_->require_router();
  const Array tokens = state_->tokens(x);
  const Checker::Shape shape = {{"N", tokens.shape[0]}, {"K", state_->options.top_k}};
  const moe::Choices<MutableArray> chosen{check.output("ids", ids, {DType::i32, DType::i64}, shape),
                                          check.output("weights", weights, {DType::f32}, shape)};
  state_->run({.x = tokens, .chosen = chosen}, state_->options.top_k, context);
}

void MoE::experts(const ConstTensor& x, const ConstTensor& ids, const ConstTensor& weights,
                  const Tensor& y, const Context& context) const {
  const Array tokens = state_->tokens(x);
  const Array experts = check.integers("ids", ids, {{"N", tokens.shape[0]}, {"K"}});
  const Array factors =
      check.input("weights", weights, kFloats, {{"N", tokens.shape[0]}, {"K", experts.shape[1]}},
                  LastAxis::strided);
  for (int64_t n = 0; n < experts.shape[0]; ++n) {
    for (int64_t k = 0; k < experts.shape[1]; ++k) {
      check.that(experts.integer(n, k) >= 0, "ids[", n, ", ", k,
                 "] must not be negative (E or more skips an expert), got ", experts.integer(n, k));
    }
  }
  state_->run({.x = tokens, .y = state_->result(y, tokens), .given = {{experts, factors}}},
              experts.shape[1], context);
}

void MoE::unpack(const Tensor& w_gate, const Tensor& w_up, const Tensor& w_down,
                 const Context& context) const {
  const DType dtype = state_->kernel.b_type();
  check.that(dtype != DType::i8 && !state_->int4_down,
             "unpack needs float weights, and this layer has ", state_->int4_down ? "INT4" : "int8",
             " ones");
  const Axis experts{"E", state_->routed().count}, hidden{"H", state_->routed().hidden};
  const Axis dim{"D", state_->dim};
  const MutableArray gate = check.output("w_gate", w_gate, {dtype}, {experts, hidden, dim});
  const MutableArray up = check.output("w_up", w_up, {dtype}, {experts, hidden, dim});
  const MutableArray down = check.output("w_down", w_down, {dtype}, {experts, dim, hidden});
  state_->unpack(gate, up, down, context);
}

size_t MoE::packed_bytes() const { return state_->memory.capacity(); }

}  // namespace tilewright
