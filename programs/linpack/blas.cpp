#include "linpack/blas.h"

#include <dlfcn.h>

#include <filesystem>
#include <utility>

#include "common/program.h"

namespace tilewright::linpack {
namespace {

// Fortran's convention: all by address, and then the length of each string.
template <class T>
using GemmRoutine = void(const char*, const char*, const int*, const int*, const int*, const T*,
                         const T*, const int*, const T*, const int*, const T*, T*, const int*,
                         size_t, size_t);
template <class T>
using Trsm = void(const char*, const char*, const char*, const char*, const int*, const int*,
                  const T*, const T*, const int*, T*, const int*, size_t, size_t, size_t, size_t);

// A matrix as BLAS takes it. A row-major one is the transpose of a column-major one.
struct Operand {
  template <class T>
  explicit Operand(Strided<T> x)
      : form(x.row_stride == 1 ? "N" : "T"),
        rows(static_cast<int>(x.rows)),
        cols(static_cast<int>(x.cols)),
        stride(static_cast<int>(x.row_stride == 1 ? x.col_stride : x.row_stride)) {}

  const char* form;
  int rows, cols, stride;
};

}  // namespace

Blas::Blas() : library_(dlopen("libblas.so.3", RTLD_NOW)) {
  for (const auto& [routine, symbol] : {std::pair{&dgemm_, "dgemm_"},
                                        {&sgemm_, "sgemm_"},
                                        {&dtrsm_, "dtrsm_"},
                                        {&strsm_, "strsm_"}}) {
    *routine = find(symbol);
    if (*routine != nullptr) continue;
    throw program::BadInput("--gemm blas found no libblas.so.3 with ", symbol,
                            ". Install one, such as apt's libopenblas0 or conda's libblas, or name "
                            "one with LD_LIBRARY_PATH or LD_PRELOAD");
  }
}

// A preloaded library comes first.
void* Blas::find(const char* symbol) const {
  void* const preloaded = dlsym(RTLD_DEFAULT, symbol);
  return preloaded != nullptr || library_ == nullptr ? preloaded : dlsym(library_, symbol);
}

std::string Blas::name() const {
  Dl_info info{};
  dladdr(dgemm_, &info);
  std::string name = std::filesystem::weakly_canonical(info.dli_fname);
  // Asked of the file that has dgemm_: OpenBLAS may be loaded and yet be overridden.
  void* const provider = dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  if (void* const config = provider != nullptr ? dlsym(provider, "openblas_get_config") : nullptr) {
    name += program::join(" (", reinterpret_cast<const char* (*)()>(config)(), ")");
  }
  return name;
}

// Left alone, each rank's BLAS would start a thread for every core. BLIS's libblas.so.3 exports no
// call for this, and reads its variable at the first product.
void Blas::set_threads(int threads) const {
  if (void* const set = find("openblas_set_num_threads"))
    reinterpret_cast<void (*)(int)>(set)(threads);
  setenv("BLIS_NUM_THREADS", std::to_string(threads).c_str(), /*replace=*/0);
}

template <class T>
void Blas::subtract(Strided<const T> a, Strided<const T> b, Strided<T> c) const {
  if (c.row_stride != 1) return subtract<T>(b.transposed(), a.transposed(), c.transposed());
  const Operand x(a), y(b), z(c);
  const T alpha = -1, beta = 1;
  const auto gemm = reinterpret_cast<GemmRoutine<T>*>(std::is_same_v<T, double> ? dgemm_ : sgemm_);
  gemm(x.form, y.form, &z.rows, &z.cols, &x.cols, &alpha, a.data, &x.stride, b.data, &y.stride,
       &beta, c.data, &z.stride, 1, 1);
}

template <class T>
void Blas::solve(Strided<const T> l, Strided<T> b) const {
  const bool from_left = b.row_stride == 1;
  const Operand x(l), y(from_left ? b : b.transposed());
  const T alpha = 1;
  const auto trsm = reinterpret_cast<Trsm<T>*>(std::is_same_v<T, double> ? dtrsm_ : strsm_);
  trsm(from_left ? "L" : "R", "L", from_left ? "N" : "T", "U", &y.rows, &y.cols, &alpha, l.data,
       &x.stride, b.data, &y.stride, 1, 1, 1, 1);
}

template void Blas::subtract(Strided<const double>, Strided<const double>, Strided<double>) const;
template void Blas::subtract(Strided<const float>, Strided<const float>, Strided<float>) const;
template void Blas::solve(Strided<const double>, Strided<double>) const;
template void Blas::solve(Strided<const float>, Strided<float>) const;

}  // namespace tilewright::linpack
