#include <numeric>

#include "llm/cache.h"
#include "ops/attention/reference.h"
#include "support/buffer.h"
#include "support/levels.h"

namespace tilewright {
namespace {

using test::Buffer;

struct Sizes {
  int heads, kv_heads, dk, dv, window;
  float scale = 0.3F;
};

// One sequence, with values that bf16 holds exactly.
struct AttentionCase {
  AttentionCase(Sizes of, int tokens)
      : sizes(of),
        q(draw({tokens, of.heads, of.dk})),
        k(draw({tokens, of.kv_heads, of.dk})),
        v(draw({tokens, of.kv_heads, of.dv})) {}

  Buffer draw(const Dims& shape) {
    return Buffer::of(DType::f32, shape, Buffer::normal(random, DType::bf16, shape).values());
  }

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

  std::mt19937 random{9};
  Sizes sizes;
  Buffer q, k, v;
};

class Attention : public test::OnLevel {
 protected:
  static void check(Sizes sizes, const std::vector<int>& chunks) {
    AttentionCase call(sizes, std::accumulate(chunks.begin(), chunks.end(), 0));
    const auto expected = attention::reference(call.q.array(), call.k.array(), call.v.array(),
                                               sizes.scale, sizes.window);
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const Buffer got = call.run(dtype, chunks, context(3));
      EXPECT_TRUE(is_close(got, expected, test::tolerance(dtype) / 2)) << name(dtype);
      EXPECT_TRUE(got == call.run(dtype, chunks, context(1)));
    }
  }
};

TEST_P(Attention, ChunksEitherSideOfEachEdge) {
  check({2, 1, 7, 9, 0}, {1, 62, 1, 1, 2, 61, 1, 20});
}

TEST_P(Attention, GroupsOfAnySize) {
  check({2, 2, 16, 16, 0}, {50, 1});
  check({6, 2, 33, 65, 0}, {18, 1});
  check({50, 1, 4, 4, 0}, {3, 1});
}

TEST_P(Attention, WindowsWhoseRingsWrap) {
  for (const int window : {1, 16, 65}) check({1, 1, 8, 8, window}, {3, 150, 1, 1, 40, 1});
}

TEST_P(Attention, HugeScoresDoNotOverflow) { check({1, 1, 8, 8, 0, 60}, {140, 1}); }

TEST_P(Attention, LargeHeads) { check({4, 1, 512, 512, 0, 0.05F}, {66, 1}); }

TEST_P(Attention, LargeContextsAreCutIntoParts) {
  check({2, 1, 8, 8, 0}, {255, 1, 1, 400, 1});
  check({2, 2, 8, 8, 300}, {500, 1, 1});
}

TILEWRIGHT_TEST_ON(test::kFloatLevels, Attention);

}  // namespace
}  // namespace tilewright
