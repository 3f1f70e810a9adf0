// The convolution's driver. A task takes a band of channels through a whole sequence, so a state
// can be updated in place. Where x and y are dense along the channels, the stage works on them
// directly. Other layouts, and the tokens whose window reaches into the state, go through a tile.
#include <algorithm>

#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"
#include "ops/gdn/cpu/conv_stages.h"
#include "ops/gdn/cpu/strided.h"
#include "ops/gdn/problem.h"
#include "simd/denormals.h"

namespace tilewright::gdn {
namespace {

using matrix::BlockC;
using matrix::Kernel;

// With dense channels, a band's taps and window stay in L1. Otherwise each channel is a stream of
// its own, and a tile takes a few cache lines from each.
constexpr int kDenseBand = 1024, kStridedBand = 16;
constexpr int kTileTokens = 512;
constexpr int kDirectTokens = 1 << 20;  // a call of the stage counts them in an int

// A token of one channel costs as much as this many flops of a block product.
constexpr double kFlopsPerElement = 64;

class ConvWorker {
 public:
  ConvWorker(Arena& arena, const ConvProblem& problem, Isa isa, int band, bool direct)
      : problem_(problem),
        stages_(table_for_bf16<ConvStages>(isa)),
        mover_(isa),
        direct_(direct),
        band_(band),
        history_(problem.width() - 1),
        kept_(problem.final_states ? static_cast<int>(problem.final_states->shape[2]) : 0),
        tile_tokens_(direct ? history_ : kTileTokens),
        filter_{Kernel::take_c(arena, 1 + problem.width(), band), problem.width(),
                problem.options.silu},
        tile_(Kernel::take_c(arena, std::max(history_ + tile_tokens_, kept_), band)) {}

  void run(const Sequence& sequence, int64_t band) {
    if (band * band_ != channel_) load_filter(band * band_);
    const int64_t tiled = direct_ ? std::min<int64_t>(history_, sequence.length) : sequence.length;
    for (int64_t t = 0; t < tiled; t += tile_tokens_) {
      const auto count = static_cast<int>(std::min<int64_t>(tile_tokens_, tiled - t));
      const matrix::PanelA rows = tile_.as_a();
      load_window(sequence, t - history_, history_ + count);
      stages_.convolve(filter_, {rows.data, DType::f32, rows.stride}, count, cols_,
                       {rows.data, DType::f32, rows.stride});
      mover_.write(tile_, count, cols_, tokens_of(problem_.y, sequence, t));
    }
    for (int64_t t = tiled; t < sequence.length; t += kDirectTokens) {
      const auto count = static_cast<int>(std::min<int64_t>(kDirectTokens, sequence.length - t));
      const auto x = tokens_of(problem_.x, sequence, t - history_);
      const auto y = tokens_of(problem_.y, sequence, t);
      stages_.convolve(filter_, {x.data, x.dtype, x.row_stride}, count, cols_,
                       {y.data, y.dtype, y.row_stride});
    }
    if (kept_ == 0) return;
    load_window(sequence, sequence.length - kept_, kept_);
    mover_.write(tile_, kept_, cols_,
                 matrix_of(*problem_.final_states, 2, 1, sequence.slot, channel_));
  }

 private:
  template <class Byte>
  Strided<Byte> tokens_of(const BasicArray<Byte>& array, const Sequence& sequence,
                          int64_t t) const {
    return matrix_of(array, 2, 1, sequence.batch, channel_, sequence.first + t);
  }

  void load_filter(int64_t channel) {
    channel_ = channel;
    cols_ = static_cast<int>(std::min<int64_t>(band_, problem_.channels() - channel));
    if (problem_.bias) {
      mover_.read(matrix_of(*problem_.bias, 0, 0, channel), 1, cols_, filter_.taps);
    } else {
      Kernel::clear(filter_.taps, 1, cols_);
    }
    mover_.read(matrix_of(problem_.weight, 1, 0, channel), filter_.width, cols_,
                filter_.taps.at(1, 0));
  }

  // The inputs from token `first` on. Those before token 0 are the state's.
  void load_window(const Sequence& sequence, int64_t first, int count) {
    const auto old = static_cast<int>(std::clamp<int64_t>(-first, 0, count));
    if (const auto& states = problem_.initial_states; states && old > 0) {
      mover_.read(matrix_of(*states, 2, 1, sequence.slot, channel_, states->shape[2] + first), old,
                  cols_, tile_);
    } else {
      Kernel::clear(tile_, old, cols_);
    }
    if (old == count) return;
    mover_.read(tokens_of(problem_.x, sequence, first + old), count - old, cols_, tile_.at(old, 0));
  }

  const ConvProblem& problem_;
  const ConvStages& stages_;
  Mover mover_;
  bool direct_;
  int band_, history_, kept_, tile_tokens_;
  Filter filter_;
  BlockC tile_;
  int64_t channel_ = -1;  // the first of the band that `filter_` holds
  int cols_ = 0;
};

}  // namespace

void run(const ConvProblem& problem, const Context& context) {
  const Isa isa = isa_for(context);
  const Dims& x = problem.x.shape;
  const auto sequences = std::ssize(problem.sequences);
  const double tokens = static_cast<double>(x[0]) * x[2] + 1.0 * sequences * problem.width();
  const int threads = threads_for(context, kFlopsPerElement * tokens * x[1]);
  const bool direct = problem.x.strides[1] == 1 && problem.y.strides[1] == 1;
  const int64_t share = round_up(ceil_div(x[1], threads), matrix::kPadding);
  const auto band = static_cast<int>(
      std::clamp<int64_t>(share, kStridedBand, direct ? kDenseBand : kStridedBand));
  const Scratch scratch(context, 0, bytes_for<ConvWorker>(problem, isa, band, direct), threads);
  TaskQueue tasks(ceil_div(x[1], band) * sequences);
  parallel(threads, [&](Team team) {
    [[maybe_unused]] const simd::FlushToZero flush;
    Arena arena = scratch.of_worker(team.worker);
    ConvWorker worker(arena, problem, isa, band, direct);
    tasks.drain(
        [&](int64_t task) { worker.run(problem.sequences[task % sequences], task / sequences); });
  });
}

}  // namespace tilewright::gdn
