#include "llm/gptq_case.h"

namespace tilewright::gptq {
namespace {

INSTANTIATE_TEST_SUITE_P(Level, Gptq,
                         testing::Values(Site{"portable", Isa::portable}, Site{"avx2", Isa::avx2},
                                         Site{"avx512", Isa::avx512}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::gptq
