// A call's tensors, as the kernels and the host's planning need them.
#pragma once

#include "ascend/call.h"
#include "ops/hstu/ascend/entry.h"
#include "ops/hstu/problem.h"

namespace tilewright::hstu::npu {

inline uint64_t address_of(const void* data) { return reinterpret_cast<uintptr_t>(data); }

// Refuses the forms and layouts that the kernels lack, and describes the inputs. The rest is 0.
Arguments describe_inputs(const Problem& problem);

// These refuse the strides that the chip's copies cannot take. The first two take [tokens, H, dim].
Strided describe_operand(const Checker& check, std::string_view name, const Array& array);
Strided describe_result(const Checker& check, std::string_view name, const MutableArray& array);
Strided describe_bias(const Checker& check, std::string_view name, const Array& array);

// Downloads the offsets, the counts and `func`, and checks them as on the CPU. This waits.
Problem with_sequences(Problem problem, ascend::Call& call);

// s_i = gain * factors[i]. The factors are at most 1, and absent if all queries have one scale.
struct Scales {
  float gain;
  std::vector<float> factors;
};

Scales download_scales(Problem problem, ascend::Call& call);

}  // namespace tilewright::hstu::npu
