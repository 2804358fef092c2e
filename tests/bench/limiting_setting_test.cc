// Whether a setting or the hardware is blamed, on fixed numbers.

#include "bench/cli/command.h"
#include "bench/document/document.h"
#include "bench/harness/summary/stages_alone.h"
#include "bench/harness/summary/summary.h"
#include "bench/model/bottleneck.h"
#include "bench/result/run.h"
#include "tests/bench/fixtures.h"
#include "tests/fixtures.h"

namespace feedbench::bench {
namespace {

using testing::HasSubstr;

// 100 samples of 1 MB a second, on idle cores.
class LimitingSettingTest : public testing::Test {
 protected:
  // `more` goes into the result, and `stalling` into the stage that has all the stall.
  std::string Named(const std::string& stalling, const std::string& run,
                    const std::string& more = "") {
    result = FromText<Result>(R"(command: "run" scenario { pipeline { batch_size: 1 } }
        dataset { samples: 1000 bytes: 1e9 opaque: true } hosts { cores: 64 } hosts { cores: 64 }
        runs { name: "remote" samples_per_second { median: 100 } bytes_per_second { median: 1e8 }
               stalled: 1 prefetch: 16 connections: 2 server {} servers {}
               reading { read_ahead_bytes: 8e6 reads_in_flight: 8 requests_per_second { median: 100 } } })");
    result.MergeFrom(FromText<Result>(more));
    result.mutable_runs(0)->MergeFrom(
        FromText<feedbench::Run>(fmt::format("stages {{ stall_share: 1 {} }} {}", stalling, run)));
    NameBottlenecks(result);
    return NameOf(result.runs(0).bottleneck());
  }

  static std::string Alone(const char* stage, double rate, const std::string& more = "") {
    return fmt::format(
        "name: {0} cpu_seconds_per_sample: 1e-4 "
        "alone_samples_per_second {{ median: {1} values: {1} }} {2}",
        stage, rate, more);
  }

  Result result;
};

TEST_F(LimitingSettingTest, AnIdleStoreIsNotBlamed) {
  EXPECT_EQ(Named(Alone("storage", 1000), "reading { idle_share: 0.9 }",
                  "scenario { pipeline { read_ahead_bytes: 8e6 } }"),
            "read_ahead");
  EXPECT_THAT(Verdict(result),
              HasSubstr("The read-ahead setting of 8.00 MB limits the remote run. The hardware "
                        "could do more. Try --read-ahead-bytes 256MiB, or leave that option out"));
}

TEST_F(LimitingSettingTest, TheValueToTryIsNoMoreThanTheStageTookAlone) {
  EXPECT_EQ(Named(Alone("storage", 1000, "alone_sizes { reads_in_flight: 128 }"),
                  "reading { capped_share: 0.9 }",
                  "scenario { pipeline { reads_in_flight: 8 read_ahead_bytes: 8e6 } }"),
            "reads_in_flight");
  EXPECT_THAT(Verdict(result), HasSubstr("Try --reads-in-flight 128 --read-ahead-bytes 245MiB"));
}

TEST_F(LimitingSettingTest, AFullLinkIsBlamedEvenIfWakingTheTrainerTakesMoreOfTheStall) {
  const std::string network = "name: network";
  EXPECT_EQ(Named(network, "harness_stall_share: 1"), "harness");
  EXPECT_EQ(Named(network, "harness_stall_share: 1",
                  "scenario { emulation { link { rate_bytes_per_second: 1e8 } } }"),
            "network");
}

TEST_F(LimitingSettingTest, ASizeThatRanOutOfMemoryIsNamedOnABusyHostToo) {
  Named("name: storage", "host_busy_share: 1 reading { idle_share: 0.9 }");
  feedbench::Run& local = *result.mutable_runs(0);
  local.clear_server();
  NameBottlenecks(result);
  EXPECT_EQ(local.bottleneck(), Stage::storage);
  local.set_out_of_memory(true);
  NameBottlenecks(result);
  EXPECT_EQ(local.bottleneck(), Stage::read_ahead);
}

TEST_F(LimitingSettingTest, ASaturatedStoreIsBlamedHoweverFullTheSizes) {
  const std::string capped = "reading { capped_share: 1 }";
  EXPECT_EQ(Named(Alone("storage", 105), capped), "storage");
  EXPECT_EQ(Named(Alone("storage", 105, "at_least: true"), capped), "reads_in_flight");
  EXPECT_EQ(
      Named("name: storage", capped, "dataset { storage_link { rate_bytes_per_second: 1.05e8 } }"),
      "storage");
  EXPECT_EQ(Named("name: storage", capped), "reads_in_flight");
  EXPECT_THAT(Verdict(result), HasSubstr("unless the store is at its own limit too"));
}

TEST_F(LimitingSettingTest, AFullBudgetIsNamed) {
  EXPECT_EQ(Named("name: storage", "out_of_memory: true reading { idle_share: 1 }"), "read_ahead");
  EXPECT_THAT(Verdict(result), HasSubstr("the memory budget has no room for more"));
}

TEST_F(LimitingSettingTest, TheNetworkIsBlamedOnlyWithEnoughConnections) {
  EXPECT_EQ(Named("name: network", "connections_suffice: true"), "network");
  EXPECT_EQ(Named("name: network", ""), "connections");
  EXPECT_EQ(result.runs(0).to_try().connections(), 16);
  EXPECT_EQ(Named("name: network", "prefetch: 2"), "prefetch");
}

TEST_F(LimitingSettingTest, DecodingThatLeftCoresIdleIsNoCeiling) {
  Named(Alone("decode", 105), "server { workers: 1 }");
  EXPECT_THAT(RenderText(Present(result)), HasSubstr("at least 105"));
  Named(Alone("decode", 105, "emulated: true"), "server { workers: 1 }",
        "scenario { emulation { throttle { decode: 105 } } }");
  EXPECT_FALSE(result.runs(0).stages(0).at_least());
}

TEST(StagesAloneTest, AStoreWhoseBatchesWaitedForAFewSlowReadsHasNoCeilingYet) {
  for (const auto& [read_bytes, at_least] : {std::pair(1100, false), {9000, true}}) {
    Observations observed;
    observed.alone[Stage::storage] = {
        FromText<Measurement>(fmt::format("steps: 10 samples: 10 elapsed_seconds: 1 "
                                          "period_traffic {{ needed_bytes: 1000 read_bytes: {} }}",
                                          read_bytes))};
    feedbench::Run run;
    AddStagesAlone(observed, run);
    EXPECT_EQ(run.stages(0).at_least(), at_least);
  }
}

// A model that takes 65 samples a second alone, and never waits for a batch.
Result BesideTheLoader(double rate, double decode_seconds) {
  const auto trial = [](double samples, double cpu_seconds) {
    return FromText<Measurement>(
        fmt::format("steps: 10 samples: {} elapsed_seconds: 1 work_seconds: 1 "
                    "trainer_cpu_seconds_per_sample: {}",
                    samples, cpu_seconds));
  };
  auto result = FromText<Result>(fmt::format(
      R"(command: "run" hosts {{ cores: 2 }} runs {{ name: "local" model {{}} stalled: 0
         samples_per_second {{ median: {} }} accelerator_utilization {{ median: 1 }} }})",
      rate));
  AddStagesAlone(
      {.together = {trial(rate, 0)},
       .alone = {{Stage::step, {trial(65, 0.015)}}, {Stage::decode, {trial(90, decode_seconds)}}}},
      *result.mutable_runs(0));
  NameBottlenecks(result);
  return result;
}

TEST(StretchTest, LongerStepsAreChargedToLoading) {
  const Result result = BesideTheLoader(29, 0.02);
  EXPECT_EQ(result.runs(0).bottleneck(), Stage::decode);
  EXPECT_NEAR(result.runs(0).accelerator_utilization().median(), 29.0 / 65, 1e-6);
  EXPECT_THAT(Verdict(result), HasSubstr("slows its steps, which costs 55% of the time"));
}

TEST(StretchTest, ALoaderThatHardlyRunsIsNotCharged) {
  EXPECT_EQ(BesideTheLoader(29, 1e-4).runs(0).bottleneck(), Stage::step);
  EXPECT_EQ(BesideTheLoader(64, 0.02).runs(0).bottleneck(), Stage::step);
}

}  // namespace
}  // namespace feedbench::bench
