// Tests and timings of the feed, which a user can run on a device that we have never had.

#pragma once

#include <string>
#include <vector>

namespace feedbench::trainer_client {

struct FeedTestResult {
  // Such as "PassesFloatsThrough, pageable".
  std::string name;
  bool holds = false;
};

// For every variant of the feed. `device` is as FeedOptions has it.
std::vector<FeedTestResult> TestFeed(const std::string& device);

// The feed's rate over that of bare copies from pinned memory, in each of several interleaved
// rounds. Batches are of 256 images of 224 x 224 bytes.
struct FeedOverCopy {
  std::vector<double> copying;
  std::vector<double> also_normalizing;
};
FeedOverCopy CompareFeedWithCopy(const std::string& device);

}  // namespace feedbench::trainer_client
