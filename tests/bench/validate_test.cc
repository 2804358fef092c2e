// The draws and schedules of `validate`, and how it judges them, with fixed numbers.

#include <set>

#include "bench/report/validation_text.h"
#include "bench/study/runner.h"
#include "bench/validate/draw.h"
#include "bench/validate/fault_schedule.h"
#include "bench/validate/hand_set.h"
#include "bench/validate/judge.h"
#include "common/settings.h"
#include "common/text.h"
#include "tests/fixtures.h"

namespace feedbench::validate {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A host of 32 GB that loads a GB a second, or 100,000 samples.
Configuration OnAUsualHost(const Draw& draw) {
  const double bytes = draw.set->sample_bytes;
  const double rate = std::min(1e9 / bytes, 1e5);
  const DrawFacts facts{.bucket = draw.store != kFolderStore,
                        .opaque = draw.set->transform == "none",
                        .sharded = draw.set->recipe.find("shard") != std::string_view::npos,
                        .samples = 4096,
                        .stored_bytes = bytes,
                        .decoded_bytes = bytes,
                        .memory_bytes = 32e9,
                        .calibrated_rate = rate};
  return Configure(draw, facts, [&](const std::vector<std::string>&) { return rate; });
}

Scenario AsScenario(const std::vector<std::string>& settings) {
  Scenario scenario;
  ApplyPresets(scenario);
  scenario.set_data("somewhere");
  return Must(WithSettings(scenario, settings));
}

TEST(DrawTest, TheSeedAndTheNumberAloneDecideADraw) {
  const auto settings = [](uint64_t seed, uint32_t number) {
    return OnAUsualHost(Draw::Of(seed, number)).settings;
  };
  EXPECT_EQ(settings(7, 12), settings(7, 12));
  EXPECT_NE(settings(7, 12), settings(7, 13));
  EXPECT_NE(settings(7, 12), settings(8, 12));
}

TEST(DrawTest, TwoHundredCoverTheRangesAndAreAllValid) {
  std::set<std::string_view> sets, stores;
  std::set<std::string> planted;
  std::set<uint32_t> batches, loaders;
  std::set<double> to_store, to_servers;
  for (uint32_t number = 1; number <= 200; ++number) {
    const Draw draw = Draw::Of(0, number);
    const Configuration configuration = OnAUsualHost(draw);
    const Scenario scenario = AsScenario(configuration.settings);
    sets.insert(draw.set->name);
    stores.insert(draw.store);
    planted.insert(configuration.planted);
    batches.insert(scenario.batch_size());
    loaders.insert(configuration.loaders);
    to_store.insert(scenario.storage_link().rtt_seconds());
    to_servers.insert(scenario.link().rtt_seconds());
    EXPECT_LE(configuration.batch_bytes * configuration.loaders, 1e9);
    EXPECT_FALSE(draw.store == kFolderStore && scenario.has_storage_link());
  }
  EXPECT_EQ(sets.size(), SetsForDraws().size());
  EXPECT_EQ(stores.size(), 4);
  EXPECT_THAT(planted, ElementsAre("", "connections", "decode", "network", "prefetch", "read_ahead",
                                   "reads_in_flight", "step", "storage"));
  EXPECT_THAT(batches, ElementsAre(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024));
  EXPECT_THAT(loaders, ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  for (const std::set<double>& rtts : {to_store, to_servers}) {
    EXPECT_EQ(*rtts.begin(), 0);
    EXPECT_NEAR(*rtts.rbegin(), 0.375, 0.025);
  }
}

TEST(DrawTest, ServersShareAPlantedThrottle) {
  const Draw draw{.remote = true, .servers = 4, .payload = "uint8", .cause = 1, .cause_share = 0.2};
  const DrawFacts facts{.samples = 100, .memory_bytes = 1e9, .calibrated_rate = 1000};
  const Configuration made =
      Configure(draw, facts, [](const std::vector<std::string>&) { return 5000; });
  EXPECT_EQ(made.planted, "storage");
  EXPECT_DOUBLE_EQ(made.planted_rate, 200);
  EXPECT_DOUBLE_EQ(AsScenario(made.settings).throttle().storage(), 50);
}

TEST(HandSetTest, SizesRiseWithinMemoryAndNeverFall) {
  const auto run = FromText<feedbench::Run>(
      "samples_per_second { median: 100 } prefetch: 6 connections: 2 "
      "reading { reads_in_flight: 64 read_ahead_bytes: 67108864 }");
  const auto sizes = [&](double batch_bytes) {
    return HandSetSizes(run, {.batch_bytes = batch_bytes}, 8e9, 4);
  };
  EXPECT_THAT(sizes(1e6), ElementsAre("read_ahead_bytes=268435456", "reads_in_flight=256",
                                      "prefetch=24", "connections=8"));
  EXPECT_THAT(sizes(1e8), Contains("prefetch=10"));
  EXPECT_THAT(sizes(1e9), Contains("prefetch=6"));
}

// At 100 samples a second, give or take 2.
DrawCheck JudgedDraw(const std::string& named, double alternative, const std::string& more = "") {
  auto draw = FromText<DrawCheck>(fmt::format(
      R"(samples_per_second {{ median: 100 low: 98 high: 102 }} bottlenecks: "{0}"
         alternative_samples_per_second {{ median: {1} low: {1} high: {1} }} {2})",
      named, alternative, more));
  JudgeDraw(draw);
  return draw;
}

TEST(JudgeDrawTest, HardwareMayNotBeBlamedForASetting) {
  EXPECT_THAT(JudgedDraw("storage", 109).misses(), IsEmpty());
  EXPECT_THAT(JudgedDraw("storage", 110.5).misses(), ElementsAre("cause"));
  EXPECT_THAT(JudgedDraw("decode", 150).misses(), ElementsAre("defaults", "cause"));
  EXPECT_THAT(JudgedDraw("read_ahead", 150).misses(), ElementsAre("defaults"));
}

TEST(JudgeDrawTest, AGainInsideTheNoiseIsNoMiss) {
  DrawCheck draw = JudgedDraw("storage", 150);
  draw.mutable_alternative_samples_per_second()->set_low(101);
  JudgeDraw(draw);
  EXPECT_THAT(draw.misses(), IsEmpty());
}

TEST(JudgeDrawTest, APlantedCauseMustBeNamedWhereItBinds) {
  const std::string link = R"(planted: "network" planted_samples_per_second: )";
  EXPECT_THAT(JudgedDraw("network", 100, link + "101").misses(), IsEmpty());
  EXPECT_THAT(JudgedDraw("prefetch", 100, link + "101").misses(), ElementsAre("cause"));
  EXPECT_FALSE(JudgedDraw("decode", 100, link + "200").planted_binds());
  const std::string prefetch = R"(planted: "prefetch")";
  EXPECT_THAT(JudgedDraw("prefetch", 400, prefetch).misses(), IsEmpty());
  EXPECT_THAT(JudgedDraw("connections", 400, prefetch).misses(), ElementsAre("cause"));
  EXPECT_THAT(JudgedDraw("decode", 105, prefetch).misses(), IsEmpty());
}

TEST(JudgeDrawTest, MostRepeatsDecideWhatWasNamed) {
  EXPECT_EQ(NamedBottleneck(FromText<DrawCheck>(R"(bottlenecks: ["step", "decode", "decode"])")),
            "decode");
}

TEST(JudgeValidationTest, OneLargeErrorInTwentyIsWithinTheTarget) {
  Result result;
  Validation& validation = *result.mutable_validation();
  const auto add = [&](double predicted) {
    *validation.add_draws() =
        JudgedDraw("decode", 100, fmt::format("predicted_samples_per_second: {}", predicted));
    validation.mutable_draws()->rbegin()->set_number(validation.draws_size());
    result.add_runs()->set_name(fmt::format("draw {}", validation.draws_size()));
  };
  for (int i = 0; i < 19; ++i) add(97);
  add(150);
  EXPECT_TRUE(JudgeValidation(validation));
  EXPECT_THAT(ValidationVerdict(validation), HasSubstr("3.0% at the median and 3.0% at the 95th"));
  EXPECT_THAT(ValidationMisses(result), IsEmpty());
  add(80);
  EXPECT_FALSE(JudgeValidation(validation));
  EXPECT_NEAR(validation.p95_error(), 0.2, 1e-9);
  EXPECT_THAT(ValidationMisses(result),
              ElementsAre(HasSubstr("--seed 0 --only-draws 20"), HasSubstr("--only-draws 21")));
}

TEST(RandomFaultsTest, SchedulesAreSeededValidAndOfEveryKind) {
  std::string all;
  for (uint32_t number = 1; number <= 100; ++number) {
    const RandomFaults schedule = RandomFaults::Of(3, number);
    EXPECT_EQ(schedule.settings, RandomFaults::Of(3, number).settings);
    EXPECT_GE(schedule.faults, 1);
    AsScenario(schedule.settings);
    all += " " + Join(schedule.settings, " ");
  }
  for (const char* part :
       {" link=", "storage_link=", "reset=", "stall=", "outage=", "server_count=3", "mode=local"})
    EXPECT_THAT(all, HasSubstr(part));
}

TEST(RandomFaultsTest, OnlyTheSameDigestOrAClearErrorPasses) {
  const auto outcome = [](const char* fate, const std::string& result, const std::string& error) {
    RunEnding ending{.error = error};
    if (fate != nullptr) ending.fate = fmt::format("feedbench {}", fate);
    if (!result.empty()) ending.result = FromText<Result>(result);
    FaultCheck check;
    JudgeEnding(ending, "ab", check);
    return check.outcome();
  };
  const char* done = "exited with status 0";
  const char* failed = "exited with status 1";
  EXPECT_EQ(outcome(done, R"(runs { audit { digest: "ab" } })", ""), kSameDigest);
  EXPECT_EQ(outcome(done, R"(runs { audit { digest: "cd" } })", ""), kOtherDigest);
  EXPECT_EQ(outcome(done, "", ""), kUnclearError);
  EXPECT_EQ(outcome(nullptr, "", ""), kHang);
  EXPECT_EQ(outcome(failed, "partial: true runs {}", "lost the server"), kClearError);
  EXPECT_EQ(outcome(failed, "partial: true runs { audit { repeated: 1 } }", "lost the server"),
            kOtherDigest);
  EXPECT_EQ(outcome(failed, "", "JPEG ends early"), kUnclearError);
  EXPECT_EQ(outcome(failed, "", "feedbench-server was killed by signal 11"), kUnclearError);
  EXPECT_EQ(outcome("was killed by signal 6 (Aborted)", "", ""), kUnclearError);
}

}  // namespace
}  // namespace feedbench::validate
