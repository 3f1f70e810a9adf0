// The passes on the CPU. A thread takes each of its rows through all stages while it is in cache.
#include "llm/backend.h"

#include <algorithm>
#include <cmath>

#include "core/cpu.h"
#include "core/crew.h"
#include "core/dispatch.h"
#include "llm/cpu/rows.h"
#include "ops/rmsnorm/cpu/stages.h"

namespace tilewright::llm {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(Isa isa, const Context& context)
      : Backend({}, isa, context),
        stages_(table_for_width<Stages>(isa)),
        norms_(table_for_bf16<norm::ForwardStages>(isa)) {}

  void lead(const std::function<void()>& work) override { Crew::run(max_threads(context()), work); }
  void wait() override {}
  Backend& host() override { return *this; }

  void write(int /*rows*/, int /*cols*/, Rows y, const std::function<void(Rows)>& fill) override {
    fill(y);
  }
  Rows read(int /*rows*/, int /*cols*/, Rows x) override { return x; }

  void run(int rows, const Join& p) override {
    const bool changes = p.change.data != nullptr;
    const bool after = p.after.data != nullptr, before = p.before.data != nullptr;
    for_each_row(context(), rows, p.cols * (int{changes} + int{after} + int{before}), [&](int row) {
      if (after) normalize(p.after, 1, p.cols, p.change.row(row), p.change.row(row));
      if (changes) stages_.add(p.x.row(row), p.change.row(row), p.cols, p.scale, p.y.row(row));
      if (before) normalize(p.before, 1, p.cols, (changes ? p.y : p.x).row(row), p.normed.row(row));
    });
  }

  void run(int rows, std::span<const Heads> runs) override {
    int64_t cols = 0;
    for (const Heads& p : runs) cols += 2 * p.count * p.dim;
    for_each_row(context(), rows, cols, [&](int row) {
      for (const Heads& p : runs) prepare(p, row);
    });
  }

  void run(int rows, const Gating& p) override {
    for_each_row(context(), rows, 2 * p.cols, [&](int row) {
      stages_.gate(p.f, p.gates.row(row), p.x.row(row), p.cols, p.y.row(row));
    });
  }

  void run(int rows, const Scaling& p) override {
    for_each_row(context(), rows, p.cols, [&](int row) {
      const float factor =
          p.logits.data != nullptr ? 1 / (1 + std::exp(-*p.logits.row(row))) : p.factor;
      stages_.widen(p.x.at(row, 0).as_a().data, DType::f32, p.cols, factor, p.x.row(row));
    });
  }

  void run(int rows, const Capping& p) override {
    for_each_row(context(), rows, p.cols,
                 [&](int row) { stages_.soft_cap(p.x.row(row), p.cols, p.cap); });
  }

 private:
  // `count` adjacent heads. With gates, y is multiplied by their SiLU.
  void normalize(Factors factors, int count, int dim, const float* x, float* y,
                 const float* gates = nullptr) const {
    const auto heads = [&](const float* first) {
      return norm::Rows{reinterpret_cast<const std::byte*>(first), 4 * dim};
    };
    auto* scratch = static_cast<float*>(
        __builtin_alloca_with_align(4 * norm::forward_scratch_floats(dim), 8 * kCacheLine));
    norms_.normalize({dim, factors.eps, factors.data},
                     {.count = count,
                      .x = heads(x),
                      .y = {reinterpret_cast<std::byte*>(y), 4 * dim},
                      .gate = heads(gates)},
                     scratch);
  }

  void rotate(const Turn& turn, int row, float* head) const {
    const float* angles = turn.angles.row(row);
    if (!turn.interleaved) return stages_.rotate(head, turn.pairs, angles);
    for (int i = 0; i < turn.pairs; ++i) {
      const float a = head[2 * i], b = head[2 * i + 1];
      head[2 * i] = a * angles[i] - b * angles[turn.pairs + i];
      head[2 * i + 1] = b * angles[i] + a * angles[turn.pairs + i];
    }
  }

  void prepare(const Heads& p, int row) const {
    const float* x = p.x.row(row);
    float* y = p.y.row(row);
    const bool normed = p.norm.data != nullptr;
    if (normed)
      normalize(p.norm, p.count, p.dim, x, y, p.gates.data != nullptr ? p.gates.row(row) : nullptr);
    for (int head = 0; head < p.count; ++head) {
      if (!normed && x != y) std::copy_n(x + head * p.x_pitch, p.dim, y + head * p.y_pitch);
      if (p.turn.pairs > 0) rotate(p.turn, row, y + head * p.y_pitch);
    }
  }

  const Stages& stages_;
  const norm::ForwardStages& norms_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(Isa isa, const Context& context) {
  return std::make_unique<CpuBackend>(isa, context);
}

}  // namespace tilewright::llm
