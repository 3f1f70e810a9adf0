#include "matrix/dense.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <thread>
#include <vector>

#include "support/levels.h"

namespace tilewright::matrix {
namespace {

enum class Order { rows, columns, scattered };
constexpr std::array kOrders{Order::rows, Order::columns, Order::scattered};

template <class T>
constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

// Uniform values in (-1, 1), with NaN between the lines. The memory ends with the last element.
template <class T>
class Sample {
 public:
  Sample(std::mt19937& random, int64_t rows, int64_t cols, Order order)
      : rows_(rows),
        cols_(cols),
        row_stride_(order == Order::rows      ? cols + 3
                    : order == Order::columns ? 1
                                              : -2),
        col_stride_(order == Order::rows ? 1 : 2 * rows + 1),
        memory_(rows * cols == 0
                    ? 0
                    : (rows - 1) * std::abs(row_stride_) + (cols - 1) * col_stride_ + 1,
                kNan<T>) {
    std::uniform_real_distribution<T> uniform(-1, 1);
    fill([&](int64_t, int64_t, T) { return uniform(random); });
  }

  Strided<T> view() {
    const int64_t start = row_stride_ < 0 && !memory_.empty() ? (1 - rows_) * row_stride_ : 0;
    return {memory_.data() + start, rows_, cols_, row_stride_, col_stride_};
  }

  void fill(const auto& value) {
    const Strided<T> x = view();
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t j = 0; j < cols_; ++j) x(i, j) = value(i, j, x(i, j));
    }
  }
  void poison() {
    fill([](int64_t, int64_t, T) { return kNan<T>; });
  }

  bool has_bits_of(const Sample& other) const {
    return memory_.empty() ||
           std::memcmp(memory_.data(), other.memory_.data(), memory_.size() * sizeof(T)) == 0;
  }
  bool gaps_are_intact() const {
    return std::ranges::count_if(memory_, [](T x) { return !std::isnan(x); }) == rows_ * cols_;
  }

 private:
  int64_t rows_, cols_, row_stride_, col_stride_;
  std::vector<T> memory_;
};

// A sum in extended precision, and the bound on its error in T, in whatever order it is added.
template <class T>
class Sum {
 public:
  void add(long double term) {
    value_ += term;
    magnitude_ += std::abs(term);
    ++terms_;
  }
  bool admits(T got) const {
    return std::abs(got - value_) <=
           (terms_ + 2) * std::numeric_limits<T>::epsilon() / 2 * magnitude_;
  }

 private:
  long double value_ = 0, magnitude_ = 0;
  int terms_ = 0;
};

struct Sides {
  int64_t m, n, k;
};

class Dense : public test::OnLevel {
 protected:
  template <class T>
  void check_product(Sides sides, std::array<Order, 3> orders, T alpha, T beta) {
    const auto [m, n, k] = sides;
    SCOPED_TRACE(testing::Message() << 'f' << 8 * sizeof(T) << ' ' << m << 'x' << n << 'x' << k
                                    << ", orders " << int(orders[0]) << int(orders[1])
                                    << int(orders[2]) << ", alpha " << alpha << ", beta " << beta);
    Sample<T> a(random_, m, k, orders[0]), b(random_, k, n, orders[1]), c(random_, m, n, orders[2]);
    if (alpha == 0) a.poison();
    if (beta == 0) c.poison();
    Sample<T> before = c, serial = c;
    gemm(alpha, a.view(), b.view(), beta, c.view(), context(3));
    gemm(alpha, a.view(), b.view(), beta, serial.view(), context(1));
    ASSERT_TRUE(c.has_bits_of(serial));
    ASSERT_TRUE(c.gaps_are_intact());
    const Strided<T> x = a.view(), y = b.view();
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        Sum<T> sum;
        for (int64_t p = 0; p < k && alpha != 0; ++p) sum.add(1.0L * alpha * x(i, p) * y(p, j));
        if (beta != 0) sum.add(1.0L * beta * before.view()(i, j));
        ASSERT_TRUE(sum.admits(c.view()(i, j))) << "at " << i << ", " << j;
      }
    }
  }

  void check_products(Sides sides, std::array<Order, 3> orders, double alpha, double beta) {
    check_product<double>(sides, orders, alpha, beta);
    check_product<float>(sides, orders, alpha, beta);
  }

  // Substitution leaves a residual as small as a product's error, however ill-conditioned A is.
  template <class T>
  void check_solve(int64_t m, int64_t n, Triangle triangle, Diagonal diagonal, Order order) {
    SCOPED_TRACE(testing::Message()
                 << 'f' << 8 * sizeof(T) << ' ' << m << 'x' << n << ", triangle " << int(triangle)
                 << ", diagonal " << int(diagonal) << ", order " << int(order));
    const auto inside = [&](int64_t i, int64_t j) {
      return triangle == Triangle::lower ? j < i : j > i;
    };
    Sample<T> a(random_, m, m, order), b(random_, m, n, order);
    const T shrink = m > 100 ? 0.25 : 1;  // or the solution would overflow f32
    a.fill([&](int64_t i, int64_t j, T x) {
      if (i == j && diagonal == Diagonal::stored) return x + std::copysign(T{0.5}, x);
      return inside(i, j) ? shrink * x : kNan<T>;
    });
    Sample<T> solved = b, serial = b;
    solve_triangular(triangle, diagonal, a.view(), solved.view(), context(3));
    solve_triangular(triangle, diagonal, a.view(), serial.view(), context(1));
    ASSERT_TRUE(solved.has_bits_of(serial));
    ASSERT_TRUE(solved.gaps_are_intact());
    const Strided<T> l = a.view(), x = solved.view();
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        Sum<T> sum;
        sum.add((diagonal == Diagonal::unit ? 1.0L : l(i, i)) * x(i, j));
        for (int64_t p = 0; p < m; ++p) {
          if (inside(i, p)) sum.add(1.0L * l(i, p) * x(p, j));
        }
        ASSERT_TRUE(sum.admits(b.view()(i, j))) << "at " << i << ", " << j;
      }
    }
  }

  void check_solves(int64_t m, int64_t n, Order order) {
    for (const Triangle triangle : {Triangle::lower, Triangle::upper}) {
      for (const Diagonal diagonal : {Diagonal::unit, Diagonal::stored}) {
        check_solve<double>(m, n, triangle, diagonal, order);
        check_solve<float>(m, n, triangle, diagonal, order);
      }
    }
  }

  Order any_order() { return kOrders[random_() % kOrders.size()]; }

 private:
  std::mt19937 random_{8};
};

TEST_P(Dense, ProductsAroundEveryTileEdge) {
  for (const int m : {0, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33}) {
    for (const int n : {0, 1, 2, 4, 5, 6, 7, 8, 11, 12, 13, 16, 23, 24, 25, 32, 47, 48, 49}) {
      const int k = std::array{1, 3, 4, 5, 8, 17}[(m + n) % 6];
      check_products({m, n, k}, {any_order(), any_order(), Order::rows}, -1, n % 3);
    }
  }
}

TEST_P(Dense, ProductsInEveryOrientation) {
  for (const Order a : kOrders) {
    for (const Order b : kOrders) {
      for (const Order c : kOrders) check_products({33, 50, 19}, {a, b, c}, 0.3, -1.7);
    }
  }
}

TEST_P(Dense, AnInterludeRunsOnTheCallersThreadUntilItDeclines) {
  const std::vector<double> ones(1000 * 24, 1);
  std::vector<double> c(ones.size());
  const auto caller = std::this_thread::get_id();
  for (const int threads : {1, 3}) {
    int calls = 0;
    gemm(1, {ones.data(), 1000, 24, 24, 1}, {ones.data(), 24, 24, 24, 1}, 0,
         {c.data(), 1000, 24, 24, 1}, context(threads), [&] {
           EXPECT_EQ(std::this_thread::get_id(), caller);
           return ++calls < 2;
         });
    EXPECT_TRUE(calls == 2 || (threads > 1 && calls < 2));  // the others may take all the work
    EXPECT_EQ(c, std::vector<double>(c.size(), 24));
  }
}

TEST_P(Dense, ZerosKeepBlasRules) {
  for (const Order c : kOrders) {
    for (const double beta : {0.0, 1.0, -0.7}) {
      check_products({9, 49, 0}, {any_order(), any_order(), c}, 2, beta);
      check_products({9, 49, 5}, {any_order(), any_order(), c}, 0, beta);
      check_products({9, 49, 5}, {any_order(), any_order(), c}, 0.3, beta);
    }
  }
}

TEST_P(Dense, LargeProductsSpanSlicesBlocksAndClaims) {
  for (const Sides sides : {Sides{9, 25, 512},
                            {9, 25, 513},
                            {5, 49, 1100},
                            {97, 30, 70},
                            {3, 4500, 40},
                            {33, 400, 390},
                            {200, 100, 90}}) {
    check_products(sides, {any_order(), Order::rows, Order::rows}, 0.3, 0);
    check_products({sides.n, sides.m, sides.k}, {any_order(), any_order(), Order::columns}, -1,
                   0.7);
  }
}

TEST_P(Dense, LargeProductsSpanSlabsInBoundedMemory) {
  check_product<double>({11000, 2, 192}, {Order::columns, Order::rows, Order::rows}, 1, 0.5);

  const double one = 1;
  std::vector<double> c(2 * 12000);
  Workspace workspace;
  gemm(1.0, {&one, 12000, 384, 0, 0}, {&one, 384, 2, 0, 0}, 0.0, {c.data(), 12000, 2, 2, 1},
       {.threads = 2, .workspace = &workspace, .max_isa = GetParam()});
  EXPECT_EQ(std::ranges::count(c, 384), std::ssize(c));
  EXPECT_LE(workspace.capacity(), size_t{18} << 20);
}

TEST_P(Dense, SolvesAroundEveryTileEdge) {
  for (const int m : {0, 1, 3, 4, 5, 8, 9, 16, 33}) {
    for (const int n : {0, 1, 13, 49}) check_solves(m, n, any_order());
  }
}

TEST_P(Dense, LargeSolves) {
  for (const Order order : kOrders) check_solves(70, 200, order);
  check_solves(830, 2, Order::columns);  // halved at least once with up to 2 MiB of L2
}

TILEWRIGHT_TEST_ON(test::kWidths, Dense);

}  // namespace
}  // namespace tilewright::matrix
