#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "llm/engine.h"

namespace tilewright::bindings {
namespace {

using namespace llm;
using namespace nb::literals;
using Logits = nb::ndarray<float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

struct BoundEngine : Engine {
  BoundEngine(const std::shared_ptr<const Model>& model, int batch_size, int chunk_tokens,
              int64_t cache_bytes)
      : Engine(model, {batch_size, chunk_tokens, cache_bytes}), vocabulary(model->vocabulary()) {}

  size_t vocabulary;
};

Request read_request(const nb::dict& given) {
  Request request;
  size_t known = 0;
  const auto read = [&](const char* name, auto& field) {
    if (!given.contains(name)) return;
    ++known;
    Checker("generate")
        .that(nb::try_cast(given[name], field), name, " has the wrong type, or is out of range");
  };
  read("max_new_tokens", request.max_new_tokens);
  read("stop_tokens", request.stop_tokens);
  read("logprobs", request.logprobs);
  read("scores_prompt", request.scores_prompt);
  read("marks", request.marks);
  Sampling& sampling = request.sampling;
  read("logit_bias", sampling.logit_bias);
  read("repetition_penalty", sampling.repetition_penalty);
  read("presence_penalty", sampling.presence_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  read("temperature", sampling.temperature);
  read("top_k", sampling.top_k);
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("seed", sampling.seed);
  Checker("generate").that(known == given.size(), "an option is unknown");
  return request;
}

// `logits` must live until the request ends.
int64_t submit(BoundEngine& engine, std::vector<Token> prompt, const nb::dict& options,
               const std::optional<Logits>& logits) {
  Request request = read_request(options);
  if (logits) {
    Checker("generate")
        .that(logits->shape(0) == prompt.size() && logits->shape(1) == engine.vocabulary,
              "logits must have shape [", prompt.size(), ", ", engine.vocabulary, "]");
    request.logits = logits->data();
  }
  request.prompt = std::move(prompt);
  return engine.submit(std::move(request));
}

nb::dict statistics(const BoundEngine& engine) {
  const Statistics now = engine.statistics();
  nb::dict named;
  named["running"] = now.running;
  named["waiting"] = now.waiting;
  named["cache_bytes"] = now.cache_bytes;
  named["peak_cache_bytes"] = now.peak_cache_bytes;
  named["reserved_bytes"] = now.reserved_bytes;
  named["computed_tokens"] = now.computed_tokens;
  named["preemptions"] = now.preemptions;
  return named;
}

}  // namespace

void bind_llm_engine(nb::module_& module) {
  nb::class_<Event>(module, "Event")
      .def_ro("request", &Event::request)
      .def_ro("token", &Event::token)
      .def_ro("is_prompt", &Event::is_prompt)
      .def_ro("logprob", &Event::logprob)
      .def_ro("top", &Event::top)
      .def_prop_ro("finish", [](const Event& event) { return static_cast<int>(event.finish); })
      .def_ro("cached_tokens", &Event::cached_tokens);
  nb::class_<BoundEngine>(module, "Engine")
      .def(nb::init<const std::shared_ptr<const Model>&, int, int, int64_t>(), "model"_a,
           "batch_size"_a, "chunk_tokens"_a, "cache_bytes"_a)
      .def("submit", submit, "prompt"_a, "options"_a, "logits"_a.noconvert().none())
      .def("cancel", &BoundEngine::cancel, "request"_a)
      .def("step", &BoundEngine::step, nb::call_guard<nb::gil_scoped_release>())
      .def("forget", &BoundEngine::forget)
      .def("statistics", statistics);
}

}  // namespace tilewright::bindings
