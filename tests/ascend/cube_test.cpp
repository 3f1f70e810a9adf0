// The model's cube core: its results, and the mistakes that only it can make.
#include "ascend/fractals.h"

namespace tilewright::test {
namespace {

using enum HardEvent;
using enum TPosition;

// Leaves the product of two matrices in L0C, ready for Fixpipe.
template <class T>
struct Product {
  Product(const Matrix& left, const Matrix& right, bool flip_a = false, bool flip_b = false)
      : m(left.rows),
        n(right.columns),
        k(left.columns),
        a_flipped(flip_a),
        b_flipped(flip_b),
        a(flip_a ? left.transposed() : left),
        b(flip_b ? right.transposed() : right),
        a_in_gm(a.values),
        b_in_gm(b.values) {}

  void load() const {
    to_l1(local<T>(0, A1), a_in_gm[0], a.rows, a.columns);
    to_l1(local<T>(32768, B1), b_in_gm[0], b.rows, b.columns);
    order<MTE2_MTE1>();
    to_l0(local<T>(0, A2), local<T>(0, A1), a.rows, a.columns, false, a_flipped);
    to_l0(local<T>(0, B2), local<T>(32768, B1), b.rows, b.columns, true, b_flipped);
    order<MTE1_M>();
  }
  void multiply(int rows, bool overwrite = true) const {
    Mmad(local(0, CO1), local<T>(0, A2), local<T>(0, B2),
         MmadParams(rows, n, k, 0, false, overwrite));
  }
  void run() const {
    load();
    multiply(m);
    order<M_FIX>();
  }
  void store(const Global<>& to) const {
    Fixpipe<float, float, CFG_ROW_MAJOR>(to[0], local(0, CO1),
                                         FixpipeParamsV220(n, m, round_up(m, 16), n, false));
  }

  int m, n, k;
  bool a_flipped, b_flipped;
  Matrix a, b;
  Global<T> a_in_gm, b_in_gm;
};

template <class T>
void expect_every_form(int m, int n, int k) {
  const Matrix a = Matrix::draw(m, k, 1), b = Matrix::draw(k, n, 2);
  for (int form = 0; form < 4; ++form) {
    const Product<T> product(a, b, form & 1, form & 2);
    const Global c(m * n);
    on_cube([&] { product.run(), product.store(c); });
    EXPECT_EQ(c.values(), (a * b).values) << m << " x " << n << " x " << k << ", form " << form;
  }
}

TEST(AscendCube, MultipliesEveryFormOfOperands) {
  expect_every_form<half>(16, 16, 16);
  expect_every_form<half>(33, 21, 50);
  expect_every_form<bfloat16_t>(2, 70, 17);
  expect_every_form<bfloat16_t>(64, 48, 32);
}

TEST(AscendCube, StoresNzInEitherWidth) {
  const Matrix a = Matrix::draw(20, 16, 1), b = Matrix::draw(16, 48, 2), c = a * b;
  const Product<half> product(a, b);
  const Global wide(Floats(32 * 48, 99));
  const Global<half> narrow(Floats(32 * 48, 99));
  on_cube([&] {
    product.run();
    Fixpipe<float, float, CFG_NZ>(wide[0], local(0, CO1),
                                  FixpipeParamsV220(48, 20, 32, 2 * 32, false));
    FixpipeParamsV220 params(48, 20, 32, 32, true);
    params.quantPre = QuantMode_t::F322F16;
    Fixpipe<half, float, CFG_NZ>(narrow[0], local(0, CO1), params);
  });
  Floats expected(32 * 48, 99);
  for (int e = 0; e < 20 * 48; ++e)
    expected[e % 48 / 16 * 16 * 32 + e / 48 * 16 + e % 16] = c.values[e];
  EXPECT_EQ(wide.values(), expected);
  std::ranges::replace_if(expected, [](float value) { return value < 0; }, 0.0F);
  EXPECT_EQ(narrow.values(), expected);
}

// Only products of 10 fractals or more may follow each other with no barrier.
TEST(AscendCube, AccumulatesInL0CAndInGlobalMemory) {
  const auto run = [](int n, bool barrier) {
    const Matrix a = Matrix::draw(16, 16, 1), b = Matrix::draw(16, n, 2);
    const Product<half> product(a, b);
    const Global c(Floats(16 * n, 1));
    on_cube(
        [&] {
          product.load();
          product.multiply(16);
          if (barrier) PipeBarrier<PIPE_M>();
          product.multiply(16, false);
          order<M_FIX>();
          SetAtomicAdd<float>();
          product.store(c);
          SetAtomicNone();
        },
        3);
    Floats expected = (a * b).values;
    for (float& value : expected) value = 1 + 3 * 2 * value;
    EXPECT_EQ(c.values(), expected);
  };
  run(160, false);
  run(144, true);
  EXPECT_TRUE(faults([&] { run(144, false); }, "after Mmad on M"));
}

TEST(AscendCube, ReadsOneRowAsAPlainVector) {
  const Matrix a = Matrix::draw(1, 32, 1), b = Matrix::draw(32, 16, 2);
  const Product<half> product(a, b);
  const Global c(16);
  EXPECT_TRUE(faults([&] { on_cube([&] { product.run(); }); },
                     "element (0, 16) of A is read, but was never written"));
  EXPECT_TRUE(faults([&] { on_cube([&] { product.load(), product.multiply(16); }); },
                     "element (1, 0) of A"));
  on_cube([&] {
    InitConstValue(local<half>(0, A1), InitConstValueParams<half>(2, 15, 1, half(0)));
    InitConstValue(local<half>(15 * 32, A1), InitConstValueParams<half>(2, 1, 15, half(0)));
    PipeBarrier<PIPE_MTE2>();
    product.load();
    product.multiply(16);
    order<M_FIX>();
    product.store(c);
  });
  EXPECT_EQ(c.values(), (a * b).values);
}

TEST(AscendCube, EachStepNeedsItsEvent) {
  const Product<half> product(Matrix::draw(16, 16, 1), Matrix::draw(16, 16, 2));
  const Global c(256);
  const Kernel fill = [&] { to_l1(local<half>(0, A1), product.a_in_gm[0], 16, 16); };
  const Kernel load = [] { to_l0(local<half>(0, A2), local<half>(0, A1), 16, 16, false, false); };
  const Kernel multiply = [&] { product.multiply(16); }, store = [&] { product.store(c); };
  const std::vector<std::array<Kernel, 3>> pairs{
      {fill, [] { order<MTE2_MTE1>(); }, load},  {load, [] { order<MTE1_MTE2>(); }, fill},
      {load, [] { order<MTE1_M>(); }, multiply}, {multiply, [] { order<M_MTE1>(); }, load},
      {multiply, [] { order<M_FIX>(); }, store}, {store, [] { order<FIX_M>(); }, multiply}};
  for (const auto& pair : pairs) {
    const auto run = [&](bool ordered) {
      on_cube([&] {
        product.run();
        PipeBarrier<PIPE_ALL>();
        pair[0]();
        if (ordered) pair[1]();
        pair[2]();
      });
    };
    EXPECT_NO_THROW(run(true));
    EXPECT_TRUE(faults([&] { run(false); }, kUnordered));
  }
}

TEST(AscendCube, IllegalCalls) {
  const Product<half> product(Matrix::draw(16, 16, 1), Matrix::draw(16, 16, 2));
  const Global wide(512);
  const Global<half> narrow(512);
  const auto cube = [](const Kernel& body, std::string_view text) {
    return faults([&] { on_cube(body); }, text);
  };
  const auto nz = [&](int offset, int n) {
    return [&, offset, n] {
      Fixpipe<float, float, CFG_NZ>(wide[offset], local(0, CO1),
                                    FixpipeParamsV220(n, 16, 16, 32, false));
    };
  };
  EXPECT_TRUE(cube([] { Duplicate(local(), 0.0F, 8); }, "wrong core: this one has no pipe V"));
  EXPECT_TRUE(cube([&] { DataCopy(local(), wide[0], 8); }, "wrong core: this one has no UB"));
  EXPECT_TRUE(faults([&] { on_groups([&] { product.load(); }); }, "AIV 0: DataCopy: wrong core"));
  EXPECT_TRUE(cube([] { LocalTensor<half>(B2, 512, 32768); }, "overflows the 65536 bytes"));
  EXPECT_TRUE(cube([] { LocalTensor<float>(CO1, 1024, 32768); }, "overflows the 131072 bytes"));
  EXPECT_TRUE(cube([] { LocalTensor<half>(A1, 0, 262144); }, "overflows the 524032 bytes"));
  EXPECT_TRUE(cube([] { Nd2NzParams(1, 16, 16, 0, 65536, 16, 1, 0); }, "65536 overflows a field"));
  const Nd2NzParams unspaced(1, 1, 16, 0, 0, 16, 1, 0);
  EXPECT_TRUE(cube([&] { DataCopy(local<half>(0, A1), narrow[0], unspaced); }, "may be 0"));
  EXPECT_TRUE(cube([] { to_l0(local<half>(256, A2), local<half>(0, A1), 16, 16, false, false); },
                   "multiple of 512 bytes"));
  EXPECT_TRUE(cube(
      [] {
        Mmad(local(512, CO1), local<half>(0, A2), local<half>(0, B2),
             MmadParams(16, 16, 16, 0, false, true));
      },
      "multiple of 1024 bytes"));
  EXPECT_TRUE(cube([&] { product.multiply(4096); }, "at most 4095"));
  EXPECT_TRUE(cube([&] { product.load(), product.multiply(16, false); },
                   "of L0C: it is read, but was never written"));
  EXPECT_TRUE(cube(nz(4, 16), "misaligned"));
  EXPECT_TRUE(cube(nz(0, 8), "multiple of 16 for NZ"));
  EXPECT_TRUE(cube(
      [&] {
        Fixpipe<half, float, CFG_NZ>(narrow[0], local(0, CO1),
                                     FixpipeParamsV220(16, 16, 16, 16, false));
      },
      "quantPre"));
}

}  // namespace
}  // namespace tilewright::test
