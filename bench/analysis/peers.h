// Sums up and judges other loaders' runs. Pure functions.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/analysis/summary.h"

namespace feedbench {

// The adapter of our own Python package, which is measured as the peers are and is no rival.
inline constexpr std::string_view kPythonClient = "remote-loader";

// Adds the figures of its repeats, of which there may be none, to what `row` says of it.
Run SummarizePeer(const Observations& observed, const Run& row, const Scenario& scenario,
                  const DatasetSummary& dataset, const Host& host);

// By its adapter's word, or because its pixels are not torchvision's.
bool DoesOtherWork(const Run& run);

// Whether it lost, repeated, mislabelled or misshaped any sample.
bool DeliversWrongly(const Run& run);

// Ours at the same point of the sweep: the local run, or else the remote one. Null if neither has a
// rate.
const Run* OursBeside(const Run& run, const Result& result);

std::vector<std::string> PeerSentences(const Result& result);

}  // namespace feedbench
