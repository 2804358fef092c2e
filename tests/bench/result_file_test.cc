// Stored results whose figures are not numbers.

#include "bench/result/result_file.h"

#include <cmath>

#include "bench/model/calibration.h"
#include "common/units.h"
#include "tests/fixtures.h"

namespace feedbench::bench {
namespace {

Result WithRun(std::string_view run) {
  return Must(ParseResult(
      fmt::format(R"({{"format_version": 1, "command": "run", "hosts": [{{}}], "runs": [{{{}}}]}})",
                  run),
      "r.json"));
}

TEST(ResultFileTest, AFigureThatIsNoNumberIsNotMeasuredAndIsNamed) {
  const Result result = WithRun(
      R"("stalled": "-Infinity", "samples_per_second": {"median": 5, "values": [5, "NaN"]},
         "bytes_per_second": {"median": 7})");
  EXPECT_EQ(result.runs(0).ShortDebugString(), "bytes_per_second { median: 7 }");
  ASSERT_EQ(result.warnings_size(), 1);
  EXPECT_EQ(result.warnings(0).evidence(),
            "runs[0].samples_per_second.values is not a number, like 1 other figure");
  EXPECT_THAT(Calibration::Of(result), FailsWith("it is damaged: runs[0].samples_per_second"));
}

TEST(ResultFileTest, AModelsLossesMayOverflow) {
  const Result result = WithRun(R"("model": {"losses": [2, "Infinity", "NaN"]})");
  ASSERT_EQ(result.runs(0).model().losses_size(), 3);
  EXPECT_TRUE(std::isnan(result.runs(0).model().losses(2)));
  EXPECT_TRUE(result.warnings().empty());
}

TEST(ResultFileTest, WhatIsWorkedOutToBeNoNumberCanStillBePrinted) {
  EXPECT_EQ(FormatNumber(NAN), "?");
  EXPECT_EQ(FormatCount(-NAN), "?");
  EXPECT_EQ(FormatNumber(-INFINITY), "-∞");
}

}  // namespace
}  // namespace feedbench::bench
