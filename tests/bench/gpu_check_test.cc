#include "bench/commands/gpu_check/checks.h"
#include "tests/fixtures.h"

namespace feedbench::bench {
namespace {

// The model takes 1,000 resident samples a second.
Result Checked(const std::string& device, const std::string& feed, double rate) {
  auto result = FromText<Result>(fmt::format(
      R"(scenario {{ trainer {{ device: "{}" }} }} runs {{ name: "local" samples_per_second {{ values: {} }}
         stages {{ name: step alone_samples_per_second {{ values: 1000 }} }} }})",
      device, rate));
  gpu_check::AddChecks(FromText<FeedChecks>("passed: 'a' normalizing_over_copy: 0.5 " + feed),
                       result);
  return result;
}

TEST(GpuCheckTest, EachTargetIsHeldOnAGpu) {
  EXPECT_EQ(gpu_check::CheckOutcome(Checked("cuda:0", "over_copy: [0.9, 0.98, 1]", 990)), Status());
  EXPECT_THAT(gpu_check::CheckOutcome(Checked("cuda:0", "over_copy: 0.97", 990)),
              FailsWith("bare pinned copy"));
  EXPECT_THAT(gpu_check::CheckOutcome(Checked("cuda:0", "over_copy: 1", 985)),
              FailsWith("over resident data"));
}

TEST(GpuCheckTest, WhatWasNotMeasuredOrFellBackToGlooHasNotPassed) {
  auto result = FromText<Result>(
      "scenario { trainer { device: 'cuda' } job { ranks: 2 } } runs { name: 'local' job { "
      "backend: 'gloo' } }");
  gpu_check::AddChecks(FromText<FeedChecks>("over_copy: 1"), result);
  EXPECT_THAT(
      result.verdict(),
      testing::HasSubstr(
          "pass: model with local loading, over resident data; gradients averaged by NCCL."));
}

TEST(GpuCheckTest, OnTheCpuOnlyTheTestsCount) {
  const Result rehearsal = Checked("cpu", "over_copy: 0.5", 500);
  EXPECT_EQ(gpu_check::CheckOutcome(rehearsal), Status());
  EXPECT_THAT(rehearsal.verdict(), testing::HasSubstr("rehearsal"));
  EXPECT_THAT(gpu_check::CheckOutcome(Checked("cpu", "failed: 'b'", 1000)),
              FailsWith("the feed's 2 tests"));
}

}  // namespace
}  // namespace feedbench::bench
