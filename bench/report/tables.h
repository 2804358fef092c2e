// A result's figures as rows of text, for whatever draws them. The first row is the heading.

#pragma once

#include <string>
#include <vector>

#include "bench/report/layout.h"
#include "protos/decision.pb.h"
#include "protos/result.pb.h"

namespace feedbench {

struct NamedResult {
  // Its file's, or empty.
  std::string name;
  Result result;
};

// Whether its runs' rates are shown in bytes, and not in samples.
inline bool ShowsBytes(const Result& result) {
  return result.command() == "net" || result.command() == "storage";
}

// The p99 that its command is about: of a request, a message, a read, or else of the stall.
double TailLatency(const Run& run);

// A row for each run, with the columns that any has a figure for.
std::vector<Row> RunRows(const Result& result);

// A column for each choice.
std::vector<Row> SizingRows(const Sizing& sizing);

// The lowest few of each predicted run's ceilings.
std::vector<Row> CeilingRows(const Result& result);

std::vector<Row> ChangeRows(const Diff& diff);
std::vector<Row> DifferenceRows(const Diff& diff);

// Extrapolations, failures, misses, what peers lack and assumptions, each once, with a word before
// each for which it is.
std::vector<std::string> Caveats(const Result& result);

}  // namespace feedbench
