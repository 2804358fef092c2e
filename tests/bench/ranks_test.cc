// Merging ranks and judging their steps, on fixed numbers.

#include "bench/harness/summary/ranks.h"

#include "bench/model/bottleneck.h"
#include "bench/model/thresholds.h"
#include "common/histogram.h"
#include "tests/bench/fixtures.h"
#include "tests/fixtures.h"

namespace feedbench::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Measurement OfARank(const std::string& text) {
  auto rank = FromText<Measurement>("steps: 10 samples: 100 elapsed_seconds: 2 " + text);
  Record(std::chrono::milliseconds(1), *rank.mutable_stall());
  return rank;
}

TEST(MergeRanksTest, RatesAddUpEvenOverPeriodsOfOtherLengths) {
  std::vector ranks(2, OfARank(""));
  ranks[1].set_elapsed_seconds(4);
  const Measurement job = MergeRanks(ranks);
  EXPECT_DOUBLE_EQ(static_cast<double>(job.samples()) / job.elapsed_seconds(), 50 + 25);
}

TEST(MergeRanksTest, InLockstepNoRankIsFasterThanTheSlowestLoader) {
  std::vector ranks(2, OfARank("job_stall_seconds: 0"));
  ranks[1].set_elapsed_seconds(4);
  EXPECT_DOUBLE_EQ(MergeRanks(ranks).elapsed_seconds(), 4);
  EXPECT_DOUBLE_EQ(ReportJob({ranks}).ranks(0).samples_per_second().median(), 25);
}

TEST(MergeRanksTest, AServerThatRanksShareCountsOnce) {
  const auto served_by = [](int server) {
    return OfARank(fmt::format(
        "server_instance: {} server_cpu_seconds_per_sample: 0.06 server_peak_resident_bytes: 7 "
        "trainer_peak_resident_bytes: 1 clock {{}} traffic {{ device_bytes: 5 read_bytes: 3 }}",
        server));
  };
  const Measurement job = MergeRanks({served_by(1), served_by(1), served_by(2)});
  EXPECT_DOUBLE_EQ(job.server_cpu_seconds_per_sample(), 2 * 6.0 / 300);
  EXPECT_EQ(job.server_peak_resident_bytes(), 14);
  EXPECT_EQ(job.traffic().device_bytes(), 10);
  EXPECT_EQ(job.traffic().read_bytes(), 9);
  EXPECT_EQ(job.trainer_peak_resident_bytes(), 3);
}

TEST(MergeRanksTest, OneRanksLongStallShowsInTheMergedHistogram) {
  std::vector ranks(3, OfARank("series { interval_seconds: 0.25 samples: [1, 2, 3] }"));
  Record(std::chrono::seconds(1), *ranks[2].mutable_stall());
  ranks[2].mutable_series()->set_interval_seconds(0.5);
  const Measurement job = MergeRanks(ranks);
  EXPECT_NEAR(Percentiles(job.stall()).p50(), 0.001, 1e-5);
  EXPECT_EQ(Percentiles(job.stall()).max(), 1);
  EXPECT_THAT(job.series().samples(), ElementsAre(7, 8, 3));
}

TEST(MergeRanksTest, ASampleThatTwoRanksReceivedIsAFault) {
  const Measurement rank = OfARank(
      "audit { delivered: 5 digest: 'ffffffffffffffff' } claimed_samples: 5 distinct_samples: 9");
  EXPECT_EQ(MergeRanks({rank, rank}).audit().ShortDebugString(),
            "delivered: 10 missing: 1 repeated: 1 digest: \"fffffffffffffffe\"");
}

TEST(MergeRanksTest, LossesAreMeansAndOtherWeightsAreAFault) {
  Result result;
  *result.add_runs()->mutable_model() =
      MergeRanks({OfARank("model { losses: [4, 2] weights_digest: 'a' }"),
                  OfARank("model { losses: [2, 1] weights_digest: 'b' }")})
          .model();
  EXPECT_THAT(result.runs(0).model().losses(), ElementsAre(3, 1.5));
  EXPECT_THAT(Verdict(result), HasSubstr("ranks ended with different weights"));
}

class ThresholdTest : public testing::Test {
 protected:
  // The exit status, and the message.
  std::string Check(double utilization, double stalled) {
    run.mutable_accelerator_utilization()->set_median(utilization);
    run.set_stalled(stalled);
    NameBottlenecks(result);
    const Status status = CheckThresholds(result);
    return fmt::format("{} {}",
                       std::string(status.GetPayload(kExitStatusPayload).value_or(absl::Cord("0"))),
                       Message(status));
  }

  Result result = FromText<Result>(
      R"(command: "run" scenario { trainer { min_utilization: 0.99 } } runs { name: "local"
      samples_per_second { median: 1 } stages { name: storage stall_share: 0.8 } stages { name: step } })");
  feedbench::Run& run = *result.mutable_runs(0);
};

TEST_F(ThresholdTest, AMissNamesTheStageEvenWhereLoadingAllButKeepsUp) {
  EXPECT_EQ(Check(0.99, 0.01), "0 ");
  EXPECT_EQ(Check(0.5, 0.5),
            "3 accelerator utilisation is under the 99% of --min-utilization: it is 50.0% in the "
            "local run, because of storage");
  EXPECT_THAT(Check(0.975, 0.02), HasSubstr("because of storage"));
  EXPECT_THAT(Check(0.975, 0.001), HasSubstr("because of feedbench's own overhead"));
}

TEST_F(ThresholdTest, UnevenStepsAreTheRanksFaultAndNameAStraggler) {
  *run.mutable_job() = ReportJob({{OfARank("job_stall_seconds: 0 waited_seconds: 1"),
                                   OfARank("job_stall_seconds: 0 communication_seconds: 0.04")}});
  EXPECT_THAT(Check(0.74, 0), HasSubstr("because of waiting for other ranks"));
  EXPECT_EQ(run.bottleneck(), Stage::ranks);
  EXPECT_THAT(Verdict(result), HasSubstr("spend 25.0% of their time waiting for rank 1, the "
                                         "slowest, and 1.0% on the cost of synchronising"));
}

}  // namespace
}  // namespace feedbench::bench
