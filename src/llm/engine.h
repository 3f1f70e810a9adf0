// Continuous batching. Each step runs one token of every generating request, and fills the rest of
// its budget with chunks of prompts, so that all share one pass over the weights.
//
// Requests start in order, while there is a place in the batch and room in the cache. If the cache
// then runs out, remembered prefixes go first, and then the youngest request, which starts again
// later from its tokens. An engine serves one thread at a time.
#pragma once

#include <memory>

#include "llm/model.h"
#include "llm/request.h"

namespace tilewright::llm {

struct EngineOptions {
  int batch_size;       // requests running at once
  int chunk_tokens;     // rows in one step; at least batch_size
  int64_t cache_bytes;  // for running requests and remembered prefixes together
};

struct Statistics {
  int64_t running, waiting;
  int64_t cache_bytes, peak_cache_bytes;  // in use
  int64_t reserved_bytes;                 // with free pages and scratch memory, at its peak
  int64_t computed_tokens, preemptions;
};

class Engine {
 public:
  Engine(std::shared_ptr<const Model> model, const EngineOptions& options,
         const Context& context = {});
  ~Engine();

  // Returns the request's number. Throws Error for a bad value, or if the request alone would
  // outgrow the cache: see Model::cache_bytes.
  int64_t submit(Request request);
  // No more events come for it. A number that is not in use is ignored.
  void cancel(int64_t request);
  // May have no events, as during a long prompt, and does nothing if there are no requests.
  std::vector<Event> step();
  // Drops the remembered prefixes.
  void forget();
  Statistics statistics() const;

 private:
  class Scheduler;
  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace tilewright::llm
