#include "tilewright/emulated_gemm.h"

#include <cstdlib>

#include "core/cpu.h"
#include "core/writes.h"
#include "matrix/strided_tensors.h"
#include "ops/emulated_gemm/break_even.h"
#include "ops/emulated_gemm/cpu/driver.h"
#include "ops/emulated_gemm/cuda/driver.h"
#include "ops/emulated_gemm/if_faster.h"
#include "ops/emulated_gemm/named.h"
#include "simd/standard_arithmetic.h"

namespace tilewright {
namespace emulation {
namespace {

constexpr Checker kCheck("emulated_gemm");

// Keeps a line's sum of squares within int64.
constexpr int64_t kLengthLimit = int64_t{1} << 32;

// An axis of one element may have any stride, which must not pass for its orientation.
template <class T, class Byte>
matrix::Strided<T> oriented(const BasicArray<Byte>& array) {
  matrix::Strided<T> x = matrix::strided<T>(array);
  if (x.rows <= 1) x.row_stride = std::abs(array.strides[1]) + 1;
  if (x.cols <= 1) x.col_stride = std::abs(array.strides[0]) + 1;
  return x;
}

void validate(const EmulatedGemmOptions& options) {
  kCheck.that(options.scheme <= EmulationScheme::classic, "scheme must be crt, slices or classic");
  kCheck.that(options.triangle <= Triangle::lower, "triangle must be both, upper or lower");
  const bool crt = options.scheme == EmulationScheme::crt;
  kCheck.that(crt || options.terms, "terms must be given unless the scheme is crt, got none");
  const int most = crt ? kMaxModuli : kMaxSplits, terms = options.terms.value_or(1);
  kCheck.that(terms >= 1 && terms <= most, "terms must be from 1 to ", most,
              crt ? " moduli" : " splits", ", got ", terms);
  kCheck.that(!options.prune || options.scheme == EmulationScheme::classic,
              "prune needs the scheme classic, got ", crt ? "crt" : "slices");
}

Problem problem_of(const Checker& check, const EmulatedGemmInputs& inputs, std::string_view c_name,
                   const Tensor& output, const EmulatedGemmOptions& options) {
  constexpr auto kAny = LastAxis::strided;
  const Array a = check.input("a", inputs.a, {DType::f64}, {{"m"}, {"k"}}, kAny);
  const int64_t m = a.shape[0], k = a.shape[1];
  check.that(k < kLengthLimit, "k must be less than 2^32, got ", k);
  const Array b = check.input("b", inputs.b, {DType::f64}, {{"k", k}, {"n"}}, kAny);
  const int64_t n = b.shape[1];
  const MutableArray c = check.output(c_name, output, {DType::f64}, {{"m", m}, {"n", n}}, kAny);
  check.that(options.triangle == Triangle::both || m == n, c_name,
             " must be square to have a triangle, got shape ", c.shape);
  const Writes writes(check, c_name, c);
  writes.apart_from("a", a);
  writes.apart_from("b", b);

  Problem problem{oriented<const double>(a),
                  oriented<const double>(b).transposed(),
                  oriented<double>(c),
                  options.alpha,
                  options.beta,
                  options.triangle};
  // C is written by rows. Every step treats A and B alike, so the transposed product has the same
  // bits.
  if (std::abs(problem.c.row_stride) < std::abs(problem.c.col_stride)) {
    std::swap(problem.a, problem.b);
    problem.c = problem.c.transposed();
    if (problem.triangle != Triangle::both)
      problem.triangle = problem.triangle == Triangle::upper ? Triangle::lower : Triangle::upper;
  }
  return problem;
}

EmulatedGemmInfo run(const Problem& problem, const EmulatedGemmOptions& options, bool wants_bound,
                     const Context& context) {
  if (problem.k() == 0 || problem.alpha == 0) {
    scale_c(problem, context);
    return {};
  }
  const Operands operands = measure(problem, context);
  Choice choice = options.terms ? Choice{{options.scheme, *options.terms, options.prune}}
                                : choose_moduli(problem, operands, context);
  if (options.terms && wants_bound)
    choice.error_bound = error_bound(problem, operands, choice.method, context);
  const int64_t fp64_entries = multiply(problem, operands, choice, context);
  return {choice.method.terms, choice.method.products(), fp64_entries, choice.error_bound};
}

void validate_and_run(std::string_view c_name, const cuda::Overrides& overrides,
                      const EmulatedGemmInputs& inputs, const EmulatedGemmOutputs& outputs,
                      const EmulatedGemmOptions& options, const Context& context) {
  const simd::StandardArithmetic arithmetic;
  validate(options);
  const Checker check = kCheck.beside("a", inputs.a);
  const Problem problem = problem_of(check, inputs, c_name, outputs.c, options);
  const bool wants_info = outputs.info != nullptr, empty = problem.m() == 0 || problem.n() == 0;
  EmulatedGemmInfo info;
  if (!empty && check.on_cuda()) {
    using cuda::tilewright_cuda_emulated_gemm;
    gpu::Call call(check, context);
    TILEWRIGHT_FROM_CUDA(tilewright_cuda_emulated_gemm)(problem, options, overrides,
                                                        wants_info ? &info : nullptr, call);
  } else if (!empty) {
    info = run(problem, options, wants_info, context);
  }
  if (wants_info) *outputs.info = info;
}

}  // namespace

bool emulate_if_faster(const EmulatedGemmInputs& inputs, const Tensor& c,
                       const EmulatedGemmOptions& options, const Context& context) {
  const simd::StandardArithmetic arithmetic;
  const Problem problem = problem_of(kCheck, inputs, "c", c, options);
  const Isa isa = isa_for(context);
  if (problem.alpha == 0 || !beats_native(problem.m(), problem.n(), problem.k(), isa)) return false;
  // Our FP64 is slower than DGEMM, and one special value sends a whole strip of blocks to it.
  const Operands operands = measure(problem, context);
  for (const Operand* operand : {&operands.a, &operands.b}) {
    if (!std::ranges::all_of(operand->lines, &Line::finite)) return false;
  }
  const Choice choice = choose_moduli(problem, operands, context);
  if (!choice.fp64_blocks.empty() ||
      !beats_native(problem.m(), problem.n(), problem.k(), isa, choice.method.terms))
    return false;
  multiply(problem, operands, choice, context);
  return true;
}

void emulated_gemm_into(std::string_view c_name, const EmulatedGemmInputs& inputs,
                        const EmulatedGemmOutputs& outputs, const EmulatedGemmOptions& options,
                        const Context& context) {
  validate_and_run(c_name, {}, inputs, outputs, options, context);
}

void cuda::emulated_gemm_with(const Overrides& overrides, const EmulatedGemmInputs& inputs,
                              const EmulatedGemmOutputs& outputs,
                              const EmulatedGemmOptions& options, const Context& context) {
  validate_and_run("c", overrides, inputs, outputs, options, context);
}

}  // namespace emulation

void emulated_gemm(const EmulatedGemmInputs& inputs, const EmulatedGemmOutputs& outputs,
                   const EmulatedGemmOptions& options, const Context& context) {
  emulation::emulated_gemm_into("c", inputs, outputs, options, context);
}

}  // namespace tilewright
