#include <cmath>
#include <string>

#include "ops/moe/problem.h"

namespace tilewright::moe {
namespace {

using Optional = std::optional<ConstTensor>;

Array reshaped(const Array& array, const Dims& shape, const Dims& strides) {
  return {array.data, array.dtype, shape, strides};
}

void check_width(std::string_view name, const Array& weights) {
  for (const int axis : {1, 2}) {
    check.that(weights.shape[axis] >= 1 && weights.shape[axis] < kMaxWidth, name,
               " must have widths in [1, ", kMaxWidth, "), got ", weights.shape[axis]);
  }
}

bool wants_scales(std::string_view name, const Optional& scales, DType weights) {
  check.that(scales || weights != DType::i8, name, " must be given with int8 weights, got none");
  check.that(!scales || weights == DType::i8, name, " is only for int8 weights, got ",
             tilewright::name(weights), " ones");
  return scales.has_value();
}

Projection routed(const Array& weights, std::string_view name, const Optional& scales,
                  std::string_view out) {
  if (!wants_scales(name, scales, weights.dtype)) return {weights, {}};
  const Axis experts{"E", weights.shape[0]};
  if (scales->shape.size() > 1) {
    return {weights, check.input(name, *scales, kFloats, {experts, {out, weights.shape[1]}},
                                 LastAxis::strided)};
  }
  const Array one_each = check.input(name, *scales, kFloats, {experts}, LastAxis::strided);
  return {weights, reshaped(one_each, {experts.size, 1}, {one_each.strides[0], 0})};
}

Projection shared(const Array& matrix, std::string_view name, const Optional& scales) {
  const Array weights =
      reshaped(matrix, {1, matrix.shape[0], matrix.shape[1]}, {0, matrix.strides[0], 1});
  if (!wants_scales(name, scales, matrix.dtype)) return {weights, {}};
  if (scales->shape.size() == 0)
    return {weights, reshaped(check.input(name, *scales, kFloats, {}), {1, 1}, {0, 0})};
  const int64_t count = scales->shape[0] == 1 ? 1 : matrix.shape[0];
  const Array list =
      check.input(name, *scales, kFloats, {{"1 or its weight's rows", count}}, LastAxis::strided);
  return {weights, reshaped(list, {1, count}, {0, list.strides[0]})};
}

ExpertSet read_routed(const MoeWeights& w) {
  const Array gate =
      check.input("w_gate", w.w_gate, {DType::i8, DType::bf16, DType::f32}, {{"E"}, {"H"}, {"D"}});
  const Axis experts{"E", gate.shape[0]}, hidden{"H", gate.shape[1]}, dim{"D", gate.shape[2]};
  check.that(experts.size >= 1 && experts.size <= kMaxExperts, "w_gate must have E in [1, ",
             kMaxExperts, "], got shape ", gate.shape);
  check_width("w_gate", gate);
  const Array up = check.input("w_up", w.w_up, {gate.dtype}, {experts, hidden, dim});
  const Array down = check.input("w_down", w.w_down, {gate.dtype}, {experts, dim, hidden});
  return {routed(gate, "s_gate", w.s_gate, "H"), routed(up, "s_up", w.s_up, "H"),
          routed(down, "s_down", w.s_down, "D")};
}

std::optional<ExpertSet> read_shared(const MoeWeights& w, DType dtype, Axis dim) {
  if (!(w.sh_gate || w.sh_up || w.sh_down || w.sh_s_gate || w.sh_s_up || w.sh_s_down ||
        w.sh_gate_vec))
    return {};
  check.that(w.sh_gate && w.sh_up && w.sh_down,
             "a shared expert needs sh_gate, sh_up and sh_down, got no ",
             !w.sh_gate ? "sh_gate"
             : !w.sh_up ? "sh_up"
                        : "sh_down");
  const Array gate = check.input("sh_gate", *w.sh_gate, {dtype}, {{"Hs"}, dim});
  const Axis hidden{"Hs", gate.shape[0]};
  const ExpertSet set{
      shared(gate, "sh_s_gate", w.sh_s_gate),
      shared(check.input("sh_up", *w.sh_up, {dtype}, {hidden, dim}), "sh_s_up", w.sh_s_up),
      shared(check.input("sh_down", *w.sh_down, {dtype}, {dim, hidden}), "sh_s_down", w.sh_s_down)};
  check_width("sh_gate", set.gate.weights);
  return set;
}

void check_options(const MoeOptions& o, int64_t experts) {
  check.that(o.top_k >= 1 && o.top_k <= experts, "top_k must be in [1, ", experts,
             "], the number of experts, got ", o.top_k);
  check.that(o.n_group >= 1 && experts % o.n_group == 0, "n_group must divide the ", experts,
             " experts, got ", o.n_group);
  const int64_t group_size = experts / o.n_group;
  check.that(o.n_group == 1 || group_size >= 2, "n_group must leave at least 2 of the ", experts,
             " experts in a group, which is scored by its best two, got ", o.n_group);
  check.that(o.topk_group >= 1 && o.topk_group <= o.n_group,
             "topk_group must be in [1, n_group = ", o.n_group, "], got ", o.topk_group);
  check.that(o.top_k <= o.topk_group * group_size, "top_k must be at most the ",
             o.topk_group * group_size, " experts that topk_group = ", o.topk_group,
             " of n_group = ", o.n_group, " keeps, got ", o.top_k);
  check.that(std::isfinite(static_cast<float>(o.routed_scaling_factor)),
             "routed_scaling_factor must be finite, got ", o.routed_scaling_factor);
  check.that(o.scoring <= Scoring::sigmoid && o.activation <= Activation::gelu_tanh,
             "scoring and activation must be a Scoring and an Activation");
}

}  // namespace

Problem validate(const MoeWeights& w, const MoeOptions& options) {
  Problem problem{read_routed(w), {}, {}, {}, {}, options};
  const Axis experts{"E", problem.routed.count()}, dim{"D", problem.dim()};
  problem.shared = read_shared(w, problem.dtype(), dim);
  if (w.w_router) problem.router = check.input("w_router", *w.w_router, kFloats, {experts, dim});
  if (w.bias) problem.bias = check.input("bias", *w.bias, kFloats, {experts}, LastAxis::strided);
  if (w.sh_gate_vec)
    problem.shared_gate =
        check.input("sh_gate_vec", *w.sh_gate_vec, kFloats, {dim}, LastAxis::strided);
  check_options(options, experts.size);
  return problem;
}

}  // namespace tilewright::moe
