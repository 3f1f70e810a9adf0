#include "ops/hstu/reference.h"

#include <cmath>
#include <numeric>

#include "ops/hstu/dropout.h"

namespace tilewright::hstu {
namespace {

bool meta_mask(const MetaRule& rule, const Sequence& s, int i, int j) {
  const auto [causal, w, c, f] = rule;
  const int e = std::max(c - 1, 0), m = s.length - s.targets - e;
  const auto id = [&](int x) { return std::min(std::max(x - e, 0), m); };
  const int d = causal ? id(i) - id(j) : std::abs(id(i) - id(j));
  bool visible = i == j || d > 0;
  if (w > 0) visible = visible && (d <= w || (f > 0 && id(i) >= m - f));
  return visible || (c > 0 && id(i) == 0 && id(j) < m);
}

bool fbgemm_mask(const FbgemmRule& rule, const Sequence& s, int i, int j) {
  const auto [l, r, g] = rule;
  const int h = s.length - s.targets;
  bool visible = (l < 0 || j >= i - l) && (r < 0 || j <= i + r);
  if (i >= h && j >= h) visible = visible && (j - h) / g == (i - h) / g;
  return visible || (i < s.contexts && j < h);
}

bool func_mask(const Array& func, int64_t token, int j) {
  bool visible = j < func.integer(0, 0, token);
  for (int f = 1; f < func.shape[1]; f += 2) {
    visible = visible || (j >= func.integer(0, f, token) && j < func.integer(0, f + 1, token));
  }
  return visible;
}

std::vector<double> zeros_like(const Array& array) {
  return std::vector<double>(
      std::accumulate(array.shape.begin(), array.shape.end(), size_t{1}, std::multiplies()));
}

// One head of one sequence.
struct Head {
  const Problem& problem;
  const std::optional<Array>& dout;
  Reference& result;
  int b, h;
  const Sequence& s = problem.sequences[b];

  double key_value(int side, int j, int d) const {
    const Array& rows = side == 0 ? problem.k : problem.v;
    if (!problem.pages) return rows.real(s.key_row + j, h, d);
    if (j >= s.length - s.targets) return rows.real(s.query_row + j - s.position(0), h, d);
    const auto& [cache, offsets, ids] = *problem.pages;
    return cache.real(ids[offsets[b] + j / cache.shape[2]], side, j % cache.shape[2], h, d);
  }

  bool dropped(int i, int j) const {
    const uint32_t draw = dropout_draw<uint32_t>(dropout_row_key(problem.dropout_seed, b, h, i), j);
    return static_cast<float>(draw) < static_cast<float>(problem.dropout_p * kDropoutDraws);
  }

  int64_t bucket(int i, int j) const {
    const auto& [timestamps, ts_w, pos_w] = *problem.time;
    const int64_t next = timestamps.integer(b, std::min<int64_t>(i + 1, problem.max_seq_len - 1));
    const int64_t then = timestamps.integer(b, j);
    const auto gap =
        static_cast<double>(static_cast<uint64_t>(std::max(next, then)) - std::min(next, then));
    return std::min(ts_w.shape[0] - 1, static_cast<int64_t>(std::log(std::max(gap, 1.0)) / 0.301));
  }

  void add_pair(int row, int j) const {
    const int i = s.position(row), qk_dim = problem.qk_dim, v_dim = problem.v_dim;
    const int64_t n = problem.max_seq_len, token = s.query_row + row;
    const int64_t query = token * problem.heads + h, key = (s.key_row + j) * problem.heads + h;
    const int64_t rab_heads = problem.rab ? problem.rab->shape[1] : 1;

    double x = 0;
    for (int d = 0; d < qk_dim; ++d) x += problem.q.real(token, h, d) * key_value(0, j, d);
    if (problem.rab) x += problem.rab->real(b, h % rab_heads, i, j);
    if (problem.time)
      x += problem.time->pos_w.real(n - 1 + j - i) + problem.time->ts_w.real(bucket(i, j));
    const double z = problem.alpha * x, sigmoid = 1 / (1 + std::exp(-z));
    const double p = problem.row_scale(token) * z * sigmoid;
    for (int d = 0; d < v_dim; ++d) result.out[query * v_dim + d] += p * key_value(1, j, d);
    if (!dout) return;

    double dp = 0;
    for (int d = 0; d < v_dim; ++d) {
      dp += dout->real(token, h, d) * key_value(1, j, d);
      result.dv[key * v_dim + d] += p * dout->real(token, h, d);
    }
    const double g =
        problem.row_scale(token) * problem.alpha * dp * sigmoid * (1 + z * (1 - sigmoid));
    for (int d = 0; d < qk_dim; ++d) {
      result.dq[query * qk_dim + d] += g * key_value(0, j, d);
      result.dk[key * qk_dim + d] += g * problem.q.real(token, h, d);
    }
    if (problem.rab) result.drab[((b * rab_heads + h % rab_heads) * n + i) * n + j] += g;
    if (problem.time) {
      result.d_pos_w[n - 1 + j - i] += g;
      result.d_ts_w[bucket(i, j)] += g;
    }
  }
};

}  // namespace

bool reference_mask(const MaskRule& rule, const Sequence& s, int row, int j) {
  const int i = s.position(row);
  return (rule.fbgemm ? fbgemm_mask(*rule.fbgemm, s, i, j) : meta_mask(rule.meta, s, i, j)) &&
         (!rule.func || func_mask(*rule.func, s.query_row + row, j));
}

Reference reference(const Problem& problem, const std::optional<Array>& dout) {
  Reference result;
  result.out.resize(problem.q.shape[0] * problem.heads * problem.v_dim);
  if (dout) {
    result.dq = zeros_like(problem.q);
    result.dk = zeros_like(problem.k);
    result.dv = zeros_like(problem.v);
    if (problem.rab) result.drab = zeros_like(*problem.rab);
    if (problem.time) result.d_ts_w = zeros_like(problem.time->ts_w);
    if (problem.time) result.d_pos_w = zeros_like(problem.time->pos_w);
  }
  for (int b = 0; b < std::ssize(problem.sequences); ++b) {
    for (int h = 0; h < problem.heads; ++h) {
      const Head head{problem, dout, result, b, h};
      for (int row = 0; row < head.s.queries; ++row) {
        for (int j = 0; j < head.s.length; ++j) {
          if (!reference_mask(problem.rule, head.s, row, j)) continue;
          if (!head.dropped(head.s.position(row), j)) head.add_pair(row, j);
        }
      }
    }
  }
  return result;
}

}  // namespace tilewright::hstu
