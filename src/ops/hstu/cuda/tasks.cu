// Planning on the device, as a counting sort of the sequences by length. The first kernel checks
// each sequence and reserves places for its tasks within its class; the second writes them there.
#include "ops/hstu/cuda/tasks.cuh"

namespace tilewright::hstu::cuda {
namespace {

// Small blocks, since a batch has few sequences and each is a chain of loads.
constexpr int kPlanThreads = 128;

struct DeviceReader {
  static TILEWRIGHT_DEVICE int64_t at(const Column& column, int64_t index) {
    return integer_at(column, index);
  }
  template <class... Message>
  static TILEWRIGHT_DEVICE bool holds(bool condition, const Message&... /*message*/) {
    return condition;
  }
};

// The exponent of the length as a float, and three bits more. Within a class, sequences come in the
// order in which their threads ran.
TILEWRIGHT_DEVICE int class_of(const Plan& plan, const Sequence& sequence) {
  if (keeps_storage_order(plan.scheduler)) return 0;
  return (bits_as<int>(static_cast<float>(sequence.length + 1)) - bits_as<int>(1.0F)) >> 20;
}

TILEWRIGHT_DEVICE uint32_t pinned_blocks(const Plan& plan, const Sequence& sequence) {
  return plan.pinned == Pinned::queries ? ceil_div(sequence.queries, plan.tiling.queries)
                                        : ceil_div(sequence.length, plan.tiling.keys);
}

// A thread for each sequence.
__global__ void read_batch(Batch batch, Plan plan, int heads, uint32_t* places) {
  const DeviceReader device;
  const BatchReader reader(batch, device);
  const int64_t b = int64_t{block_index()} * kPlanThreads + thread_index();
  bool sound = b > 0 || reader.check_ends();
  if (b < batch.size) {
    Sequence sequence;
    sound = sound && reader.check_offsets(b) && reader.read_sequence(b, sequence);
    store(plan.sequences + b, sequence);
    const uint32_t tasks = pinned_blocks(plan, sequence) * heads;
    store(places + b, atomic_add(&plan.counters->tasks_in_class[class_of(plan, sequence)], tasks));
    atomic_add(&plan.counters->tasks, tasks);
  }
  if (batch.pages) {
    const int64_t ids = lesser(integer_at(batch.pages.offsets, batch.size), batch.pages.id_count);
    for (int64_t i = b; i < ids; i += int64_t{grid_blocks()} * kPlanThreads) {
      sound &= reader.check_page_id(i);
    }
  }
  if (!sound) atomic_or(&plan.counters->faults, 1);
}

TILEWRIGHT_DEVICE void list_query_tiles(const Plan& plan, const MaskRule& rule, int b,
                                        const Sequence& sequence) {
  const int size = plan.tiling.queries;
  const Mask mask(rule, sequence);
  QueryTile* tiles = plan.query_tiles + first_slot(b, sequence.query_row, size);
  for (int tile = lane_index(); tile * size < sequence.queries; tile += kWarp) {
    const Interval rows = piece(sequence.queries, size, tile);
    store(tiles + tile, QueryTile{mask.cover(rows), b, rows.size()});
  }
}

TILEWRIGHT_DEVICE void list_tasks(const Plan& plan, uint32_t heads, int b, const Sequence& sequence,
                                  uint32_t place_in_class) {
  uint32_t longer = 0;
  for (int c = class_of(plan, sequence) + 1 + lane_index(); c < kLengthClasses; c += kWarp) {
    longer += load(&plan.counters->tasks_in_class[c]);
  }
  const uint32_t first = sum_of_lanes(longer) + place_in_class;
  const uint32_t blocks = pinned_blocks(plan, sequence), all = load(&plan.counters->tasks);
  for (uint32_t i = lane_index(); i < blocks * heads; i += kWarp) {
    Task task{b, 0, 0, 0};
    if (plan.scheduler == Scheduler::dynamic) {
      // Costliest first under a causal mask: the last queries, or the first keys.
      task.head = i % heads;
      task.block = plan.pinned == Pinned::queries ? blocks - 1 - i / heads : i / heads;
    } else {
      task.head = i / blocks;
      task.block = i % blocks;
      const Place place{int64_t{b} * heads + task.head, task.block, first + i, all};
      task.worker = fixed_worker(plan.scheduler, place, plan.workers);
    }
    store(plan.tasks + first + i, task);
  }
}

// The largest in size, or with its sign if all queries share it.
TILEWRIGHT_DEVICE float find_peak(const Column& attn_scale, const Sequence& sequence) {
  if (attn_scale.stride == 0) return real_at(attn_scale, 0);
  float peak = std::numeric_limits<float>::min();  // so that it has a reciprocal
  for (int row = lane_index(); row < sequence.queries; row += kWarp) {
    peak = fmaxf(peak, fabsf(real_at(attn_scale, sequence.query_row + row)));
  }
  return reduce_lanes(peak, kWarp, [](float a, float b) { return fmaxf(a, b); });
}

// A warp for each sequence.
__global__ void fill_plan(Arguments in, Plan plan, int sequences, const uint32_t* places) {
  const int64_t b = int64_t{block_index()} * (kPlanThreads / kWarp) + warp_index();
  if (b >= sequences || load(&plan.counters->faults) != 0) return;
  const Sequence sequence = load(plan.sequences + b);
  list_query_tiles(plan, in.rule, b, sequence);
  list_tasks(plan, in.heads, b, sequence, load(places + b));
  if (plan.peak_scales == nullptr) return;
  const float peak = find_peak(in.attn_scale, sequence);
  if (lane_index() == 0) store(plan.peak_scales + b, peak);
}

}  // namespace

Plan make_plan(Call& call, const Batch& batch, const Arguments& arguments, const Tiling& tiling,
               Pinned pinned, Scheduler scheduler, int resident) {
  const bool backward = pinned == Pinned::keys;
  const int64_t slots = batch.query_rows / tiling.queries + batch.size;
  const int64_t blocks = backward ? batch.key_rows / tiling.keys + batch.size : slots;
  call.check().that(greater(blocks, slots) <= INT32_MAX / arguments.heads,
                    "q and k must have fewer than 2^31 tiles over all sequences and heads on a ",
                    "GPU, got ", greater(blocks, slots), " for each of ", arguments.heads,
                    " heads");
  const int64_t tasks = blocks * arguments.heads;
  const Plan plan{
      .tiling = tiling,
      .pinned = pinned,
      .scheduler = scheduler,
      .workers = static_cast<int>(lesser<int64_t>(resident, tasks)),
      .slots = slots,
      .counters = call.zeros<Counters>(1),
      .sequences = call.scratch<Sequence>(batch.size),
      // Only the backward pass looks at slots that are not in use.
      .query_tiles = backward ? call.zeros<QueryTile>(slots) : call.scratch<QueryTile>(slots),
      .tasks = call.scratch<Task>(tasks),
      .peak_scales = backward && arguments.attn_scale ? call.scratch<float>(batch.size) : nullptr};
  auto* places = call.scratch<uint32_t>(batch.size);
  // One thread more, so that the ends of an empty batch are checked too.
  const int64_t readers = greater(batch.size + int64_t{1}, batch.pages.id_count);
  launch(read_batch, {ceil_div(readers, kPlanThreads), kPlanThreads}, call.stream(), batch, plan,
         arguments.heads, places);
  launch(fill_plan, {ceil_div<int64_t>(batch.size, kPlanThreads / kWarp), kPlanThreads},
         call.stream(), arguments, plan, batch.size, places);
  return plan;
}

}  // namespace tilewright::hstu::cuda
