// Each pass on a GPU against the CPU's, in rows that start at odd columns and have neighbours.
#include "core/cpu.h"
#include "llm/backend.h"
#include "support/buffer.h"

namespace tilewright::llm {
namespace {

using test::Buffer;

constexpr int kRows = 3, kOperands = 5;

// Several operands side by side in one matrix, on one device.
struct Operands {
  Rows operator[](int operand) const { return all.at(0, 1 + operand * (cols + 1)); }
  Factors norm(int operand) const { return {(*this)[operand].data, 1e-3F}; }

  Backend& backend;
  Rows all;
  int cols;
};

// Compares the whole matrix, so what the pass must leave alone too. Operand `lost` is not.
void expect_as_on_cpu(int cols, const std::function<void(const Operands&)>& pass, int lost = -1) {
  std::mt19937 random(cols);
  // The CPU reads a norm's factors in whole vectors, past their end.
  const int width = kOperands * (cols + 1) + 256;
  const Buffer given = Buffer::normal(random, DType::f32, {kRows, width}, 3);
  const auto result_on = [&](Device device) {
    const auto backend = make_backend({DType::bf16, isa_for({}), device}, {});
    const auto memory = backend->allocate(sizeof(float) * kRows * width);
    const Operands operands{*backend, {reinterpret_cast<float*>(memory.get()), width}, cols};
    backend->write(kRows, width, operands.all, [&](Rows rows) {
      for (int i = 0; i < given.size(); ++i) rows.data[i] = static_cast<float>(given[i]);
    });
    pass(operands);
    const Operands result{*backend, backend->read(kRows, width, operands.all), cols};
    for (int row = 0; lost >= 0 && row < kRows; ++row) std::fill_n(result[lost].row(row), cols, 0);
    return std::vector<double>(result.all.data, result.all.data + given.size());
  };
  EXPECT_TRUE(
      test::is_close(Buffer::of(DType::f32, given.shape(), result_on({Device::Kind::cuda, 0})),
                     result_on({}), 2e-6))
      << cols << " columns";
}

TEST(Passes, JoinWithAndWithoutEachNorm) {
  for (const int cols : {1, 31, 129, 513, 3840, 16384}) {
    for (int norms = 0; norms < (cols > 4000 ? 1 : 4); ++norms) {
      const auto join = [&](const Operands& at) {
        at.backend.run(kRows,
                       Join{cols, at[0], at[1], norms & 1 ? Factors{} : at.norm(2), 0.7F, at[0],
                            norms & 2 ? Factors{} : at.norm(3), at[norms & 1 ? 1 : 4]});
      };
      expect_as_on_cpu(cols, join, norms & 1 ? -1 : 1);
    }
    expect_as_on_cpu(cols, [&](const Operands& at) {
      at.backend.run(kRows, Join{.cols = cols, .x = at[0], .before = at.norm(1), .normed = at[0]});
    });
  }
}

TEST(Passes, HeadsWithNormsTurnsGatesAndPitches) {
  for (const int dim : {6, 72, 512}) {
    for (const bool interleaved : {false, true}) {
      expect_as_on_cpu(3 * dim, [&](const Operands& at) {
        const Turn whole{at[4], dim / 2, interleaved}, part{at[4], dim / 6, interleaved};
        at.backend.run(
            kRows,
            std::array{
                Heads{3, dim, at[0], at[0], at.norm(3), whole},
                Heads{1, dim, at[1], at[2], at.norm(4), part, at[3]},
                Heads{2, dim / 3 * 2, at[1], at[2].at(0, dim), {}, part, {}, dim + 1, dim - 1}});
      });
    }
  }
}

TEST(Passes, ElementByElement) {
  for (const int cols : {1, 511, 1025}) {
    for (const Gate f : {Gate::silu, Gate::gelu_tanh, Gate::sigmoid}) {
      expect_as_on_cpu(cols, [&](const Operands& at) {
        at.backend.run(kRows, Gating{cols, f, at[0], at[1], at[0]});
      });
    }
    expect_as_on_cpu(cols, [&](const Operands& at) {
      at.backend.run(kRows, Scaling{cols, at[0], 0.3F});
      at.backend.run(kRows, Scaling{.cols = cols, .x = at[1], .logits = at[2]});
      at.backend.run(kRows, Capping{cols, at[3], 2});
    });
  }
}

// The engine fails a request by finding its logits not finite.
TEST(Passes, ACapDoesNotHideInfinity) {
  const auto backend = make_cuda_backend({Device::Kind::cuda, 0}, isa_for({}), {});
  const auto memory = backend->allocate(sizeof(float));
  const Rows x{reinterpret_cast<float*>(memory.get()), 1};
  backend->write(1, 1, x, [](Rows rows) { *rows.data = INFINITY; });
  backend->run(1, Capping{1, x, 30});
  EXPECT_TRUE(std::isnan(*backend->read(1, 1, x).data));
}

}  // namespace
}  // namespace tilewright::llm
