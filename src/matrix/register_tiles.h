// The block product for levels that multiply in vector registers.
//
// A tile keeps Rows x Vectors sums in registers. For each word along k, it loads one row of a B
// panel, and takes one factor (simd/factors.h) from each row of A. `Step` supplies the arithmetic:
//
//   static constexpr DType kA, kB;
//   using Sum = ...;                                      Vec, or Words for integers
//   static Sum multiply_add(Sum sum, Factor a, Words b);
//
// and, where it needs them:
//
//   static constexpr int kParts;                          factors to a word of B, if not one
//   static Words widen(Words b, int part);                what multiplies each
//   static uint32_t row_offset(const std::byte* a, int words);     added to each sum of a row
//   static Words encode(Words b);                         applied to B once, when it is packed
#pragma once

#include "matrix/layout.h"
#include "matrix/tables.h"
#include "simd/factors.h"

namespace tilewright::matrix {
inline namespace TILEWRIGHT_LEVEL {

template <class Step>
class RegisterTiles {
 public:
  static constexpr ProductsOf<Step::kA, Step::kB> products() {
    return {{Step::kA, Step::kB, 1, simd::kLanes, kValuesPerWord, kPanelCols, multiply,
             multiply_weights, kEncodes ? encode_b : nullptr, nullptr, nullptr, spin}};
  }

 private:
  using Sum = typename Step::Sum;
  using Words = simd::Words;

  static constexpr int kValuesPerWord = 4 / size_of(Step::kB);
  static constexpr int kParts = [] {
    if constexpr (requires { Step::kParts; }) return Step::kParts;
    return 1;
  }();
  static constexpr int kBytesOfA = kValuesPerWord * size_of(Step::kA);  // for each word of B
  static constexpr int kLaneWords = 16 / kBytesOfA;  // of B, to one load of lanes
  static constexpr bool kEncodes = requires { Step::encode; };
  static constexpr bool kHasOffsets = requires { Step::row_offset; };
  static constexpr int kOffsetRows = 192;  // whose offsets are kept at a time

  // Two pipes with a latency of 4 to 6 cycles need 8 to 12 sums in flight, so narrow tiles are
  // taller. Beyond 8 rows, their addresses no longer fit the general registers.
  static constexpr int max_rows(int vectors) {
    // Where each row's factors take a register, widening B costs a row. NEON's widest tile has no
    // register left, and with SVE, g++ widens in one of the eight that factors can come from.
    if (simd::kHasLanes && kParts > 1 && vectors == 4) return 5;
    if (simd::kLevel == Isa::sve256 && kParts > 1) return 7;
    if (simd::kRegisters < 16) return 4 / vectors;  // scalar code
    return 8 * vectors <= simd::kRegisters / 2 ? 8 : 6;
  }

  // What the tiles of one panel share.
  struct Job {
    int words;
    PanelA a;
    const std::byte* b;
    BlockC c;
    bool accumulate;
    const uint32_t* offsets;
    // Memory to fetch meanwhile, and how far to move on per word. Only if Fetches.
    const std::byte* ahead;
    int64_t pace;
  };

  template <int Rows, int Vectors>
  TILEWRIGHT_INLINE static void for_each_sum(Sum (&sums)[Rows][Vectors], BlockC c, auto move) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r, c.data += c.stride) {
      // Without this, g++ works out all 24 addresses before the loop over k, and spills them.
      asm volatile("" : "+r"(c.data));
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) move(sums[r][v], c.data + v * simd::kLanes, r);
    }
  }

  template <int Rows, int Vectors>
  TILEWRIGHT_INLINE static void step(Sum (&sums)[Rows][Vectors], PanelA a, const std::byte* b,
                                     int part) {
    Words b_row[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      b_row[v] = simd::load<Words>(b + v * simd::kBytes);
      if constexpr (kParts > 1) b_row[v] = Step::widen(b_row[v], part);
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const auto factor = simd::load_factor<Step::kA>(address(a, r, 0) + part * kBytesOfA / kParts);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v)
        sums[r][v] = Step::multiply_add(sums[r][v], factor, b_row[v]);
    }
  }

  // The steps for 16 bytes of each row of A. Those fill the registers that the sums leave, so B
  // passes a vector at a time.
  template <int Rows, int Vectors>
  TILEWRIGHT_INLINE static void steps_by_lane(Sum (&sums)[Rows][Vectors], PanelA a,
                                              const std::byte* b) {
    Words factors[Rows];
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) factors[r] = simd::load_lanes(address(a, r, 0));
    Words stored{};
    simd::unroll<kLaneWords * Vectors * kParts>([&]<int I>() __attribute__((always_inline)) {
      constexpr int kWord = I / kParts / Vectors, kVector = I / kParts % Vectors,
                    kPart = I % kParts;
      if constexpr (kPart == 0)
        stored = simd::load<Words>(b + kWord * kPanelRowBytes + kVector * simd::kBytes);
      Words values = stored;
      if constexpr (kParts > 1) values = Step::widen(stored, kPart);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        const simd::Lane<kWord * kParts + kPart> factor{factors[r]};
        sums[r][kVector] = Step::multiply_add(sums[r][kVector], factor, values);
      }
    });
  }

  // Lines that later steps ask for again cost next to nothing.
  template <int Count>
  TILEWRIGHT_INLINE static void fetch(const std::byte*& ahead, int64_t pace) {
#pragma GCC unroll 4
    for (int line = 0; line < Count * kPanelRowBytes; line += kCacheLine)
      __builtin_prefetch(ahead + line, 0, 2);
    ahead += Count * pace;
  }

  template <int Rows, int Vectors, bool Fetches>
  [[gnu::noinline]] static void tile(const Job& job, int row) {
    Sum sums[Rows][Vectors] = {};
    const BlockC c = job.c.at(row, 0);
    if (job.accumulate)
      for_each_sum(sums, c, [](Sum& sum, float* at, int) { sum = simd::load<Sum>(at); });
    PanelA a{address(job.a, row, 0), job.a.stride};
    const std::byte* b = job.b;
    const std::byte* const end = b + job.words * kPanelRowBytes;
    const std::byte* ahead = job.ahead;
    const int64_t pace = job.pace;
    if constexpr (simd::kHasLanes) {
      const std::byte* const stop = b + round_down(job.words, kLaneWords) * kPanelRowBytes;
      for (; b != stop; a.data += 16, b += kLaneWords * kPanelRowBytes) {
        if constexpr (Fetches) fetch<kLaneWords>(ahead, pace);
        steps_by_lane(sums, a, b);
      }
    }
    // Elsewhere there is no path around this loop, or g++ would keep the sums in memory.
    if (!simd::kHasLanes || b != end) {
      do {
        if constexpr (Fetches) fetch<1>(ahead, pace);
#pragma GCC unroll 4
        for (int part = 0; part < kParts; ++part) {
          step(sums, a, b, part);
          // Load B again for the next part: there are no registers to keep it in.
          if constexpr (kParts > 1) asm volatile("" : "+r"(b));
        }
        a.data += kBytesOfA;
        b += kPanelRowBytes;
      } while (b != end);
    }
    [[maybe_unused]] const uint32_t* const offsets = job.offsets;
    for_each_sum(sums, c, [=](Sum& sum, float* at, [[maybe_unused]] int r) {
      if constexpr (kHasOffsets) sum += offsets[row + r];
      simd::store(at, sum);
    });
  }

  template <int Vectors, bool Fetches, int Rows = max_rows(Vectors)>
  TILEWRIGHT_INLINE static void tile_of(int rows, const Job& job, int row) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return tile_of<Vectors, Fetches, Rows - 1>(rows, job, row);
    }
    tile<Rows, Vectors, Fetches>(job, row);
  }

  // One panel of B, which stays in cache while the rows of A pass.
  template <int Vectors = kPanelVectors>
  static void panel(int m, int n, Job job) {
    if constexpr (Vectors > 1) {
      if (n <= (Vectors - 1) * simd::kLanes) return panel<Vectors - 1>(m, n, job);
    }
    constexpr int kRows = max_rows(Vectors);
    // Each tile fetches its share of the next panel, so that memory is busy all the time.
    const bool fetches = Vectors == kPanelVectors && job.ahead != nullptr;
    if (fetches) job.pace = kPanelRowBytes / ceil_div(m, kRows);
    for (int row = 0; row < m;) {
      // The last two tiles share their rows evenly: a tile of 1 or 2 would wait on latency.
      const int left = m - row;
      const int rows = left >= 2 * kRows ? kRows : left > kRows ? (left + 1) / 2 : left;
      if (fetches) {
        tile_of<Vectors, Vectors == kPanelVectors>(rows, job, row);
        job.ahead += job.pace * job.words;
      } else {
        tile_of<Vectors, false>(rows, job, row);
      }
      row += rows;
    }
  }

  TILEWRIGHT_INLINE static void run(Shape shape, PanelA a, PanelB b, BlockC c, bool accumulate,
                                    bool fetches, const std::byte* then) {
    const int words = ceil_div(shape.k, kValuesPerWord);
    uint32_t offsets[kHasOffsets ? kOffsetRows : 1];
    for (int first = 0; first < shape.m;) {
      const int m = kHasOffsets ? lesser(shape.m - first, kOffsetRows) : shape.m;
      if constexpr (kHasOffsets) {
        for (int r = 0; r < m; ++r) offsets[r] = Step::row_offset(address(a, first + r, 0), words);
      }
      for (int col = 0; col < shape.n; col += kPanelCols) {
        const std::byte* next = col + kPanelCols < shape.n ? address(b, 0, col + kPanelCols) : then;
        panel(m, shape.n - col,
              {words,
               {address(a, first, 0), a.stride},
               address(b, 0, col),
               c.at(first, col),
               accumulate,
               offsets,
               fetches ? next : nullptr,
               0});
      }
      first += m;
    }
  }

  static void multiply(Shape shape, PanelA a, PanelB b, BlockC c, bool accumulate) {
    run(shape, a, b, c, accumulate, false, nullptr);
  }

  static void multiply_weights(Shape shape, PanelA a, PanelB b, BlockC c, const std::byte* then) {
    // One row leaves no arithmetic to hide the fetching behind, and it then costs a tenth.
    run(shape, a, b, c, false, shape.m > 1, then);
  }

  static void encode_b([[maybe_unused]] std::byte* panel, [[maybe_unused]] int64_t words) {
    if constexpr (kEncodes) {
      for (int64_t at = 0; at < words * kPanelRowBytes; at += simd::kBytes) {
        simd::store(panel + at, Step::encode(simd::load<Words>(panel + at)));
      }
    }
  }

  // One operand is the sum itself, so that no product can be taken out of the loop. Arm's are
  // assembly, and there it would put the multiplier's whole latency into each chain.
  TILEWRIGHT_INLINE static Sum spin_step(Sum sum, Words other) {
    using Factor = decltype(simd::load_factor<Step::kA>(nullptr));
    if constexpr (simd::kHasLanes) {
      return Step::multiply_add(sum, Factor{other}, other);
    } else if constexpr (std::is_arithmetic_v<Factor>) {
      return Step::multiply_add(sum, simd::as<Factor>(+other[0]), simd::as<Words>(sum));
    } else {
      return Step::multiply_add(sum, simd::as<Words>(sum), other);
    }
  }

  static double spin(int64_t rounds) {
    constexpr int kSums = simd::kRegisters * 3 / 4;
    const volatile uint32_t opaque = 0;  // hides the values from the optimiser
    Sum sums[kSums];
#pragma GCC unroll 24
    for (Sum& sum : sums) sum = simd::as<Sum>(Words{} + opaque);
    const Words factor = Words{} + opaque;
    for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
      for (Sum& sum : sums) sum = spin_step(sum, factor);
    }
    Sum total{};
#pragma GCC unroll 24
    for (const Sum& sum : sums) total += sum;
    constexpr int kOperations = 2 * kSums * simd::kLanes * kValuesPerWord / kParts;
    return kOperations * static_cast<double>(rounds) + simd::sum_of_lanes(total);
  }
};

}  // namespace TILEWRIGHT_LEVEL
}  // namespace tilewright::matrix
