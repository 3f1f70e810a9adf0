// The planes' products on tensor cores, with their reduction fused: a residue leaves the registers
// as one byte, and a diagonal of digits as one sum. One launch makes all the sums of a panel.
#include "gpu/warp_tile.cuh"
#include "ops/emulated_gemm/cuda/residue.cuh"

namespace tilewright::emulation::cuda {
namespace {

// Eight warps take kBlock x kBlock each, so a fragment that is loaded serves four mma or more.
constexpr int kWarpsAcross = kTileCols / kBlock;
static_assert(kTileRows / kBlock * kWarpsAcross * kWarp == kThreads);

// Four stages of 64 bytes of k fill 96 KiB, which every GPU from sm_80 on has.
constexpr int kStages = 4, kStepBytes = 64;

// Tiles go down this many rows before they move right. The blocks that run together then cover a
// square of C, and find most of their planes in L2.
constexpr int kBandTiles = 16;

// A sink takes adjacent results. kWidth of them fill 16 bytes of its sums.
struct ToResidues {
  static constexpr int kWidth = 16;

  template <int N>
  TILEWRIGHT_DEVICE void take(int sum, int64_t at, const Vec<int32_t, N>& results) const {
    auto* to = reinterpret_cast<uint32_t*>(sums + at);
    const auto before = accumulates ? load<N / 4>(to) : Vec<uint32_t, N / 4>{};
    store(to, pack_bytes<N>([&](int i) {
            return moduli.of[sum].residue(bits_as<Integer<1>>(results[i]),
                                          byte_of(before[i / 4], i % 4));
          }));
  }

  std::uint8_t* sums;
  bool accumulates;
  Moduli moduli;
};

struct ToInt32 {
  static constexpr int kWidth = 4;

  TILEWRIGHT_DEVICE void take(int /*sum*/, int64_t at, const Vec<int32_t, kWidth>& results) const {
    store(sums + at, results);
  }

  int32_t* sums;
};

struct ToDoubles {
  static constexpr int kWidth = 2;

  template <class S>
  TILEWRIGHT_DEVICE void take(int /*sum*/, int64_t at, const Vec<S, kWidth>& results) const {
    const auto before = accumulates ? load<kWidth>(sums + at) : Vec<double, kWidth>{};
    store(sums + at, Vec<double, kWidth>{before[0] + results[0], before[1] + results[1]});
  }

  double* sums;
  bool accumulates;
};

// mma leaves a lane two columns of every eight. So B's lines enter shared memory in an order that
// makes them runs of `Width`: this is the line for a row of the tile.
template <int Width>
TILEWRIGHT_DEVICE int line_for(int row) {
  const int lane = row % 8 / 2, place = row % kBlock / 8 * 2 + row % 2;
  return row / kBlock * kBlock + (place / Width * 4 + lane) * Width + place % Width;
}

template <class T>
struct Stage {
  static constexpr int kDepth = kStepBytes / sizeof(T);
  SharedTile<T, kTileRows, kDepth> a;
  SharedTile<T, kTileCols, kDepth> b;
};

// A warp's factors for half of a stage.
template <class T>
struct Fragments {
  static constexpr int kDepth = Stage<T>::kDepth / 2;

  TILEWRIGHT_DEVICE void load(Stage<T>& stage, int row, int col, int half) {
    a = load_operand<kBlock, kDepth, gpu::Side::a>(stage.a.from(row, half * kDepth));
    b = load_operand<kBlock, kDepth, gpu::Side::b>(stage.b.from(col, half * kDepth));
  }

  Operand<T, kBlock, kDepth> a, b;
};

struct Tile {
  TILEWRIGHT_DEVICE Tile(const Panel& panel, int index) {
    const int down = ceil_div(panel.rows, kTileRows), across = ceil_div(panel.cols, kTileCols);
    const int band = index % (down * across) / (kBandTiles * across);
    const int within = index % (down * across) % (kBandTiles * across);
    const int height = lesser(down - band * kBandTiles, kBandTiles);
    sum = index / (down * across);
    row = (band * kBandTiles + within % height) * kTileRows;
    col = within / height * kTileCols;
  }

  int sum, row, col;
};

template <class T, class Sink>
__global__ void __launch_bounds__(kThreads, 1)
    multiply_tiles(const Problem problem, const Panel panel, const Products products,
                   const __grid_constant__ Sink sink) {
  const Tile tile(panel, block_index());
  const int sum = products.first + tile.sum;
  if (products.wanted != nullptr && sum >= load(products.wanted)) return;
  if (!problem.wants(panel.row + tile.row, panel.col + tile.col, kTileRows, kTileCols)) return;

  const Products::Factors factors = products.factors(sum);
  const int steps = factors.bytes / kStepBytes;
  auto& stages = shared_as<Stage<T>[kStages]>();
  const auto fetch = [&](int step) {
    const auto lines = [step](const std::int8_t* plane, int64_t stride, int line) {
      return reinterpret_cast<const T*>(plane + line * stride + step * kStepBytes);
    };
    if (step < steps) {
      stages[step % kStages].a.template gather_async<kThreads>(
          [&](int i) { return lines(factors.a, products.a.line_stride, tile.row + i); },
          panel.rows - tile.row);
      stages[step % kStages].b.template gather_async<kThreads>(
          [&](int i) {
            return lines(factors.b, products.b.line_stride, tile.col + line_for<Sink::kWidth>(i));
          },
          panel.cols - tile.col);
    }
    commit_copies();
  };

  const int row = warp_index() / kWarpsAcross * kBlock, col = warp_index() % kWarpsAcross * kBlock;
  const bool inside = tile.row + row < panel.rows && tile.col + col < panel.cols;
  Accumulator<SumOf<T>, kBlock, kBlock> results;
  Fragments<T> even{}, odd{};

  // Each half's fragments are loaded while the half before is multiplied, across the barrier too.
  // That barrier also frees the stage that the next step refills.
#pragma unroll
  for (int step = 0; step < kStages - 1; ++step) fetch(step);
  wait_copies<kStages - 2>();
  sync_block();
  if (inside) even.load(stages[0], row, col, 0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    if (inside) odd.load(stages[step % kStages], row, col, 1);
    fetch(step + kStages - 1);
    if (inside) gpu::multiply<Fragments<T>::kDepth>(results, even.a, even.b);
    wait_copies<kStages - 2>();
    sync_block();
    if (!inside) continue;
    // After the last step any stage will do.
    even.load(stages[lesser(step + 1, steps - 1) % kStages], row, col, 0);
    gpu::multiply<Fragments<T>::kDepth>(results, odd.a, odd.b);
  }
  if (!inside) return;

  constexpr int kWidth = Sink::kWidth;
  const int64_t first = sum * panel.entries() +
                        int64_t{tile.row + row + lane_index() / 4} * panel.cols + tile.col + col +
                        lane_index() % 4 * kWidth;
#pragma unroll
  for (int slot = 0; slot < kBlock / 8; ++slot) {
#pragma unroll
    for (int place = 0; place < kBlock / 4; place += kWidth) {
      Vec<SumOf<T>, kWidth> adjacent;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) adjacent[i] = results.at(slot, place + i);
      sink.take(sum, first + 8 * slot * panel.cols + 4 * place, adjacent);
    }
  }
}

// A block takes kBlock^2 results, and a thread has all its loads in flight together.
template <class Sink>
__global__ void __launch_bounds__(kThreads)
    drain_results(const int32_t* results, int sum, int64_t first,
                  const __grid_constant__ Sink sink) {
  constexpr int kWidth = lesser(Sink::kWidth, kVector<int32_t>), kStride = kThreads * kWidth;
  constexpr int kLoads = kBlock * kBlock / kStride;
  const int64_t at = int64_t{block_index()} * kBlock * kBlock + thread_index() * kWidth;
  Vec<int32_t, kWidth> loaded[kLoads];
#pragma unroll
  for (int i = 0; i < kLoads; ++i) loaded[i] = load<kWidth>(results + at + i * kStride);
#pragma unroll
  for (int i = 0; i < kLoads; ++i) sink.take(sum, first + at + i * kStride, loaded[i]);
}

ToResidues to_residues(const Sums& sums) {
  return {static_cast<std::uint8_t*>(sums.data), sums.accumulates, all_moduli()};
}

ToDoubles to_doubles(const Sums& sums) {
  return {static_cast<double*>(sums.data), sums.accumulates};
}

template <class T, class Sink>
void multiply_into(const Sink& sink, const Problem& problem, const Panel& panel,
                   const Products& products, Stream stream) {
  const int64_t tiles = ceil_div(panel.rows, kTileRows) * ceil_div(panel.cols, kTileCols);
  launch(multiply_tiles<T, Sink>,
         {tiles * (products.end - products.first), kThreads, kStages * sizeof(Stage<T>)}, stream,
         problem, panel, products, sink);
}

}  // namespace

void multiply(const Problem& problem, const Panel& panel, const Products& products,
              const Sums& sums, Stream stream) {
  const auto into = [&](const auto& sink) {
    multiply_into<std::int8_t>(sink, problem, panel, products, stream);
  };
  if (sums.type == SumType::residue) return into(to_residues(sums));
  if (sums.type == SumType::f64) return into(to_doubles(sums));
  into(ToInt32{static_cast<int32_t*>(sums.data)});
}

void multiply_magnitudes(const Problem& problem, const Panel& panel, const Products& products,
                         const Sums& sums, Stream stream) {
  multiply_into<BFloat16>(to_doubles(sums), problem, panel, products, stream);
}

void drain(const Panel& panel, const int32_t* results, int sum, const Sums& sums, Stream stream) {
  const auto into = [&]<class Sink>(const Sink& sink) {
    launch(drain_results<Sink>, Square::grid(panel, 0), stream, results, sum, sum * panel.entries(),
           sink);
  };
  if (sums.type == SumType::residue) return into(to_residues(sums));
  into(to_doubles(sums));
}

}  // namespace tilewright::emulation::cuda
