// On a CPU, a task takes kTaskRows rows of W through all their columns. It works on their
// transpose, so that the steps from column to column, which must come in turn, are vectors across
// the rows.
#include "llm/gptq/rounding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/check.h"
#include "core/cpu.h"
#include "core/dispatch.h"
#include "core/parallel.h"
#include "gpu/blas.h"
#include "llm/gptq/cuda/entries.h"
#include "llm/gptq/stages.h"
#include "simd/denormals.h"

namespace tilewright::gptq {
namespace {

using matrix::BlockC;
using matrix::Form;
using matrix::Kernel;

constexpr Checker check_rounding("round_weights");
// Of the earlier errors, 128 KiB: it stays in L2 while a block of U passes.
constexpr int kSlice = 256;

Problem validate(const ConstTensor& weights, const Rounded& outputs,
                 const RoundingOptions& options) {
  const Array w = check_rounding.input("weights", weights, kFloats, {{"N"}, {"K"}});
  const int64_t inputs = w.shape[1], group = options.group_size;
  check_rounding.that(inputs >= 1 && inputs <= 1 << 24,
                      "weights must have K in [1, 2^24], got shape ", w.shape);
  check_rounding.that(group >= 1 && inputs % group == 0, "group_size must divide K = ", inputs,
                      ", got ", group);
  if (const Factor* factor = options.factor) {
    check_rounding.that(factor->size() == inputs && factor->group_size() == group,
                        "the factor must be for K = ", inputs, " in groups of ", group, ", got ",
                        factor->size(), " in groups of ", factor->group_size());
    check_rounding.that(factor->device().kind == options.device.kind &&
                            factor->device().index == options.device.index,
                        "the factor must be on ", options.device, ", got ", factor->device());
  }
  const Axis rows{"N", w.shape[0]}, groups{"K / G", inputs / group};
  Problem problem{w,
                  check_rounding.output("matrix", outputs.matrix, {DType::i32},
                                        {rows, {"ceil(K / 8)", ceil_div(inputs, kCodesPerWord)}}),
                  check_rounding.output("scales", outputs.scales, kFloats, {rows, groups}),
                  {},
                  options};
  if (outputs.zeros)
    problem.zeros = check_rounding.output("zeros", *outputs.zeros, {DType::i8}, {rows, groups});
  return problem;
}

class Worker {
 public:
  Worker(Arena& arena, const Problem& problem, Isa isa)
      : problem_(problem),
        factor_(problem.options.factor),
        kernel_(DType::f32, isa),
        stages_(table_for_width<Stages>(isa)),
        weights_(Kernel::take_c(arena, problem.inputs(), kTaskRows)),
        grids_(arena.take<Grids>(problem.groups())),
        words_(Kernel::take_c(arena, problem.words(), kTaskRows)) {
    if (factor_ == nullptr) return;
    errors_ = kernel_.take_b(arena, kTaskRows, problem.inputs());
    current_ = Kernel::take_c(arena, factor_->block_size(), kTaskRows);
    carried_ = Kernel::take_c(arena, factor_->block_size(), kTaskRows);
    packed_ = kernel_.take_b(arena, kTaskRows, factor_->block_size());
  }

  // False if a weight is not finite.
  bool run(int64_t first_row) {
    const auto rows = static_cast<int>(std::min<int64_t>(kTaskRows, problem_.rows() - first_row));
    const int inputs = problem_.inputs();
    const Array& w = problem_.weights;
    if (rows < kTaskRows) Kernel::clear(weights_, inputs, kTaskRows);
    kernel_.copy_a({w.at(first_row), w.dtype, w.byte_stride(0)}, Form::transposed, inputs, rows,
                   weights_.as_a());
    Kernel::clear(words_, problem_.words(), kTaskRows);
    factor_ != nullptr ? round_by_blocks() : round_to_nearest();
    return store(first_row, rows);
  }

 private:
  void fit(int group, BlockC weights, const float* costs) {
    stages_.fit({weights, problem_.group(), !problem_.zeros, problem_.scales.dtype,
                 problem_.options.clips, costs},
                grids_[group]);
  }

  Column column(int index, const float* current) {
    return {current, rounded_, &grids_[index / problem_.group()],
            reinterpret_cast<uint32_t*>(words_.row(index / kCodesPerWord)),
            4 * (index % kCodesPerWord)};
  }

  void round_to_nearest() {
    for (int j = 0; j < problem_.inputs(); ++j) {
      if (j % problem_.group() == 0) fit(j / problem_.group(), weights_.at(j, 0), nullptr);
      stages_.round(column(j, weights_.row(j)));
    }
  }

  void round_by_blocks() {
    const Factor& factor = *factor_;
    const int inputs = problem_.inputs(), group = problem_.group();
    const float* costs = factor.costs().data();
    for (int j = 0; !factor.fits_late() && j < inputs; j += group)
      fit(j / group, weights_.at(j, 0), costs + j);
    for (int end = inputs; end > 0; end -= factor.block_size()) {
      const int first = std::max(end - factor.block_size(), 0);
      correct_block(first, end);
      for (int place = end - 1; place >= first; --place) {
        const int j = factor.column(place), i = place - first;
        if (factor.fits_late() && j % group == 0)
          fit(j / group, current_.at(i + 1 - group, 0), costs + place + 1 - group);
        stages_.round(column(j, current_.row(i)));
        stages_.spread({current_, i, factor.inverse_at(first), weights_.row(j), rounded_,
                        kernel_.part(errors_, place, 0)});
      }
    }
  }

  // The formula of hessian.h.
  void correct_block(int first, int end) {
    const int count = end - first, inputs = problem_.inputs();
    for (int i = 0; i < count; ++i)
      std::copy_n(weights_.row(factor_->column(first + i)), kTaskRows, current_.row(i));
    if (end == inputs) return;
    for (int after = end; after < inputs; after += kSlice) {
      kernel_.multiply({count, kTaskRows, std::min(kSlice, inputs - after)},
                       factor_->upper().at(first, after).as_a(), kernel_.part(errors_, after, 0),
                       carried_, after > end);
    }
    kernel_.pack_b({carried_.as_a().data, DType::f32, carried_.as_a().stride}, Form::plain,
                   kTaskRows, count, packed_);
    kernel_.multiply_add({count, kTaskRows, count}, factor_->inverse_at(first).as_a(), packed_,
                         current_);
  }

  bool store(int64_t first_row, int rows) const {
    bool is_finite = true;
    for (int r = 0; r < rows; ++r) {
      std::byte* words = problem_.matrix.at(first_row + r);
      for (int c = 0; c < problem_.words(); ++c) std::memcpy(words + 4 * c, words_.row(c) + r, 4);
      for (int g = 0; g < problem_.groups(); ++g) {
        is_finite &= std::isfinite(grids_[g].scales[r]);
        problem_.scales.set(grids_[g].scales[r], first_row + r, g);
        if (problem_.zeros && is_finite)
          write_integer(problem_.zeros->at(first_row + r), DType::i8, g,
                        static_cast<int>(grids_[g].zeros[r]));
      }
    }
    return is_finite;
  }

  const Problem& problem_;
  const Factor* factor_;
  Kernel kernel_;
  const Stages& stages_;
  BlockC weights_;  // as they came, by column
  Grids* grids_;
  BlockC words_;                   // of codes, not floats
  float rounded_[kTaskRows] = {};  // the latest column
  matrix::PanelB errors_{};        // W - Q, by place
  BlockC current_{}, carried_{};
  matrix::PanelB packed_{};
};

bool round_on_cpu(const Problem& problem, const Context& context) {
  const Isa isa = isa_for(context);
  const int64_t tasks = ceil_div(problem.rows(), kTaskRows);
  const auto threads = static_cast<int>(std::clamp<int64_t>(tasks, 1, max_threads(context)));
  const Scratch scratch(context, 0, bytes_for<Worker>(problem, isa), threads);
  std::atomic<bool> is_finite = true;
  TaskQueue queue(tasks);
  parallel(threads, [&](Team team) {
    [[maybe_unused]] const simd::FlushToZero flush;
    Arena arena = scratch.of_worker(team.worker);
    Worker worker(arena, problem, isa);
    queue.drain([&](int64_t task) {
      if (!worker.run(task * kTaskRows)) is_finite = false;
    });
  });
  return is_finite;
}

bool round_on_gpu(const Problem& problem, const Context& context) {
  gpu::Call call = call_on(problem.options.device, check_rounding, context);
  return TILEWRIGHT_FROM_CUDA(tilewright_cuda_gptq_round)(problem, call);
}

}  // namespace

void round_weights(const ConstTensor& weights, const Rounded& outputs,
                   const RoundingOptions& options, const Context& context) {
  const Problem problem = validate(weights, outputs, options);
  const bool is_finite =
      is_gpu(options.device) ? round_on_gpu(problem, context) : round_on_cpu(problem, context);
  check_rounding.that(is_finite, "weights must be finite, got a NaN or an infinity");
}

// Beside W's rows, those of C and of a block; for each group a grid in f32 and as it is stored. The
// factor's strip is smaller than C would be with a block's rows.
int64_t device_scratch_bytes(int64_t outputs, int64_t inputs, int64_t group_size, DType dtype) {
  constexpr int64_t kFloat = sizeof(float), kTables = 3, kArrays = 16, kAlignment = 512;
  const int64_t row = inputs * (size_of(dtype) + kFloat) + kMaxCudaBlock * kFloat +
                      ceil_div(inputs, kCodesPerWord) * kFloat +
                      inputs / group_size * (2 * kFloat + size_of(dtype) + 1);
  return std::clamp<int64_t>(outputs, kMaxCudaBlock, kSlabRows) * row + kTables * inputs * kFloat +
         kArrays * kAlignment + int64_t{gpu::Blas::kWorkspaceBytes};
}

}  // namespace tilewright::gptq
