#include "trainer_client/source/fault_log.h"

#include <algorithm>
#include <limits>

namespace feedbench::trainer_client {
namespace {

constexpr double kResolutionSeconds = 0.01;
// Batches that were made ahead can hide a fault for a while.
constexpr double kAftermathSeconds = 5;
// A stall of up to this many times the usual one is no sign of the fault.
constexpr double kUsualMargin = 1.25;
constexpr double kRecoveredShare = 0.8;
constexpr double kRecoveredSeconds = 1;
constexpr double kNever = std::numeric_limits<double>::infinity();

double EndOf(const Fault& fault) { return fault.at_seconds() + fault.length_seconds(); }

}  // namespace

void FaultLog::Add(Instant began, Instant ended, size_t samples) {
  if (faults_.empty()) return;
  const Wait wait{ToSeconds(ended - origin_), ToSeconds(ended - std::max(began, origin_)),
                  static_cast<double>(samples)};
  if (wait.ended < merging_until_) {
    waits_.back().length = std::max(waits_.back().length, wait.length);
    waits_.back().samples += wait.samples;
  } else {
    waits_.push_back(wait);
    merging_until_ = wait.ended + kResolutionSeconds;
  }
}

std::optional<StageSpan::Stage> FaultLog::Struck(Instant began, Instant ended) const {
  const auto later =
      std::ranges::upper_bound(faults_, ToSeconds(ended - origin_), {}, &Fault::at_seconds);
  if (later == faults_.begin() || EndOf(later[-1]) < ToSeconds(began - origin_))
    return std::nullopt;
  return later[-1].storage() ? StageSpan::STORAGE : StageSpan::NETWORK;
}

std::vector<FaultEffect> FaultLog::Effects() const {
  std::vector<FaultEffect> effects;
  if (waits_.empty()) return effects;
  const std::span<const Wait> before = Between(0, faults_.front().at_seconds());
  double usual_stall = 0;
  double usual_rate = 0;
  for (const Wait& wait : before) {
    usual_stall = std::max(usual_stall, wait.length);
    usual_rate += wait.samples / std::max(before.back().ended, kResolutionSeconds);
  }

  for (const Fault& fault : faults_) {
    if (fault.at_seconds() > waits_.back().ended) break;
    const auto later = std::ranges::upper_bound(faults_, EndOf(fault), {}, &Fault::at_seconds);
    const double next = later == faults_.end() ? kNever : later->at_seconds();
    Wait longest{};
    for (const Wait& wait : Between(fault.at_seconds(), kNever)) {
      if (wait.ended - wait.length > std::min(next, EndOf(fault) + kAftermathSeconds)) break;
      // One that the next fault made longer is that one's, unless this one began it.
      if (wait.ended > next && wait.ended - wait.length > EndOf(fault)) break;
      if (wait.length > longest.length) longest = wait;
    }
    FaultEffect& effect = effects.emplace_back();
    *effect.mutable_fault() = fault;
    effect.set_stall_seconds(longest.length);
    if (!before.empty()) effect.set_usual_stall_seconds(usual_stall);
    const bool felt = longest.length > kUsualMargin * usual_stall;
    const double from = std::max(EndOf(fault), felt ? longest.ended : 0);
    if (const std::optional<double> at = Recovery(from, next, usual_rate)) {
      const bool unbroken = !felt && *at == Between(from, next).front().ended;
      effect.set_recovery_seconds(unbroken ? 0 : *at - EndOf(fault));
    } else if (!felt && next < std::min(from + kRecoveredSeconds, waits_.back().ended)) {
      effect.set_recovery_seconds(0);
    }
  }
  return effects;
}

std::span<const FaultLog::Wait> FaultLog::Between(double begin, double end) const {
  return {std::ranges::lower_bound(waits_, begin, {}, &Wait::ended),
          std::ranges::lower_bound(waits_, std::max(begin, end), {}, &Wait::ended)};
}

std::optional<double> FaultLog::Recovery(double from, double until, double usual_rate) const {
  const std::span<const Wait> waits = Between(from, until);
  for (size_t first = 0; first + 1 < waits.size(); ++first) {
    double samples = 0;
    double seconds = 0;
    for (size_t i = first + 1; i < waits.size() && seconds < kRecoveredSeconds; ++i) {
      samples += waits[i].samples;
      seconds = waits[i].ended - waits[first].ended;
    }
    if (samples > 0 && samples >= kRecoveredShare * usual_rate * seconds) return waits[first].ended;
  }
  return std::nullopt;
}

}  // namespace feedbench::trainer_client
