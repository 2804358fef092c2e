// How long a trial may take, which its trainer keeps to and the estimate that comes first counts
// on.

#pragma once

namespace feedbench {

// Sizes double every few round trips. Warm-up may take so many of those to the servers, and so many
// of a bucket's delays, beyond its own time.
inline constexpr int kWarmUpRoundTrips = 30;
inline constexpr int kWarmUpStoreDelays = 30;

// A window that has had too few batches may go on for so many more of each.
inline constexpr int kPeriodRoundTrips = 10;

}  // namespace feedbench
