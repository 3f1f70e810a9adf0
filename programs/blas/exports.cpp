// dgemm and dsyrk in every spelling. A call is checked, and then computed here or passed on to the
// program's own BLAS exactly as it came.
#include <cinttypes>
#include <cstring>
#include <utility>

#include "blas/arguments.h"
#include "blas/host.h"
#include "blas/route.h"
#include "blas/settings.h"

// The linker exports a program's own error handlers only if a library refers to them.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::weak]] void xerbla_(), xerbla_64_(), cblas_xerbla(), cblas_xerbla64_(),
    cblas_xerbla_64();
// NOLINTEND(readability-identifier-naming)

namespace tilewright::blas {
namespace {

[[gnu::used]] constexpr void (*kHandlers[])() = {xerbla_, xerbla_64_, cblas_xerbla, cblas_xerbla64_,
                                                 cblas_xerbla_64};

// CBLAS's enums.
constexpr int kRowMajor = 101, kColumnMajor = 102;
constexpr int kNoTranspose = 111, kConjugate = 114;  // the last is OpenBLAS's, and does nothing
constexpr int kUpper = 121, kLower = 122;

// The error handlers that go with a spelling.
struct Handlers {
  const char* xerbla;
  const char* cblas_xerbla;
};

// One call, with what is known of who made it.
class Call {
 public:
  Call(Symbol& symbol, Handlers handlers, const void* caller)
      : handlers_(handlers), caller_(caller), host_(symbol.host_for(caller)) {}

  // Fortran's integers come by address.
  int64_t integer(const void* address) const {
    return host_.wide ? *static_cast<const int64_t*>(address)
                      : *static_cast<const int32_t*>(address);
  }
  // CBLAS's come in a register or a stack slot, whose upper half a narrow one leaves undefined.
  int64_t integer(int64_t slot) const { return host_.wide ? slot : static_cast<int32_t>(slot); }

  void serve_fortran(const char* routine, const Request& request, auto... arguments) const {
    if (request.bad_argument != 0) return call_xerbla(routine, request.bad_argument);
    serve(request.product, arguments...);
  }

  // The order comes first in a call, so every other position is Fortran's plus one.
  void serve_cblas(const char* routine, const Request& request, int order, auto... rest) const {
    const bool has_order = order == kRowMajor || order == kColumnMajor;
    if (has_order && request.bad_argument == 0) return serve(request.product, order, rest...);
    // The reference CBLAS and its handlers agree on row-major positions through this variable.
    if (has_host() && find_for(caller_, "RowMajorStrg") != nullptr) return forward(order, rest...);
    call_cblas_xerbla(routine, has_order ? request.bad_argument + 1 : 1);
  }

 private:
  // The reference cblas_dgemm calls dgemm_, and so comes back here with a call already routed.
  static constinit inline thread_local bool in_host = false;

  bool has_host() const { return host_.function != nullptr; }

  void serve(const Product& product, auto... arguments) const {
    if (!(in_host && has_host()) && compute_here(product, has_host())) return;
    const bool was_in_host = std::exchange(in_host, true);
    forward(arguments...);
    in_host = was_in_host;
  }

  void forward(auto... arguments) const {
    reinterpret_cast<void (*)(decltype(arguments)...)>(host_.function)(arguments...);
  }

  // A handler with 32-bit integers reads the low half of `position`.
  void call_xerbla(const char* routine, int64_t position) const {
    using Xerbla = void (*)(const char*, const int64_t*, size_t);
    void* handler = find_for(caller_, handlers_.xerbla);
    if (handler == nullptr) handler = find_for(caller_, "xerbla_");
    if (handler == nullptr) {
      return say("on entry to %.*s, parameter number %" PRId64 " had an illegal value",
                 static_cast<int>(std::strcspn(routine, " ")), routine, position);
    }
    reinterpret_cast<Xerbla>(handler)(routine, &position, std::strlen(routine));
  }

  // The host's own cblas_xerbla is passed over: OpenBLAS's ends the process, which a bad call of
  // its cblas_dgemm does not.
  void call_cblas_xerbla(const char* routine, int64_t position) const {
    using Xerbla = void (*)(int64_t, const char*, const char*, ...);
    void* handler = find_for(caller_, handlers_.cblas_xerbla);
    if (handler == nullptr || in_same_library(handler, host_.function)) {
      return call_xerbla(routine, position);
    }
    reinterpret_cast<Xerbla>(handler)(position, routine, "");
  }

  Handlers handlers_;
  const void* caller_;
  Host host_;
};

using In = const double*;
using Integer = const void*;
using Letter = const char*;
constexpr size_t kLetterLength = 1;  // Fortran passes each string's length after the arguments

void fortran_gemm(const Call& call, Letter trans_a, Letter trans_b, Integer m, Integer n, Integer k,
                  In alpha, In a, Integer lda, In b, Integer ldb, In beta, double* c, Integer ldc) {
  const Request request = read_dgemm(Order::column_major, *trans_a, *trans_b, call.integer(m),
                                     call.integer(n), call.integer(k), *alpha, a, call.integer(lda),
                                     b, call.integer(ldb), *beta, c, call.integer(ldc));
  call.serve_fortran("DGEMM ", request, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c,
                     ldc, kLetterLength, kLetterLength);
}

void fortran_syrk(const Call& call, Letter uplo, Letter trans, Integer n, Integer k, In alpha, In a,
                  Integer lda, In beta, double* c, Integer ldc) {
  const Request request =
      read_dsyrk(Order::column_major, *uplo, *trans, call.integer(n), call.integer(k), *alpha, a,
                 call.integer(lda), *beta, c, call.integer(ldc));
  call.serve_fortran("DSYRK ", request, uplo, trans, n, k, alpha, a, lda, beta, c, ldc,
                     kLetterLength, kLetterLength);
}

Order order_of(int order) { return order == kRowMajor ? Order::row_major : Order::column_major; }
char uplo_letter(int uplo) { return uplo == kUpper ? 'U' : uplo == kLower ? 'L' : '?'; }
char trans_letter(int trans) {
  return trans >= kNoTranspose && trans <= kConjugate ? "NTCN"[trans - kNoTranspose] : '?';
}

void c_gemm(const Call& call, int order, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
            double alpha, In a, int64_t lda, In b, int64_t ldb, double beta, double* c,
            int64_t ldc) {
  const Request request =
      read_dgemm(order_of(order), trans_letter(trans_a), trans_letter(trans_b), call.integer(m),
                 call.integer(n), call.integer(k), alpha, a, call.integer(lda), b,
                 call.integer(ldb), beta, c, call.integer(ldc));
  call.serve_cblas("cblas_dgemm", request, order, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb,
                   beta, c, ldc);
}

void c_syrk(const Call& call, int order, int uplo, int trans, int64_t n, int64_t k, double alpha,
            In a, int64_t lda, double beta, double* c, int64_t ldc) {
  const Request request =
      read_dsyrk(order_of(order), uplo_letter(uplo), trans_letter(trans), call.integer(n),
                 call.integer(k), alpha, a, call.integer(lda), beta, c, call.integer(ldc));
  call.serve_cblas("cblas_dsyrk", request, order, uplo, trans, n, k, alpha, a, lda, beta, c, ldc);
}

}  // namespace

// The body of the exported function `name`.
#define TILEWRIGHT_SERVE(name, width, handlers, routine, ...) \
  static constinit Symbol symbol(#name, Width::width);        \
  routine(Call(symbol, handlers, __builtin_return_address(0)), __VA_ARGS__)

// Both routines in both interfaces, with a prefix, Fortran's suffix and CBLAS's.
#define TILEWRIGHT_SPELLING(P, F, C, width)                                                        \
  constexpr Handlers k##P##Handlers##F{#P "xerbla" #F, #P "cblas_xerbla" #C};                      \
  extern "C" void P##dgemm##F(Letter trans_a, Letter trans_b, Integer m, Integer n, Integer k,     \
                              In alpha, In a, Integer lda, In b, Integer ldb, In beta, double* c,  \
                              Integer ldc) {                                                       \
    TILEWRIGHT_SERVE(P##dgemm##F, width, k##P##Handlers##F, fortran_gemm, trans_a, trans_b, m, n,  \
                     k, alpha, a, lda, b, ldb, beta, c, ldc);                                      \
  }                                                                                                \
  extern "C" void P##dsyrk##F(Letter uplo, Letter trans, Integer n, Integer k, In alpha, In a,     \
                              Integer lda, In beta, double* c, Integer ldc) {                      \
    TILEWRIGHT_SERVE(P##dsyrk##F, width, k##P##Handlers##F, fortran_syrk, uplo, trans, n, k,       \
                     alpha, a, lda, beta, c, ldc);                                                 \
  }                                                                                                \
  extern "C" void P##cblas_dgemm##C(int order, int trans_a, int trans_b, int64_t m, int64_t n,     \
                                    int64_t k, double alpha, In a, int64_t lda, In b, int64_t ldb, \
                                    double beta, double* c, int64_t ldc) {                         \
    TILEWRIGHT_SERVE(P##cblas_dgemm##C, width, k##P##Handlers##F, c_gemm, order, trans_a, trans_b, \
                     m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);                                \
  }                                                                                                \
  extern "C" void P##cblas_dsyrk##C(int order, int uplo, int trans, int64_t n, int64_t k,          \
                                    double alpha, In a, int64_t lda, double beta, double* c,       \
                                    int64_t ldc) {                                                 \
    TILEWRIGHT_SERVE(P##cblas_dsyrk##C, width, k##P##Handlers##F, c_syrk, order, uplo, trans, n,   \
                     k, alpha, a, lda, beta, c, ldc);                                              \
  }

TILEWRIGHT_SPELLING(, _, , as_host)             // dgemm_, cblas_dgemm
TILEWRIGHT_SPELLING(, _64_, 64_, bits64)        // dgemm_64_, cblas_dgemm64_
TILEWRIGHT_SPELLING(, _64, _64, bits64)         // dgemm_64, cblas_dgemm_64
TILEWRIGHT_SPELLING(scipy_, _, , bits32)        // PyPI's SciPy
TILEWRIGHT_SPELLING(scipy_, _64_, 64_, bits64)  // PyPI's NumPy

}  // namespace tilewright::blas
