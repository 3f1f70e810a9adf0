// The kernels of an emulated product, in the order in which values meet them. Each function queues
// its launches. All pointers are to the device.
//
// The host never learns how many moduli were chosen. It launches for the most that there can be,
// and blocks that find nothing to do in the Decision leave at once.
#pragma once

#include "gpu/blas.h"
#include "ops/emulated_gemm/cuda/plan.h"
#include "ops/emulated_gemm/error_model.h"

namespace tilewright::emulation::cuda {

using Bits = unsigned long long;  // what atomics take

// ---- Lines (measure.cu)

// Both grow from 0. Doubles that are not negative are in the order of their bits.
struct Extremes {
  Bits largest;
  Bits fineness;  // the complement of the finest bit's value
};

// What splitting and joining need of a line.
struct alignas(4) Scaling {
  std::int16_t shift;
  bool truncates;
  bool finite;
};

struct Worst {
  Unevenness unevenness;
  Loss loss;
};

// An operand and what is known of it. It all starts as zeros, and is padded to whole blocks.
struct Side {
  Lines values;
  Extremes* extremes;  // per line, as are the next two
  Line* lines;
  Scaling* scalings;  // by 2^-exponent, until scale() has run
  unsigned* special;  // per kBlock lines: not 0 unless all are finite
  double* widest;     // the largest value of the finite lines
  Worst* worst;       // per candidate
};

void measure(const Side& side, bool with_sums, gpu::Stream stream);

// ---- Precision (choose.cu)

// The methods to choose from: one, or every number of moduli from 1 on.
struct Candidates {
  const ErrorModel* models;
  const Basis* bases;  // for `crt`
  int count;

  constexpr int index_of(int terms) const { return count == 1 ? 0 : greater(terms - 1, 0); }
};

// It starts as zeros, but for terms that were given.
struct Decision {
  int terms;
  int needs_g;     // 1 if the free bound did not settle it
  int falls_back;  // 1 if a block went to FP64 for want of moduli
  double ratio;    // bounds E / (|A| |B|), unless G chose the moduli
  Bits fp64_entries;
};

struct Job {
  Problem problem;
  Side a, b;
  Candidates candidates;
  Decision* decision;
  std::uint8_t* fp64_blocks;  // per block of C, in row-major order
};

// The part of C in hand. Its sides are padded, and its sums are [sum][rows][cols].
struct Panel {
  int64_t row, col;
  int rows, cols;

  constexpr int64_t entries() const { return int64_t{rows} * cols; }
};

// Within each kBlock, B's planes and the sums keep columns in another order: a thread's four
// adjacent sums are then columns 16 apart, and a warp's stores to C are dense whatever its
// alignment.
constexpr int place_of_column(int column) {
  return column / kBlock * kBlock + column % 16 * 4 + column % kBlock / 16;
}
constexpr int column_at(int place) {
  return place / kBlock * kBlock + place % 4 * 16 + place % kBlock / 4;
}

void apply_free_bound(const Job& job, gpu::Stream stream);
void apply_g(const Job& job, const Panel& panel, const double* g, gpu::Stream stream);
void scale(const Job& job, gpu::Stream stream);

// ---- Planes (split.cu)

// Within a run, a plane's values are in an order that A and B share.
struct Planes {
  std::int8_t* data;
  int64_t line_stride, plane_stride;
};

// Lines from `first` on, and values from `start` on. Both counts are padded.
struct Slice {
  int64_t first, start;
  int lines, depth;
  bool is_b;
};

void split(const Side& side, const Slice& slice, const Method& method, const Decision* decision,
           const Planes& to, gpu::Stream stream);
// bf16 magnitudes, which fill two planes.
void split_magnitudes(const Side& side, const Slice& slice, const Decision* decision,
                      const Planes& to, gpu::Stream stream);

// ---- Sums (product.cu)

// The products of one slice. For digits, A's planes follow each other within a line and B's do so
// backwards, which makes all the pairs of a diagonal one long product.
struct Products {
  struct Factors {
    const std::int8_t *a, *b;
    int bytes;  // of a line
  };

  constexpr Factors factors(int sum) const {
    const int low = digits > 0 ? greater(sum - digits + 1, 0) : sum;
    const int high = digits > 0 ? sum - low : sum;
    return {a.data + low * a.plane_stride, b.data + high * b.plane_stride,
            (high - low + 1) * bytes};
  }

  Planes a, b;
  int bytes;          // of a line in one plane
  int digits;         // 0 where plane i only meets plane i
  int first, end;     // the sums to make
  const int* wanted;  // if not null, none from this one on
};

enum class SumType { residue, int32, f64 };

struct Sums {
  void* data;
  SumType type;
  bool accumulates;  // on earlier slices; not for int32
};

// Our kernel, on int8 planes or on magnitudes.
void multiply(const Problem& problem, const Panel& panel, const Products& products,
              const Sums& sums, gpu::Stream stream);
void multiply_magnitudes(const Problem& problem, const Panel& panel, const Products& products,
                         const Sums& sums, gpu::Stream stream);
// Does for the int32 results of cuBLAS what our kernel does for those in its registers.
void drain(const Panel& panel, const int32_t* results, int sum, const Sums& sums,
           gpu::Stream stream);

// ---- Entries of C (join.cu, fall_back.cu)

// Writes the panel's entries, but for those that fall back.
void join(const Job& job, const Panel& panel, const Method& method, const Sums& sums,
          gpu::Stream stream);
void fall_back(const Job& job, gpu::Stream stream);
// C = beta C.
void scale_c(const Problem& problem, gpu::Stream stream);

}  // namespace tilewright::emulation::cuda
