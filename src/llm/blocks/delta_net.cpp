// Gated DeltaNet. A request's state is [Hv][dk][dv], and its last W - 1 rows of q, k and v.
#include "llm/blocks.h"
#include "tilewright/causal_conv1d.h"
#include "tilewright/gated_delta_rule.h"

namespace tilewright::llm {
namespace {

class DeltaNet final : public Block, DeltaNetParts {
 public:
  DeltaNet(CacheLayout& layout, DeltaNetParts parts)
      : DeltaNetParts(std::move(parts)),
        heads_(static_cast<int>(a_log.size())),
        key_cols_(key_heads * key_dim),
        value_cols_(heads_ * norm->width()),
        channels_(2 * key_cols_ + value_cols_),
        conv_(conv, layout.device),
        a_log_(a_log, layout.device),
        dt_bias_(dt_bias, layout.device) {
    Checker("model").that(key_heads > 0 && key_dim > 0 && heads_ % key_heads == 0,
                          "the value heads must be a multiple of ", key_heads, ", got ", heads_);
    require_size("dt_bias's size", std::ssize(dt_bias), heads_);
    require_size("the convolution's size", std::ssize(conv), taps() * channels_);
    require_size("the delta net's projections", projections.outputs(),
                 channels_ + value_cols_ + 2 * heads_);
    require_ends(projections, value_cols_, out);
    state_ = layout.add_state(int64_t{key_dim} * value_cols_);
    history_ = layout.add_state((taps() - 1) * channels_);
  }

  int width() const override { return out.outputs(); }
  int64_t scratch_cols() const override {
    return Step::room_for(projections.outputs()) + Step::room_for(channels_) +
           Step::room_for(value_cols_);
  }

  void forward(const Step& step, RowArena arena, Rows x, Rows y) const override {
    step.show(*this, Port::first, x, width());
    const Rows projected = projections.forward(step, arena, x);
    const Rows mixed = step.take(arena, channels_), o = step.take(arena, value_cols_);
    for (const auto& [row, count, cache] : step.segments) {
      convolve(step, projected.at(row, 0), count, cache->state(), mixed.at(row, 0));
      recur(step, mixed.at(row, 0), projected.at(row, channels_ + value_cols_), count,
            cache->state(), o.at(row, 0));
    }
    step.run(std::array{
        Heads{heads_, norm->width(), o, o, norm->on(step.device), {}, projected.at(0, channels_)}});
    step.show(*this, Port::last, o, out.inputs());
    out.forward(step, o, y);
  }

 private:
  int64_t taps() const { return std::ssize(conv) / channels_; }

  void convolve(const Step& step, Rows x, int count, float* state, Rows y) const {
    const auto by_channel = [&](Rows rows, int64_t tokens) {
      return step.view(rows.data, {1, channels_, tokens}, {1, 1, rows.stride});
    };
    const Tensor history = by_channel({state + history_, channels_}, taps() - 1);
    causal_conv1d({.x = by_channel(x, count),
                   .weight = step.view(conv_.on(step.device), {channels_, taps()}, {1, channels_}),
                   .initial_states = history},
                  {by_channel(y, count), history}, {.silu = true}, step.context);
  }

  void recur(const Step& step, Rows qkv, Rows ba, int count, float* state, Rows o) const {
    const auto by_head = [&](Rows rows, int heads, int dim) {
      return step.view(rows.data, {1, count, heads, dim}, {1, rows.stride, dim, 1});
    };
    const auto gate = [&](int col) {
      return step.view(ba.data + col, {1, count, heads_}, {1, ba.stride, 1});
    };
    const int value_dim = norm->width();
    const Tensor memory = step.view(state + state_, {1, heads_, key_dim, value_dim});
    gated_delta_rule({.q = by_head(qkv, key_heads, key_dim),
                      .k = by_head(qkv.at(0, key_cols_), key_heads, key_dim),
                      .v = by_head(qkv.at(0, 2 * key_cols_), heads_, value_dim),
                      .g = gate(heads_),
                      .beta = gate(0),
                      .initial_state = memory,
                      .a_log = step.view(a_log_.on(step.device), {heads_}),
                      .dt_bias = step.view(dt_bias_.on(step.device), {heads_})},
                     {by_head(o, heads_, value_dim), memory},
                     {.l2norm = true, .beta_sigmoid = true}, step.context);
  }

  int heads_, key_cols_, value_cols_, channels_;
  Constants conv_, a_log_, dt_bias_;
  int64_t state_, history_;  // their offsets in a request's state
};

}  // namespace

BlockPtr make_delta_net(CacheLayout& layout, DeltaNetParts parts) {
  return std::make_shared<DeltaNet>(layout, std::move(parts));
}

}  // namespace tilewright::llm
