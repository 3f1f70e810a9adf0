#include "ops/gdn/rule_case.h"

#include <cmath>

#include "ops/gdn/reference.h"

namespace tilewright::test {
namespace {

template <class Map>
DeltaRuleInputs inputs_of(Map& tensors) {
  const auto optional = [&](const char* name) -> std::optional<ConstTensor> {
    if (!tensors.contains(name)) return std::nullopt;
    return tensors.at(name).tensor();
  };
  return {*optional("q"),         *optional("k"),
          *optional("v"),         optional("g"),
          optional("beta"),       optional("initial_state"),
          optional("cu_seqlens"), optional("state_indices"),
          optional("A_log"),      optional("dt_bias")};
}

// Not yet written, but for the rows of a pool.
RuleResults blank_results(const RuleCase& call, DType o_type, DType state_type) {
  const auto& tensors = call.tensors;
  const Dims& v = tensors.at("v").shape();
  const int64_t dk = tensors.at("q").shape()[3];
  const int64_t n = tensors.contains("cu_seqlens") ? tensors.at("cu_seqlens").size() - 1 : v[0];
  RuleResults results{
      {o_type, v}, {state_type, {n, v[2], dk, v[3]}}, {state_type, {n, call.kept, v[2], dk, v[3]}}};
  if (call.in_place) {
    const Buffer& pool = tensors.at("initial_state");
    results.state = Buffer::of(state_type, pool.shape(), pool.values());
  }
  return results;
}

}  // namespace

RuleCase::RuleCase(RuleSizes sizes, DType dtype, const std::vector<int64_t>& offsets)
    : options{.l2norm = true} {
  const auto [batch, tokens, key_heads, heads, dk, dv] = sizes;
  std::mt19937 random(7);
  for (const char* name : {"q", "k"})
    tensors[name] = Buffer::normal(random, dtype, {batch, tokens, key_heads, dk});
  tensors["v"] = Buffer::normal(random, dtype, {batch, tokens, heads, dv});
  Buffer& g = tensors["g"] = {DType::f32, {batch, tokens, heads}};
  Buffer& beta = tensors["beta"] = {dtype, g.shape()};
  for (int64_t i = 0; i < g.size(); ++i) {
    g.set(i, uniform(random, -100, 0) / 1e3);
    beta.set(i, uniform(random, 0, 100) / 1e2);
  }
  const int64_t n = offsets.empty() ? batch : std::ssize(offsets) - 1;
  tensors["initial_state"] = Buffer::normal(random, DType::f32, {n, heads, dk, dv});
  if (!offsets.empty()) tensors["cu_seqlens"] = Buffer::integers(offsets, DType::i32);
}

RuleResults RuleCase::run(const BackEnd& back_end, Layout layout) const {
  std::map<std::string, LaidOut> given;
  for (const auto& [name, values] : tensors) given.try_emplace(name, values, layout);
  const RuleResults blank = blank_results(*this, tensors.at("v").array().dtype, DType::f32);
  LaidOut o(blank.o, layout), fresh(blank.state, layout), last(blank.last_states, layout);
  LaidOut& state = in_place ? given.at("initial_state") : fresh;
  back_end.rule(inputs_of(given), {o.tensor(), state.tensor(), last.tensor()}, options);
  return {o.dense(), state.dense(), last.dense()};
}

RuleResults RuleCase::expected() const {
  auto given = tensors;
  RuleResults narrow = blank_results(*this, tensors.at("v").array().dtype, DType::f32);
  gdn::RuleProblem problem =
      gdn::validate(inputs_of(given), {narrow.o.tensor(), narrow.state.tensor()}, options);
  RuleResults wide = blank_results(*this, DType::f64, DType::f64);
  problem.o = wide.o.mutable_array();
  problem.final_state = wide.state.mutable_array();
  problem.last_states = wide.last_states.mutable_array();
  gdn::reference(problem);
  return wide;
}

RuleCase RuleCase::part(int64_t first, int64_t end, const Buffer& state) const {
  RuleCase part = *this;
  for (const char* name : {"q", "k", "v", "g", "beta"}) {
    const Buffer& whole = tensors.at(name);
    std::vector<int64_t> shape(whole.shape().begin(), whole.shape().end());
    const int64_t row = whole.size() / std::exchange(shape[1], end - first);
    const std::vector<double> values = whole.values();
    part.tensors[name] =
        Buffer::of(whole.array().dtype, Dims(shape), std::span(values).subspan(first * row));
  }
  part.tensors["initial_state"] = state;
  return part;
}

double rule_limit(DType dtype) {
  if (dtype == DType::f32) return 1e-5;
  return dtype == DType::f16 ? 1e-3 : 6e-3;
}

testing::AssertionResult is_right(const RuleCase& call, const BackEnd& back_end) {
  const Array q = call.tensors.at("q").array();
  return is_close(call.run(back_end), call.expected(), rule_limit(q.dtype))
         << ", " << name(q.dtype) << ", q " << q.shape << ", v " << call.tensors.at("v").shape();
}

testing::AssertionResult heads_are_close(const Buffer& got, const Buffer& expected, int head_axis,
                                         double limit) {
  if (got.shape() != expected.shape()) return testing::AssertionFailure() << "shapes differ";
  const Array array = expected.array();
  std::map<std::pair<int64_t, int64_t>, std::pair<double, double>> squares;
  for (int64_t i = 0; i < got.size(); ++i) {
    auto& [error, size] =
        squares[{i / array.strides[0], i / array.strides[head_axis] % array.shape[head_axis]}];
    error += std::pow(got[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  for (const auto& [where, sums] : squares) {
    if (const double error = std::sqrt(sums.first / (sums.second + 1e-12)); !(error <= limit)) {
      return testing::AssertionFailure()
             << "row " << where.first << ", head " << where.second << " is off by " << error;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult is_close(const RuleResults& got, const RuleResults& expected,
                                  double limit) {
  if (auto o = heads_are_close(got.o, expected.o, 2, limit); !o) return o << " in o";
  if (auto state = heads_are_close(got.state, expected.state, 1, limit); !state)
    return state << " in the state";
  return heads_are_close(got.last_states, expected.last_states, 2, limit) << " in last_states";
}

}  // namespace tilewright::test
