// From the caller's values straight into all their planes, in one pass and through registers alone.
//
// Eight lanes take a run of a line, and each has every eighth value. A warp's loads are then whole
// sectors in either orientation, and its stores whole lines of the cache. That shuffles k within
// the run, for A and B alike.
#include "ops/emulated_gemm/cuda/residue.cuh"

namespace tilewright::emulation::cuda {
namespace {

constexpr int kValues = kVectorBytes, kLanes = kRun / kValues, kLines = kThreads / kLanes;

using Values = double[kValues];

// Where this thread's 16 bytes of each plane go.
struct Target {
  TILEWRIGHT_DEVICE void put(int plane, const Vec<uint32_t, 4>& words) const {
    store(reinterpret_cast<uint32_t*>(first + plane * stride), words);
  }

  // The bytes that are given are 128 more than the plane's.
  template <class Byte>
  TILEWRIGHT_DEVICE void put_biased(int plane, Byte byte) const {
    auto words = pack_bytes<kValues>(byte);
#pragma unroll
    for (uint32_t& word : words.values) word ^= 0x80808080;
    put(plane, words);
  }

  std::int8_t* first;
  int64_t stride;
};

// The scaled values as integers, with `bias` added to each of their bytes.
template <int Words>
TILEWRIGHT_DEVICE void to_integers(const Values& x, Scaling scaling, uint32_t bias,
                                   Integer<Words> (&to)[kValues]) {
  const Power power(scaling.shift);
  const uint64_t biases = bias * 0x0101010101010101U;
#pragma unroll
  for (int i = 0; i < kValues; ++i) {
    const double y = power.times(x[i]), whole = scaling.truncates ? std::trunc(y) : std::rint(y);
    if constexpr (Words == 2) {
      to[i] = bits_as<Integer<2>>(static_cast<int64_t>(whole) + biases);
    } else {
      const double size = std::abs(whole), top = std::trunc(size * 0x1p-64);
      const auto low = static_cast<uint64_t>(size - top * 0x1p64),
                 high = static_cast<uint64_t>(top);
      const uint64_t sum = biases + (whole < 0 ? -low : low);
      const uint64_t carried =
          biases + (whole < 0 ? -high - (sum > biases ? 1 : 0) : high + (sum < biases ? 1 : 0));
      to[i] = bits_as<Integer<4>>(Vec<uint64_t, 2>{sum, carried});
    }
  }
}

// A splitter says how many planes it has to make, and makes them.
struct Residues {
  static constexpr int kTwoWordModuli = 16;  // their integers have 63 bits and a sign

  TILEWRIGHT_DEVICE int planes(const Decision* decision) const { return load(&decision->terms); }

  TILEWRIGHT_DEVICE void operator()(const Values& x, Scaling scaling, int terms, Target to) const {
    if (terms <= kTwoWordModuli) return run<2>(x, scaling, terms, to);
    run<kMaxWords>(x, scaling, terms, to);
  }

  template <int Words>
  TILEWRIGHT_DEVICE void run(const Values& x, Scaling scaling, int terms, Target to) const {
    Integer<Words> integers[kValues];
    to_integers(x, scaling, 0, integers);
#pragma unroll 1
    for (int plane = 0; plane < terms; ++plane)
      to.put_biased(plane, [&](int i) { return moduli.of[plane].residue(integers[i], 128); });
  }

  Moduli moduli;
};

// Base 256 with digits in [-128, 127], the leading one first. Adding 128 to every digit turns them
// into the integer's plain bytes.
struct Digits {
  TILEWRIGHT_DEVICE int planes(const Decision* decision) const { return load(&decision->terms); }

  TILEWRIGHT_DEVICE void operator()(const Values& x, Scaling scaling, int terms, Target to) const {
    if (terms <= 8) return run<2>(x, scaling, terms, to);
    run<kMaxWords>(x, scaling, terms, to);
  }

  template <int Words>
  TILEWRIGHT_DEVICE void run(const Values& x, Scaling scaling, int terms, Target to) const {
    Integer<Words> integers[kValues];
    to_integers(x, scaling, 128, integers);
#pragma unroll
    for (int w = 0; w < Words; ++w) {
#pragma unroll 1
      for (int digit = 4 * w; digit < lesser(4 * w + 4, terms); ++digit)
        to.put_biased(terms - 1 - digit, [&](int i) { return byte_of(integers[i][w], digit % 4); });
    }
  }
};

// Each digit is the nearest multiple of its step to what the others have left.
struct Classic {
  TILEWRIGHT_DEVICE int planes(const Decision* decision) const { return load(&decision->terms); }

  TILEWRIGHT_DEVICE void operator()(Values& rest, Scaling scaling, int terms, Target to) const {
    const Power power(scaling.shift);
#pragma unroll
    for (double& x : rest) x = power.times(x);
    double step = leading_step(line_with(load(widest), 1));
#pragma unroll 1
    for (int plane = 0; plane < terms; ++plane, step /= base) {
      to.put_biased(plane, [&](int i) {
        const int digit = lesser(greater(static_cast<int>(std::rint(rest[i] / step)), -127), 127);
        rest[i] = std::fma(static_cast<double>(-digit), step, rest[i]);
        return static_cast<uint32_t>(digit + 128);
      });
    }
  }

  const double* widest;
  double base;
};

struct Magnitudes {
  TILEWRIGHT_DEVICE int planes(const Decision* decision) const {
    return 2 * load(&decision->needs_g);
  }

  TILEWRIGHT_DEVICE void operator()(const Values& x, Scaling scaling, int /*planes*/,
                                    Target to) const {
    const Power unit(scaling.shift);
    Vec<uint32_t, 4> halves[2] = {};
#pragma unroll
    for (int i = 0; i < kValues; ++i)
      halves[i / 8][i % 8 / 2] |= uint32_t{magnitude_bits(x[i], unit)} << i % 2 * 16;
    to.put(0, halves[0]);
    to.put(1, halves[1]);
  }
};

template <class Splitter>
__global__ void __launch_bounds__(kThreads, 2)
    split_lines(const __grid_constant__ Splitter splitter, const Lines values,
                const Scaling* scalings, const Slice slice, const Decision* decision,
                const Planes to) {
  const int planes = splitter.planes(decision);
  if (planes == 0) return;
  // Successive blocks follow memory.
  const int runs = slice.depth / kRun, groups = slice.lines / kLines;
  const bool along_k = runs_along_k(values);
  const int run = along_k ? block_index() % runs : block_index() / groups;
  const int group = along_k ? block_index() / runs : block_index() % groups;
  const int line = group * kLines + thread_index() / kLanes, lane = thread_index() % kLanes;

  Values x;
#pragma unroll
  for (int i = 0; i < kValues; ++i)
    x[i] = value_at(values, slice.first + line, slice.start + run * kRun + i * kLanes + lane);
  const Scaling scaling = load(scalings + slice.first + line);
#pragma unroll
  for (double& value : x) value = scaling.finite ? value : 0;

  const int place = slice.is_b ? place_of_column(line) : line;
  splitter(x, scaling, planes,
           {to.data + place * to.line_stride + run * kRun + lane * kValues, to.plane_stride});
}

template <class Splitter>
void split_with(const Splitter& splitter, const Side& side, const Slice& slice,
                const Decision* decision, const Planes& to, Stream stream) {
  launch(split_lines<Splitter>, {slice.lines / kLines * (slice.depth / kRun), kThreads}, stream,
         splitter, side.values, side.scalings, slice, decision, to);
}

}  // namespace

void split(const Side& side, const Slice& slice, const Method& method, const Decision* decision,
           const Planes& to, Stream stream) {
  const auto with = [&](const auto& splitter) {
    split_with(splitter, side, slice, decision, to, stream);
  };
  if (method.scheme == EmulationScheme::crt) return with(Residues{all_moduli()});
  if (method.scheme == EmulationScheme::slices) return with(Digits{});
  with(Classic{side.widest, method.base()});
}

void split_magnitudes(const Side& side, const Slice& slice, const Decision* decision,
                      const Planes& to, Stream stream) {
  split_with(Magnitudes{}, side, slice, decision, to, stream);
}

}  // namespace tilewright::emulation::cuda
