#include "bench/harness/summary/stages_alone.h"

#include <algorithm>

#include "bench/harness/summary/measurement.h"
#include "bench/model/limiting_setting.h"
#include "bench/result/range.h"
#include "common/histogram.h"

namespace feedbench::bench {
namespace {

// A smaller stretch cannot be told from a change in the host's speed.
constexpr double kLeastStretch = 0.05;
constexpr double kNotableCreditStall = 0.25;

// Some size that could have been larger held the stage back, or too short a period did.
bool HeldBackAlone(Stage::Kind stage, const Measurement& m) {
  const Traffic& traffic = m.period_traffic();
  if (m.unsettled() || m.prefetch_stall_seconds() > kNotableCreditStall * m.elapsed_seconds())
    return true;
  if (stage == Stage::network) return !m.connections_suffice();
  return ReadFarAhead(traffic) || traffic.idle_seconds() > kNotablyIdle * traffic.seconds() ||
         traffic.capped_seconds() > kNotablyCapped * traffic.seconds();
}

void AddAloneSizes(const Measurements& measured, Stage& stage) {
  if (stage.name() != Stage::storage && stage.name() != Stage::network) return;
  const Measurement& best = *std::ranges::max_element(measured, {}, RateOf);
  stage.set_at_least(HeldBackAlone(stage.name(), best));
  Sizes& sizes = *stage.mutable_alone_sizes();
  if (stage.name() == Stage::network) {
    sizes.set_connections(best.connections());
    sizes.set_prefetch(best.prefetch());
  } else {
    sizes.set_read_ahead_bytes(static_cast<double>(best.traffic().read_ahead_bytes()));
    sizes.set_reads_in_flight(best.period_traffic().reads_in_flight());
  }
}

double CpuSecondsPerSample(const Measurements& measured) {
  const auto of_both = [](const Measurement& m) {
    return m.trainer_cpu_seconds_per_sample() + m.server_cpu_seconds_per_sample();
  };
  return RangeOf(measured, of_both).median();
}

void AddStageAlone(const Measurements& measured, Stage& stage) {
  *stage.mutable_alone_samples_per_second() =
      RangeOf(measured, stage.name() == Stage::step ? StepRateOf : RateOf);
  stage.set_cpu_seconds_per_sample(CpuSecondsPerSample(measured));
  AddAloneSizes(measured, stage);
}

void ChargeStretch(const Measurements& measured, Run& run) {
  const Range& alone = StageNamed(Stage::step, run).alone_samples_per_second();
  const Range beside = RangeOf(measured, StepRateOf);
  if (beside.high() >= alone.low()) return;
  double stretch = 1 - beside.median() / alone.median();
  // Loading can take no more time from a step than its own CPU time, where that is known.
  double loading_seconds = 0;
  for (const Stage& stage : run.stages()) {
    if (stage.name() != Stage::step) loading_seconds += stage.cpu_seconds_per_sample();
  }
  if (loading_seconds > 0) stretch = std::min(stretch, loading_seconds * beside.median());
  if (stretch < kLeastStretch) return;
  run.set_step_stretch(stretch * run.accelerator_utilization().median());
  *run.mutable_accelerator_utilization() =
      RangeOf(measured, [&](const Measurement& m) { return (1 - stretch) * UtilizationOf(m); });
}

}  // namespace

Stage& StageNamed(Stage::Kind name, Run& run) {
  const auto known = std::ranges::find(*run.mutable_stages(), name, &Stage::name);
  Stage& stage = known != run.mutable_stages()->end() ? *known : *run.add_stages();
  stage.set_name(name);
  return stage;
}

void AddStagesAlone(const Observations& observed, Run& run) {
  for (const Stage::Kind name :
       {Stage::storage, Stage::decode, Stage::network, Stage::feed, Stage::step, Stage::harness}) {
    const Measurements measured =
        observed.alone.contains(name) ? WithRates(observed.alone.at(name)) : Measurements();
    if (measured.empty()) continue;
    if (name == Stage::harness) {
      *run.mutable_harness_samples_per_second() = RangeOf(measured, RateOf);
      run.set_harness_cpu_seconds_per_sample(CpuSecondsPerSample(measured));
      continue;
    }
    AddStageAlone(measured, StageNamed(name, run));
    if (name == Stage::step && run.has_accelerator_utilization())
      ChargeStretch(WithRates(observed.together), run);
  }
}

}  // namespace feedbench::bench
