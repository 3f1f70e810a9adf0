#include "ops/gdn/reference.h"

#include <cmath>

namespace tilewright::gdn {
namespace {

using Vector = std::vector<double>;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

Vector key_row(const RuleProblem& p, const Array& array, int64_t b, int64_t t, int64_t head) {
  Vector row(p.dk());
  double squares = kL2NormEps;
  for (int r = 0; r < p.dk(); ++r) {
    row[r] = array.real(b, t, head / p.group(), r);
    squares += row[r] * row[r];
  }
  if (p.options.l2norm) {
    for (double& x : row) x /= std::sqrt(squares);
  }
  return row;
}

void apply_token(const RuleProblem& p, int64_t b, int64_t t, int64_t head, Vector& state) {
  double g = p.g ? p.g->real(b, t, head) : 0;
  if (p.a_log) {
    const double a = g + (p.dt_bias ? p.dt_bias->real(head) : 0);
    g = -std::exp(p.a_log->real(head)) * (a > 40 ? a : std::log1p(std::exp(a)));
  }
  double beta = p.beta ? p.beta->real(b, t, head) : 1;
  if (p.options.beta_sigmoid) beta = sigmoid(beta) * (p.options.allow_neg_eigval ? 2 : 1);
  const Vector q = key_row(p, p.q, b, t, head), k = key_row(p, p.k, b, t, head);
  const double decay = std::exp(g);
  for (double& x : state) x *= decay;
  for (int c = 0; c < p.dv(); ++c) {
    double* column = &state[c * p.dk()];
    double recalled = 0, o = 0;
    for (int r = 0; r < p.dk(); ++r) recalled += k[r] * column[r];
    const double delta = beta * (p.v.real(b, t, head, c) - recalled);
    for (int r = 0; r < p.dk(); ++r) {
      column[r] += k[r] * delta;
      o += q[r] * column[r];
    }
    p.o.set(*p.options.scale * o, b, t, head, c);
  }
}

void run_head(const RuleProblem& p, const Sequence& s, int64_t head) {
  Vector state(int64_t{p.dk()} * p.dv());  // by columns
  const auto for_each = [&](const auto& visit) {
    for (int i = 0; i < std::ssize(state); ++i) visit(state[i], i % p.dk(), i / p.dk());
  };
  if (p.initial_state)
    for_each([&](double& x, int r, int c) { x = p.initial_state->real(s.slot, head, r, c); });
  for (int64_t t = -p.kept_states(); t < s.length; ++t) {
    if (t >= 0) apply_token(p, s.batch, s.first + t, head, state);
    if (const int64_t j = t - (s.length - p.kept_states()); j >= 0)
      for_each([&](double x, int r, int c) { p.last_states->set(x, s.number, j, head, r, c); });
  }
  if (p.final_state)
    for_each([&](double x, int r, int c) { p.final_state->set(x, s.slot, head, r, c); });
}

void run_channel(const ConvProblem& p, const Sequence& s, int64_t c) {
  const auto input = [&](int64_t t) {
    if (t >= 0) return p.x.real(s.batch, c, s.first + t);
    const auto& old = p.initial_states;
    return old ? old->real(s.slot, c, old->shape[2] + t) : 0;
  };
  for (int64_t t = 0; t < s.length; ++t) {
    double sum = p.bias ? p.bias->real(c) : 0;
    for (int j = 0; j < p.width(); ++j) sum += p.weight.real(c, j) * input(t - (p.width() - 1) + j);
    p.y.set(p.options.silu ? sum * sigmoid(sum) : sum, s.batch, c, s.first + t);
  }
  const int64_t kept = p.final_states ? p.final_states->shape[2] : 0;
  for (int64_t j = 0; j < kept; ++j) p.final_states->set(input(s.length - kept + j), s.slot, c, j);
}

}  // namespace

void reference(const RuleProblem& problem) {
  for (const Sequence& sequence : problem.sequences) {
    for (int64_t head = 0; head < problem.v.shape[2]; ++head) run_head(problem, sequence, head);
  }
}

void reference(const ConvProblem& problem) {
  for (const Sequence& sequence : problem.sequences) {
    for (int64_t c = 0; c < problem.channels(); ++c) run_channel(problem, sequence, c);
  }
}

}  // namespace tilewright::gdn
