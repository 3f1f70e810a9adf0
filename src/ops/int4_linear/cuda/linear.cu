// Gathers layers into launches, rounds x for them, and picks each one's kernel.
#include "ops/int4_linear/cuda/entry.h"
#include "ops/int4_linear/cuda/few_rows.cuh"
#include "ops/int4_linear/cuda/many_rows.cuh"

namespace tilewright::linear {
namespace {

// Every band reads all of x from L2. Up to here that is no more than its INT4 weights even in f32,
// and a launch is saved.
constexpr int kMostWideRows = 4;

constexpr int kRoundingWarps = 8;  // 8 kB of x to a block

// A warp for each slab of each group of rows.
__global__ void __launch_bounds__(kRoundingWarps* gpu::kWarp)
    round_inputs(const __grid_constant__ Product p, const int32_t* order, bool in_vectors,
                 int slabs, Inputs* to) {
  const int64_t task = int64_t{gpu::block_index()} * kRoundingWarps + gpu::warp_index();
  const auto group = static_cast<int>(task / slabs), slab = static_cast<int>(task % slabs);
  if (group * kRowGroup >= p.rows) return;
  gpu::store(
      to + task * gpu::kWarp + gpu::lane_index(),
      rounded(in_vectors ? load_inputs(p, group, slab) : gather_inputs(p, order, group, slab)));
}

// Passes of 16 rows cost about twice what one of 64 does, but have four times the blocks each.
bool has_many_rows(const Product& p, const gpu::Facts& facts) {
  return p.rows > kBlockGroups * kRowGroup / 2 &&
         2 * blocks_for_many_rows(p) >= facts.multiprocessors;
}

template <class C>
void launch_with(const Product& p, const gpu::Call& call) {
  if (p.rounded == nullptr) return launch_few_rows<C, 1, true>(p, call.stream());
  if (p.rows <= kRowGroup) return launch_few_rows<C, 1>(p, call.stream());
  if (has_many_rows(p, call.facts())) return launch_many_rows<C>(p, call.stream());
  launch_few_rows<C, 2>(p, call.stream());
}

void launch_product(const Product& p, const gpu::Call& call) {
  if (p.tile.bits == 16) return launch_with<Codes<16>>(p, call);
  if (p.tile.bits == 8) return launch_with<Codes<8>>(p, call);
  if (p.tile.run_slabs == 4) return launch_with<Codes<4, 4>>(p, call);
  if (p.tile.run_slabs == 2) return launch_with<Codes<4, 2>>(p, call);
  launch_with<Codes<4, 1>>(p, call);
}

struct Launch {
  Product product;
  const int32_t* order;  // or null. A layer with one shares no launch
  int slabs;
};

std::vector<Launch> gather_launches(std::span<const Packed> parts, matrix::BlockC x, int rows,
                                    matrix::BlockC y) {
  std::vector<Launch> launches;
  for (const auto& [format, blob] : parts) {
    const Layout layout(format);
    if (launches.empty() || layout.ordered || launches.back().order != nullptr ||
        launches.back().product.tile != layout.tile ||
        launches.back().product.part_count == Product::kMaxParts) {
      launches.push_back(
          {{{}, 0, 0, layout.tile, rows, format.inputs, x, nullptr, y.stride},
           layout.ordered ? reinterpret_cast<const int32_t*>(blob + layout.order) : nullptr,
           layout.depth / kSlab});
    }
    Product& p = launches.back().product;
    p.parts[p.part_count++] = {
        blob, format.has_bias ? reinterpret_cast<const float*>(blob + layout.bias) : nullptr,
        y.data, format.outputs, p.bands};
    p.bands += layout.bands;
    y.data += format.outputs;
  }
  return launches;
}

}  // namespace

void tilewright_cuda_linear(std::span<const Packed> parts, matrix::BlockC x, int rows,
                            matrix::BlockC y, gpu::Call& call) {
  std::vector<Launch> launches = gather_launches(parts, x, rows, y);
  const bool aligned = reinterpret_cast<uintptr_t>(x.data) % gpu::kVectorBytes == 0 &&
                       (rows == 1 || x.stride % 4 == 0) && parts[0].format.inputs % 4 == 0;
  const auto in_vectors = [&](const Launch& l) { return aligned && l.order == nullptr; };
  const auto tasks_to_round = [&](const Launch& l) {
    return in_vectors(l) && rows <= kMostWideRows ? 0
                                                  : int64_t{l.slabs} * ceil_div(rows, kRowGroup);
  };
  int64_t most = 0;
  for (const Launch& l : launches) most = greater(most, tasks_to_round(l));
  auto* scratch = call.scratch<Inputs>(most * gpu::kWarp);

  for (Launch& l : launches) {
    if (const int64_t tasks = tasks_to_round(l); tasks > 0) {
      gpu::launch(round_inputs, {ceil_div(tasks, kRoundingWarps), kRoundingWarps * gpu::kWarp},
                  call.stream(), l.product, l.order, in_vectors(l), l.slabs, scratch);
      l.product.rounded = scratch;
    }
    launch_product(l.product, call);
  }
}

}  // namespace tilewright::linear
