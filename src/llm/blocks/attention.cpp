// Softmax attention, in its grouped and its latent form.
#include <algorithm>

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
    return Step::room_for(projections.outputs()) + Step::room_for(kv_cols_) +
           Step::room_for(q_cols_);
  }

  void forward(const Step& step, Arena arena, Rows x, Rows y) const override {
    step.show(*this, Port::first, x, width());
    const Rows q = projections.forward(step, arena, x), angles = step.angles(*rope);
    const Rows k = has_keys ? q.at(0, q_cols_) : Rows{};
    const Rows v = has_values ? k.at(0, kv_cols_) : step.take(arena, kv_cols_);
    step.for_each_row(2 * projections.outputs(), [&](int row) {
      const auto prepare = [&](const NormPtr& norm, int count, float* first) {
        if (norm) norm->apply(first, count, first);
        for (int head = 0; head < count; ++head)
          rope->apply(step.stages, angles.row(row), first + head * dim_);
      };
      prepare(q_norm, heads, q.row(row));
      if (!has_keys) return;
      if (!has_values) std::copy_n(k.row(row), kv_cols_, v.row(row));
      if (v_norm) v_norm->apply(v.row(row), cache.layer.heads, v.row(row));
      prepare(k_norm, cache.layer.heads, k.row(row));
    });
    const Rows mixed = step.take(arena, q_cols_);
    attention::attend(cache.layer, step.pages[cache.group], {q, k, v, mixed, heads, scale},
                      step.context);
    if (gated) {
      step.for_each_row(2 * q_cols_, [&](int row) {
        step.stages.gate(Gate::sigmoid, q.row(row) + gate_col(), mixed.row(row), q_cols_,
                         mixed.row(row));
      });
    }
    step.show(*this, Port::last, mixed, out.inputs());
    out.forward(mixed, step.rows, y, step.context);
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

  void forward(const Step& step, Arena arena, Rows x, Rows y) const override {
    step.show(*this, Port::first, x, width());
    const Rows first = projections.forward(step, arena, x), angles = step.angles(*rope);
    const Rows k = first.at(0, projections.outputs() - key_);
    if (q_norm) q_norm->forward(step, arena, first, first);
    const Rows q = q_up ? step.take(arena, q_cols()) : first;
    if (q_up) {
      step.show(*this, Port::queries, first, q_up->inputs());
      q_up->forward(first, step.rows, q, step.context);
    }

    const int rotary = rope->width(), q_head = plain() + rotary;
    const Rows queries = step.take(arena, heads_ * key_);
    for (int head = 0; head < heads_; ++head)
      key_up[head].forward(q.at(0, head * q_head), step.rows, queries.at(0, head * key_),
                           step.context);
    step.for_each_row(q_cols(), [&](int row) {
      latent_norm->apply(k.row(row), 1, k.row(row));
      rope->apply(step.stages, angles.row(row), k.row(row) + latent_);
      for (int head = 0; head < heads_; ++head) {
        float* turned = queries.row(row) + head * key_ + latent_;
        std::copy_n(q.row(row) + head * q_head + plain(), rotary, turned);
        rope->apply(step.stages, angles.row(row), turned);
      }
    });

    step.show(*this, Port::latent, k, latent_);
    const Rows means = step.take(arena, heads_ * latent_),
               values = step.take(arena, heads_ * value());
    attention::attend(cache_.layer, step.pages[cache_.group], {queries, k, k, means, heads_, scale},
                      step.context);
    for (int head = 0; head < heads_; ++head)
      value_up[head].forward(means.at(0, head * latent_), step.rows, values.at(0, head * value()),
                             step.context);
    step.show(*this, Port::last, values, out.inputs());
    out.forward(values, step.rows, y, step.context);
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
