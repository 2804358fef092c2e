// The table of loaders side by side.

#pragma once

#include <string>
#include <vector>

#include "bench/report/layout.h"

namespace feedbench {

// Explains the star of a loader that does other work.
inline constexpr const char* kOtherWorkNote =
    "* It does cheaper work, or its pixels are not torchvision's.";

inline bool ComparesLoaders(const Result& result) {
  return result.command() == "peers" || result.command() == "measure";
}

// A row for each run, with the columns that any has a figure for.
std::vector<Row> PeerRows(const Result& result);

// Each loader once, with what it is and its versions.
std::vector<Row> VersionRows(const Result& result);

// The table, in as many parts as fit the screen, and the notes on its rows.
std::string RenderPeers(const Result& result);

}  // namespace feedbench
