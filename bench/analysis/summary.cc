#include "bench/analysis/summary.h"

#include <algorithm>
#include <functional>

#include "common/histogram.h"
#include "common/text.h"

namespace feedbench {
namespace {

using Repeats = std::vector<Measurement>;
using Figure = std::function<double(const Measurement&)>;

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Range RangeOf(const Repeats& repeats, const Figure& figure) {
  std::vector<double> values(repeats.size());
  std::ranges::transform(repeats, values.begin(), figure);
  Range range;
  range.set_median(Median(values));
  range.set_low(std::ranges::min(values));
  range.set_high(std::ranges::max(values));
  range.mutable_values()->Add(values.begin(), values.end());
  return range;
}

double Sum(const Repeats& repeats, const Figure& figure) {
  double sum = 0;
  for (const Measurement& repeat : repeats) sum += figure(repeat);
  return sum;
}

// The repeats that got far enough past warm-up to have a rate.
Repeats Measured(Repeats repeats) {
  std::erase_if(repeats, [](const Measurement& m) { return m.steps() < 2 || m.samples() == 0; });
  return repeats;
}

double Samples(const Measurement& m) { return static_cast<double>(m.samples()); }
double Rate(const Measurement& m) { return Samples(m) / m.elapsed_seconds(); }
double TrainerCpu(const Measurement& m) { return m.trainer_usage().cpu_seconds() / Samples(m); }
double ServerCpu(const Measurement& m) { return m.server_usage().cpu_seconds() / Samples(m); }

double Stall(const Measurement& m) {
  double seconds = m.prefetch_stall_seconds() + m.harness_stall_seconds();
  for (const StageMeasurement& stage : m.stages()) seconds += stage.stall_seconds();
  return seconds;
}

bool Emulated(Visit::Stage stage, const Scenario& scenario) {
  const Throttle& throttle = scenario.throttle();
  if (stage == Visit::STORAGE) return throttle.has_storage();
  if (stage == Visit::DECODE) return throttle.has_decode();
  if (stage == Visit::NETWORK) return throttle.has_network() || scenario.has_link();
  return throttle.has_feed();
}

// In the order that batches meet them, which depends on the payload.
void AddStages(const Repeats& measured, const Scenario& scenario, Run& run) {
  const double stall = std::max(Sum(measured, Stall), 1e-9);
  for (int i = 0; i < measured.front().stages_size(); ++i) {
    StageMeasurement sum;
    for (const Measurement& repeat : measured) {
      if (i >= repeat.stages_size()) continue;
      Merge(repeat.stages(i).latency(), *sum.mutable_latency());
      Merge(repeat.stages(i).waiting(), *sum.mutable_waiting());
      sum.set_stall_seconds(sum.stall_seconds() + repeat.stages(i).stall_seconds());
    }
    const Visit::Stage kind = measured.front().stages(i).stage();
    Stage& stage = *run.add_stages();
    stage.set_name(Lowercase(Visit::Stage_Name(kind)));
    stage.set_emulated(Emulated(kind, scenario));
    *stage.mutable_latency_seconds() = Percentiles(sum.latency());
    *stage.mutable_waiting_seconds() = Percentiles(sum.waiting());
    stage.set_stall_share(sum.stall_seconds() / stall);
  }
  run.set_prefetch_stall_share(Sum(measured, &Measurement::prefetch_stall_seconds) / stall);
  run.set_harness_stall_share(Sum(measured, &Measurement::harness_stall_seconds) / stall);
}

void AddStep(const Repeats& measured, double step_seconds, Run& run) {
  *run.mutable_accelerator_utilization() = RangeOf(measured, [&](const Measurement& m) {
    // A step may make up for the overshoot of one before the window.
    return std::min(1.0, static_cast<double>(m.steps()) * step_seconds / m.elapsed_seconds());
  });
  Durations steps;
  for (const Measurement& repeat : measured) Merge(repeat.step(), steps);
  Stage& stage = *run.add_stages();
  stage.set_name("step");
  stage.set_emulated(true);
  *stage.mutable_latency_seconds() = Percentiles(steps);
}

void AddWindows(const Repeats& measured, Run& run) {
  *run.mutable_samples_per_second() = RangeOf(measured, Rate);
  *run.mutable_bytes_per_second() = RangeOf(measured, [](const Measurement& m) {
    return static_cast<double>(m.payload_bytes()) / m.elapsed_seconds();
  });
  *run.mutable_trainer()->mutable_cpu_seconds_per_sample() = RangeOf(measured, TrainerCpu);
  if (run.has_server()) {
    *run.mutable_server()->mutable_cpu_seconds_per_sample() = RangeOf(measured, ServerCpu);
  }
  Durations stalls;
  for (const Measurement& repeat : measured) Merge(repeat.stall(), stalls);
  *run.mutable_stall_seconds() = Percentiles(stalls);
  run.set_stalled(Sum(measured, Stall) / Sum(measured, &Measurement::elapsed_seconds));
  run.set_measured_steps(RangeOf(measured, &Measurement::steps).low());
  run.set_measured_seconds(RangeOf(measured, &Measurement::elapsed_seconds).low());
}

void AddAlone(const std::string& name, const Repeats& measured, Run& run) {
  if (measured.empty()) return;
  if (name == "harness") {
    *run.mutable_harness_samples_per_second() = RangeOf(measured, Rate);
    return;
  }
  const auto known = std::ranges::find(*run.mutable_stages(), name, &Stage::name);
  Stage& stage = known != run.mutable_stages()->end() ? *known : *run.add_stages();
  stage.set_name(name);
  *stage.mutable_alone_samples_per_second() = RangeOf(measured, Rate);
  stage.set_cpu_seconds_per_sample(RangeOf(measured, [](const Measurement& m) {
                                     return TrainerCpu(m) + ServerCpu(m);
                                   }).median());
}

Reading ReadingOf(const Repeats& repeats, const DatasetSummary& dataset) {
  const Measurement& first = repeats.front();
  Reading reading;
  reading.set_passes((first.audit().delivered() + first.audit().skipped()) / dataset.samples());
  if (first.has_first_pass_samples_per_second()) {
    reading.set_first_pass_samples_per_second(first.first_pass_samples_per_second());
    reading.set_later_passes_samples_per_second(first.later_passes_samples_per_second());
  }
  reading.set_stored_bytes(Sum(repeats, &Measurement::stored_bytes));
  reading.set_cache_state("unknown");
  if (dataset.store() != "file" || reading.stored_bytes() == 0) return reading;
  reading.set_device_bytes(Sum(repeats, [](const Measurement& m) {
    return static_cast<double>(
        (m.has_clock() ? m.server_usage() : m.trainer_usage()).device_bytes());
  }));
  const double uncached = reading.device_bytes() / reading.stored_bytes();
  reading.set_cache_state(uncached < 0.1 ? "warm" : uncached > 0.9 ? "cold" : "mixed");
  return reading;
}

// What holds even for a run that was too short to measure.
void AddWholeTrials(const Repeats& repeats, Run& run) {
  const Measurement& first = repeats.front();
  run.set_first_batch_seconds(first.first_batch_seconds());
  run.set_setup_seconds(first.setup_seconds());
  run.mutable_trainer()->set_peak_resident_bytes(
      static_cast<double>(first.trainer_peak_resident_bytes()));
  if (first.has_clock()) {
    run.mutable_server()->set_peak_resident_bytes(
        static_cast<double>(first.server_peak_resident_bytes()));
  }
  for (const Measurement& repeat : repeats) {
    *run.add_series() = repeat.series();
    run.set_prefetch(std::max(run.prefetch(), repeat.prefetch()));
    if (repeat.clock().error_bound_seconds() > run.clock().error_bound_seconds()) {
      *run.mutable_clock() = repeat.clock();
    }
  }
}

void AddAudit(const Repeats& repeats, Run& run) {
  const auto faulty = std::ranges::find_if(repeats, [](const Measurement& m) {
    return m.audit().missing() > 0 || m.audit().repeated() > 0;
  });
  const Measurement& audited = faulty != repeats.end() ? *faulty : repeats.front();
  *run.mutable_audit() = audited.audit();
  *run.mutable_skipped() = audited.skipped();
}

}  // namespace

Run Summarize(const Observations& observed, const Scenario& scenario,
              const DatasetSummary& dataset) {
  Run run;
  run.set_name(observed.name);
  AddWholeTrials(observed.together, run);
  if (observed.together.front().has_audit()) {
    AddAudit(observed.together, run);
    *run.mutable_reading() = ReadingOf(observed.together, dataset);
    if (run.has_server() && scenario.payload() != "encoded") {
      run.mutable_server()->set_workers(scenario.server_workers());
    } else {
      run.mutable_trainer()->set_workers(scenario.workers());
    }
  }
  if (const Repeats measured = Measured(observed.together); !measured.empty()) {
    AddWindows(measured, run);
    AddStages(measured, scenario, run);
    if (scenario.has_step_seconds()) AddStep(measured, scenario.step_seconds(), run);
  }
  for (const std::string name : {"storage", "decode", "network", "feed", "harness"}) {
    if (observed.alone.contains(name)) AddAlone(name, Measured(observed.alone.at(name)), run);
  }
  if (!observed.link_emulator_cores.empty()) {
    run.set_link_emulator_cores(Median(observed.link_emulator_cores));
  }
  return run;
}

}  // namespace feedbench
