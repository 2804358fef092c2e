// The draws and schedules of `validate`, and how it judges them, with fixed numbers.

#include <set>

#include "bench/commands/validate/draw.h"
#include "bench/commands/validate/fault_schedule.h"
#include "bench/commands/validate/generated_sets.h"
#include "bench/commands/validate/hand_set.h"
#include "bench/commands/validate/judge.h"
#include "bench/commands/validate/present.h"
#include "bench/document/document.h"
#include "bench/result/run.h"
#include "bench/scenario/scenario.h"
#include "common/settings.h"
#include "common/text.h"
#include "tests/fixtures.h"

namespace feedbench::bench {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A host of 32 GB that loads a GB a second, or 100,000 samples.
validate::Configuration OnAUsualHost(const validate::Draw& draw) {
  const double bytes = draw.set->sample_bytes;
  const double rate = std::min(1e9 / bytes, 1e5);
  const validate::DrawFacts facts{
      .bucket = draw.store != validate::kFolderStore,
      .opaque = draw.set->transform == "none",
      .sharded = draw.set->recipe.find("shard") != std::string_view::npos,
      .samples = 4096,
      .stored_bytes = bytes,
      .decoded_bytes = bytes,
      .memory_bytes = 32e9,
      .calibrated_rate = rate};
  return validate::Configure(draw, facts, [&](const std::vector<std::string>&) { return rate; });
}

Scenario AsScenario(const std::vector<std::string>& settings) {
  Scenario scenario;
  ApplyPresets(scenario);
  scenario.mutable_input()->set_data("somewhere");
  return Must(WithSettings(scenario, settings));
}

TEST(DrawTest, TheSeedAndTheNumberAloneDecideADraw) {
  const auto settings = [](uint64_t seed, uint32_t number) {
    return OnAUsualHost(validate::Draw::Of(seed, number)).settings;
  };
  EXPECT_THAT(settings(7, 12),
              ElementsAre("mode=remote", "batch_size=2", "server_count=6", "storage_link.rtt=151ms",
                          "link.rtt=100ms", "duration=1.000s", "connections=1"));
  EXPECT_NE(settings(7, 12), settings(7, 13));
  EXPECT_NE(settings(7, 12), settings(8, 12));
}

TEST(DrawTest, TwoHundredCoverTheRangesAndAreAllValid) {
  std::set<std::string_view> sets, stores;
  std::set<std::string> planted;
  std::set<uint32_t> batches, loaders;
  std::set<double> to_store, to_servers;
  for (uint32_t number = 1; number <= 200; ++number) {
    const validate::Draw draw = validate::Draw::Of(0, number);
    const validate::Configuration configuration = OnAUsualHost(draw);
    const Scenario scenario = AsScenario(configuration.settings);
    sets.insert(draw.set->name);
    stores.insert(draw.store);
    planted.insert(NameOf(configuration.planted));
    batches.insert(scenario.pipeline().batch_size());
    loaders.insert(configuration.loaders);
    to_store.insert(scenario.input().storage_link().rtt_seconds());
    to_servers.insert(scenario.emulation().link().rtt_seconds());
    EXPECT_LE(configuration.batch_bytes * configuration.loaders, 1e9);
    EXPECT_FALSE(draw.store == validate::kFolderStore && scenario.input().has_storage_link());
  }
  EXPECT_EQ(sets.size(), validate::SetsForDraws().size());
  EXPECT_EQ(stores.size(), 4);
  EXPECT_THAT(planted, ElementsAre("connections", "decode", "network", "prefetch", "read_ahead",
                                   "reads_in_flight", "step", "storage", "unknown"));
  EXPECT_THAT(batches, ElementsAre(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024));
  EXPECT_THAT(loaders, ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  for (const std::set<double>& rtts : {to_store, to_servers}) {
    EXPECT_EQ(*rtts.begin(), 0);
    EXPECT_NEAR(*rtts.rbegin(), 0.375, 0.025);
  }
}

TEST(DrawTest, ServersShareAPlantedThrottle) {
  const validate::Draw draw{
      .remote = true, .servers = 4, .payload = "uint8", .cause = 1, .cause_share = 0.2};
  const validate::DrawFacts facts{.samples = 100, .memory_bytes = 1e9, .calibrated_rate = 1000};
  const validate::Configuration made =
      validate::Configure(draw, facts, [](const std::vector<std::string>&) { return 5000; });
  EXPECT_EQ(made.planted, Stage::storage);
  EXPECT_DOUBLE_EQ(made.planted_rate, 200);
  EXPECT_DOUBLE_EQ(AsScenario(made.settings).emulation().throttle().storage(), 50);
}

TEST(HandSetTest, SizesRiseWithinMemoryAndNeverFall) {
  const auto run = FromText<feedbench::Run>(
      "samples_per_second { median: 100 } prefetch: 6 connections: 2 "
      "reading { reads_in_flight: 64 read_ahead_bytes: 67108864 }");
  const auto sizes = [&](double batch_bytes) {
    return validate::HandSetSizes(run, {.batch_bytes = batch_bytes}, 8e9, 4);
  };
  EXPECT_THAT(sizes(1e6), ElementsAre("read_ahead_bytes=268435456", "reads_in_flight=256",
                                      "prefetch=24", "connections=8"));
  EXPECT_THAT(sizes(1e8), Contains("prefetch=10"));
  EXPECT_THAT(sizes(1e9), Contains("prefetch=6"));
}

// At 100 samples a second, give or take 2.
DrawCheck JudgedDraw(const std::string& named, double alternative, const std::string& more = "") {
  auto draw = FromText<DrawCheck>(fmt::format(
      R"(samples_per_second {{ median: 100 low: 98 high: 102 }} bottlenecks: {0}
         alternative_samples_per_second {{ median: {1} low: {1} high: {1} }} {2})",
      named, alternative, more));
  validate::JudgeDraw(draw);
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
  validate::JudgeDraw(draw);
  EXPECT_THAT(draw.misses(), IsEmpty());
}

TEST(JudgeDrawTest, APlantedCauseMustBeNamedWhereItBinds) {
  const std::string link = R"(planted: network planted_samples_per_second: )";
  EXPECT_THAT(JudgedDraw("network", 100, link + "101").misses(), IsEmpty());
  EXPECT_THAT(JudgedDraw("prefetch", 100, link + "101").misses(), ElementsAre("cause"));
  EXPECT_FALSE(JudgedDraw("decode", 100, link + "200").planted_binds());
  const std::string prefetch = R"(planted: prefetch)";
  EXPECT_THAT(JudgedDraw("prefetch", 400, prefetch).misses(), IsEmpty());
  EXPECT_THAT(JudgedDraw("connections", 400, prefetch).misses(), ElementsAre("cause"));
  EXPECT_THAT(JudgedDraw("decode", 105, prefetch).misses(), IsEmpty());
}

TEST(JudgeDrawTest, MostRepeatsDecideWhatWasNamed) {
  EXPECT_EQ(
      validate::NamedBottleneck(FromText<DrawCheck>(R"(bottlenecks: [step, decode, decode])")),
      Stage::decode);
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
  EXPECT_TRUE(validate::JudgeValidation(validation));
  EXPECT_THAT(validate::ValidationVerdict(validation),
              HasSubstr("3.0% at the median and 3.0% at the 95th"));
  const auto misses = [&result] {
    std::vector<std::string> texts;
    for (const Note& note : validate::Present(result).notes) texts.push_back(note.text);
    return texts;
  };
  EXPECT_THAT(misses(), IsEmpty());
  add(80);
  EXPECT_FALSE(validate::JudgeValidation(validation));
  EXPECT_NEAR(validation.p95_error(), 0.2, 1e-9);
  EXPECT_THAT(misses(),
              ElementsAre(HasSubstr("--seed 0 --only-draws 20"), HasSubstr("--only-draws 21")));
}

TEST(RandomFaultsTest, SchedulesAreSeededValidAndOfEveryKind) {
  std::string all;
  for (uint32_t number = 1; number <= 100; ++number) {
    const validate::RandomFaults schedule = validate::RandomFaults::Of(3, number);
    if (number == 1) {
      EXPECT_THAT(schedule.settings,
                  ElementsAre("mode=remote", "server_count=3",
                              "link=rtt=6ms,reset=323ms,stall=30ms+392ms,outage=93ms+267ms",
                              "storage_link=rtt=7ms,outage=334ms+68ms"));
    }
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
    validate::RunEnding ending{.error = error};
    if (fate != nullptr) ending.fate = fmt::format("feedbench {}", fate);
    if (!result.empty()) ending.result = FromText<Result>(result);
    FaultCheck check;
    validate::JudgeEnding(ending, "ab", check);
    return check.outcome();
  };
  const char* done = "exited with status 0";
  const char* failed = "exited with status 1";
  EXPECT_EQ(outcome(done, R"(runs { audit { digest: "ab" } })", ""), validate::kSameDigest);
  EXPECT_EQ(outcome(done, R"(runs { audit { digest: "cd" } })", ""), validate::kOtherDigest);
  EXPECT_EQ(outcome(done, "", ""), validate::kUnclearError);
  EXPECT_EQ(outcome(nullptr, "", ""), validate::kHang);
  EXPECT_EQ(outcome(failed, "partial: true runs {}", "lost the server"), validate::kClearError);
  EXPECT_EQ(outcome(failed, "partial: true runs { audit { repeated: 1 } }", "lost the server"),
            validate::kOtherDigest);
  EXPECT_EQ(outcome(failed, "", "JPEG ends early"), validate::kUnclearError);
  EXPECT_EQ(outcome(failed, "", "feedbench-server was killed by signal 11"),
            validate::kUnclearError);
  EXPECT_EQ(outcome("was killed by signal 6 (Aborted)", "", ""), validate::kUnclearError);
}

}  // namespace
}  // namespace feedbench::bench
