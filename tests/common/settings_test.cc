#include "common/settings.h"

#include "common/command_line.h"
#include "common/text.h"
#include "common/units.h"
#include "protos/options.pb.h"
#include "protos/scenario.pb.h"
#include "protos/setting.pb.h"
#include "tests/fixtures.h"

namespace feedbench {
namespace {

StatusOr<Scenario> FromOptions(const std::vector<std::string>& words) {
  ASSIGN_OR_RETURN(
      const Arguments arguments,
      Arguments::Parse({.command = "run", .options = AllBut<Scenario>({"batch_bytes"})}, words));
  return arguments.Get<Scenario>();
}

TEST(UnitsTest, DurationsMeanWhatTheySay) {
  for (const char* text : {"50ms", "50 ms", "0.05s", " 50MS ", "50000us", "5e-2 sec"}) {
    EXPECT_DOUBLE_EQ(Must(ParseSeconds(text)), 0.05) << text;
  }
  EXPECT_EQ(Must(ParseSeconds("0")), 0);
  EXPECT_THAT(ParseSeconds("50"), FailsWith("such as 50ms or 50s"));
  for (const char* text : {"", "ms", "-1s", "nan s", "inf s", "1,5s", "5 parsecs"}) {
    EXPECT_THAT(ParseSeconds(text), FailsWith("is not a duration")) << text;
  }
}

TEST(UnitsTest, DecimalAndBinarySizesDiffer) {
  EXPECT_EQ(Must(ParseBytes("9.6MB")), 9'600'000);
  EXPECT_EQ(Must(ParseBytes("64 MiB")), 64 << 20);
  EXPECT_EQ(Must(ParseBytes("4,096")), 4096);
  EXPECT_THAT(ParseBytes("1Gbit"), FailsWith("is not a size"));
}

TEST(UnitsTest, RatesAreInBitsOrInBytes) {
  for (const char* text :
       {"1Gbit", "1 Gbps", "1gbps", "1Gb/s", "1000 Mbit/s", "125MB/s", "125 MBps"}) {
    EXPECT_EQ(Must(ParseRate(text)), 125e6) << text;
  }
  for (const char* text : {"1000", "1G", "1GB", "1 G/s", "1 bitcoin"}) {
    EXPECT_THAT(ParseRate(text), FailsWith("is not a rate")) << text;
  }
}

TEST(UnitsTest, NegativeNumbersAreFormattedWithTheirSign) {
  EXPECT_EQ(FormatNumber(-0.0213), "-0.0213");
  EXPECT_EQ(FormatNumber(-1960), "-1,960");
  EXPECT_EQ(FormatCount(-123), "-123");
}

TEST(UnitsTest, ADecimalCommaIsNeverReadAsGrouping) {
  EXPECT_THAT(ParseNumber("1,5"), FailsWith("not a number"));
  EXPECT_THAT(ParseSeconds("0,050s"), FailsWith("not a duration"));
}

TEST(UnitsTest, FiguresKeepThreeDigits) {
  EXPECT_EQ(FormatSeconds(0.04123), "41.2 ms");
  EXPECT_EQ(FormatSeconds(0.99996), "1.00 s");
  EXPECT_EQ(FormatSeconds(0.00000731), "7.31 µs");
  EXPECT_EQ(FormatBytes(9'633'792), "9.63 MB");
  EXPECT_EQ(FormatNumber(1281167), "1,281,167");
  EXPECT_EQ(FormatNumber(0.0123), "0.0123");
  EXPECT_EQ(Counted(1, "class") + ", " + Counted(2000, "batch"), "1 class, 2,000 batches");
}

TEST(TextTest, NamesCannotSteerATerminalOrBreakAProto) {
  EXPECT_EQ(Printable("caf\xc3\xa9 猫.jpg"), "café 猫.jpg");
  EXPECT_EQ(Printable("a\x1b[2Jb\n"), "a\\x1b[2Jb\\x0a");
  EXPECT_EQ(Printable("\xe9 \xc2\x9b \xc0\xaf \xed\xa0\x80"),
            "\\xe9 \\xc2\\x9b \\xc0\\xaf \\xed\\xa0\\x80");
}

TEST(SettingsTest, NoTwoGroupsOfAScenarioShareAKeyAndNoKeyNamesAGroup) {
  const Fields settings = AllOf<Scenario>();
  ASSERT_GT(settings.size(), 80);
  for (const Field* field : settings) {
    EXPECT_EQ(Must(FindSetting(SettingKey(*field), settings)), field) << field->full_name();
    EXPECT_EQ(Scenario::descriptor()->FindFieldByName(field->name()), nullptr) << field->name();
  }
}

TEST(SettingsTest, OptionsOverrideThePresets) {
  const Scenario scenario = Must(FromOptions(
      {"--batch-size", "8", "--batch-size=16", "--step", "50 ms", "--payload", "Float32", "--mode",
       "remote, local", "--link", "rtt=17ms", "--no-isolate", "--epochs", "2"}));
  EXPECT_EQ(scenario.pipeline().batch_size(), 16);
  EXPECT_DOUBLE_EQ(scenario.trainer().step_seconds(), 0.05);
  EXPECT_EQ(scenario.pipeline().payload(), "float32");
  EXPECT_THAT(scenario.runs().mode(), testing::ElementsAre("remote", "local"));
  EXPECT_DOUBLE_EQ(scenario.emulation().link().rtt_seconds(), 0.017);
  EXPECT_FALSE(scenario.runs().isolate());
  EXPECT_FALSE(scenario.runs().has_duration_seconds());
  EXPECT_EQ(scenario.pipeline().transform(), "train");
}

TEST(SettingsTest, APathKeepsItsCommasAndExpandsTheTilde) {
  setenv("HOME", "/home/someone", 1);
  EXPECT_EQ(Must(FromOptions({"--data", "~/a,b"})).input().data(), "/home/someone/a,b");
}

TEST(SettingsTest, MistakesNameTheOptionAndTheNearestValidForm) {
  EXPECT_THAT(FromOptions({"--batchsize", "8"}), FailsWith("did you mean --batch-size?"));
  EXPECT_THAT(FromOptions({"--payload", "unit8"}),
              FailsWith("--payload: unknown value 'unit8'; did you mean 'uint8'?"));
  EXPECT_THAT(FromOptions({"--batch-size", "0"}),
              FailsWith("0 is outside the range from 1 to 65536"));
  EXPECT_THAT(FromOptions({"--repeats", "1.5"}), FailsWith("not a whole number"));
  EXPECT_THAT(FromOptions({"--min-utilization", "90"}), FailsWith("write 90%"));
  EXPECT_THAT(FromOptions({"--link", "17ms"}), FailsWith("not of the form rtt=VALUE"));
  EXPECT_THAT(FromOptions({"--throttle", "decod=5"}), FailsWith("did you mean 'decode'?"));
  EXPECT_THAT(FromOptions({"--epochs", "1", "--duration", "1s"}),
              FailsWith("conflicts with --epochs"));
  EXPECT_THAT(FromOptions({"--data", ""}), FailsWith("--data has an empty value"));
  EXPECT_THAT(FromOptions({"--batch-bytes", "1MB"}), FailsWith("unknown option --batch-bytes"));
}

}  // namespace
}  // namespace feedbench
