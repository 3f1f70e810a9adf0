// A small product and a large one, for a drop-in that sees a modelled CPU with AMX. The test reads
// the counts that it prints, and this program fails if a result is wrong.
#include <algorithm>
#include <cstdio>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): BLAS's name
extern "C" void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*,
                       const double*, const int*, const double*, const int*, const double*, double*,
                       const int*);

int main() {
  for (const int n : {64, 512}) {
    const double one = 1, zero = 0;
    const std::vector<double> a(n * n, 3);
    std::vector<double> c(n * n);
    dgemm_("N", "T", &n, &n, &n, &one, a.data(), &n, a.data(), &n, &zero, c.data(), &n);
    if (std::ranges::count(c, 9.0 * n) != n * n) {
      std::printf("wrong result at n = %d\n", n);
      return 1;
    }
  }
}
