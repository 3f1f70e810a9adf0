#include <cmath>
#include <string>

#include "ops/int4_linear/problem.h"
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
  check.that(!scales || weights == DType::i8, name, " is only for int8 and INT4 weights, got ",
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

Projection int4(const Array& weights, const std::string& role, const Optional& scales,
                const Optional& zeros, Checker::Types scale_types, Axis out, int64_t groups) {
  const Checker::Shape shape = {{"E", weights.shape[0]}, out, {"groups", groups}};
  check.that(scales.has_value(), "s_", role, " must be given with INT4 weights, got none");
  Projection result{weights,
                    check.input("s_" + role, *scales, scale_types, shape, LastAxis::strided)};
  if (!zeros) return result;
  const std::string name = "z_" + role;
  result.zeros = check.input(name, *zeros, {DType::i8}, shape, LastAxis::strided);
  for (int64_t expert = 0; expert < weights.shape[0]; ++expert)
    linear::check_zeros(check, name, result.zeros->matrix(expert));
  return result;
}

// Only w_down says what D is.
ExpertSet read_int4(const MoeWeights& w, const MoeOptions& options, Axis experts, Axis hidden) {
  check.that(options.group_size >= 0, "group_size must not be negative, got ", options.group_size);
  const Array down = check.input("w_down", w.w_down, {DType::i32},
                                 {experts, {"D"}, {"ceil(H / 8)", ceil_div(hidden.size, 8)}});
  check_width("w_down", down);
  const Axis dim{"D", down.shape[1]};
  const Checker::Shape shape = {experts, hidden, {"ceil(D / 8)", ceil_div(dim.size, 8)}};
  const auto groups = [&](Axis in) { return ceil_div(in.size, group_size(options, in.size)); };
  const Projection gate = int4(check.input("w_gate", w.w_gate, {DType::i32}, shape), "gate",
                               w.s_gate, w.z_gate, kFloats, hidden, groups(dim));
  return {gate,
          int4(check.input("w_up", w.w_up, {DType::i32}, shape), "up", w.s_up, w.z_up,
               {gate.scales->dtype}, hidden, groups(dim)),
          int4(down, "down", w.s_down, w.z_down, kFloats, dim, groups(hidden))};
}

ExpertSet read_routed(const MoeWeights& w, const MoeOptions& options) {
  const Array gate = check.input(
      "w_gate", w.w_gate, {DType::i8, DType::bf16, DType::f32, DType::i32}, {{"E"}, {"H"}, {"D"}});
  const Axis experts{"E", gate.shape[0]}, hidden{"H", gate.shape[1]}, dim{"D", gate.shape[2]};
  check.that(experts.size >= 1 && experts.size <= kMaxExperts, "w_gate must have E in [1, ",
             kMaxExperts, "], got shape ", gate.shape);
  check_width("w_gate", gate);
  if (gate.dtype == DType::i32) return read_int4(w, options, experts, hidden);
  check.that(!(w.z_gate || w.z_up || w.z_down) && options.group_size == 0,
             "z_gate, z_up, z_down and group_size are only for INT4 weights, got ",
             name(gate.dtype), " ones");
  check.that(gate.dtype != DType::i8 || options.precision.value_or(Precision::a8) == Precision::a8,
             "precision must be a8, or absent, with int8 weights");
  const Array up = check.input("w_up", w.w_up, {gate.dtype}, {experts, hidden, dim});
  const Array down = check.input("w_down", w.w_down, {gate.dtype}, {experts, dim, hidden});
  return {routed(gate, "s_gate", w.s_gate, "H"), routed(up, "s_up", w.s_up, "H"),
          routed(down, "s_down", w.s_down, "D")};
}

std::optional<ExpertSet> read_shared(const MoeWeights& w, DType dtype, Axis dim) {
  if (!(w.sh_gate || w.sh_up || w.sh_down || w.sh_s_gate || w.sh_s_up || w.sh_s_down ||
        w.sh_gate_vec))
    return {};
  check.that(
      dtype != DType::i32,
      "INT4 experts take no shared expert: leave out the sh_ tensors, and add it separately");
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
  check.that(o.precision <= Precision::a8, "precision must be a Precision");
}

}  // namespace

Problem validate(const MoeWeights& w, const MoeOptions& options) {
  Problem problem{read_routed(w, options), {}, {}, {}, {}, options};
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
