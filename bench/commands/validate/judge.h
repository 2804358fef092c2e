// What counts as a miss, and the verdict of `validate`. Pure functions.

#pragma once

#include <string>

#include "protos/prediction.pb.h"

namespace feedbench::bench::validate {

inline constexpr double kLeastShareOfHandSet = 0.9;
inline constexpr double kMostMedianError = 0.05;
inline constexpr double kMostP95Error = 0.1;

// The outcomes of a schedule of faults. The first two pass.
inline constexpr const char* kSameDigest = "same digest";
inline constexpr const char* kClearError = "clear error";
inline constexpr const char* kOtherDigest = "other digest";
inline constexpr const char* kHang = "hang";
inline constexpr const char* kUnclearError = "unclear error";

// Whether its planted cause is a sizing option, so that it does not have the defaults.
bool HasPlantedSizing(const DrawCheck& draw);

// Whether it came so close to its emulated limit that no setting could make it a miss.
bool AtPlantedLimit(const DrawCheck& draw);

// The one that the most repeats named, and of those the first. Unknown if there are none.
Stage::Kind NamedBottleneck(const DrawCheck& draw);

// Sets `error`, `planted_binds` and `misses` from the rest.
void JudgeDraw(DrawCheck& draw);

bool Passed(const FaultCheck& schedule);

// Sets the errors' percentiles, and returns whether every target is met.
bool JudgeValidation(Validation& validation);

std::string ValidationVerdict(const Validation& validation);

}  // namespace feedbench::bench::validate
