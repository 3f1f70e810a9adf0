#include "llm/gptq_case.h"
#include "support/levels.h"

namespace tilewright::gptq {
namespace {

std::vector<Site> sites() {
  std::vector<Site> all(test::kWidths.size());
  std::ranges::transform(test::kWidths, all.begin(),
                         [](Isa isa) { return Site{std::string(name(isa)), isa}; });
  return all;
}

INSTANTIATE_TEST_SUITE_P(Level, Gptq, testing::ValuesIn(sites()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tilewright::gptq
