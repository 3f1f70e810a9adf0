#include "blas/engine.h"

#include <cstdio>
#include <exception>
#include <vector>

#include "matrix/dense.h"
#include "matrix/strided_tensors.h"
#include "ops/emulated_gemm/if_faster.h"

namespace tilewright::blas {
namespace {

// Half of a diagonal block's work is thrown away, and smaller blocks would run below speed.
constexpr int64_t kDiagonalBlock = 128;

const char* guarded(const auto& work) noexcept {
  static constinit thread_local char message[256] = {};
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    std::snprintf(message, sizeof message, "%s", error.what());
    return message;
  }
}

bool emulate_if_faster(const Product& product, int threads) {
  bool done = false;
  guarded([&] {
    const auto& [alpha, a, b, beta, c, triangle] = product;
    done = emulation::emulate_if_faster({tensor_of(a), tensor_of(b)}, tensor_of(c),
                                        {.alpha = alpha, .beta = beta, .triangle = triangle},
                                        {.threads = threads});
  });
  return done;
}

const char* emulate(const Product& product, int moduli, int threads) {
  return guarded([&] {
    auto [alpha, a, b, beta, c, triangle] = product;
    if (alpha == 0 || c.rows == 0 || c.cols == 0) a.cols = b.rows = 0;  // they may then be null
    emulated_gemm({tensor_of(a), tensor_of(b)}, {tensor_of(c)},
                  {.terms = moduli != 0 ? std::optional(moduli) : std::nullopt,
                   .alpha = alpha,
                   .beta = beta,
                   .triangle = triangle},
                  {.threads = threads});
  });
}

// Halves the triangle until its diagonal blocks are small, and computes those aside.
void multiply_lower(const Product& product, const Context& context) {
  const auto& [alpha, a, b, beta, c, triangle] = product;
  const int64_t n = c.rows, k = a.cols;
  if (n <= kDiagonalBlock) {
    std::vector<double> memory(n * n);
    const matrix::Strided<double> square{memory.data(), n, n, n, 1};
    matrix::gemm(alpha, a, b, 0.0, square, context);
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j <= i; ++j) c(i, j) = square(i, j) + (beta != 0 ? beta * c(i, j) : 0);
    }
    return;
  }
  const int64_t top = n / 2, rest = n - top;
  const auto upper_a = a.block(0, 0, top, k), lower_a = a.block(top, 0, rest, k);
  const auto left_b = b.block(0, 0, k, top), right_b = b.block(0, top, k, rest);
  multiply_lower({alpha, upper_a, left_b, beta, c.block(0, 0, top, top)}, context);
  matrix::gemm(alpha, lower_a, left_b, beta, c.block(top, 0, rest, top), context);
  multiply_lower({alpha, lower_a, right_b, beta, c.block(top, top, rest, rest)}, context);
}

const char* multiply(const Product& product, int threads) {
  return guarded([&] {
    const auto& [alpha, a, b, beta, c, triangle] = product;
    const Context context{.threads = threads};
    if (triangle == Triangle::both) return matrix::gemm(alpha, a, b, beta, c, context);
    // dsyrk's product is symmetric, so an upper triangle is the lower one of the transposed c.
    multiply_lower({alpha, a, b, beta, triangle == Triangle::lower ? c : c.transposed()}, context);
  });
}

}  // namespace

extern "C" constexpr Engine tilewright_blas_engine{emulate_if_faster, emulate, multiply};

}  // namespace tilewright::blas
