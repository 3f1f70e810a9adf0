#include "llm/random_model.h"

#include <cmath>
#include <numeric>

#include "core/cpu.h"
#include "gpu/library.h"
#include "support/buffer.h"

namespace tilewright::test {
namespace {

using namespace llm;

constexpr int kGroup = 128;
constexpr double kCodeDeviation = 4.6;  // of a uniform nibble

// A matrix is a window that slides over a short array, so the largest take little time to draw.
ConstTensor sliding(const void* data, DType dtype, int64_t rows, int64_t cols) {
  return {data, dtype, {rows, cols}, {1, 1}};
}

class Maker {
 public:
  Maker(const ModelShape& shape, const ModelOptions& options)
      : layout{is_gpu(options.device) ? DType::bf16 : DType::f32, isa_for({}), options.device},
        shape_(shape),
        options_(options),
        sliding_rope_(rope(shape.sliding.dim, 1e4)),
        full_rope_(rope(shape.full.dim, 1e6)) {}

  std::vector<BFloat16> bfloats(int64_t count, double deviation) {
    const Buffer drawn = Buffer::normal(random_, DType::bf16, {count}, deviation);
    const auto* first = reinterpret_cast<const BFloat16*>(drawn.array().data);
    return {first, first + count};
  }

  NormPtr norm(int width) { return std::make_shared<Norm>(floats(width, 1), 1e-6F, layout.device); }

  Linear head() {
    const auto values = bfloats(shape_.vocabulary + shape_.width, 1 / std::sqrt(shape_.width));
    return place(
        {sliding(values.data(), DType::bf16, shape_.vocabulary, shape_.width), shape_.width});
  }

  StreamedLayer layer(int index) {
    home_ = index < shape_.layers - options_.streamed_layers ? Linear::Home::device
                                                             : Linear::Home::host;
    made_.clear();
    const auto branch = [&](const BlockPtr& core, float scale) {
      return make_residual(make_chain({norm(shape_.width), core, norm(shape_.width)}), scale);
    };
    const bool is_full = (index + 1) % shape_.full_every == 0;
    const BlockPtr first =
        branch(shape_.delta_nets && !is_full ? delta_net() : attention(is_full), 1);
    const BlockPtr mlp = make_mlp({{{int4(2 * shape_.hidden, shape_.width)}},
                                   int4(shape_.width, shape_.hidden),
                                   Activation::gelu_tanh,
                                   {}});
    return {make_chain({first, branch(mlp, 0.9F)}), made_};
  }

  CacheLayout layout;
  int64_t weight_bytes = 0;

 private:
  static RopePtr rope(int dim, double base) {
    std::vector<float> frequencies(dim / 2);
    for (int i = 0; i < dim / 2; ++i)
      frequencies[i] = static_cast<float>(std::pow(base, -2. * i / dim));
    return std::make_shared<Rope>(frequencies, dim, false, 1);
  }

  std::vector<float> floats(int64_t count, double mean) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(mean * uniform(random_, 70, 130) / 100);
    return values;
  }

  Linear place(const linear::Weights& weights) {
    if (options_.has_weights) {
      made_.emplace_back(weights, Precision::fp32, layout.device, home_);
    } else {
      const linear::Format format = linear::format_of(linear::validate(weights));
      made_.emplace_back(format, gpu::runtime().allocate(packed_bytes(format)), layout.device);
    }
    weight_bytes += made_.back().packed_bytes();
    return made_.back();
  }

  Linear int4(int outputs, int inputs) {
    const int words = ceil_div(inputs, 8), groups = ceil_div(inputs, kGroup);
    std::vector<uint32_t> codes(outputs + words);
    for (uint32_t& word : codes) word = random_();
    const auto scales = bfloats(outputs + groups, 1 / (kCodeDeviation * std::sqrt(inputs)));
    return place({sliding(codes.data(), DType::i32, outputs, words), inputs,
                  sliding(scales.data(), DType::bf16, outputs, groups), kGroup});
  }

  // In full layers the values start as the keys.
  BlockPtr attention(bool is_full) {
    const auto [kv_heads, dim, window] = is_full ? shape_.full : shape_.sliding;
    return make_attention(
        {{{int4((shape_.heads + (is_full ? 1 : 2) * kv_heads) * dim, shape_.width)}},
         int4(shape_.width, shape_.heads * dim),
         layout.add_key_values(kv_heads, dim, dim, window),
         shape_.heads,
         1 / std::sqrt(static_cast<float>(dim)),
         is_full ? full_rope_ : sliding_rope_,
         norm(dim),
         norm(dim),
         norm(dim),
         true,
         !is_full,
         false});
  }

  BlockPtr delta_net() {
    constexpr int kTaps = 4;
    const int heads = shape_.heads, dim = shape_.sliding.dim;
    const int channels = (2 * shape_.sliding.kv_heads + heads) * dim;
    return make_delta_net(
        layout, {{{int4(channels + heads * dim, shape_.width), int4(2 * heads, shape_.width)}},
                 floats(kTaps * channels, 0.5),
                 floats(heads, -2),
                 floats(heads, 0.5),
                 norm(dim),
                 int4(shape_.width, heads * dim),
                 shape_.sliding.kv_heads,
                 dim});
  }

  ModelShape shape_;
  ModelOptions options_;
  RopePtr sliding_rope_, full_rope_;
  std::mt19937 random_{12};
  Linear::Home home_ = Linear::Home::device;
  std::vector<Linear> made_;  // since the layer began
};

}  // namespace

RandomModel::RandomModel(const ModelShape& shape, const ModelOptions& options) {
  Maker maker(shape, options);
  table = maker.bfloats(shape.vocabulary + shape.width, 1);
  const auto embedding = std::make_shared<Embedding>(
      sliding(table.data(), DType::bf16, shape.vocabulary, shape.width), 1);
  const Linear head = maker.head();
  std::vector<BlockPtr> resident;
  std::vector<StreamedLayer> streamed;
  for (int i = 0; i < shape.layers; ++i) {
    const StreamedLayer layer = maker.layer(i);
    i < shape.layers - options.streamed_layers ? resident.push_back(layer.block)
                                               : streamed.push_back(layer);
  }
  weight_bytes = maker.weight_bytes;
  model = std::make_shared<Model>(ModelParts{maker.layout,
                                             {embedding, {}},
                                             resident.empty() ? nullptr : make_chain(resident),
                                             maker.norm(shape.width),
                                             head,
                                             30,
                                             streamed});
}

std::vector<Token> random_prompt(int length, int vocabulary) {
  std::mt19937 random(length);
  std::vector<Token> prompt(length);
  for (Token& token : prompt) token = uniform(random, 0, vocabulary - 1);
  return prompt;
}

std::vector<std::vector<Token>> run_all(Engine& engine, const std::vector<Request>& requests) {
  std::map<int64_t, size_t> indices;
  for (size_t i = 0; i < requests.size(); ++i) indices[engine.submit(requests[i])] = i;
  std::vector<std::vector<Token>> answers(requests.size());
  while (engine.statistics().running + engine.statistics().waiting > 0) {
    for (const Event& event : engine.step()) {
      EXPECT_NE(event.finish, Finish::failed);
      if (event.token >= 0) answers[indices.at(event.request)].push_back(event.token);
    }
  }
  return answers;
}

std::vector<float> logits_of(const RandomModel& model, const EngineOptions& options,
                             const std::vector<int>& lengths) {
  const int64_t vocabulary = model.model->vocabulary();
  std::vector<float> logits(vocabulary * std::reduce(lengths.begin(), lengths.end()), NAN);
  std::vector<Request> requests;
  float* next = logits.data();
  for (const int length : lengths) {
    requests.push_back(
        {.prompt = random_prompt(length, model.model->vocabulary()), .logits = next});
    next += length * vocabulary;
  }
  Engine engine(model.model, options);
  run_all(engine, requests);
  return logits;
}

double distance(std::span<const float> got, std::span<const float> expected) {
  double error = 0, size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(got[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

std::vector<Request> reference_workload(int vocabulary, int divisor) {
  constexpr std::array kPrompts{250, 250, 500, 500, 1000, 1000, 1500, 1500, 2000, 2000};
  constexpr std::array kAnswers{48, 32, 16, 48, 32, 32, 48, 16, 32, 16};
  std::vector<Request> requests;
  for (size_t i = 0; i < kPrompts.size(); ++i) {
    requests.push_back(
        {random_prompt(kPrompts[i] / divisor, vocabulary), ceil_div(kAnswers[i], divisor)});
    requests.back().prompt[0] = static_cast<Token>(i);  // so that none shares another's cache
  }
  return requests;
}

EngineOptions reference_options(const RandomModel& model, int64_t limit) {
  constexpr int kBatch = 10, kChunkTokens = 512;
  // The planner's margin, the driver's rounding of the 12B's matrices, and the operators' scratch.
  constexpr int64_t kMargin = (128 + 192 + 32) << 20;
  return {kBatch, kChunkTokens,
          limit - model.weight_bytes - model.model->scratch_bytes(kChunkTokens) - kMargin};
}

}  // namespace tilewright::test
