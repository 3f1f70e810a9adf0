// The cases of every back end.
#include <algorithm>
#include <cmath>

#include "llm/gptq_case.h"
#include "support/vectors.h"

namespace tilewright::gptq {
namespace {

TEST_P(Gptq, BeatsNearestOnEveryGrid) {
  const Layer layer(5, 60, 90);
  for (const Method& method :
       {Method{20}, {60, false}, {12, true, true}, {20, false, true, true}}) {
    EXPECT_LT(layer.error(layer.corrected(method, site())),
              0.5 * layer.error(layer.nearest(method, site())));
  }
}

TEST_P(Gptq, LargeEnoughForSeveralBlocksAndTasks) {
  const Layer layer(130, 480, 100);
  Site one = site(), three = site();
  one.threads = 1;
  three.threads = 3;
  for (const Method& method : {Method{96}, {480}, {32, true, true}}) {
    const auto rounded = layer.corrected(method, three);
    EXPECT_LT(layer.error(rounded), 0.05 * layer.error(layer.nearest(method, site())));
    if (!is_gpu(site().device)) {
      EXPECT_EQ(rounded, layer.corrected(method, one));
    }
  }
}

TEST_P(Gptq, ClippingGivesUpAnOutlierForTheRest) {
  Layer layer(4, 64, 64);
  for (int64_t i = 0; i < layer.x.size(); ++i) layer.x.set(i, i / 64 == i % 64 ? 1 : 0);
  EXPECT_LT(layer.error(layer.nearest({64, true, false, true}, site())),
            0.95 * layer.error(layer.nearest({64}, site())));
}

TEST_P(Gptq, WithoutTokensItRoundsToNearest) {
  const Layer layer(3, 24, 0);
  EXPECT_EQ(layer.factor({8}, site()).dead_columns(), 24);
  EXPECT_EQ(layer.corrected({8}, site()), layer.nearest({8}, site()));
}

TEST_P(Gptq, ADeadColumnKeepsItsWeight) {
  Layer layer(3, 24, 30);
  for (int t = 0; t < 30; ++t) layer.x.set(t * 24 + 5, 0);
  const Method method{24, true, true};
  EXPECT_EQ(layer.factor(method, site()).dead_columns(), 1);
  EXPECT_EQ(layer.corrected(method, site())[5], layer.nearest(method, site())[5]);
}

TEST_P(Gptq, DampingRisesUntilItFactors) {
  Layer layer(3, 40, 2);
  const Method undamped{.group_size = 8, .damping = 0};
  EXPECT_GT(layer.factor(undamped, site()).damping(), 0);
  EXPECT_LT(layer.error(layer.corrected(undamped, site())), 0.01);
  layer.x.set(3, INFINITY);
  EXPECT_TRUE(test::is_refused([&] { layer.factor(undamped, site()); }, "inputs must be finite"));
}

TEST_P(Gptq, RefusesWeightsThatAreNotFinite) {
  for (const double bad : {NAN, INFINITY, -INFINITY}) {
    Layer layer(3, 24, 30);
    layer.w.set(29, bad);
    for (const Method& method : {Method{8}, {8, false, true, true}}) {
      EXPECT_TRUE(test::is_refused([&] { layer.nearest(method, site()); }, "must be finite"));
      EXPECT_TRUE(test::is_refused([&] { layer.corrected(method, site()); }, "must be finite"));
    }
  }
}

TEST_P(Gptq, LargeCasesMatchTheOriginal) {
  static const auto kFiles = test::read_vectors("llm");
  const auto file = std::ranges::find(kFiles, "gptq_layer", &test::VectorFile::name);
  if (file == kFiles.end()) GTEST_SKIP() << "no GPTQ vectors; set TILEWRIGHT_VECTORS";
  const Layer layer(file->tensors.at("weight"), file->tensors.at("activations"));
  int cases = 0;
  for (const auto& [key, order] : file->text) {
    if (!key.ends_with(".act_order") || order == "dynamic")
      continue;  // which we read, but never write
    const auto number = [&, prefix = key.substr(0, key.rfind('.'))](const char* name) {
      return file->numbers.at(prefix + name);
    };
    const Method method{static_cast<int>(number(".group_size")), number(".symmetric") != 0,
                        order == "static", false, number(".damp")};
    EXPECT_LE(layer.error(layer.corrected(method, site())), 1.05 * number(".relative_output_error"))
        << key;
    ++cases;
  }
  EXPECT_GT(cases, 0);
}

}  // namespace
}  // namespace tilewright::gptq
