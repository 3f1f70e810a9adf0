// The offsets and counts that cut a batch into sequences, and the rules that their values must
// keep. The host applies these rules to its own memory, and a kernel to a GPU's.
#pragma once

#include "core/host_device.h"
#include "ops/hstu/mask.h"

namespace tilewright::hstu {

// Positions are ints; this leaves room to add two of them.
inline constexpr int kMaxLength = 1 << 29;

// One axis of an array, small enough to pass to a kernel. It is false if absent.
struct Column {
  const std::byte* data = nullptr;
  int64_t stride = 0;  // in elements
  DType dtype = DType::i64;

  constexpr explicit operator bool() const { return data != nullptr; }
};

// The last axis; a scalar repeats.
inline Column column_of(const Array& array) {
  const int rank = array.shape.size();
  return {array.data, rank == 0 ? 0 : array.strides[rank - 1], array.dtype};
}

struct PageTable {
  Column offsets, ids, last_lens;
  int64_t id_count = 0;
  int64_t page_count = 0;
  int page_size = 0;

  constexpr explicit operator bool() const { return page_size > 0; }
};

// Shapes have been checked, and values have not.
struct Batch {
  int size = 0;
  Column key_offsets, query_offsets;
  Column used_keys, used_queries, targets, contexts;
  int64_t key_rows = 0, query_rows = 0;
  int64_t max_length = 0, max_queries = 0;
  PageTable pages = {};
};

// `Reader` has at(column, index), and holds(condition, message...), which either throws or returns
// the condition. Members return whether all is well, and whatever the values they read only within
// the arrays, so they may run in any order. Together they pass only a batch that is sound.
template <class Reader>
class BatchReader {
 public:
  TILEWRIGHT_HOST_DEVICE BatchReader(const Batch& batch, const Reader& reader)
      : batch_(batch), in_(reader) {}

  TILEWRIGHT_HOST_DEVICE bool check_offsets(int b) const {
    return rises("seq_offsets", batch_.key_offsets, b) &&
           rises("seq_offsets_q", batch_.query_offsets, b) &&
           rises("page_offsets", batch_.pages.offsets, b);
  }

  TILEWRIGHT_HOST_DEVICE bool check_ends() const {
    const int64_t keys = last(batch_.key_offsets), queries = last(query_offsets());
    const int64_t ids = batch_.pages ? last(batch_.pages.offsets) : 0;
    return starts("seq_offsets", batch_.key_offsets) &&
           starts("seq_offsets_q", batch_.query_offsets) &&
           starts("page_offsets", batch_.pages.offsets) &&
           in_.holds(batch_.pages || keys == batch_.key_rows, "seq_offsets must end at ",
                     batch_.key_rows, ", the rows of k, got ", keys) &&
           in_.holds(!batch_.query_offsets || queries == batch_.query_rows,
                     "seq_offsets_q must end at ", batch_.query_rows, ", the rows of q, got ",
                     queries) &&
           in_.holds(queries == batch_.query_rows, "q must have the ", queries,
                     " rows that seq_offsets ends at, unless seq_offsets_q is given, got ",
                     batch_.query_rows) &&
           in_.holds(ids <= batch_.pages.id_count, "page_offsets must end within the ",
                     batch_.pages.id_count, " entries of page_ids, got ", ids);
  }

  // After check_offsets(b).
  TILEWRIGHT_HOST_DEVICE bool read_sequence(int b, Sequence& sequence) const {
    int64_t length = span(batch_.key_offsets, b), rows = span(query_offsets(), b);
    int64_t targets = 0, contexts = 0;
    const bool sound =
        read_count("seqused_k", batch_.used_keys, b, length, length) &&
        read_count("seqused_q", batch_.used_queries, b, rows, rows) &&
        in_.holds(length <= batch_.max_length, "max_seq_len must be at least ", length,
                  ", the length that seq_offsets gives sequence ", b, ", got ",
                  batch_.max_length) &&
        in_.holds(length <= kMaxLength, "seq_offsets must give lengths of at most ",
                  int{kMaxLength}, ", got ", length) &&
        in_.holds(
            rows <= length, batch_.used_queries || batch_.used_keys ? "seqused_q" : "seq_offsets_q",
            " must give sequence ", b, " no more queries than its ", length, " keys, got ", rows) &&
        in_.holds(rows <= batch_.max_queries, "max_seqlen_q must be at least ", rows,
                  ", the queries of one sequence, got ", batch_.max_queries) &&
        read_count("num_targets", batch_.targets, b, length, targets) &&
        read_count("num_contexts", batch_.contexts, b, length, contexts);
    if (!sound) return false;
    sequence = {in_.at(query_offsets(), b), in_.at(batch_.key_offsets, b),
                static_cast<int>(rows),     static_cast<int>(length),
                static_cast<int>(targets),  static_cast<int>(contexts)};
    return !batch_.pages || check_pages(b, sequence);
  }

  // For an index within both page_ids and the last of page_offsets.
  TILEWRIGHT_HOST_DEVICE bool check_page_id(int64_t index) const {
    const int64_t id = in_.at(batch_.pages.ids, index), pages = batch_.pages.page_count;
    return in_.holds(id >= 0 && id < pages, "page_ids[", index, "] must be in [0, ", pages,
                     "), the pages of kv_cache, got ", id);
  }

 private:
  TILEWRIGHT_HOST_DEVICE Column query_offsets() const {
    return batch_.query_offsets ? batch_.query_offsets : batch_.key_offsets;
  }
  TILEWRIGHT_HOST_DEVICE int64_t last(const Column& offsets) const {
    return in_.at(offsets, batch_.size);
  }
  TILEWRIGHT_HOST_DEVICE int64_t span(const Column& offsets, int b) const {
    return in_.at(offsets, b + 1) - in_.at(offsets, b);
  }

  TILEWRIGHT_HOST_DEVICE bool starts(const char* name, const Column& offsets) const {
    const int64_t first = offsets ? in_.at(offsets, 0) : 0;
    return in_.holds(first == 0, name, " must start at 0, got ", first);
  }

  // With no negative offset, no span overflows.
  TILEWRIGHT_HOST_DEVICE bool rises(const char* name, const Column& offsets, int b) const {
    if (!offsets) return true;
    const int64_t begin = in_.at(offsets, b), end = in_.at(offsets, b + 1);
    return in_.holds(begin >= 0, name, " must start at 0, got ", begin) &&
           in_.holds(end >= begin, name, " must not decrease, got ", begin, " then ", end,
                     " at index ", b + 1);
  }

  // Leaves `count` alone if there are no `counts`.
  TILEWRIGHT_HOST_DEVICE bool read_count(const char* name, const Column& counts, int b,
                                         int64_t limit, int64_t& count) const {
    if (!counts) return true;
    count = in_.at(counts, b);
    return in_.holds(count >= 0 && count <= limit, name, "[", b, "] must be in [0, ", limit,
                     "], the rows of its sequence, got ", count);
  }

  TILEWRIGHT_HOST_DEVICE bool check_pages(int b, const Sequence& sequence) const {
    const PageTable& pages = batch_.pages;
    // One page more than any sequence can fill is as wrong as more, and cannot overflow.
    const int64_t count = lesser(span(pages.offsets, b), kMaxLength + 1);
    const int64_t tail = count > 0 ? in_.at(pages.last_lens, b) : pages.page_size;
    if (!in_.holds(tail >= 1 && tail <= pages.page_size, "last_page_lens[", b, "] must be in [1, ",
                   pages.page_size, "], got ", tail)) {
      return false;
    }
    const int64_t cached = (count - 1) * pages.page_size + tail;
    return in_.holds(cached + sequence.targets == sequence.length,
                     "seq_offsets must give sequence ", b, " the ", cached,
                     " tokens of its page_offsets and last_page_lens plus its ", sequence.targets,
                     " num_targets, got ", sequence.length) &&
           in_.holds(sequence.targets <= sequence.queries, "num_targets[", b, "] must be at most ",
                     sequence.queries, ", the queries of its sequence, got ", sequence.targets);
  }

  const Batch& batch_;
  const Reader& in_;
};

}  // namespace tilewright::hstu
