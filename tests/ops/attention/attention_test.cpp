#include <numeric>

#include "llm/cache.h"
#include "ops/attention/case.h"
#include "support/levels.h"

namespace tilewright {
namespace {

using attention::Sizes;
using test::Buffer;

struct AttentionCase : attention::Case {
  using Case::Case;

  Buffer run(DType dtype, const std::vector<int>& chunks, const Context& context) {
    llm::CacheLayout layout{dtype, isa_for(context)};
    layout.add_key_values(1, 5, 3, sizes.window);  // another layer in the same pages
    const auto slot = layout.add_key_values(sizes.kv_heads, sizes.dk, sizes.dv, sizes.window);
    llm::PagePool pool(1 << 30);
    llm::Cache cache(layout);
    Buffer out(DType::f32, {q.shape()[0], sizes.heads, sizes.dv});
    for (const int count : chunks) {
      const auto rows = [&](Buffer& buffer) {
        const MutableArray array = buffer.mutable_array();
        return matrix::BlockC{reinterpret_cast<float*>(array.at(cache.length())), array.strides[0]};
      };
      cache.extend(count, pool);
      attention::attend(slot.layer, std::array{cache.segment(slot.group, 0, count)},
                        {rows(q), rows(k), rows(v), rows(out), sizes.heads, sizes.scale}, context);
      cache.advance(count);
    }
    return out;
  }
};

class Attention : public test::OnLevel {
 protected:
  static void check(Sizes sizes, const std::vector<int>& chunks) {
    AttentionCase call(sizes, std::accumulate(chunks.begin(), chunks.end(), 0));
    const auto expected = call.expected();
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const Buffer got = call.run(dtype, chunks, context(3));
      EXPECT_TRUE(is_close(got, expected, test::tolerance(dtype) / 2)) << name(dtype);
      EXPECT_TRUE(got == call.run(dtype, chunks, context(1)));
    }
  }
};

TEST_P(Attention, ChunksEitherSideOfEachEdge) { attention::chunks_either_side_of_each_edge(check); }
TEST_P(Attention, GroupsOfAnySize) { attention::groups_of_any_size(check); }
TEST_P(Attention, WindowsWhoseRingsWrap) { attention::windows_whose_rings_wrap(check); }
TEST_P(Attention, HugeScoresDoNotOverflow) { attention::huge_scores(check); }
TEST_P(Attention, LargeHeads) { attention::large_heads(check); }
TEST_P(Attention, LargeContextsAreCutIntoParts) { attention::large_contexts(check); }

TILEWRIGHT_TEST_ON(test::kFloatLevels, Attention);

}  // namespace
}  // namespace tilewright
