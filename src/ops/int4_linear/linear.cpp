// The layer and its driver, which sees only rows of A and panels of B, whatever the weights are.
#include "ops/int4_linear/linear.h"

#include <algorithm>
#include <variant>

#include "core/parallel.h"
#include "ops/int4_linear/plan.h"
#include "ops/int4_linear/problem.h"

namespace tilewright::linear {
namespace {

using matrix::BlockC;
using matrix::Kernel;
using matrix::PanelA;
using matrix::QuantizedKernel;
using matrix::QuantizedProduct;

// Of a worker's weights, on their way while it rounds x. The kernels fetch from there on.
constexpr int kHeadStartBytes = 4096;

// Float weights, behind QuantizedKernel's interface.
class FloatKernel {
 public:
  FloatKernel(DType weights, int inputs, Precision precision, Isa isa)
      : kernel_(Kernel::for_weights(weights, precision, isa)),
        inputs_(inputs),
        padded_(round_up(inputs, kernel_.k_step())) {}

  int panel_cols() const { return kernel_.panel_cols(); }
  int64_t panel_bytes() const { return kernel_.panel_bytes(inputs_); }
  int64_t row_bytes() const { return int64_t{padded_} * size_of(kernel_.operand()); }

  void pack_b(const Array& from, int first, int n, std::byte* to) const {
    kernel_.pack_b({from.at(first), from.dtype, from.byte_stride(0)}, matrix::Form::transposed, n,
                   inputs_, {to, panel_bytes()});
  }

  PanelA take_a(Arena& arena, int m) const { return kernel_.take_a(arena, m, padded_); }
  void copy_a(BlockC from, int m, PanelA to) const {
    kernel_.copy_a({from.as_a().data, DType::f32, from.as_a().stride}, matrix::Form::plain, m,
                   inputs_, to);
  }

  BlockC take_buffers(Arena& arena, int m) const { return Kernel::take_c(arena, m, panel_cols()); }
  void multiply(const QuantizedProduct& p, BlockC sums) const {
    const Kernel::Engaged engaged(kernel_);
    auto* panel = const_cast<std::byte*>(p.b);
    for (int col = 0; col < p.n; col += panel_cols(), panel += panel_bytes()) {
      const int cols = std::min(panel_cols(), p.n - col);
      kernel_.multiply_weights({p.m, cols, inputs_}, p.a, {panel, panel_bytes()}, sums,
                               col + cols < p.n ? panel + panel_bytes() : nullptr);
      kernel_.store_biased_c(sums, p.m, cols, p.bias != nullptr ? p.bias + col : nullptr,
                             p.c.at(0, col));
    }
  }

 private:
  Kernel kernel_;
  int inputs_, padded_;
};

using AnyKernel = std::variant<FloatKernel, QuantizedKernel>;

AnyKernel kernel_for(const Problem& p, Precision precision, Isa isa) {
  check.that(precision <= Precision::a8, "precision must be a Precision");
  if (!p.scales) return FloatKernel(p.matrix.dtype, p.inputs, precision, isa);
  const matrix::QuantizedFormat format{.bits = p.matrix.dtype == DType::i8 ? 8 : 4,
                                       .inputs = p.inputs,
                                       .group_size = p.group_size,
                                       .scale_type = p.scales->dtype,
                                       .has_zeros = p.zeros.has_value(),
                                       .groups = p.groups};
  return AnyKernel(std::in_place_type<QuantizedKernel>, format, precision, isa);
}

}  // namespace

struct Linear::State {
  State(const Problem& problem, Precision precision, const Context& context);

  void pack(const Problem& problem, const Context& context) const;
  void run(const auto& kernel, BlockC x, int rows, BlockC y, const Context& context) const;

  AnyKernel any_kernel;
  int inputs, outputs;
  int panel_cols, panels;
  int64_t panel_bytes;
  std::shared_ptr<std::byte> weights;
  std::vector<float> bias;  // empty, or padded to whole panels
};

Linear::State::State(const Problem& problem, Precision precision, const Context& context)
    : any_kernel(kernel_for(problem, precision, isa_for(context))),
      inputs(problem.inputs),
      outputs(problem.outputs()),
      panel_cols(std::visit([](const auto& kernel) { return kernel.panel_cols(); }, any_kernel)),
      panels(ceil_div(outputs, panel_cols)),
      panel_bytes(std::visit([](const auto& kernel) { return kernel.panel_bytes(); }, any_kernel)),
      weights(allocate_weights(panels * panel_bytes)),
      bias(problem.bias ? panels * panel_cols : 0) {
  for (int n = 0; problem.bias && n < outputs; ++n)
    bias[n] = static_cast<float>(problem.bias->real(n));
  pack(problem, context);
}

void Linear::State::pack(const Problem& problem, const Context& context) const {
  const auto* quantized = std::get_if<QuantizedKernel>(&any_kernel);
  const int threads = threads_for(context, static_cast<double>(panels * panel_bytes));
  Arena counter;
  if (quantized != nullptr) quantized->take_spare(counter);
  const Scratch scratch(context, 0, counter.used(), threads);
  parallel(threads, [&](Team team) {
    Arena own = scratch.of_worker(team.worker);
    std::byte* spare = quantized != nullptr ? quantized->take_spare(own) : nullptr;
    // Each worker is the first to touch the run that it will stream.
    const auto [first, end] = team.share(panels);
    for (int panel = first; panel < end; ++panel) {
      const int row = panel * panel_cols, n = std::min(panel_cols, outputs - row);
      std::byte* to = weights.get() + panel * panel_bytes;
      if (quantized != nullptr) {
        quantized->pack_b({problem.matrix, *problem.scales, problem.zeros}, row, n, to, spare);
      } else {
        std::get_if<FloatKernel>(&any_kernel)->pack_b(problem.matrix, row, n, to);
      }
    }
  });
}

void Linear::State::run(const auto& kernel, BlockC x, int rows, BlockC y,
                        const Context& context) const {
  const Sizes sizes{rows, panels, kernel.row_bytes(), panel_bytes};
  const int threads = threads_for(context, cost(sizes));
  const Plan plan = linear::plan(sizes, this_cpu(), threads);
  Arena shared_size, own_size;
  kernel.take_a(plan.streams ? own_size : shared_size, rows);
  kernel.take_buffers(own_size, plan.rows);
  const Scratch scratch(context, shared_size.used(), own_size.used(), threads);

  const int cuts = ceil_div(panels, plan.panels);
  TaskQueue tasks(int64_t{cuts} * ceil_div(rows, plan.rows));
  parallel(threads, [&](Team team) {
    Arena shared = scratch.shared(), own = scratch.of_worker(team.worker);
    const PanelA a = kernel.take_a(plan.streams ? own : shared, rows);
    const auto buffers = kernel.take_buffers(own, plan.rows);
    const auto from_row = [a](int row) { return PanelA{a.data + row * a.stride, a.stride}; };
    const auto multiply = [&](int row, int first_panel, int end_panel) {
      const int col = first_panel * panel_cols;
      kernel.multiply(
          {std::min(plan.rows, rows - row), std::min(end_panel * panel_cols, outputs) - col,
           from_row(row), weights.get() + first_panel * panel_bytes, y.at(row, col),
           bias.empty() ? nullptr : &bias[col]},
          buffers);
    };
    if (plan.streams) {
      const auto [first, end] = team.share(panels);
      if (first == end) return;
      for (int at = 0; at < kHeadStartBytes; at += kCacheLine)
        __builtin_prefetch(weights.get() + first * panel_bytes + at, 0, 2);
      kernel.copy_a(x, rows, a);
      return multiply(0, first, end);
    }
    const auto [first, end] = team.share(rows);
    kernel.copy_a(x.at(first, 0), end - first, from_row(first));
    team.barrier();
    tasks.drain([&](int64_t task) {
      const int panel = static_cast<int>(task % cuts) * plan.panels;
      multiply(static_cast<int>(task / cuts) * plan.rows, panel, panel + plan.panels);
    });
  });
}

Linear::Linear(const Weights& weights, Precision precision, const Context& context)
    : state_(std::make_shared<const State>(validate(weights), precision, context)) {}

int Linear::inputs() const { return state_->inputs; }
int Linear::outputs() const { return state_->outputs; }

size_t Linear::packed_bytes() const {
  return state_->panels * state_->panel_bytes + state_->bias.size() * sizeof(float);
}

void Linear::forward(BlockC x, int rows, BlockC y, const Context& context) const {
  if (rows <= 0) return;
  std::visit([&](const auto& kernel) { state_->run(kernel, x, rows, y, context); },
             state_->any_kernel);
}

}  // namespace tilewright::linear
