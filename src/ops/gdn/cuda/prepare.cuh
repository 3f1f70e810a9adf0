// The first launch of the chunked form (chunk.cuh): every chunk's Record.
//
// A block takes one chunk of one key head, and finds k_i . k_j and the norms once. Then each warp
// takes a value head, and each lane two columns of its A, by forward substitution in f32.
#pragma once

#include "ops/gdn/cuda/chunk.cuh"

namespace tilewright::gdn {

inline constexpr int kPrepareThreads = kBands * kWarp;
// To a multiprocessor. A fourth would leave a column of A too few registers.
inline constexpr int kPrepareBlocks = 3;

// Below this, a decay is nothing to f32. A larger -g would swallow the small ones summed after it.
inline constexpr float kLeastLogDecay = -40;

using Dots = SharedTile<float, kChunkTokens, kChunkTokens>;

// What a row of the substitution needs besides k_i . k_j.
struct alignas(16) RowFactors {
  float decay;     // from the token before
  float key;       // a
  float beta_key;  // beta a
};

template <class T>
struct PrepareMemory {
  KeyTile<T> k, q;
  Dots dots;
  float norms[2][kChunkTokens];  // of k and of q
  RowFactors rows[kBands][kChunkTokens];
};

template <class T>
TILEWRIGHT_DEVICE float sum_of_squares(KeyTile<T>& tile, int row) {
  float sum = 0;
#pragma unroll
  for (int column = 0; column < kCudaChunkDepth; column += kVector<T>) {
    for (const float x : widen(load<kVector<T>>(tile.at(row, column))).values) sum += x * x;
  }
  return sum;
}

// Each lane's value and those of the lanes before it.
TILEWRIGHT_DEVICE float running_sum(float value) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const float earlier = shuffle(value, greater(lane_index() - distance, 0));
    if (lane_index() >= distance) value += earlier;
  }
  return value;
}

// The factors of tokens lane and lane + 32. Every exponent is a sum of g, so none is positive.
TILEWRIGHT_DEVICE void write_factors(const Gates (&gates)[2], const float (&norms)[2][kChunkTokens],
                                     float scale, RowFactors* rows, Record& record) {
  constexpr float kLog2E = 1.44269504F;
  float steps[2], sums[2], total = 0;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    steps[half] = kLog2E * greater(gates[half].log_decay, kLeastLogDecay);
    sums[half] = total + running_sum(steps[half]);
    total = shuffle(sums[half], kWarp - 1);
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int i = kWarp * half + lane_index();
    const float a = load(&norms[0][i]), b = scale * load(&norms[1][i]);
    const float beta = gates[half].beta, c = fast_exp2(sums[half]);
    store(rows + i, {fast_exp2(steps[half]), a, beta * a});
    store(&record.log2_decay[i], sums[half]);
    store(&record.key[i], a);
    store(&record.query[i], b);
    store(&record.beta[i], beta);
    store(&record.recall[i], beta * c * a);
    store(&record.read[i], c * b);
    store(&record.write[i], a * fast_exp2(total - sums[half]));
  }
}

// Column First + lane of A, whose rows before First are zero:
//
//   A_i = [i is the column] - beta_i a_i sum over j < i of (k_i . k_j) y_j,  y_j = D_ij a_j A_j
//
// D goes into y, so the value heads share one matrix, which all lanes read alike. To save
// multiplications, y is brought up to date only within a group of rows, and then for the group.
//
// y comes from the rounded A, so later rows correct its error, as the rule does any wrong memory.
// Otherwise nearly equal keys add up 64 errors of one sign.
template <class T, int First>
TILEWRIGHT_DEVICE void invert_column(Dots& dots, const RowFactors* rows, Triangle& inverse) {
  constexpr int kGroup = kVector<T>;
  const int column = First + lane_index();
  float y[kChunkTokens];
#pragma unroll
  for (int group = First; group < kChunkTokens; group += kGroup) {
    Vec<T, kGroup> elements;
    float group_decay = 1;
#pragma unroll
    for (int r = 0; r < kGroup; ++r) {
      const int i = group + r;
      const RowFactors row = load(rows + i);
      group_decay *= row.decay;
      float sum = 0;
#pragma unroll
      for (int first = First; first < kChunkTokens; first += 4) {
        if (first == group) sum *= group_decay;
        if (first >= i) continue;
        const Vec<float, 4> dot = load<4>(dots.at(i, first));
#pragma unroll
        for (int j = first; j < first + 4; ++j) {
          if (j >= group && j < i) y[j] *= row.decay;
          if (j < i) sum += dot[j - first] * y[j];
        }
      }
      elements[r] = narrow<T>(i == column ? 1 : -row.beta_key * sum);
      y[i] = row.key * widen(elements[r]);
    }
#pragma unroll
    for (int j = First; j < kChunkTokens; ++j) {
      if (j < group) y[j] *= group_decay;
    }
    if (column / kBand <= group / kBand) {
      const int piece = group / kGroup % 2 * kBand + column % kBand;
      store(inverse.block(group / kBand, column / kBand) + piece,
            bits_as<Triangle::Piece>(elements));
    }
  }
}

// Records are [piece][value head], for the pieces of Sequences.
template <class T>
__global__ void __launch_bounds__(kPrepareThreads, kPrepareBlocks)
    prepare(const __grid_constant__ RuleArguments p, Record* records) {
  auto& shared = shared_as<PrepareMemory<T>>();
  const unsigned key_heads = p.heads / p.group;
  const int64_t piece = block_index() / key_heads, key_head = block_index() % key_heads;
  const Sequence sequence = p.sequences.owner_of(piece, kChunkTokens);
  const int64_t before = (piece - p.sequences.first_piece(sequence, kChunkTokens)) * kChunkTokens;
  const int64_t left = p.chunked(sequence) - before, token = sequence.first + before;
  if (before < 0 || left <= 0) return;
  const int tokens = static_cast<int>(lesser(left, kChunkTokens));

  shared.k.template load_async<kPrepareThreads>(p.k.at<T>(sequence.batch, token, key_head),
                                                p.k.strides[1], tokens, p.dk);
  if (p.l2norm) {
    shared.q.template load_async<kPrepareThreads>(p.q.at<T>(sequence.batch, token, key_head),
                                                  p.q.strides[1], tokens, p.dk);
  }
  commit_copies();
  wait_copies();
  sync_block();

  const int warp = warp_index(), row = thread_index() % kChunkTokens;
  const int of_q = thread_index() / kChunkTokens;
  const float squares = p.l2norm ? sum_of_squares(of_q ? shared.q : shared.k, row) : 1;
  // A row of zeros would get a factor of 1000, and f16 might overflow before it met the zeros.
  store(&shared.norms[of_q][row], squares == 0 ? 0 : p.norm_factor(squares));
  for_lower_products(shared.k, shared.k, warp, [&](const auto& dots, int first) {
    store_tile(shared.dots.from(kBand * warp, first), dots);
  });
  sync_block();

  for (unsigned member = warp; member < p.group; member += kBands) {
    const int64_t head = key_head * p.group + member;
    Record& record = records[piece * p.heads + head];
    Gates gates[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int i = kWarp * half + lane_index();
      if (i < tokens) gates[half] = p.gates(sequence.batch, token + i, head);
    }
    write_factors(gates, shared.norms, p.scale, shared.rows[warp], record);
    sync_warp();
    invert_column<T, 0>(shared.dots, shared.rows[warp], record.inverse);
    sync_warp();  // or the compiler would keep the first column's loads for the second, and spill
    invert_column<T, kWarp>(shared.dots, shared.rows[warp], record.inverse);
    sync_warp();
  }
}

}  // namespace tilewright::gdn
