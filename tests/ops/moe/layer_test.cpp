// The whole layer against its FP64 formula and the peers' results, on every level.
#include <algorithm>
#include <cmath>

#include "ops/moe/case.h"
#include "support/levels.h"
#include "support/vectors.h"

namespace tilewright {
namespace {

using test::Buffer;
using test::MoeCase;

constexpr std::array kWeightTypes{DType::i8, DType::bf16, DType::f32};

double limit_for(DType weights) {
  if (weights == DType::f32) return 2e-5;
  return weights == DType::i8 ? 2e-3 : 1e-2;
}

class Moe : public test::OnLevel {
 protected:
  static void check(
      const test::MoeSizes& sizes, std::initializer_list<int> batches,
      const std::function<void(MoeCase&)>& adjust = [](MoeCase&) {}) {
    for (const DType dtype : kWeightTypes) {
      MoeCase setup(sizes, dtype);
      adjust(setup);
      const MoE layer = setup.layer(context());
      for (const int tokens : batches) {
        SCOPED_TRACE(testing::Message()
                     << name(dtype) << ", D = " << sizes.dim << ", N = " << tokens);
        const Buffer x = setup.tokens(tokens), y = forward(layer, x, context(1));
        EXPECT_TRUE(is_near(y, setup.expected(x), limit_for(dtype)));
        for (const int threads : {2, 7})
          EXPECT_TRUE(forward(layer, x, context(threads)) == y) << threads;
      }
    }
  }
};

TEST_P(Moe, SizesEitherSideOfEachEdge) {
  check({3, 1, 1, 1}, {0, 1});
  check({17, 65, 3, 3, 5}, {2});
  check({65, 15, 17, 2}, {3});
}

TEST_P(Moe, UnpackingGivesTheWeightsBack) {
  for (const test::MoeSizes& sizes :
       {test::MoeSizes{3, 1, 1, 1}, {67, 97, 2, 1, 5}, {16, 70, 3, 1}}) {
    for (const DType dtype : {DType::bf16, DType::f32}) {
      MoeCase setup(sizes, dtype);
      Buffer gate(dtype, setup.tensors["w_gate"].shape(), 1), up = gate;
      Buffer down(dtype, setup.tensors["w_down"].shape(), 1);
      setup.layer(context()).unpack(gate.tensor(), up.tensor(), down.tensor(), context());
      EXPECT_TRUE(gate == setup.tensors["w_gate"] && up == setup.tensors["w_up"] &&
                  down == setup.tensors["w_down"])
          << name(dtype) << ", D = " << sizes.dim;
    }
  }
}

TEST_P(Moe, Int4Experts) {
  constexpr int64_t kDim = 44, kHidden = 70, kExperts = 3, kGroup = 32;
  MoeCase setup({kDim, kHidden, kExperts, 2}, DType::f32);
  setup.options.group_size = kGroup;
  for (const std::string role : {"gate", "up", "down"}) {
    const Dims shape = setup.tensors["w_" + role].shape();
    const Dims groups{kExperts, shape[1], ceil_div(shape[2], kGroup)};
    setup.tensors["w_" + role] =
        Buffer::uniform(setup.random, DType::i32, {kExperts, shape[1], ceil_div(shape[2], 8)},
                        INT32_MIN, INT32_MAX);
    setup.tensors["s_" + role] = Buffer::normal(setup.random, DType::bf16, groups, 0.02);
    if (role != "up")
      setup.tensors["z_" + role] = Buffer::uniform(setup.random, DType::i8, groups, 0, 15);
  }
  const Buffer x = setup.tokens(15);
  for (const auto& [precision, limit] :
       {std::pair{Precision::fp32, 2e-5}, {Precision::a16, 2e-4}, {Precision::a8, 2e-3}}) {
    setup.options.precision = precision;
    const MoE layer = setup.layer(context());
    const Buffer y = forward(layer, x, context(1));
    EXPECT_TRUE(is_near(y, setup.expected(x), limit));
    EXPECT_TRUE(forward(layer, x, context(3)) == y);
  }
}

TEST_P(Moe, RowsOf16Then5) { check({20, 10, 1, 1}, {16, 5, 4}); }

TEST_P(Moe, EveryOption) {
  check({24, 9, 12, 3, 20}, {6}, [](MoeCase& setup) {
    setup.options = {3, Activation::gelu_tanh, Scoring::sigmoid, 4, 2, false, 2.5, true};
    setup.tensors["bias"] = Buffer::normal(setup.random, DType::f32, {12}, 0.1);
    setup.tensors["sh_gate_vec"] = Buffer::normal(setup.random, DType::bf16, {24}, 0.2);
  });
}

TEST_P(Moe, LargeLayersSplitRoutersColumnsAndSlabs) {
  check({520, 6, 130, 2}, {1, 13});
  check({200, 330, 3, 2, 70}, {1, 9});
}

TEST_P(Moe, LargeBatchesSplitASkewedExpert) {
  check({70, 20, 30, 2, 12}, {300}, [](MoeCase& setup) {
    setup.tensors["bias"] = Buffer::of(DType::f32, {30}, std::vector(30, 0.0));
    setup.tensors["bias"].set(2, 5);
  });
}

TEST_P(Moe, LargeBatchesOfASmallLayerAreSharedOutByToken) {
  check({40, 30, 4, 2}, {301});
  MoeCase setup({40, 30, 4, 2}, DType::f32);
  const MoE layer = setup.layer(context());
  const Buffer x = setup.tokens(2001);
  const auto [ids, weights] = route(layer, x, 2, context());
  Buffer y(DType::f32, x.shape(), 1);
  layer.experts(x, ids, weights, y.tensor(), context(3));
  EXPECT_TRUE(y == forward(layer, x, context(1)));
}

TEST_P(Moe, TokensKeepTheirType) {
  MoeCase setup({19, 8, 4, 2}, DType::f32);
  setup.options.residual = true;
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const Buffer x = setup.tokens(3, dtype);
    EXPECT_TRUE(is_near(forward(setup.layer(context()), x, context()), setup.expected(x), 4e-3));
  }
}

TEST_P(Moe, ZeroNanAndHugeRowsStayInTheirRows) {
  for (const DType dtype : kWeightTypes) {
    MoeCase setup({18, 7, 4, 2, 3}, dtype);
    const MoE layer = setup.layer(context());
    const Buffer clean = setup.tokens(7), before = forward(layer, clean, context());
    Buffer x = clean;
    for (int d = 0; d < 18; ++d) x.set(d, 0), x.set(5 * 18 + d, x[5 * 18 + d] * 1e4);
    x.set(2 * 18 + 17, NAN);
    x.set(3 * 18, INFINITY);
    const Buffer y = forward(layer, x, context());
    for (int d = 0; d < 18; ++d) {
      EXPECT_EQ(y[d], 0);
      EXPECT_TRUE(std::isnan(y[2 * 18 + d]) && std::isfinite(y[5 * 18 + d]));
      for (const int n : {1, 4, 6}) EXPECT_EQ(y[n * 18 + d], before[n * 18 + d]);
    }
    const auto ids = route(layer, x, 2, context()).ids.values();
    EXPECT_TRUE(std::ranges::min(ids) >= 0 && std::ranges::max(ids) < 4 && ids[4] != ids[5]);
  }
}

TEST_P(Moe, ExpertsFinishWhatRouteBegins) {
  MoeCase setup({18, 7, 5, 2, 3}, DType::i8);
  setup.options.residual = true;
  const Buffer x = setup.tokens(4);
  const MoE layer = setup.layer(context());
  const auto [ids, weights] = route(layer, x, 2, context());
  // A third choice that is skipped, with a weight that must not be read into the result.
  Buffer more_ids(DType::i64, {4, 3}), more_weights(DType::f32, {4, 3}),
      y(DType::f32, x.shape(), 1);
  for (int i = 0; i < 12; ++i) {
    more_ids.set(i, i % 3 == 2 ? 5 + i * 1e9 : ids[i / 3 * 2 + i % 3]);
    if (i % 3 < 2) more_weights.set(i, weights[i / 3 * 2 + i % 3]);
  }
  setup.tensors.erase("w_router");
  setup.layer(context()).experts(x, more_ids, more_weights, y.tensor(), context());
  EXPECT_TRUE(y == forward(layer, x, context()));
}

TEST_P(Moe, QuantisesHalfToEven) {
  const std::array values{254.0, 1.0, 3.0, -5.0, -254.0, 0.0, 0.0, 0.0, 0.0, 0.0};
  Buffer w = Buffer::of(DType::bf16, {2, 5}, values, 1), q(DType::i8, {2, 5}),
         scales(DType::f32, {2});
  const auto quantize = [&] { quantize_int8({w}, {q.tensor(), scales.tensor()}, context()); };
  quantize();
  EXPECT_EQ(q.values(), (std::vector<double>{127, 0, 2, -2, -127, 0, 0, 0, 0, 0}));
  EXPECT_EQ(scales.values(), (std::vector<double>{2, 1}));
  w.set(7, INFINITY);
  EXPECT_TRUE(test::is_refused(quantize, "w must be finite, got a NaN or an infinity in row 1"));
}

TEST_P(Moe, LargeVectorsMatchThePeers) {
  static const auto kFiles = test::read_vectors("moe");
  if (kFiles.empty()) GTEST_SKIP() << "no MoE vectors; set TILEWRIGHT_VECTORS";
  for (const test::VectorFile& file : kFiles) {
    SCOPED_TRACE(file.name);
    const auto integer = [&](const char* key) { return static_cast<int64_t>(file.number(key, 1)); };
    const bool gelu = file.text.contains("activation") && file.text.at("activation") != "silu";
    const int64_t top_k = integer("top_k");
    MoeCase setup;
    setup.tensors = file.tensors;
    setup.options = {top_k,
                     gelu ? Activation::gelu_tanh : Activation::silu,
                     file.text.at("scoring") == "sigmoid" ? Scoring::sigmoid : Scoring::softmax,
                     integer("n_group"),
                     integer("topk_group"),
                     integer("norm_topk_prob") != 0,
                     file.number("routed_scaling_factor", 1),
                     integer("residual") != 0};
    const MoE layer = setup.layer(context());
    const Buffer& x = file.tensors.at("x");
    EXPECT_TRUE(is_near(forward(layer, x, context()), {file.tensors.at("y").values(), {}, {}, {}},
                        file.numbers.at("tol_global")));
    if (!file.tensors.contains("topk_ids")) continue;
    const auto [ids, weights] = route(layer, x, top_k, context());
    for (int64_t first = 0; first < ids.size(); first += top_k) {
      std::map<double, double> by_id;
      for (int64_t i = first; i < first + top_k; ++i) by_id[ids[i]] = weights[i];
      int64_t i = first;
      for (const auto& [id, weight] : by_id) {
        ASSERT_EQ(id, file.tensors.at("topk_ids")[i]);
        ASSERT_NEAR(weight, file.tensors.at("topk_weights")[i++], 1e-4 * weight);
      }
      ASSERT_EQ(i, first + top_k);
    }
  }
}

TILEWRIGHT_TEST_ON(kAllIsas, Moe);

}  // namespace
}  // namespace tilewright
