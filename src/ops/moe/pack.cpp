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

PackedMatrices take_matrices(Arena& arena, const Kernel& kernel, int count, int n, int k) {
  const int64_t expert_bytes = ceil_div(n, kernel.panel_cols()) * kernel.panel_bytes(k);
  return {arena.take<std::byte>(count * expert_bytes), kernel.panel_bytes(k), expert_bytes};
}

ScaleTable take_scales(Arena& arena, const Projection& projection) {
  if (!projection.scales) return {};
  const Dims& shape = projection.scales->shape;
  const int64_t stride = shape[1] > 1 ? round_up(shape[1], kRowPadding) : 1;
  return {arena.take<float>(shape[0] * stride), stride, shape[1] > 1};
}

Bank take_bank(Arena& arena, const Kernel& kernel, const ExpertSet& set, int dim) {
  return {set.count(),
          set.hidden(),
          take_matrices(arena, kernel, set.count(), 2 * round_up(set.hidden(), kRun / 2), dim),
          take_matrices(arena, kernel, set.count(), dim, set.hidden()),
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

}  // namespace

void Layer::lay_out(Arena& arena, const Problem& problem) {
  const int experts = problem.routed.count();
  banks[0] = take_bank(arena, kernel, problem.routed, dim);
  if (problem.shared) banks[1] = take_bank(arena, kernel, *problem.shared, dim);
  if (problem.router) router = take_matrices(arena, router_kernel, 1, experts, dim).of(0);
  if (problem.shared_gate) shared_gate = arena.take<float>(round_up(dim, kRowPadding));
  bias = arena.take<float>(round_up(experts, kRowPadding));
}

Layer::Layer(const Problem& problem, const Context& context)
    : options(problem.options),
      dim(problem.dim()),
      kernel(Kernel::for_weights(problem.dtype(), isa_for(context))),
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
  parallel(threads_for(context, static_cast<double>(bytes)), [&](Team /*team*/) {
    queue.drain([&](int64_t task) {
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
