// The operator against results that Meta's and FBGEMM's own references gave in FP64.
#include "ops/hstu/cases.h"
#include "support/levels.h"

namespace tilewright {
namespace {

class HstuConformance : public test::OnLevel {};

TEST_P(HstuConformance, MatchesThePeers) {
  test::expect_peers(test::kFloatTypes,
                     [](const test::HstuCase& call) { return call.run(context()); });
}

TILEWRIGHT_TEST_ON(test::kFloatLevels, HstuConformance);

}  // namespace
}  // namespace tilewright
