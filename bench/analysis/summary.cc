#include "bench/analysis/summary.h"

#include <algorithm>
#include <functional>

#include "bench/analysis/energy.h"
#include "bench/analysis/range.h"
#include "bench/analysis/ranks.h"
#include "bench/analysis/reading.h"
#include "bench/analysis/stages_alone.h"
#include "bench/analysis/training.h"
#include "common/histogram.h"
#include "common/text.h"
#include "common/units.h"
#include "pipeline/transform/transform.h"

namespace feedbench {
namespace {

using Repeats = std::vector<Measurement>;
using Figure = std::function<double(const Measurement&)>;

double Sum(const Repeats& repeats, const Figure& figure) {
  double sum = 0;
  for (const Measurement& repeat : repeats) sum += figure(repeat);
  return sum;
}

double Stall(const Measurement& m) {
  double seconds = m.prefetch_stall_seconds() + m.harness_stall_seconds() + m.peer_stall_seconds();
  for (const StageMeasurement& stage : m.stages()) seconds += stage.stall_seconds();
  return seconds;
}

bool Emulated(std::string_view stage, const Scenario& scenario, bool storage_link) {
  const Throttle& throttle = scenario.throttle();
  if (stage == "storage") return throttle.has_storage() || storage_link;
  if (stage == "decode")
    return throttle.has_decode() ||
           Transform::Parse(scenario.transform()).value_or(Transform()).emulated;
  if (stage == "network") return throttle.has_network() || scenario.has_link();
  if (stage == "step") return !scenario.has_model();
  return throttle.has_feed() || scenario.has_copy_rate_bytes_per_second();
}

std::string NameOf(const StageMeasurement& stage) {
  return Lowercase(Visit::Stage_Name(stage.stage()));
}

// The repeat with the median rate, so that one with a cold cache does not decide the verdict.
const Measurement& Typical(const Repeats& measured) {
  std::vector<std::reference_wrapper<const Measurement>> sorted(measured.begin(), measured.end());
  std::ranges::sort(sorted, {}, RateOf);
  return sorted[sorted.size() / 2];
}

void AddSizing(const Repeats& measured, Run& run) {
  const Measurement& typical = Typical(measured);
  run.set_out_of_memory(typical.prefetch_out_of_memory() ||
                        typical.window_traffic().out_of_memory());
  run.set_connections_suffice(run.has_server() && typical.connections_suffice());
  if (typical.unsettled()) run.add_rough("warm-up ended while sizes were still growing");
  if (typical.with_start()) run.add_rough("its few batches were timed from the start");
}

// Adds the stages in the order that batches meet them, which depends on the payload.
void AddStallShares(const Repeats& measured, Run& run) {
  const Measurement& typical = Typical(measured);
  const double stall = std::max(Stall(typical), 1e-9);
  run.set_stalled(std::max(Stall(typical), typical.job_stall_seconds()) /
                  typical.elapsed_seconds());
  if (typical.has_peer()) return;
  for (const StageMeasurement& stage : typical.stages()) {
    StageNamed(NameOf(stage), run).set_stall_share(stage.stall_seconds() / stall);
  }
  run.set_prefetch_stall_share(typical.prefetch_stall_seconds() / stall);
  run.set_harness_stall_share(typical.harness_stall_seconds() / stall);
}

void AddLatencies(const Repeats& measured, Run& run) {
  std::map<std::string, StageMeasurement> sums;
  for (const Measurement& repeat : measured) {
    for (const StageMeasurement& stage : repeat.stages()) {
      Merge(stage.latency(), *sums[NameOf(stage)].mutable_latency());
      Merge(stage.waiting(), *sums[NameOf(stage)].mutable_waiting());
    }
  }
  for (const auto& [name, sum] : sums) {
    *StageNamed(name, run).mutable_latency_seconds() = Percentiles(sum.latency());
    *StageNamed(name, run).mutable_latency_quantiles_seconds() = Quantiles(sum.latency());
    *StageNamed(name, run).mutable_waiting_seconds() = Percentiles(sum.waiting());
  }
}

Durations Merged(const Repeats& repeats, const Durations& (Measurement::*histogram)() const) {
  Durations all;
  for (const Measurement& repeat : repeats) Merge((repeat.*histogram)(), all);
  return all;
}

void AddStep(const Repeats& measured, bool emulated, Run& run) {
  *run.mutable_accelerator_utilization() = RangeOf(measured, UtilizationOf);
  Stage& stage = StageNamed("step", run);
  const Durations steps = Merged(measured, &Measurement::step);
  *stage.mutable_latency_seconds() = Percentiles(steps);
  *stage.mutable_latency_quantiles_seconds() = Quantiles(steps);
  if (emulated) *stage.mutable_alone_samples_per_second() = RangeOf(measured, StepRateOf);
}

void AddFeed(const Repeats& measured, Run& run) {
  const Durations copies = Merged(measured, &Measurement::copy);
  if (copies.buckets().empty()) return;
  FeedReport& feed = *run.mutable_feed();
  *feed.mutable_copy_seconds() = Percentiles(copies);
  feed.set_copy_bytes_per_second(Sum(measured, &Measurement::copied_bytes) /
                                 Sum(measured, &Measurement::copy_seconds));
  const Durations conversions = Merged(measured, &Measurement::conversion);
  if (!conversions.buckets().empty()) *feed.mutable_conversion_seconds() = Percentiles(conversions);
}

void AddWindows(const Repeats& measured, Run& run) {
  *run.mutable_samples_per_second() = RangeOf(measured, RateOf);
  *run.mutable_bytes_per_second() = RangeOf(measured, [](const Measurement& m) {
    return static_cast<double>(m.payload_bytes()) / m.elapsed_seconds();
  });
  *run.mutable_trainer()->mutable_cpu_seconds_per_sample() =
      RangeOf(measured, &Measurement::trainer_cpu_seconds_per_sample);
  if (run.has_server()) {
    *run.mutable_server()->mutable_cpu_seconds_per_sample() =
        RangeOf(measured, &Measurement::server_cpu_seconds_per_sample);
  }
  const Durations stalls = Merged(measured, &Measurement::stall);
  *run.mutable_stall_seconds() = Percentiles(stalls);
  *run.mutable_stall_quantiles_seconds() = Quantiles(stalls);

  run.set_measured_steps(RangeOf(measured, &Measurement::steps).low());
  run.set_measured_seconds(RangeOf(measured, &Measurement::elapsed_seconds).low());
}

void AddPasses(const Repeats& repeats, Reading& reading) {
  std::vector<double> first;
  std::vector<double> later;
  for (const Measurement& m : repeats) {
    if (m.has_first_pass_samples_per_second()) first.push_back(m.first_pass_samples_per_second());
    if (m.has_later_passes_samples_per_second())
      later.push_back(m.later_passes_samples_per_second());
  }
  if (!first.empty()) reading.set_first_pass_samples_per_second(Median(first));
  if (!later.empty()) reading.set_later_passes_samples_per_second(Median(later));
}

void AddReadingWindows(const Repeats& measured, Reading& reading) {
  *reading.mutable_requests_per_second() = RangeOf(measured, [](const Measurement& m) {
    return static_cast<double>(m.window_traffic().requests()) / m.elapsed_seconds();
  });
  const Traffic& typical = Typical(measured).window_traffic();
  if (typical.seconds() == 0) return;
  // Warm-up may have tried more, and taken that back.
  reading.set_reads_in_flight(typical.reads_in_flight());
  reading.set_idle_share(typical.idle_seconds() / typical.seconds());
  reading.set_capped_share(typical.capped_seconds() / typical.seconds());
}

Reading ReadingOfRun(const Observations& observed, const DatasetSummary& dataset,
                     const Host& reader) {
  const Repeats& repeats = observed.together;
  std::vector<Traffic> traffic(repeats.size());
  std::ranges::transform(repeats, traffic.begin(), &Measurement::traffic);
  Reading reading = ReadingOf(traffic, dataset, reader);
  if (const Repeats measured = WithRates(repeats); !measured.empty())
    AddReadingWindows(measured, reading);
  AddPasses(observed.among_peers ? repeats : Repeats{repeats.front()}, reading);
  reading.set_stored_bytes(Sum(repeats, &Measurement::stored_bytes));
  const double read_alone = observed.alone.contains("storage")
                                ? Sum(observed.alone.at("storage"), &Measurement::stored_bytes)
                                : 0;
  reading.set_passes((reading.stored_bytes() + read_alone) / std::max(dataset.bytes(), 1.0));
  return reading;
}

// What holds even for a run that was too short to measure.
void AddWholeTrials(const Repeats& repeats, Run& run) {
  const Measurement& first = repeats.front();
  run.set_first_batch_seconds(first.first_batch_seconds());
  run.set_setup_seconds(first.setup_seconds());
  *run.mutable_usage() = first.usage();
  *run.mutable_timeline() = first.timeline();
  run.mutable_trainer()->set_peak_resident_bytes(
      static_cast<double>(first.trainer_peak_resident_bytes()));
  if (first.has_clock()) {
    run.mutable_server()->set_peak_resident_bytes(
        static_cast<double>(first.server_peak_resident_bytes()));
  }
  for (const Measurement& repeat : repeats) {
    for (const FaultEffect& effect : repeat.faults())
      (*run.add_faults() = effect).set_repeat(run.series_size());
    for (const ServerUse& use : repeat.servers()) AddServerUse(use, run);
    if (run.has_server()) run.set_connections(std::max(run.connections(), repeat.connections()));
    *run.add_series() = repeat.series();
    run.set_prefetch(std::max(run.prefetch(), repeat.prefetch()));
    if (repeat.clock().error_bound_seconds() > run.clock().error_bound_seconds()) {
      *run.mutable_clock() = repeat.clock();
    }
  }
}

void AddWorkers(const Observations& observed, const Scenario& scenario, Run& run) {
  if (run.has_server() && scenario.payload() != "encoded") {
    run.mutable_server()->set_workers(observed.server_workers);
  } else {
    run.mutable_trainer()->set_workers(observed.trainer_workers);
  }
}

void AddTransport(const Observations& observed, Run& run) {
  Transport& transport = *run.mutable_transport() = *observed.transport;
  if (!run.has_bytes_per_second()) return;
  const Repeats measured = WithRates(observed.together);
  const Durations messages = Merged(measured, &Measurement::message);
  if (!messages.buckets().empty()) *transport.mutable_message_seconds() = Percentiles(messages);
  transport.set_cpu_seconds_per_gigabyte(
      RangeOf(measured, [](const Measurement& m) {
        return (m.trainer_cpu_seconds_per_sample() + m.server_cpu_seconds_per_sample()) * 1e9 *
               static_cast<double>(m.samples()) / static_cast<double>(m.payload_bytes());
      }).median());
  for (const HostLoad& host : HostLoads(observed.windows)) *transport.add_hosts() = host;
}

void AddAudit(const Repeats& repeats, Run& run) {
  const auto faulty = std::ranges::find_if(repeats, [](const Measurement& m) {
    return m.audit().missing() > 0 || m.audit().repeated() > 0 || m.peer().wrong_labels() > 0 ||
           m.peer().wrong_shapes() > 0;
  });
  const Measurement& audited = faulty != repeats.end() ? *faulty : repeats.front();
  *run.mutable_audit() = audited.audit();
  *run.mutable_skipped() = audited.skipped();
  if (audited.has_peer()) *run.mutable_peer() = audited.peer();
}

}  // namespace

Run Summarize(const Observations& observed, const Scenario& scenario, const DatasetSummary& dataset,
              const Host& reader) {
  Run run;
  run.set_name(observed.name);
  AddWholeTrials(observed.together, run);
  if (observed.together.front().has_audit()) {
    AddAudit(observed.together, run);
    *run.mutable_reading() = ReadingOfRun(observed, dataset, reader);
    if (!dataset.opaque()) AddWorkers(observed, scenario, run);
    if (scenario.payload() == "encoded")
      run.set_decoded_bytes_per_sample(observed.together.front().host_bytes_per_sample());
  }
  if (const Repeats measured = WithRates(observed.together); !measured.empty()) {
    AddWindows(measured, run);
    AddStallShares(measured, run);
    AddSizing(measured, run);
    AddLatencies(measured, run);
    AddFeed(measured, run);
    if (scenario.has_step_seconds() || scenario.has_model())
      AddStep(measured, !scenario.has_model(), run);
  }
  const auto step_alone = observed.alone.find("step");
  if (std::optional<ModelReport> model = ReportModel(
          observed.together, step_alone != observed.alone.end() ? step_alone->second : Repeats(),
          scenario)) {
    *run.mutable_model() = *std::move(model);
  }
  if (scenario.ranks() > 1) *run.mutable_job() = ReportJob(observed.ranks);
  AddStagesAlone(observed, run);
  const bool storage_link =
      run.has_server() ? dataset.has_storage_link() : scenario.has_storage_link();
  for (Stage& stage : *run.mutable_stages())
    stage.set_emulated(Emulated(stage.name(), scenario, storage_link));
  AddLinks(observed.windows, run);
  AddHostBusyShare(observed.windows, run);
  AddEnergy(observed.together, observed.windows, observed.first_host_share, run);
  if (observed.transport) AddTransport(observed, run);
  return run;
}

Run SummarizeReads(const StoragePoint& point,
                   const std::vector<std::vector<ReadMeasurement>>& ranks,
                   const DatasetSummary& dataset, const Host& reader) {
  std::vector<ReadMeasurement> repeats;
  repeats.reserve(ranks.size());
  for (const std::vector<ReadMeasurement>& repeat : ranks) repeats.push_back(MergeRanks(repeat));
  Run run;
  if (ranks.front().size() > 1) *run.mutable_job() = ReportJob(ranks);
  run.set_name(fmt::format("{} x {}", point.concurrency(), FormatBytes(point.read_bytes())));
  *run.mutable_point() = point;
  *run.mutable_samples_per_second() = RangeOf(repeats, &ReadMeasurement::reads_per_second);
  *run.mutable_bytes_per_second() = RangeOf(repeats, &ReadMeasurement::bytes_per_second);
  *run.mutable_trainer()->mutable_cpu_seconds_per_sample() =
      RangeOf(repeats, &ReadMeasurement::cpu_seconds_per_read);
  Durations latency;
  std::vector<Traffic> traffic;
  for (const ReadMeasurement& repeat : repeats) {
    Merge(repeat.latency(), latency);
    traffic.push_back(repeat.traffic());
  }
  *StageNamed("storage", run).mutable_latency_seconds() = Percentiles(latency);
  StageNamed("storage", run).set_emulated(dataset.has_storage_link());
  Reading& reading = *run.mutable_reading() = ReadingOf(traffic, dataset, reader);
  reading.set_stored_bytes(reading.read_bytes());
  reading.set_passes(reading.read_bytes() / dataset.bytes());
  *reading.mutable_requests_per_second() = RangeOf(repeats, [](const ReadMeasurement& m) {
    return m.reads_per_second() * static_cast<double>(m.traffic().requests()) /
           static_cast<double>(m.reads());
  });
  return run;
}

}  // namespace feedbench
