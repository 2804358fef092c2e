#include "tests/fixtures.h"
#include "trainer_client/source/partial_batches.h"

namespace feedbench::trainer_client {
namespace {

class PartialBatchesTest : public testing::Test {
 protected:
  static Part PartAt(uint64_t offset, uint64_t total = 25) {
    return FromText<Part>(fmt::format("step: 7 offset: {} payload_bytes: {}", offset, total));
  }

  const BatchHeader header = FromText<BatchHeader>("step: 7 payload_bytes: 25");
  BufferPool buffers;
  PartialBatches partials{10, buffers};
};

TEST_F(PartialBatchesTest, PartsMakeABatchInAnyOrder) {
  std::ranges::fill(Must(partials.Begin(PartAt(20), std::nullopt)), 'c');
  EXPECT_FALSE(partials.End(PartAt(20)));
  std::ranges::fill(Must(partials.Begin(PartAt(10), std::nullopt)), 'b');
  std::ranges::fill(Must(partials.Begin(PartAt(0), header)), 'a');
  EXPECT_FALSE(partials.End(PartAt(0)));
  const pipeline::Batch batch = partials.End(PartAt(10)).value_or(pipeline::Batch());
  EXPECT_EQ(batch.header.step(), 7);
  EXPECT_EQ(AsText(batch.bytes()), "aaaaaaaaaabbbbbbbbbbccccc");
}

TEST_F(PartialBatchesTest, RefusesPartsThatWouldOverrunOrLeaveAGap) {
  ASSERT_TRUE(partials.Begin(PartAt(10), std::nullopt).ok());
  for (const Part& part : {PartAt(10), PartAt(15), PartAt(30), PartAt(20, 40), PartAt(0)})
    EXPECT_THAT(partials.Begin(part, std::nullopt), FailsWith("malformed"));
  EXPECT_THAT(partials.Begin(PartAt(20), header), FailsWith("malformed"));
}

}  // namespace
}  // namespace feedbench::trainer_client
