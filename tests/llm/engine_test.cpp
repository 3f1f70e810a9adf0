// Scheduling must never change an answer. Python's tests compare the answers with transformers'.
#include "llm/engine.h"

#include <cmath>

#include "core/cpu.h"
#include "support/buffer.h"

namespace tilewright::llm {
namespace {

using test::Buffer;

constexpr int kWidth = 16, kVocabulary = 50, kHead = 8;

enum class Memory { full, ring, state };

class Scheduling : public testing::TestWithParam<Memory> {
 protected:
  struct Answer {
    std::vector<Token> tokens;
    std::vector<float> logprobs;
    int64_t cached = 0;
    Finish finish = Finish::not_yet;
  };

  Linear linear(int outputs, int inputs = kWidth) {
    const Buffer weights =
        Buffer::normal(random, DType::f32, {outputs, inputs}, 1.5 / std::sqrt(inputs));
    return {{weights, inputs}, Precision::fp32};
  }
  static NormPtr norm(int width) {
    return std::make_shared<Norm>(std::vector<float>(width, 1), 1e-6F);
  }

  BlockPtr mixer(CacheLayout& layout, Memory memory) {
    if (memory == Memory::state) {
      return make_delta_net(layout, {{{linear(4 * kHead + 2)}},
                                     std::vector<float>(3 * 3 * kHead, 0.5F),
                                     {-3},
                                     {0},
                                     norm(kHead),
                                     linear(kWidth, kHead),
                                     1,
                                     kHead});
    }
    return make_attention({{{linear(4 * kHead)}},
                           linear(kWidth),
                           layout.add_key_values(1, kHead, kHead, memory == Memory::ring ? 20 : 0),
                           2,
                           0.5F,
                           std::make_shared<Rope>(std::vector{1.0F, 0.1F}, 4, false, 1),
                           {},
                           {},
                           {},
                           true,
                           true,
                           false});
  }

  std::shared_ptr<const Model> make_model() {
    CacheLayout layout{DType::f32, isa_for({})};
    std::vector<BlockPtr> layers;
    for (const Memory memory : {GetParam(), Memory::full})
      layers.push_back(make_residual(make_chain({norm(kWidth), mixer(layout, memory)}), 1));
    layers.push_back(
        make_sum({make_mlp({{{linear(24)}}, linear(kWidth, 12), Activation::silu, linear(1)}),
                  norm(kWidth)}));
    return std::make_shared<Model>(ModelParts{layout,
                                              {std::make_shared<Embedding>(table, 1), {}},
                                              make_chain(layers),
                                              norm(kWidth),
                                              linear(kVocabulary),
                                              0});
  }

  Request request(int prompt, int new_tokens) {
    Request made{{}, new_tokens, {}, {.temperature = 1, .seed = random()}, 0};
    for (int i = 0; i < prompt; ++i)
      made.prompt.push_back(test::uniform(random, 0, kVocabulary - 1));
    return made;
  }

  static std::vector<Answer> run(Engine& engine, const std::vector<Request>& requests) {
    std::map<int64_t, Answer> answers;
    for (const Request& one : requests) answers[engine.submit(one)];
    while (engine.statistics().running + engine.statistics().waiting > 0) {
      for (const Event& event : engine.step()) {
        Answer& answer = answers.at(event.request);
        EXPECT_EQ(std::exchange(answer.finish, event.finish), Finish::not_yet);
        answer.cached = event.cached_tokens;
        if (event.token < 0) continue;
        answer.tokens.push_back(event.token);
        answer.logprobs.push_back(event.logprob);
      }
    }
    std::vector<Answer> in_order;
    in_order.reserve(answers.size());
    for (const auto& [number, answer] : answers) in_order.push_back(answer);
    return in_order;
  }

  // Each answer must be what a fresh engine gives for that request alone.
  std::vector<Answer> check(Engine& engine, const std::vector<Request>& requests) const {
    std::vector<Answer> answers = run(engine, requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      Engine fresh(model, {1, 512, 1 << 30});
      const Answer alone = run(fresh, {requests[i]})[0];
      EXPECT_EQ(answers[i].finish, alone.finish) << "request " << i;
      EXPECT_EQ(answers[i].tokens, alone.tokens) << "request " << i;
      for (size_t j = 0; answers[i].tokens == alone.tokens && j < alone.tokens.size(); ++j)
        EXPECT_NEAR(answers[i].logprobs[j], alone.logprobs[j], 2e-4);
    }
    return answers;
  }

  std::mt19937 random{4};
  Buffer table = Buffer::normal(random, DType::f32, {kVocabulary, kWidth});
  std::shared_ptr<const Model> model = make_model();
};

TEST_P(Scheduling, AnyChunksAndBatches) {
  std::vector<Request> requests{request(150, 5), request(1, 70), request(64, 1), request(9, 0),
                                request(70, 2)};
  requests.back().scores_prompt = true;
  Engine engine(model, {3, 7, 1 << 30});
  const auto answers = check(engine, requests);
  EXPECT_EQ(answers[1].tokens.size(), 70);
  EXPECT_EQ(answers[3].finish, Finish::length);
  EXPECT_EQ(answers[4].tokens.size(), 69 + 2);
}

TEST_P(Scheduling, ARepeatedPromptThenOneThatDiverges) {
  Engine engine(model, {2, 32, 1 << 30});
  Request first = request(200, 90);
  first.marks = {70};
  const Answer answer = check(engine, {first})[0];
  EXPECT_EQ(check(engine, {first})[0].cached, 199);

  Request next_turn = first, late = first, early = first;
  next_turn.prompt.insert(next_turn.prompt.end(), answer.tokens.begin(), answer.tokens.end());
  late.prompt[75] ^= 1;
  early.prompt[3] ^= 1;
  const auto answers = check(engine, {next_turn, late, early});
  EXPECT_EQ(answers[0].cached, 289);
  EXPECT_EQ(answers[1].cached, GetParam() == Memory::full ? 75 : 70);
  EXPECT_LE(answers[2].cached, 3);
}

TEST_P(Scheduling, LargeAnswersInATightCachePreemptAndStayWithinIt) {
  const int64_t budget = model->layout().bytes_for(620, 16) * 3 / 2;
  Engine engine(model, {4, 16, budget});
  check(engine, {request(20, 600), request(10, 600), request(30, 500)});
  EXPECT_GT(engine.statistics().preemptions, 0);
  EXPECT_LE(engine.statistics().peak_cache_bytes, budget);
  EXPECT_TRUE(test::is_refused([&] { engine.submit(request(20, 5000)); }, "must fit the cache"));
  engine.forget();
  EXPECT_EQ(engine.statistics().cache_bytes, 0);
}

TEST_P(Scheduling, ACancelledRequestGivesUpItsPlace) {
  Engine engine(model, {1, 16, 1 << 30});
  const int64_t running = engine.submit(request(40, 1000)),
                waiting = engine.submit(request(3, 1000));
  engine.step();
  engine.cancel(waiting);
  engine.cancel(running);
  check(engine, {request(5, 5)});
}

TEST_P(Scheduling, StopsAtAStopTokenAndFailsAloneOnNaN) {
  table.set(7 * kWidth, NAN);
  Request stopping{{1, 2}, 1000, {4}, {.logit_bias = {{7, -INFINITY}}, .temperature = 5}, 0};
  Engine engine(model, {2, 16, 1 << 30});
  const auto answers = check(engine, {{{3, 7, 3}, 5}, stopping});
  EXPECT_EQ(answers[0].finish, Finish::failed);
  EXPECT_EQ(answers[1].finish, Finish::stop);
  EXPECT_EQ(answers[1].tokens.back(), 4);
  stopping.prompt = {1, kVocabulary};
  EXPECT_TRUE(test::is_refused([&] { engine.submit(stopping); }, "must be in [0, 50), got 50"));
}

INSTANTIATE_TEST_SUITE_P(Memory, Scheduling,
                         testing::Values(Memory::full, Memory::ring, Memory::state));

}  // namespace
}  // namespace tilewright::llm
