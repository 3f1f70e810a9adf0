// Each wrapper against what its comment promises. On a GPU these check the PTX, and with it the
// layouts that the emulator assumes.
#include <algorithm>
#include <bit>
#include <numeric>

#include "gpu/run.cuh"

namespace tilewright::test {
namespace {

using gpu::kWarp, gpu::lane_index, gpu::load, gpu::store, gpu::Vec;
using Registers = Vec<uint32_t, 4>;

template <class T>
__global__ void multiply_once(const Registers* a, const Registers* b, Vec<gpu::SumOf<T>, 4>* c) {
  const int lane = lane_index();
  const Registers of_a = load(a + lane), of_b = load(b + lane);
  auto sums = load(c + lane);
  gpu::mma<T>(sums.values, of_a.values, {of_b[0], of_b[1]});
  store(c + lane, sums);
}

template <class T>
class Mma : public testing::Test {};
using Factors = testing::Types<BFloat16, Float16, float, std::int8_t>;
TYPED_TEST_SUITE(Mma, Factors, );

// The lane and the register are found from the element here, and the other way round in the model.
TYPED_TEST(Mma, TakesItsFragmentsAsDocumented) {
  constexpr int kE = 4 / sizeof(TypeParam), kDepth = 8 * kE;
  std::mt19937 random(1);
  std::vector<Registers> a(kWarp), b(kWarp);
  const auto draw = [&](std::vector<Registers>& lanes, int line, int k, int r) {
    const int value = uniform(random, -128, 127);
    write_real(&lanes[line % 8 * 4 + k / kE % 4].values[r], dtype_of<TypeParam>(), k % kE, value);
    return value;
  };
  int expected[16][8] = {};
  for (int k = 0; k < kDepth; ++k) {
    int of_a[16], of_b[8];
    for (int m = 0; m < 16; ++m) of_a[m] = draw(a, m, k, m / 8 + k / (4 * kE) * 2);
    for (int n = 0; n < 8; ++n) of_b[n] = draw(b, n, k, k / (4 * kE));
    for (int i = 0; i < 16 * 8; ++i) expected[i / 8][i % 8] += of_a[i / 8] * of_b[i % 8];
  }
  std::vector<Vec<gpu::SumOf<TypeParam>, 4>> c(kWarp, {{1, 2, 3, 4}});
  run(multiply_once<TypeParam>, {1, kWarp}, a, b, c);
  for (int m = 0; m < 16; ++m) {
    for (int n = 0; n < 8; ++n) {
      const int i = m / 8 * 2 + n % 2;
      EXPECT_EQ(c[m % 8 * 4 + n / 2].values[i], expected[m][n] + i + 1) << m << ", " << n;
    }
  }
}

TEST(Instructions, IntegerSumsWrap) {
  std::vector<Registers> ones(kWarp, {{0x01010101, 0x01010101, 0x01010101, 0x01010101}});
  std::vector<Vec<int32_t, 4>> c(kWarp, {{INT32_MAX}});
  run(multiply_once<std::int8_t>, {1, kWarp}, ones, ones, c);
  EXPECT_EQ(c[5].values[0], INT32_MIN + 31);
}

TEST(Instructions, Tf32IgnoresThirteenBits) {
  const uint32_t x = std::bit_cast<uint32_t>(1.0F) + 0x1FFF;
  std::vector<Registers> nearly_ones(kWarp, {{x, x, x, x}});
  std::vector<Vec<float, 4>> c(kWarp);
  run(multiply_once<float>, {1, kWarp}, nearly_ones, nearly_ones, c);
  EXPECT_EQ(c[5].values[0], 8);
}

struct Fragments {
  uint32_t four[4], four_transposed[4], two[2], two_transposed[2], moved;
};

// Lane l names row 31 - l, so a model that took the rows to be adjacent would fail.
__global__ void load_fragments(const Registers* rows, Fragments* fragments) {
  auto* shared = &gpu::shared_as<Registers>();
  const int lane = lane_index();
  store(shared + 31 - lane, load(rows + lane));
  gpu::sync_warp();
  Fragments own;
  gpu::load_matrices<false>(own.four, shared + 31 - lane);
  gpu::load_matrices<true>(own.four_transposed, shared + 31 - lane);
  gpu::load_matrices<false>(own.two, shared + 31 - lane);
  gpu::load_matrices<true>(own.two_transposed, shared + 31 - lane);
  own.moved = gpu::transpose_matrix(own.four[0]);
  store(fragments + lane, own);
}

TEST(Instructions, MatricesArriveAsDocumented) {
  std::array<uint16_t, 4 * 8 * 8> elements;
  std::iota(elements.begin(), elements.end(), 0);
  std::vector<Registers> rows(kWarp);
  std::memcpy(rows.data(), elements.data(), sizeof elements);
  std::vector<Fragments> fragments(kWarp);
  run(load_fragments, {1, kWarp, sizeof elements}, rows, fragments);
  for (int lane = 0; lane < kWarp; ++lane) {
    const Fragments& own = fragments[lane];
    for (uint32_t m = 0; m < 4; ++m) {
      const uint32_t along = 64 * m + 2 * lane, down = 64 * m + lane % 4 * 16 + lane / 4;
      EXPECT_EQ(own.four[m], along | (along + 1) << 16);
      EXPECT_EQ(own.four_transposed[m], down | (down + 8) << 16);
    }
    EXPECT_TRUE(std::equal(own.two, own.two + 2, own.four));
    EXPECT_TRUE(std::equal(own.two_transposed, own.two_transposed + 2, own.four_transposed));
    EXPECT_EQ(own.moved, own.four_transposed[0]);
  }
}

struct Exchanged {
  uint32_t votes;
  int next, group_sum;
  double across;
};

__global__ void exchange(Exchanged* results) {
  const int thread = gpu::thread_index();
  const Exchanged own{gpu::ballot(thread % 3 == 0), gpu::shuffle(thread, thread + 1),
                      gpu::sum_of_lanes(thread, 4), gpu::shuffle_xor(thread + 0.1, 5)};
  store(results + thread, own);
}

TEST(Instructions, LanesExchangeWithinTheirWarp) {
  std::vector<Exchanged> results(2 * kWarp);
  run(exchange, {1, 2 * kWarp}, results);
  for (int thread = 0; thread < 2 * kWarp; ++thread) {
    EXPECT_EQ(results[thread].votes, thread < kWarp ? 0x49249249 : 0x92492492);
    EXPECT_EQ(results[thread].next, thread / kWarp * kWarp + (thread + 1) % kWarp);
    EXPECT_EQ(results[thread].group_sum, thread / 4 * 16 + 6);
    EXPECT_EQ(results[thread].across, (thread ^ 5) + 0.1);
  }
}

__global__ void tally(int* totals, int* tickets) {
  int* in_block = &gpu::shared_as<int>();
  const int id = gpu::block_index() * gpu::block_threads() + gpu::thread_index();
  if (gpu::thread_index() == 0) store(in_block, 0);
  gpu::sync_block();
  gpu::atomic_add(in_block, id);
  gpu::atomic_max(totals + 1, id);
  gpu::atomic_or(totals + 2, 1 << gpu::block_index() | gpu::grid_blocks() << 8);
  store(tickets + id, gpu::atomic_add(totals + 3, 1));
  gpu::sync_block();
  if (gpu::thread_index() == 0) gpu::atomic_add(totals, load(in_block));
}

TEST(Instructions, AtomicsCombineAllThreads) {
  std::vector<int> totals(4), tickets(192), each(192);
  run(tally, {3, 64, sizeof(int)}, totals, tickets);
  EXPECT_EQ(totals, (std::vector{191 * 192 / 2, 191, 0x307, 192}));
  std::iota(each.begin(), each.end(), 0);
  EXPECT_TRUE(std::ranges::is_permutation(tickets, each));
}

template <int Bytes>
__global__ void copy_some(const std::int8_t* from, std::int8_t* to) {
  auto* own = &gpu::shared_as<std::int8_t>() + Bytes * lane_index();
  const int valid = lane_index() % (Bytes + 1);
  gpu::copy_async<Bytes>(own, valid > 0 ? from : nullptr, valid);
  gpu::commit_copies();
  gpu::commit_copies();
  gpu::wait_copies<1>();
  store(to + Bytes * lane_index(), load<Bytes>(own));
}

TEST(Instructions, CopiesEndInZeros) {
  for (const auto& [bytes, kernel] :
       {std::pair{4, &copy_some<4>}, {8, &copy_some<8>}, {16, &copy_some<16>}}) {
    std::vector<std::int8_t> from(bytes), to(bytes * kWarp, -1);
    std::iota(from.begin(), from.end(), 1);
    run(kernel, {1, kWarp, bytes * kWarp}, from, to);
    for (int i = 0; i < bytes * kWarp; ++i) {
      EXPECT_EQ(to[i], i % bytes < i / bytes % (bytes + 1) ? i % bytes + 1 : 0) << i;
    }
  }
}

struct Numbers {
  float x, bf16, f16, tf32, exp2, reciprocal, tanh;
};

__global__ void evaluate(Numbers* numbers) {
  const float x = load(numbers + lane_index()).x;
  store(numbers + lane_index(),
        Numbers{x, gpu::widen(gpu::narrow<BFloat16>(x)), gpu::widen(gpu::narrow<Float16>(x)),
                gpu::round_to_tf32(x), gpu::fast_exp2(x), gpu::fast_reciprocal(x),
                gpu::fast_tanh(x)});
}

TEST(Instructions, NumbersRoundAsDocumented) {
  std::vector<Numbers> numbers(kWarp);
  for (int i = 0; i < kWarp; ++i) numbers[i].x = 0.37F * i - 5;
  numbers[0].x = 1 + 0x1p-8F;   // a tie of bf16
  numbers[1].x = 1 + 0x1p-11F;  // of f16 and TF32
  numbers[2].x = -130;
  run(evaluate, {1, kWarp}, numbers);
  EXPECT_EQ(numbers[0].bf16, 1);
  EXPECT_EQ(numbers[1].f16, 1);
  EXPECT_EQ(numbers[1].tf32, 1 + 0x1p-10F);
  EXPECT_EQ(numbers[2].exp2, 0);
  for (const Numbers& n : std::span(numbers).subspan(3)) {
    EXPECT_NEAR(n.exp2 / std::exp2(double{n.x}), 1, 0x1p-22);
    EXPECT_NEAR(n.reciprocal * double{n.x}, 1, 0x1p-22);
    EXPECT_NEAR(n.tanh / std::tanh(double{n.x}), 1, 0x1p-11);
  }
}

}  // namespace
}  // namespace tilewright::test
