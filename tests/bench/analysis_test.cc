// Judging and printing, on fixed numbers.

#include "bench/cli/command.h"
#include "bench/commands/storage/storage.h"
#include "bench/document/document.h"
#include "bench/harness/summary/reading.h"
#include "bench/harness/summary/summary.h"
#include "bench/model/bottleneck.h"
#include "bench/result/delivery.h"
#include "bench/result/result_file.h"
#include "common/histogram.h"
#include "tests/bench/fixtures.h"
#include "tests/fixtures.h"

namespace feedbench::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string Around(double median, double spread = 0.01) {
  return fmt::format("{{ median: {0} low: {1} high: {2} values: [{0}, {1}, {2}] }}", median,
                     median * (1 - spread), median * (1 + spread));
}

// A run on 8 cores that decode limits.
Run DecodeBound(const std::string& name, double rate, double trainer_cpu) {
  return FromText<Run>(fmt::format(
      R"(name: "{}" samples_per_second {} measured_steps: 100 measured_seconds: 3 stalled: 0.9 prefetch: 4
         harness_samples_per_second {{ median: 1e6 }} trainer {{ workers: 4 cpu_seconds_per_sample {{ median: {} }} }} {}
         stages {{ name: storage stall_share: 0.1 alone_samples_per_second {} cpu_seconds_per_sample: 1e-5 }}
         stages {{ name: decode stall_share: 0.9 alone_samples_per_second {} cpu_seconds_per_sample: 1e-3 }})",
      name, Around(rate), trainer_cpu, name == "remote" ? "server { workers: 16 }" : "",
      Around(50 * rate), Around(1.05 * rate)));
}

class AnalysisTest : public testing::Test {
 protected:
  std::string Judge() {
    NameBottlenecks(result);
    return Verdict(result);
  }

  std::vector<std::string> WarningCodes() {
    NameBottlenecks(result);
    std::vector<std::string> codes;
    const Result judged = Judged(result);
    for (const Warning& warning : judged.warnings()) codes.push_back(warning.code());
    return codes;
  }

  void ShareCores() { result.mutable_hosts(1)->set_machine_id("a"); }

  Result result = FromText<Result>(R"(
      command: "run" scenario { pipeline { transform: "train" payload: "uint8" } }
      hosts { machine_id: "a" cpus: [0, 1] cores: 8 optimized_build: true }
      hosts { machine_id: "b" cpus: [1, 2] cores: 8 optimized_build: true })");
  feedbench::Run& local = *result.add_runs() = DecodeBound("local", 1000, 1.1e-3);
  feedbench::Run& remote = *result.add_runs() = DecodeBound("remote", 2000, 0.2e-3);
};

TEST_F(AnalysisTest, SeparateHostsHaveAWinner) {
  EXPECT_THAT(
      Judge(),
      testing::StartsWith(
          "Decoding limits both runs. In the remote run, decoding causes 90% of the trainer's "
          "waiting, and measured alone it reaches 2,100 samples/s. Remote loading wins, at 2.00 "
          "times the rate, with 16 decode threads against 4. Remote loading takes 900 µs less CPU "
          "time in the trainer process for each sample. These figures are for feedbench's own "
          "loader, with the transform 'train' and the uint8 payload. Next, try"));
}

TEST_F(AnalysisTest, SharedCoresHaveACostAndNoWinner) {
  ShareCores();
  remote = DecodeBound("remote", 900, 0.2e-3);
  EXPECT_THAT(Judge(), HasSubstr("cores in this test, and remote loading is 10.0% slower. Remote "
                                 "loading takes 900 µs less"));
  EXPECT_THAT(Judge(), Not(HasSubstr("wins")));
  EXPECT_THAT(WarningCodes(), ElementsAre("shared_cores"));
}

TEST_F(AnalysisTest, OtherWorkIsNamedOnlyIfItFilledTheCores) {
  // The local run keeps 1.1 of the 8 cores busy.
  local.set_host_busy_share(0.8);
  EXPECT_THAT(WarningCodes(), ElementsAre());
  local.set_host_busy_share(1);
  ASSERT_THAT(WarningCodes(), ElementsAre("other_load"));
  EXPECT_EQ(Judged(result).warnings(0).evidence(),
            "other programs used 86% of this host's CPU time");
  local.mutable_trainer()->mutable_cpu_seconds_per_sample()->set_median(7e-3);
  EXPECT_THAT(WarningCodes(), ElementsAre());
}

TEST_F(AnalysisTest, DisjointCpusOfOneMachineAreNotShared) {
  ShareCores();
  result.mutable_hosts(1)->set_cpus(0, 3);
  EXPECT_THAT(Judge(), HasSubstr("wins"));
}

TEST_F(AnalysisTest, ADifferenceInsideTheNoiseIsCalledThat) {
  *remote.mutable_samples_per_second() =
      FromText<Range>("median: 1050 low: 940 high: 1160 values: [940, 1050, 1160]");
  EXPECT_THAT(
      Judge(),
      HasSubstr("no clear winner: remote loading is 5.0% faster, which is within the noise"));
  EXPECT_THAT(WarningCodes(), testing::Contains("noisy"));
  remote.mutable_samples_per_second()->mutable_values()->Truncate(1);
  EXPECT_THAT(Judge(), HasSubstr("with one repeat that may be noise"));
}

TEST_F(AnalysisTest, TwoStagesWithinNoiseAreBothNamed) {
  *local.mutable_stages(0)->mutable_alone_samples_per_second() =
      local.stages(1).alone_samples_per_second();
  EXPECT_THAT(Judge(),
              HasSubstr("Decoding and storage are about equally slow, and limit the local run."));
}

TEST_F(AnalysisTest, StagesThatFillTheCoresAreJudgedByTheirCpuTime) {
  local.mutable_trainer()->mutable_cpu_seconds_per_sample()->set_median(7.9e-3);
  local.mutable_stages(0)->set_cpu_seconds_per_sample(3e-3);
  *local.mutable_stages(1)->mutable_alone_samples_per_second() =
      FromText<Range>("median: 1e5 low: 1e5 high: 1e5");
  result.mutable_runs()->RemoveLast();
  EXPECT_THAT(Judge(),
              HasSubstr("Storage limits the local run. In the local run all cores are busy, and "
                        "the CPU time goes to storage (75%) and decoding (25%)."));
}

TEST_F(AnalysisTest, ASeparateServersFullCoresAreJudgedByItsOwnStages) {
  remote.mutable_server()->mutable_cpu_seconds_per_sample()->set_median(3.9e-3);
  remote.set_prefetch_stall_share(0.4);
  *remote.add_stages() = FromText<Stage>("name: network cpu_seconds_per_sample: 1e-4");
  *remote.add_stages() = FromText<Stage>("name: feed cpu_seconds_per_sample: 1");
  EXPECT_THAT(Judge(), HasSubstr("Decoding limits both runs."));
}

TEST_F(AnalysisTest, TheVerdictSaysWhatWasNotReal) {
  *result.mutable_scenario() = ScenarioOf("device=cpu link.rtt=10ms");
  local.mutable_stages(1)->set_name(Stage::feed);
  EXPECT_THAT(Judge(), testing::AllOf(HasSubstr("The CPU feed limits"),
                                      HasSubstr("with the emulated link")));
}

TEST_F(AnalysisTest, ARunThatWasTooShortIsNotCompared) {
  remote.clear_samples_per_second();
  local.set_measured_steps(3);
  EXPECT_THAT(
      Judge(),
      HasSubstr("Decoding limits the local run. The remote run was too short to measure. These"));
  EXPECT_THAT(WarningCodes(), ElementsAre("too_short", "too_short"));
}

TEST_F(AnalysisTest, TimeLostToOversleepingIsNotKeepingUp) {
  local.mutable_accelerator_utilization()->set_median(0.7);
  local.set_stalled(0.01);
  EXPECT_THAT(Judge(), HasSubstr("own overhead limits the local run"));
}

TEST_F(AnalysisTest, TheVerdictSaysWhenTheStagesAlonePointElsewhere) {
  *local.mutable_stages(0)->mutable_alone_samples_per_second() =
      FromText<Range>("median: 700 low: 690 high: 710");
  EXPECT_THAT(Judge(),
              HasSubstr("local run measured alone, the slowest is storage instead, at 700"));
}

TEST_F(AnalysisTest, ADatasetThatCannotFillItsBatchesGetsAWarning) {
  result.mutable_scenario()->mutable_pipeline()->set_batch_size(256);
  result.mutable_dataset()->set_samples(300);
  EXPECT_THAT(WarningCodes(), ElementsAre("short_batches"));
  result.mutable_dataset()->set_samples(3000);
  EXPECT_THAT(WarningCodes(), ElementsAre());
}

TEST_F(AnalysisTest, StepPrefetchAndHarnessAreBottlenecksToo) {
  local.mutable_accelerator_utilization()->set_median(0.99);
  local.set_stalled(0.01);
  remote.set_prefetch_stall_share(0.4);
  EXPECT_THAT(Judge(), HasSubstr("Loading keeps up with the emulated step in the local run. A "
                                 "prefetch of only 4 batches limits"));
  remote.mutable_harness_samples_per_second()->set_median(2500);
  EXPECT_THAT(WarningCodes(), ElementsAre("harness_limit"));
  EXPECT_EQ(remote.bottleneck(), Stage::harness);
}

TEST_F(AnalysisTest, WarnsOfWhatCouldMislead) {
  result.mutable_hosts(1)->set_optimized_build(false);
  result.mutable_scenario()->mutable_trainer()->set_device("cpu");
  *local.mutable_reading() =
      FromText<Reading>("cache_state: 'warm' stored_bytes: 1e9 device_bytes: 0");
  local.mutable_stages(1)->mutable_alone_samples_per_second()->set_median(5000);
  remote.mutable_link()->set_cores(0.9);
  remote.mutable_stages(1)->set_name(Stage::network);
  EXPECT_THAT(WarningCodes(), ElementsAre("unoptimized_build", "link_emulator_limit",
                                          "methods_disagree", "page_cache", "cpu_feed"));
}

TEST_F(AnalysisTest, LostSamplesAndDifferentBytesAreFailures) {
  EXPECT_EQ(CheckDelivery(result), Status());
  remote.mutable_audit()->set_digest("1");
  EXPECT_EQ(CheckDelivery(result), Status());
  local.mutable_audit()->set_digest("2");
  EXPECT_THAT(CheckDelivery(result), FailsWith("different bytes"));
  local.mutable_audit()->set_missing(3);
  EXPECT_THAT(Judge(), testing::StartsWith("There is no verdict, because the local run lost 3"));
  EXPECT_THAT(WarningCodes(), ElementsAre("delivery_fault"));
}

TEST_F(AnalysisTest, TheScreenAlignsRunsAndLabelsWhatIsEmulated) {
  result.mutable_scenario()->mutable_emulation()->mutable_link()->set_rtt_seconds(0.017);
  remote.mutable_stages(0)->set_emulated(true);
  const std::string text = RenderText(Present(result));
  EXPECT_THAT(
      text, testing::ContainsRegex("samples/s +1,000 \\(990–1,010\\)   2,000 \\(1,980–2,020\\)\n"));
  EXPECT_THAT(text, HasSubstr("emulated round trip 17.0 ms"));
  EXPECT_THAT(text, HasSubstr("storage (emulated)"));
  EXPECT_THAT(text, HasSubstr("90%   █████████\n"));
}

Result StorageSweep(const std::vector<std::pair<int, double>>& rates) {
  auto result = FromText<Result>("command: 'storage' hosts { cores: 8 optimized_build: true }");
  for (const auto& [concurrency, rate] : rates) {
    *result.add_runs() = FromText<Run>(fmt::format(
        "point {{ concurrency: {} read_bytes: 1000000 }} samples_per_second {} bytes_per_second {}",
        concurrency, Around(rate), Around(rate * 1e6)));
  }
  storage::Judge(result);
  return result;
}

TEST(SaturationTest, IsTheLeastConcurrencyCloseToTheBest) {
  EXPECT_EQ(StorageSweep({{1, 100}, {4, 380}, {16, 400}, {64, 300}}).verdict(),
            "Reads of 1.00 MB saturate the store at 380 MB/s, with 4 in flight.");
  EXPECT_THAT(StorageSweep({{1, 100}, {4, 380}}).verdict(),
              HasSubstr("with 4 in flight, and are still getting faster"));
}

TEST(ReadingTest, TheCacheStateComesFromTheDeviceAndIsUnknownForABucket) {
  const std::vector traffic = {FromText<Traffic>(
      "read_bytes: 1000 device_bytes: 500 spent_bytes: 600 useful_bytes: 400 resident_share: 0.5")};
  const Reading disk = ReadingOf(traffic, FromText<DatasetSummary>("store: 'file' bytes: 30"),
                                 FromText<Host>("memory_bytes: 10"));
  EXPECT_EQ(disk.cache_state(), "mixed");
  EXPECT_EQ(disk.read_amplification(), 1.5);
  EXPECT_EQ(disk.data_over_memory(), 3);
  EXPECT_FALSE(disk.has_retries());
  const Reading bucket = ReadingOf(traffic, FromText<DatasetSummary>("store: 's3'"), {});
  EXPECT_EQ(bucket.cache_state(), "unknown");
  EXPECT_FALSE(bucket.has_device_bytes());
}

Measurement Repeat(int samples) {
  auto m = FromText<Measurement>(
      fmt::format("steps: 10 work_seconds: 1 samples: {} elapsed_seconds: 2 stages {{ stage: "
                  "DECODE stall_seconds: 0.75 }} prefetch_stall_seconds: 0.25",
                  samples));
  for (Durations* histogram :
       {m.mutable_stall(), m.mutable_step(), m.mutable_stages(0)->mutable_latency(),
        m.mutable_stages(0)->mutable_waiting()}) {
    Record(std::chrono::milliseconds(samples), *histogram);
  }
  return m;
}

TEST(SummaryTest, KeepsEveryRepeatAndMergesTheirHistograms) {
  const feedbench::Run run = Summarize({.together = {Repeat(600), Repeat(200), Repeat(300)}},
                                       ScenarioOf("step=100ms"), {}, {});
  EXPECT_EQ(run.samples_per_second().ShortDebugString(),
            "median: 150 low: 100 high: 300 values: 300 values: 100 values: 150");
  EXPECT_EQ(run.accelerator_utilization().median(), 0.5);
  EXPECT_EQ(run.stalled(), 0.5);
  EXPECT_EQ(run.stages(1).alone_samples_per_second().median(), 300);
  EXPECT_EQ(run.stages(0).stall_share(), 0.75);
  EXPECT_NEAR(run.stall_seconds().p50(), 0.3, 0.003);
  EXPECT_EQ(run.stall_seconds().max(), 0.6);
}

TEST(SummaryTest, OneRepeatWithAColdCacheDoesNotDecideTheStall) {
  Measurement cold = Repeat(100);
  cold.set_prefetch_stall_seconds(1.25);
  const feedbench::Run run = Summarize({.together = {cold, Repeat(300), Repeat(300)}}, {}, {}, {});
  EXPECT_EQ(run.stalled(), 0.5);
  EXPECT_EQ(run.prefetch_stall_share(), 0.25);
}

TEST(SummaryTest, WhatWasNotMeasuredIsAbsentAndNotZero) {
  Result result;
  *result.add_runs() = Summarize({.name = "local", .together = {Measurement()}}, {}, {}, {});
  EXPECT_EQ(Verdict(result), "The runs were too short to measure.");
  EXPECT_THAT(RenderJson(result),
              Not(testing::ContainsRegex("samples_per_second|bottleneck|stall_s|measured_")));
  EXPECT_THAT(RenderText(Present(result)), Not(HasSubstr("samples/s")));
}

}  // namespace
}  // namespace feedbench::bench
