// A small product and a large one, for a drop-in that sees a modelled CPU with AMX. The test reads
// the counts that it prints, and this program fails if a result is wrong.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string_view>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): BLAS's name
extern "C" void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*,
                       const double*, const int*, const double*, const int*, const double*, double*,
                       const int*);

int main(int argc, char** argv) {
  const std::string_view data = argc > 1 ? argv[1] : "even";
  // Every other column of A grows where B shrinks. 2^70 needs about 20 moduli; none serve 2^200.
  const double scale = data == "wide" ? 0x1p70 : data == "too_wide" ? 0x1p200 : 1;
  for (const int n : {64, 512}) {
    const double one = 1, zero = 0;
    std::vector<double> a(n * n, 3), b = a, c(n * n);
    for (int l = 0; l < n; l += 2) {
      std::fill_n(&a[l * n], n, 3 * scale);
      std::fill_n(&b[l * n], n, 3 / scale);
    }
    const int spoilt = data == "infinite" ? n : 0;
    if (spoilt > 0) a[0] = INFINITY;
    dgemm_("N", "T", &n, &n, &n, &one, a.data(), &n, b.data(), &n, &zero, c.data(), &n);
    if (std::ranges::count(c, 9.0 * n) != n * n - spoilt) {
      std::printf("wrong result at n = %d\n", n);
      return 1;
    }
  }
}
