// Softmax attention, in its grouped and its latent form.
#include <array>

#include "llm/blocks.h"

namespace tilewright::llm {
namespace {

class Attention final : public Block, AttentionParts {
 public:
  explicit Attention(AttentionParts parts)
      : AttentionParts(std::move(parts)),
        dim_(cache.layer.key_dim),
        q_cols_(heads * dim_),
        kv_cols_(cache.layer.heads * dim_) {
    const Checker check("model");
    check.that(heads > 0 && heads % cache.layer.heads == 0, "heads must be a multiple of the ",
               cache.layer.heads, " in the cache, got ", heads);
    check.that(rope->width() <= dim_, "a rope must fit a head of ", dim_, ", got ", rope->width());
    check.that(has_keys || !has_values, "attention with values must have keys, got none");
    check.that(scale > 0, "attention's scale must be positive, got ", scale);
    require_size("a value's size", cache.layer.value_dim, dim_);
    require_size("attention's projections", projections.outputs(),
                 gate_col() + (gated ? q_cols_ : 0));
    require_ends(projections, q_cols_, out);
    for (const NormPtr& norm : {q_norm, k_norm, v_norm}) require_width(norm, dim_);
  }

  int width() const override { return out.outputs(); }
  int64_t scratch_cols() const override {
    return Step::room_for(projections.outputs()) + 2 * Step::room_for(kv_cols_) +
           Step::room_for(q_cols_);
  }

  void forward(const Step& step, RowArena arena, Rows x, Rows y) const override {
    step.show(*this, Port::first, x, width());
    const Rows q = projections.forward(step, arena, x), keys = q.at(0, q_cols_);
    // Values that start as the keys must not see them change.
    const Rows k = has_values ? keys : step.take(arena, kv_cols_);
    const Rows v = has_values ? keys.at(0, kv_cols_) : step.take(arena, kv_cols_);
    const Turn turn = step.turn(*rope);
    const std::array runs{
        Heads{heads, dim_, q, q, factors_of(q_norm, step), turn},
        Heads{cache.layer.heads, dim_, keys, k, factors_of(k_norm, step), turn},
        Heads{cache.layer.heads, dim_, has_values ? v : keys, v, factors_of(v_norm, step)}};
    step.run(std::span(runs).first(!has_keys ? 1 : has_values && !v_norm ? 2 : 3));
    const Rows mixed = step.take(arena, q_cols_);
    attention::attend(cache.layer, step.pages[cache.group],
                      {q, has_keys ? k : Rows{}, v, mixed, heads, scale}, step.context);
    if (gated) step.run(Gating{q_cols_, Gate::sigmoid, q.at(0, gate_col()), mixed, mixed});
    step.show(*this, Port::last, mixed, out.inputs());
    out.forward(step, mixed, y);
  }

 private:
  int gate_col() const { return q_cols_ + (int{has_keys} + int{has_values}) * kv_cols_; }

  int dim_, q_cols_, kv_cols_;
};

// To the cache, a key is the latent and the rotary key, and a value is the latent alone.
class LatentAttention final : public Block, LatentAttentionParts {
 public:
  LatentAttention(CacheLayout& layout, LatentAttentionParts parts)
      : LatentAttentionParts(std::move(parts)),
        heads_(static_cast<int>(key_up.size())),
        latent_(latent_norm->width()),
        key_(latent_ + rope->width()),
        cache_(layout.add_key_values(1, key_, latent_, 0)) {
    require_size("the value heads", std::ssize(value_up), heads_);
    for (int head = 0; head < heads_; ++head) {
      require_size("a head's plain query", key_up[head].inputs(), plain());
      require_size("a head's latent query", key_up[head].outputs(), latent_);
      require_size("a head's mean latent", value_up[head].inputs(), latent_);
      require_size("a head's value", value_up[head].outputs(), value());
    }
    require_size("attention's projections", projections.outputs(),
                 (q_up ? q_up->inputs() : q_cols()) + key_);
    if (q_up) require_size("the queries", q_up->outputs(), q_cols());
    require_width(q_norm, projections.outputs() - key_);
    require_ends(projections, heads_ * value(), out);
    Checker("model").that(scale > 0, "attention's scale must be positive, got ", scale);
  }

  int width() const override { return out.outputs(); }
  int64_t scratch_cols() const override {
    return Step::room_for(projections.outputs()) + Step::room_for(q_cols()) +
           Step::room_for(heads_ * key_) + Step::room_for(heads_ * latent_) +
           Step::room_for(heads_ * value());
  }

  void forward(const Step& step, RowArena arena, Rows x, Rows y) const override {
    step.show(*this, Port::first, x, width());
    const Rows first = projections.forward(step, arena, x);
    const Rows k = first.at(0, projections.outputs() - key_);
    if (q_norm) q_norm->forward(step, arena, first, first);
    const Rows q = q_up ? step.take(arena, q_cols()) : first;
    if (q_up) {
      step.show(*this, Port::queries, first, q_up->inputs());
      q_up->forward(step, first, q);
    }

    const int rotary = rope->width(), q_head = plain() + rotary;
    const Rows queries = step.take(arena, heads_ * key_);
    for (int head = 0; head < heads_; ++head)
      key_up[head].forward(step, q.at(0, head * q_head), queries.at(0, head * key_));
    const Turn turn = step.turn(*rope);
    const Rows rotary_key = k.at(0, latent_);
    step.run(std::array{Heads{1, latent_, k, k, factors_of(latent_norm, step)},
                        Heads{1, rotary, rotary_key, rotary_key, {}, turn},
                        Heads{.count = heads_,
                              .dim = rotary,
                              .x = q.at(0, plain()),
                              .y = queries.at(0, latent_),
                              .turn = turn,
                              .x_pitch = q_head,
                              .y_pitch = key_}});

    step.show(*this, Port::latent, k, latent_);
    const Rows means = step.take(arena, heads_ * latent_),
               values = step.take(arena, heads_ * value());
    attention::attend(cache_.layer, step.pages[cache_.group], {queries, k, k, means, heads_, scale},
                      step.context);
    for (int head = 0; head < heads_; ++head)
      value_up[head].forward(step, means.at(0, head * latent_), values.at(0, head * value()));
    step.show(*this, Port::last, values, out.inputs());
    out.forward(step, values, y);
  }

 private:
  int plain() const { return key_up[0].inputs(); }
  int value() const { return value_up[0].outputs(); }
  int q_cols() const { return heads_ * (plain() + rope->width()); }

  int heads_, latent_, key_;
  KeyValueSlot cache_;
};

}  // namespace

BlockPtr make_attention(AttentionParts parts) {
  return std::make_shared<Attention>(std::move(parts));
}

BlockPtr make_latent_attention(CacheLayout& layout, LatentAttentionParts parts) {
  return std::make_shared<LatentAttention>(layout, std::move(parts));
}

}  // namespace tilewright::llm
