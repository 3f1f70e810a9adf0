#include <cmath>

#include "llm/gptq/rounding.h"
#include "support/buffer.h"
#include "support/levels.h"
#include "support/vectors.h"

namespace tilewright::gptq {
namespace {

using test::Buffer;

struct Method {
  int group_size;
  bool symmetric = true, act_order = false, clips = false;
  double damping = 0.01;
};

// A linear and its inputs.
struct Layer {
  Layer(Buffer of_weights, Buffer of_inputs) : w(std::move(of_weights)), x(std::move(of_inputs)) {}
  // Neighbouring inputs are alike, and every seventh is large.
  Layer(int outputs, int inputs, int tokens) {
    std::mt19937 random(5);
    w = Buffer::normal(random, DType::bf16, {outputs, inputs});
    x = Buffer::normal(random, DType::bf16, {tokens, inputs});
    for (int64_t i = 1; i < x.size(); ++i) x.set(i, 0.9 * x[i - 1] + 0.4 * x[i]);
    for (int64_t i = 0; i < x.size(); ++i) x.set(i, x[i] * (i % inputs % 7 == 0 ? 4 : 1));
  }

  int inputs() const { return static_cast<int>(w.shape()[1]); }

  Factor factor(const Method& method, const Context& context) const {
    const auto tokens = static_cast<int>(x.shape()[0]);
    const Zeros rows(tokens + 1, inputs());
    for (int i = 0; i < x.size(); ++i)
      rows.block().row(i / inputs())[i % inputs()] = static_cast<float>(x[i]);
    Hessian hessian(inputs());
    hessian.add(rows.block(), tokens, context);
    return {hessian, {method.group_size, method.act_order, method.damping}, context};
  }

  // The weights that the codes stand for.
  std::vector<double> round(const Method& method, bool corrects, const Context& context) const {
    const int64_t n = w.shape()[0], k = inputs(), size = method.group_size;
    Buffer words(DType::i32, {n, ceil_div(k, 8)}), scales(DType::f32, {n, k / size}),
        zeros(DType::i8, scales.shape());
    const auto made = corrects ? std::optional(factor(method, context)) : std::nullopt;
    round_weights(w,
                  {words.tensor(), scales.tensor(),
                   method.symmetric ? std::nullopt : std::optional(zeros.tensor())},
                  {size, method.clips, corrects ? &*made : nullptr}, context);
    std::vector<double> rounded(n * k);
    for (int64_t i = 0; i < n * k; ++i) {
      const int64_t code = words.array().integer(i / k, i % k / 8) >> 4 * (i % k % 8) & 15;
      rounded[i] =
          scales[i / size] * (static_cast<double>(code) - (method.symmetric ? 8 : zeros[i / size]));
    }
    return rounded;
  }

  // |X (W - Q)^T|^2 / |X W^T|^2
  double error(const std::vector<double>& rounded) const {
    const std::vector<double> exact = w.values(), rows = x.values();
    double missed = 0, whole = 0;
    for (size_t t = 0; t < rows.size(); t += inputs()) {
      for (size_t n = 0; n < exact.size(); n += inputs()) {
        double y = 0, q = 0;
        for (int j = 0; j < inputs(); ++j)
          y += rows[t + j] * exact[n + j], q += rows[t + j] * rounded[n + j];
        missed += (y - q) * (y - q);
        whole += y * y;
      }
    }
    return missed / whole;
  }

  Buffer w, x;
};

class Gptq : public test::OnLevel {};

TEST_P(Gptq, BeatsNearestOnEveryGrid) {
  const Layer layer(5, 60, 90);
  for (const Method& method :
       {Method{20}, {60, false}, {12, true, true}, {20, false, true, true}}) {
    EXPECT_LT(layer.error(layer.round(method, true, context())),
              0.5 * layer.error(layer.round(method, false, context())));
  }
}

TEST_P(Gptq, LargeEnoughForSeveralBlocksAndTasks) {
  const Layer layer(130, 480, 100);
  for (const Method& method : {Method{96}, {480}, {32, true, true}}) {
    const auto rounded = layer.round(method, true, context(3));
    EXPECT_LT(layer.error(rounded), 0.05 * layer.error(layer.round(method, false, context())));
    EXPECT_EQ(rounded, layer.round(method, true, context(1)));
  }
}

TEST_P(Gptq, ClippingGivesUpAnOutlierForTheRest) {
  Layer layer(4, 64, 64);
  for (int64_t i = 0; i < layer.x.size(); ++i) layer.x.set(i, i / 64 == i % 64 ? 1 : 0);
  EXPECT_LT(layer.error(layer.round({64, true, false, true}, false, context())),
            0.95 * layer.error(layer.round({64}, false, context())));
}

TEST_P(Gptq, WithoutTokensItRoundsToNearest) {
  const Layer layer(3, 24, 0);
  EXPECT_EQ(layer.factor({8}, context()).dead_columns(), 24);
  EXPECT_EQ(layer.round({8}, true, context()), layer.round({8}, false, context()));
}

TEST_P(Gptq, ADeadColumnKeepsItsWeight) {
  Layer layer(3, 24, 30);
  for (int t = 0; t < 30; ++t) layer.x.set(t * 24 + 5, 0);
  const Method method{24, true, true};
  EXPECT_EQ(layer.factor(method, context()).dead_columns(), 1);
  EXPECT_EQ(layer.round(method, true, context())[5], layer.round(method, false, context())[5]);
}

TEST_P(Gptq, DampingRisesUntilItFactors) {
  Layer layer(3, 40, 2);
  const Method undamped{.group_size = 8, .damping = 0};
  EXPECT_GT(layer.factor(undamped, context()).damping(), 0);
  EXPECT_LT(layer.error(layer.round(undamped, true, context())), 0.01);
  layer.x.set(3, INFINITY);
  EXPECT_TRUE(
      test::is_refused([&] { layer.factor(undamped, context()); }, "inputs must be finite"));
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
    EXPECT_LE(layer.error(layer.round(method, true, context())),
              1.05 * number(".relative_output_error"))
        << key;
    ++cases;
  }
  EXPECT_GT(cases, 0);
}

TILEWRIGHT_TEST_ON((std::array{Isa::portable, Isa::avx2, Isa::avx512}), Gptq);

}  // namespace
}  // namespace tilewright::gptq
