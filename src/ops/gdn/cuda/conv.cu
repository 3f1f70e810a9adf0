// The causal convolution. Models have up to four taps and dense channels, and get one kernel that
// slides a window through registers. Any other call gets a thread for each element of y, and then
// one for each row of the states. Both ways add in the same order.
#include "ops/gdn/cuda/entries.h"
#include "ops/gdn/cuda/sequences.cuh"

namespace tilewright::gdn {
namespace {

constexpr int kThreads = 128;
constexpr int kWindow = 4;
// A block's tokens: the window and the taps then add 5% to its traffic.
constexpr int kRun = 64;
// Tokens that a thread loads before it uses one, to keep 64 bytes in flight.
constexpr int kAhead = 16;
// A word to a lane fills a cache line, and leaves a decode step enough threads.
template <class T>
constexpr int kLaneChannels = 4 / sizeof(T);

struct ConvArguments {
  explicit ConvArguments(const ConvProblem& p)
      : x(p.x),
        y(p.y),
        weight(p.weight),
        bias(p.bias),
        initial_states(p.initial_states),
        final_states(p.final_states),
        sequences(p.batch),
        channels(p.channels()),
        width(p.width()),
        kept(static_cast<int>(p.initial_states ? p.initial_states->shape[2]
                              : p.final_states ? p.final_states->shape[2]
                                               : 0)),
        silu(p.options.silu) {}

  TILEWRIGHT_DEVICE float read_bias(int64_t channel) const {
    return bias ? load_real(bias.data, bias.dtype, bias.offset(channel)) : 0;
  }
  TILEWRIGHT_DEVICE float activate(float sum) const { return silu ? sum * sigmoid(sum) : sum; }

  // Input t of a sequence. Those before 0 are the state's.
  template <class T>
  TILEWRIGHT_DEVICE T input(const Sequence& sequence, int64_t channel, int64_t t) const {
    if (t >= 0) return load(x.at<T>(sequence.batch, channel, sequence.first + t));
    if (sequence.slot == kNoSlot) return narrow<T>(NAN);
    return initial_states ? load(initial_states.at<T>(sequence.slot, channel, kept + t)) : T{};
  }

  Input<3> x;
  Output<3> y;
  Input<2> weight;
  Input<1> bias;
  Input<3> initial_states;
  Output<3> final_states;
  Sequences sequences;
  int64_t channels;
  int width, kept;
  bool silu;
};

// A block's tokens of one sequence, and its channels.
struct Task {
  Sequence sequence;
  int64_t first_token, first_channel;
  int tokens, channels;

  // The numbering of pieces has gaps. An empty sequence still has its state to pass on.
  TILEWRIGHT_DEVICE bool is_idle() const { return first_token != 0 && tokens <= 0; }
};

TILEWRIGHT_DEVICE Task find_task(const ConvArguments& p, int band) {
  const auto bands = static_cast<unsigned>(ceil_div(p.channels, band));
  const int64_t piece = block_index() / bands, channel = int64_t{block_index() % bands} * band;
  const Sequence sequence = p.sequences.owner_of(piece, kRun);
  const int64_t first = (piece - p.sequences.first_piece(sequence, kRun)) * kRun;
  const int64_t tokens = first < 0 ? 0 : lesser(greater(sequence.length - first, 0), kRun);
  return {sequence, first, channel, static_cast<int>(tokens),
          static_cast<int>(lesser(p.channels - channel, band))};
}

// A channel's taps or inputs, the newest last. Unused places come first.
using Window = Vec<float, kWindow>;

// Taps and states are a few elements to a channel. They pass through here, so that global memory
// sees successive lanes at successive elements.
template <class T>
struct SlidingMemory {
  static constexpr int kChannels = kThreads * kLaneChannels<T>;
  Window taps[kChannels], states[kChannels];
};

// Calls visit(place, channel, j) for element j < count of each of the task's channels.
template <class T, class Visit>
TILEWRIGHT_DEVICE void for_places(Window* windows, const Task& task, unsigned count,
                                  const int64_t* strides, Visit visit) {
  const bool by_channels = strides[0] == 1;
  const unsigned inner = by_channels ? task.channels : count;
#pragma unroll
  for (unsigned pass = 0; pass < kWindow * kLaneChannels<T>; ++pass) {
    const unsigned i = pass * kThreads + thread_index();
    if (i >= task.channels * count) continue;
    const unsigned c = by_channels ? i % inner : i / inner, j = by_channels ? i / inner : i % inner;
    visit(&windows[c].values[kWindow - count + j], task.first_channel + c, j);
  }
}

template <class T>
TILEWRIGHT_DEVICE Window slid(const Window& window, T newest) {
  return {window[1], window[2], window[3], widen(newest)};
}

// Only a sequence's first run reads the old state. It writes the new one too, so that may be in
// place.
template <class T>
__global__ void __launch_bounds__(kThreads) slide(const __grid_constant__ ConvArguments p) {
  constexpr int kLane = kLaneChannels<T>;
  auto& shared = shared_as<SlidingMemory<T>>();
  const Task task = find_task(p, SlidingMemory<T>::kChannels);
  if (task.is_idle()) return;
  const Sequence& sequence = task.sequence;
  const bool starts = task.first_token == 0;

  const auto stage_taps = [&]<class W>(W) {
    for_places<T>(shared.taps, task, p.width, p.weight.strides, [&](float* to, int64_t c, int j) {
      store(to, widen(load(p.weight.at<W>(c, j))));
    });
  };
  TILEWRIGHT_WITH_FLOAT_TYPE(p.weight.dtype, stage_taps);
  if (starts) {
    for_places<T>(shared.states, task, greater(p.kept, p.width - 1), p.initial_states.strides + 1,
                  [&](float* to, int64_t c, int j) {
                    store(to, widen(p.input<T>(sequence, c, j - greater(p.kept, p.width - 1))));
                  });
  }
  sync_block();

  const int own = kLane * thread_index();
  if (own < task.channels) {
    const int64_t channel = task.first_channel + own, token = sequence.first + task.first_token;
    const T* x = p.x.at<T>(sequence.batch, channel, token);
    T* y = p.y.at<T>(sequence.batch, channel, token);
    Window taps[kLane], windows[kLane];
    float bias[kLane];
#pragma unroll
    for (int c = 0; c < kLane; ++c) {
      taps[c] = load(&shared.taps[own + c]);
      windows[c] = starts ? load(&shared.states[own + c]) : Window{};
      bias[c] = p.read_bias(channel + c);
    }
    const auto take_in = [&](const Vec<T, kLane>& inputs) {
#pragma unroll
      for (int c = 0; c < kLane; ++c) windows[c] = slid(windows[c], inputs[c]);
    };
    if (!starts) {
#pragma unroll
      for (int t = 1 - kWindow; t < 0; ++t) take_in(load<kLane>(x + t * p.x.strides[2]));
    }

#pragma unroll 1
    for (int first = 0; first < task.tokens; first += kAhead) {
      Vec<T, kLane> inputs[kAhead];
#pragma unroll
      for (int t = 0; t < kAhead; ++t) {
        if (first + t < task.tokens) inputs[t] = load<kLane>(x + (first + t) * p.x.strides[2]);
      }
#pragma unroll
      for (int t = 0; t < kAhead; ++t) {
        if (first + t >= task.tokens) break;
        take_in(inputs[t]);
        Vec<float, kLane> sums;
#pragma unroll
        for (int c = 0; c < kLane; ++c) {
          float sum = bias[c];
#pragma unroll
          for (int j = 0; j < kWindow; ++j) {
            if (j >= kWindow - p.width) sum = std::fma(taps[c][j], windows[c][j], sum);
          }
          sums[c] = p.activate(sum);
        }
        store(y + (first + t) * p.y.strides[2], narrow<T>(sums));
      }
    }

    if (starts && p.final_states) {
      for (int64_t t = greater(sequence.length - kWindow, kRun); t < sequence.length; ++t)
        take_in(load<kLane>(x + t * p.x.strides[2]));
#pragma unroll
      for (int c = 0; c < kLane; ++c) store(&shared.states[own + c], windows[c]);
    }
  }

  if (!starts || !p.final_states || sequence.slot == kNoSlot) return;
  sync_block();
  for_places<T>(shared.states, task, p.kept, p.final_states.strides + 1,
                [&](const float* from, int64_t c, int j) {
                  store(p.final_states.at<T>(sequence.slot, c, j), narrow<T>(load(from)));
                });
}

// A block takes a warp's worth of channels. Lanes go along whichever axis of y is adjacent.
template <class T>
__global__ void __launch_bounds__(kThreads) convolve(const __grid_constant__ ConvArguments p) {
  const Task task = find_task(p, kWarp);
  const bool by_channels = p.y.strides[1] == 1;
  const int inner = by_channels ? task.channels : task.tokens;
  for (int i = thread_index(); i < task.channels * task.tokens; i += kThreads) {
    const int64_t channel = task.first_channel + (by_channels ? i % inner : i / inner);
    const int64_t t = task.first_token + (by_channels ? i / inner : i % inner);
    float sum = p.read_bias(channel);
    for (int j = 0; j < p.width; ++j) {
      const float tap = load_real(p.weight.data, p.weight.dtype, p.weight.offset(channel, j));
      sum = std::fma(tap, widen(p.input<T>(task.sequence, channel, t - (p.width - 1) + j)), sum);
    }
    store(p.y.at<T>(task.sequence.batch, channel, task.sequence.first + t),
          narrow<T>(p.activate(sum)));
  }
}

// From the oldest input on, so that a shift in place reads each element before it is replaced.
template <class T>
__global__ void __launch_bounds__(kThreads) shift_states(const __grid_constant__ ConvArguments p) {
  const int64_t row = int64_t{block_index()} * kThreads + thread_index();
  if (row >= p.sequences.count() * p.channels) return;
  const Sequence sequence = p.sequences[row / p.channels];
  if (sequence.slot == kNoSlot) return;
  const int64_t channel = row % p.channels;
#pragma unroll 1
  for (int j = 0; j < p.kept; ++j) {
    store(p.final_states.at<T>(sequence.slot, channel, j),
          p.input<T>(sequence, channel, sequence.length - p.kept + j));
  }
}

template <class T>
void run_as(const ConvProblem& problem, Stream stream) {
  const ConvArguments p(problem);
  const int64_t pieces = p.sequences.pieces(kRun);
  constexpr int kLaneBytes = kLaneChannels<T> * sizeof(T);
  if (p.width <= kWindow && p.kept <= kWindow && p.channels % kLaneChannels<T> == 0 &&
      has_vectors(problem.x, 1, kLaneBytes) && has_vectors(problem.y, 1, kLaneBytes)) {
    const int64_t bands = ceil_div(p.channels, SlidingMemory<T>::kChannels);
    return launch(slide<T>, {pieces * bands, kThreads, sizeof(SlidingMemory<T>)}, stream, p);
  }
  launch(convolve<T>, {pieces * ceil_div(p.channels, kWarp), kThreads}, stream, p);
  if (!problem.final_states) return;
  launch(shift_states<T>, {ceil_div(problem.batch.count * p.channels, kThreads), kThreads}, stream,
         p);
}

}  // namespace
}  // namespace tilewright::gdn

void tilewright::tilewright_cuda_causal_conv1d(const gdn::ConvProblem& problem, gpu::Call& call) {
  const auto run = [&]<class T>(T) { gdn::run_as<T>(problem, call.stream()); };
  TILEWRIGHT_WITH_FLOAT_TYPE(problem.x.dtype, run);
}
