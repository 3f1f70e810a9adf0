#include "llm/engine.h"

#include <algorithm>
#include <list>
#include <optional>

#include "llm/job.h"
#include "llm/prefixes.h"

namespace tilewright::llm {
namespace {

// A request is admitted if there is room for its prompt and this much of its answer. Reserving the
// whole answer would leave most of the cache idle, since servers allow the rest of the context.
constexpr int64_t kReservedTokens = 256;

// A chat's turn leaves up to four, so this serves a few more conversations than run at once.
constexpr int kSparePrefixes = 16, kPrefixesPerRequest = 2;

constexpr int kMaxChunkTokens = 1 << 14;

}  // namespace

class Engine::Scheduler {
 public:
  Scheduler(std::shared_ptr<const Model> model, const EngineOptions& options,
            const Context& context)
      : model_(std::move(model)),
        options_(options),
        backend_(make_backend(model_->layout(), with_workspace(context))),
        pool_(options.cache_bytes, *backend_),
        prefixes_(kSparePrefixes + kPrefixesPerRequest * options.batch_size) {
    if (!model_->streamed().empty()) streamer_.emplace(model_->streamed(), *backend_);
  }

  int64_t submit(Request request) {
    Job job(next_number_, std::move(request), model_->layout(), model_->vocabulary());
    const int64_t bytes = bytes_for(job.final_length());
    Checker("generate")
        .that(bytes <= pool_.budget(), "a request must fit the cache's ", pool_.budget(),
              " bytes, got ", job.final_length(), " tokens, which need ", bytes);
    waiting_.push_back(std::move(job));
    return next_number_++;
  }

  void cancel(int64_t number) {
    const auto is_it = [&](const Job& job) { return job.number() == number; };
    waiting_.remove_if(is_it);
    if (const auto job = std::ranges::find_if(running_, is_it); job != running_.end()) retire(job);
  }

  std::vector<Event> step() {
    std::vector<Event> events;
    admit(events);
    try {
      const std::vector<Share> shares = share_out();
      if (!shares.empty()) backend_->lead([&] { run(shares, events); });
    } catch (...) {
      // Out of memory, with caches half written. Their tokens are still good. Another program may
      // have taken what the budget counted on, so all that is spare must go, or no step would work.
      while (!running_.empty()) preempt_youngest();
      forget();
      pool_.release();
      throw;
    }
    for (auto job = running_.begin(); job != running_.end();)
      job = job->is_done() ? retire(job) : std::next(job);
    return events;
  }

  void forget() {
    while (prefixes_.forget_one()) {
    }
  }

  Statistics statistics() const {
    const auto scratch =
        (activations_ ? activation_bytes_ : 0) + Streamer::bytes_for(model_->streamed()) +
        static_cast<int64_t>(is_gpu(backend_->device()) ? 0 : operators_.capacity());
    return {std::ssize(running_), std::ssize(waiting_),        pool_.used(),
            pool_.peak_used(),    pool_.peak_held() + scratch, computed_,
            preemptions_};
  }

 private:
  struct Share {
    Job* job;
    int count;
  };

  Context with_workspace(Context context) {
    if (context.workspace == nullptr) context.workspace = &operators_;
    return context;
  }

  int64_t bytes_for(int64_t tokens) const {
    return model_->layout().bytes_for(tokens, options_.chunk_tokens);
  }
  int64_t claim(const Job& job) const {
    return bytes_for(std::min(job.final_length(), std::ssize(job.tokens()) + kReservedTokens));
  }

  void admit(std::vector<Event>& events) {
    int64_t claimed = 0;
    for (const Job& job : running_) claimed += claim(job);
    while (!waiting_.empty() && std::ssize(running_) < options_.batch_size) {
      if (waiting_.front().ends_at_once(events)) {
        waiting_.pop_front();
        continue;
      }
      claimed += claim(waiting_.front());
      if (claimed > pool_.budget()) return;
      running_.splice(running_.end(), waiting_, waiting_.begin());
    }
  }

  // Extends the caches of the requests that get rows in this step.
  std::vector<Share> share_out() {
    const auto is_decoding = [](const Job& job) { return job.pending() == 1; };
    auto spare = options_.chunk_tokens - std::ranges::count_if(running_, is_decoding);
    std::vector<Share> shares;
    for (Job& job : running_) {
      const int64_t allowed = is_decoding(job) ? 1 : spare;
      if (allowed == 0) continue;
      const bool is_counted = is_decoding(job);
      // As late as this, so that it can build on the prompts just before it.
      if (job.cache.length() == 0)
        prefixes_.recall(job.tokens().first(job.first_wanted()), job.cache);
      const auto count = static_cast<int>(
          std::min({job.pending(), allowed, job.next_mark() - job.cache.length()}));
      if (!make_room(job, count)) break;
      job.start();
      job.cache.extend(count, pool_);
      shares.push_back({&job, count});
      if (!is_counted) spare -= count;
    }
    return shares;
  }

  // False if the job itself had to go. The oldest never does: submit() saw that it fits alone.
  bool make_room(const Job& job, int count) {
    while (!pool_.has_room(job.cache.bytes_to_extend(count))) {
      if (prefixes_.forget_one()) continue;
      const bool is_youngest = &job == &running_.back();
      preempt_youngest();
      if (is_youngest) return false;
    }
    return true;
  }

  void preempt_youngest() {
    running_.back().cache = Cache(model_->layout());
    waiting_.splice(waiting_.begin(), running_, std::prev(running_.end()));
    ++preemptions_;
  }

  void run(std::span<const Share> shares, std::vector<Event>& events) {
    std::vector<Token> tokens;
    std::vector<Segment> segments;
    std::vector<int> wanted_rows;
    std::vector<Job*> wanted_by;
    for (const auto& [job, count] : shares) {
      segments.push_back({static_cast<int>(tokens.size()), count, &job->cache});
      for (int64_t at = job->cache.length(); at < job->cache.length() + count; ++at) {
        if (at >= job->first_wanted()) {
          wanted_rows.push_back(static_cast<int>(tokens.size()));
          wanted_by.push_back(job);
        }
        tokens.push_back(job->tokens()[at]);
      }
    }
    if (!activations_) activations_ = backend_->allocate(activation_bytes_);
    Step step(model_->layout(), *backend_, tokens, segments);
    if (streamer_) step.streamer = &*streamer_;
    RowArena arena(activations_.get());
    const Rows hidden = model_->forward(step, arena);
    computed_ += step.rows;
    const size_t block = model_->logit_rows(), vocabulary = model_->vocabulary();
    for (size_t first = 0; first < wanted_rows.size(); first += block) {
      const auto rows =
          std::span(wanted_rows).subspan(first, std::min(block, wanted_rows.size() - first));
      const Rows logits = model_->logits(step, arena, hidden, rows);
      for (int i = 0; i < std::ssize(rows); ++i)
        wanted_by[first + i]->consume(step.stages, {logits.row(i), vocabulary}, events);
    }
    for (const auto& [job, count] : shares) {
      const int64_t mark = job->next_mark();
      job->cache.advance(count);
      if (job->cache.length() == mark && !job->has_failed())
        prefixes_.remember(job->tokens(), job->cache);
    }
  }

  // A chat goes on from the end of its answer, also one that was cut short.
  std::list<Job>::iterator retire(std::list<Job>::iterator job) {
    if (job->cache.length() > 0 && !job->has_failed())
      prefixes_.remember(job->tokens(), job->cache);
    return running_.erase(job);
  }

  std::shared_ptr<const Model> model_;
  EngineOptions options_;
  Workspace operators_;
  std::unique_ptr<Backend> backend_;  // before all that holds its memory
  std::optional<Streamer> streamer_;
  int64_t activation_bytes_ = model_->scratch_bytes(options_.chunk_tokens);
  std::shared_ptr<std::byte> activations_;
  PagePool pool_;  // before all that holds pages
  Prefixes prefixes_;
  std::list<Job> running_, waiting_;  // the oldest first
  int64_t next_number_ = 0, computed_ = 0, preemptions_ = 0;
};

Engine::Engine(std::shared_ptr<const Model> model, const EngineOptions& options,
               const Context& context) {
  const Checker check("engine");
  check.that(options.chunk_tokens >= 1 && options.chunk_tokens <= kMaxChunkTokens,
             "chunk_tokens must be in [1, ", kMaxChunkTokens, "], got ", options.chunk_tokens);
  check.that(options.batch_size >= 1 && options.batch_size <= options.chunk_tokens,
             "batch_size must be in [1, ", options.chunk_tokens, "], got ", options.batch_size);
  scheduler_ = std::make_unique<Scheduler>(std::move(model), options, context);
}

Engine::~Engine() = default;

int64_t Engine::submit(Request request) { return scheduler_->submit(std::move(request)); }
void Engine::cancel(int64_t request) { scheduler_->cancel(request); }
std::vector<Event> Engine::step() { return scheduler_->step(); }
void Engine::forget() { scheduler_->forget(); }
Statistics Engine::statistics() const { return scheduler_->statistics(); }

}  // namespace tilewright::llm
