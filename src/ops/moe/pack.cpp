// Packing a layer's weights, once, into one allocation, and reading them back.
#include <algorithm>

#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"
#include "ops/moe/layer.h"

namespace tilewright::moe {
namespace {

using matrix::Form;
using matrix::Kernel;
using matrix::QuantizedKernel;

PackedMatrices take_matrices(Arena& arena, const Kernel& kernel, int count, int n, int k,
                             const std::optional<QuantizedKernel>& int4 = {}) {
  const int64_t panel_bytes = int4 ? int4->panel_bytes() : kernel.panel_bytes(k);
  const int64_t expert_bytes = ceil_div(n, kernel.panel_cols()) * panel_bytes;
  return {arena.take<std::byte>(count * expert_bytes), panel_bytes, expert_bytes, k,
          int4 ? &*int4 : nullptr};
}

ScaleTable take_scales(Arena& arena, const Projection& projection) {
  if (projection.weights.dtype != DType::i8) return {};
  const Dims& shape = projection.scales->shape;
  const int64_t stride = shape[1] > 1 ? round_up(shape[1], kRowPadding) : 1;
  return {arena.take<float>(shape[0] * stride), stride, shape[1] > 1};
}

Bank take_bank(Arena& arena, const Layer& layer, const ExpertSet& set) {
  const int count = set.count(), hidden = set.hidden();
  const int step = layer.int4_gate_up ? layer.kernel.panel_cols() : kRun / 2;
  return {count,
          hidden,
          step,
          take_matrices(arena, layer.kernel, count, 2 * round_up(hidden, step), layer.dim,
                        layer.int4_gate_up),
          take_matrices(arena, layer.kernel, count, layer.dim, hidden, layer.int4_down),
          take_scales(arena, set.gate),
          take_scales(arena, set.up),
          take_scales(arena, set.down)};
}

// Fills `size` floats: the last axis of `from`, then zeros.
void copy_padded(const Array& from, float* to, int64_t size, auto... outer) {
  const int64_t count = from.shape[from.shape.size() - 1];
  for (int64_t i = 0; i < size; ++i)
    to[i] = i < count ? static_cast<float>(from.real(outer..., i)) : 0;
}

matrix::Source rows_from(const Array& weights, int expert, int row) {
  return {weights.at(expert, row), weights.dtype, weights.byte_stride(1)};
}

matrix::Destination rows_to(const MutableArray& weights, int expert, int row) {
  return {weights.at(expert, row), weights.dtype, weights.byte_stride(1)};
}

void pack_expert(const Kernel& kernel, const ExpertSet& set, const Bank& bank, int expert,
                 int dim) {
  for (int run = 0; run < bank.runs(); ++run) {
    const int width = bank.width(run);
    std::array<const std::byte*, size_t{2} * kRun> rows{};
    for (int i = 0; i < width; ++i) {
      const int row = std::min(run * kRun + i, bank.hidden - 1);  // padding repeats the last one
      rows[i] = set.gate.weights.at(expert, row);
      rows[width + i] = set.up.weights.at(expert, row);
    }
    kernel.pack_b({nullptr, kernel.b_type(), 0, rows.data()}, Form::transposed, 2 * width, dim,
                  kernel.part(bank.gate_up.of(expert), 0, 2 * kRun * run));
  }
  for (int row = 0; row < dim; row += kRun) {
    kernel.pack_b(rows_from(set.down.weights, expert, row), Form::transposed,
                  std::min(kRun, dim - row), bank.hidden,
                  kernel.part(bank.down.of(expert), 0, row));
  }
  const auto copy_scales = [expert](const Projection& from, const ScaleTable& to) {
    if (from.scales) copy_padded(*from.scales, to.data + expert * to.stride, to.stride, expert);
  };
  copy_scales(set.gate, bank.gate_scales);
  copy_scales(set.up, bank.up_scales);
  copy_scales(set.down, bank.down_scales);
}

void pack_int4_expert(const Kernel& kernel, const ExpertSet& set, const Bank& bank, int expert,
                      Arena own) {
  const QuantizedKernel &gate_up = *bank.gate_up.int4, &down = *bank.down.int4;
  std::byte* spare = gate_up.take_spare(own);
  const auto column = [&](int col) { return kernel.part(bank.gate_up.of(expert), 0, col).data; };
  for (int run = 0; run < bank.runs(); ++run) {
    const int row = run * kRun, rows = std::min(kRun, bank.hidden - row);
    gate_up.pack_b(set.gate.int4(expert), row, rows, column(2 * row), spare);
    gate_up.pack_b(set.up.int4(expert), row, rows, column(2 * row + bank.width(run)), spare);
  }
  down.pack_b(set.down.int4(expert), 0, bank.gate_up.inputs, bank.down.of(expert).data,
              down.take_spare(own));
}

Kernel kernel_for(const Problem& problem, Isa isa) {
  if (problem.dtype() == DType::i8) return Kernel::for_weights(DType::i8, isa);
  return Kernel::for_weights(problem.is_int4() ? DType::f32 : problem.dtype(),
                             problem.options.precision.value_or(Precision::a16), isa);
}

// For two projections that share panels, or one given twice.
std::optional<QuantizedKernel> int4_kernel_for(const Problem& problem, const Projection& first,
                                               const Projection& second, int inputs, Isa isa) {
  if (!problem.is_int4()) return {};
  const matrix::QuantizedFormat format{.bits = 4,
                                       .inputs = inputs,
                                       .group_size = group_size(problem.options, inputs),
                                       .scale_type = first.scales->dtype,
                                       .has_zeros = first.zeros || second.zeros};
  return std::optional<QuantizedKernel>(std::in_place, format,
                                        problem.options.precision.value_or(Precision::a16), isa);
}

}  // namespace

void Layer::lay_out(Arena& arena, const Problem& problem) {
  const int experts = problem.routed.count();
  banks[0] = take_bank(arena, *this, problem.routed);
  if (problem.shared) banks[1] = take_bank(arena, *this, *problem.shared);
  if (problem.router) router = take_matrices(arena, router_kernel, 1, experts, dim).of(0);
  if (problem.shared_gate) shared_gate = arena.take<float>(round_up(dim, kRowPadding));
  bias = arena.take<float>(round_up(experts, kRowPadding));
}

Layer::Layer(const Problem& problem, const Context& context)
    : options(problem.options),
      dim(problem.dim()),
      kernel(kernel_for(problem, isa_for(context))),
      int4_gate_up(
          int4_kernel_for(problem, problem.routed.gate, problem.routed.up, dim, isa_for(context))),
      int4_down(int4_kernel_for(problem, problem.routed.down, problem.routed.down,
                                problem.routed.hidden(), isa_for(context))),
      router_kernel(DType::f32, isa_for(context)),
      routing_stages(table_for_width<RoutingStages>(isa_for(context))),
      expert_stages(table_for_bf16<ExpertStages>(isa_for(context))) {
  Arena arena;
  lay_out(arena, problem);
  const size_t bytes = arena.used();
  arena = Arena(memory.reserve(bytes));
  lay_out(arena, problem);

  const int experts = routed().count;
  if (const auto& from = problem.router) {
    router_kernel.pack_b({from->data, from->dtype, from->byte_stride(0)}, Form::transposed, experts,
                         dim, router);
  }
  if (problem.shared_gate)
    copy_padded(*problem.shared_gate, shared_gate, round_up(dim, kRowPadding));
  std::fill_n(bias, round_up(experts, kRowPadding), 0.0F);
  if (problem.bias) copy_padded(*problem.bias, bias, experts);

  TaskQueue queue(experts + shared().count);
  const int threads = threads_for(context, static_cast<double>(bytes));
  Arena spares;
  for (const auto* int4 : {&int4_gate_up, &int4_down}) {
    if (*int4) (*int4)->take_spare(spares);
  }
  const Scratch scratch(context, 0, spares.used(), threads);
  parallel(threads, [&](Team team) {
    queue.drain([&](int64_t task) {
      if (problem.is_int4()) {
        return pack_int4_expert(kernel, problem.routed, routed(), static_cast<int>(task),
                                scratch.of_worker(team.worker));
      }
      if (task == experts) return pack_expert(kernel, *problem.shared, shared(), 0, dim);
      pack_expert(kernel, problem.routed, routed(), static_cast<int>(task), dim);
    });
  });
}

void Layer::unpack(const MutableArray& gate, const MutableArray& up, const MutableArray& down,
                   const Context& context) const {
  const Bank& bank = routed();
  TaskQueue queue(bank.count);
  parallel(threads_for(context, static_cast<double>(memory.capacity())), [&](Team /*team*/) {
    queue.drain([&](int64_t task) {
      const auto expert = static_cast<int>(task);
      for (int run = 0; run < bank.runs(); ++run) {
        const int row = run * kRun, rows = std::min(kRun, bank.hidden - row);
        const matrix::PanelB both = bank.gate_up.of(expert);
        kernel.unpack_b(both, 2 * row, rows, dim, rows_to(gate, expert, row));
        kernel.unpack_b(both, 2 * row + bank.width(run), rows, dim, rows_to(up, expert, row));
      }
      for (int row = 0; row < dim; row += kRun) {
        kernel.unpack_b(bank.down.of(expert), row, std::min(kRun, dim - row), bank.hidden,
                        rows_to(down, expert, row));
      }
    });
  });
}

}  // namespace tilewright::moe
