#include "bench/report/text.h"

#include <algorithm>
#include <functional>
#include <vector>

#include <fmt/core.h>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/range.h"
#include "bench/analysis/verdict.h"
#include "bench/report/data_text.h"
#include "bench/report/decision_text.h"
#include "bench/report/layout.h"
#include "bench/report/network_text.h"
#include "bench/report/peer_text.h"
#include "bench/report/training_text.h"
#include "bench/report/transport_text.h"
#include "bench/report/validation_text.h"
#include "common/text.h"
#include "common/units.h"
#include "pipeline/transform/transform.h"

namespace feedbench {
namespace {

// Causes of stall that are not stages get a row from this share on.
constexpr double kNotableShare = 0.05;

std::string TransformName(const std::string& transform) {
  if (!IsTransformList(transform)) return "transform " + transform;
  const bool emulated = Transform::Parse(transform).value_or(Transform()).emulated;
  return fmt::format("transform [{}]{}", transform, emulated ? " whose cost is emulated" : "");
}

std::string Arrivals(const Scenario& scenario) {
  const std::string pace =
      scenario.has_arrival_rate()
          ? fmt::format("{} batches/s a client", FormatNumber(scenario.arrival_rate()))
          : "closed loop";
  return fmt::format("{}, prefetch {}{}", pace, scenario.prefetch(),
                     scenario.has_epochs() ? ", clients as ranks, start-up included" : "");
}

bool IsStudy(const Result& result) {
  return result.predicted() || result.command() == "sweep" || result.command() == "tune" ||
         result.has_validation() || ComparesLoaders(result);
}

// What was measured, with everything emulated labelled so. What a sweep varies is in its rows.
std::string Heading(const Result& result) {
  if (result.has_validation()) return ValidationHeading(result);
  const Scenario& scenario = result.scenario();
  const DatasetSummary& dataset = result.dataset();
  std::string data;
  std::vector<std::string> facts;
  if (result.command() == "net") {
    const auto size = [](const Run& run) { return run.transport().batch_bytes(); };
    const uint32_t bytes = size(result.runs(0));
    const bool one_size = std::ranges::count(result.runs(), bytes, size) == result.runs_size();
    facts = {one_size ? "blank batches of " + FormatBytes(bytes) : "blank batches"};
  } else if (result.command() == "measure") {
    facts = {fmt::format("batch {}", scenario.batch_size()), "device " + scenario.device()};
  } else {
    if (result.has_dataset()) data = DescribeDataset(scenario.data(), dataset);
    facts = {fmt::format("batch {}", scenario.batch_size())};
    if (!dataset.opaque())
      facts.insert(facts.end(), {TransformName(scenario.transform()), scenario.payload()});
    facts.push_back(result.command() == "stress" ? Arrivals(scenario)
                                                 : "device " + scenario.device());
  }
  std::ranges::copy(TrainingFacts(result), std::back_inserter(facts));
  std::ranges::copy(NetworkFacts(result), std::back_inserter(facts));
  if (scenario.has_throttle()) {
    facts.push_back("emulated throttle " + scenario.throttle().ShortDebugString());
  }
  const Run& first = result.runs(0);
  const int repeats = std::max({first.series_size(), first.samples_per_second().values_size(),
                                first.prediction().measured_samples_per_second().values_size()});
  if (repeats > 0) facts.push_back("median (range) of " + Counted(repeats, "repeat"));
  std::erase(facts, "device ");
  return data + Paragraph(fmt::format("{}{}",
                                      result.command() != "net" && !scenario.sweep().empty()
                                          ? "unless swept: "
                                      : result.command() == "plan" ? "predicted for "
                                                                   : "",
                                      Join(facts, ", ")));
}

// Each side's figure: "TRAINER", or "TRAINER + SERVER".
std::string Sides(const Run& run, const std::function<std::string(const Process&)>& figure) {
  return figure(run.trainer()) + (run.has_server() ? " + " + figure(run.server()) : "");
}

std::string CpuPerSample(const Run& run) {
  if (!run.has_samples_per_second()) return kNotMeasured;
  return Sides(run, [](const Process& side) {
    return FormatSeconds(side.cpu_seconds_per_sample().median());
  });
}

std::string PeakMemory(const Run& run) {
  return Sides(run, [](const Process& side) { return FormatBytes(side.peak_resident_bytes()); });
}

// The trainer's host, and then the servers' unless they are on that one.
std::string CpuEnergy(const Run& run, const Result& result) {
  const auto joules = [](const Process& side) {
    return side.has_cpu_joules_per_sample() ? FormatJoules(side.cpu_joules_per_sample().median())
                                            : "not measured";
  };
  const bool one_machine = std::ranges::all_of(result.hosts(), [&](const Host& host) {
    return host.machine_id() == result.hosts(0).machine_id();
  });
  const bool any =
      run.trainer().has_cpu_joules_per_sample() || run.server().has_cpu_joules_per_sample();
  return one_machine || !any ? joules(run.trainer()) : Sides(run, joules);
}

std::string Stalls(const Run& run) {
  if (!run.has_stall_seconds()) return kNotMeasured;
  return FormatSeconds(run.stall_seconds().p99()) + ", " + FormatSeconds(run.stall_seconds().max());
}

// Only where it is large enough to matter.
std::string ClockError(const Run& run) {
  const auto network = std::ranges::find(run.stages(), "network", &Stage::name);
  const double bound = run.clock().error_bound_seconds();
  return Seconds(network != run.stages().end() && network->has_latency_seconds() &&
                     bound > 0.1 * network->latency_seconds().p50(),
                 bound);
}

std::string Passes(const Run& run) {
  return run.reading().cache_state() == "warm" ? kNotMeasured : PassRates(run.reading());
}

std::string Caching(const Run& run) {
  const Reading& reading = run.reading();
  if (!reading.has_resident_share()) return kNotMeasured;
  return fmt::format(
      "{}, {}", Percent(reading.resident_share().median()),
      reading.has_device_bytes() ? FormatBytes(reading.device_bytes()) : kNotMeasured);
}

std::string Requests(const Run& run) {
  const Reading& reading = run.reading();
  if (!reading.has_first_byte_seconds() || !reading.has_requests_per_second()) return kNotMeasured;
  return fmt::format("{}, {}", FormatNumber(reading.requests_per_second().median()),
                     FormatSeconds(reading.first_byte_seconds().p50()));
}

std::string AuditSummary(const Run& run) {
  const Audit& audit = run.audit();
  std::string text = FormatCount(audit.delivered()) + " delivered";
  for (const auto& [count, what] : {std::pair(audit.padded(), "as padding"),
                                    {audit.skipped(), "skipped"},
                                    {audit.missing(), "MISSING"},
                                    {audit.repeated(), "REPEATED"}}) {
    if (count > 0) text += fmt::format(", {} {}", FormatCount(count), what);
  }
  return text;
}

Row StageRow(const Stage& stage, const Scenario& scenario, bool stalls_matter) {
  std::string name = stage.name();
  if ((name == "feed" || (name == "step" && !stage.emulated())) && scenario.device() != "none")
    name += " (" + scenario.device() + ")";
  if (stage.emulated()) name += " (emulated)";
  const Latency& latency = stage.latency_seconds();
  const bool has_share = stalls_matter && stage.has_stall_share();
  return {name,
          (stage.at_least() ? "at least " : "") + Spread(stage.alone_samples_per_second()),
          Seconds(stage.has_cpu_seconds_per_sample(), stage.cpu_seconds_per_sample()),
          Seconds(stage.has_latency_seconds(), latency.p50()),
          Seconds(stage.has_latency_seconds(), latency.p99()),
          has_share ? Percent(stage.stall_share()) : kNotMeasured,
          has_share ? Bar(stage.stall_share()) : ""};
}

// As one table, so that the runs' columns line up.
std::string AllStages(const Result& result) {
  std::vector<Row> rows;
  for (const Run& run : result.runs()) {
    if (run.stages().empty()) continue;
    if (!rows.empty()) rows.emplace_back();
    std::ranges::move(StageRows(run, result.scenario()), std::back_inserter(rows));
  }
  return Block(rows);
}

std::string Tables(const Result& result) {
  if (result.command() == "storage") return RenderStorage(result);
  return Heading(result) + "\n" +
         (result.command() == "net"      ? RenderTransports(result)
          : result.command() == "stress" ? RenderStress(result)
          : ComparesLoaders(result)      ? RenderPeers(result)
          : result.command() == "run"    ? Block(OverviewRows(result)) + AllStages(result)
                                         : RenderDecision(result));
}

}  // namespace

std::string Conditions(const Result& result) {
  std::string text = result.command() == "storage" ? StorageHeading(result) : Heading(result);
  text.pop_back();
  const size_t first =
      result.has_dataset() ? DescribeDataset(result.scenario().data(), result.dataset()).size() : 0;
  if (first > 0 && first < text.size()) text.insert(first - 1, ";");
  std::ranges::replace(text, '\n', ' ');
  return text + ".";
}

std::vector<Row> OverviewRows(const Result& result) {
  Columns table(result);
  table.Add("samples/s", [](const Run& run) { return Spread(run.samples_per_second()); });
  table.Add("first pass, later passes", Passes);
  table.Add("harness's ceiling", [](const Run& run) {
    return run.has_harness_samples_per_second()
               ? FormatNumber(run.harness_samples_per_second().median())
               : kNotMeasured;
  });
  AddTrainingRows(result.scenario(), table);
  table.Add("stall p99, longest", Stalls);
  table.Add("first batch", [](const Run& run) { return FormatSeconds(run.first_batch_seconds()); });
  table.Add("CPU/sample, trainer + server", CpuPerSample);
  table.Add("CPU energy/sample, by host", [&](const Run& run) { return CpuEnergy(run, result); });
  table.Add("GPU energy/sample", [&](const Run& run) {
    const Process& trainer = run.trainer();
    return trainer.has_gpu_joules_per_sample()
               ? FormatJoules(trainer.gpu_joules_per_sample().median())
           : result.scenario().device().starts_with("cuda") ? "not measured"
                                                            : kNotMeasured;
  });
  table.Add("peak memory, trainer + server", PeakMemory);
  table.Add(
      result.dataset().opaque() ? "prefetch" : "decode threads, prefetch", [](const Run& run) {
        const uint32_t threads = DecodeThreads(run);
        return fmt::format("{}{}", threads > 0 ? fmt::format("{}, ", threads) : "", run.prefetch());
      });
  table.Add("read-ahead, reads, connections", [](const Run& run) {
    const Reading& reading = run.reading();
    return fmt::format(
        "{}{}{}",
        reading.has_read_ahead_bytes() ? FormatBytes(reading.read_ahead_bytes()) + ", " : "",
        reading.reads_in_flight(),
        run.has_connections() ? fmt::format(", {}", run.connections()) : "");
  });
  table.Add("cached at start, read from disk", Caching);
  table.Add("requests/s, first byte p50", Requests);
  table.Add("read amplification", [&](const Run& run) {
    const bool telling = result.dataset().shards() > 0 && run.reading().has_read_amplification();
    return telling ? fmt::format("{:.2f}", run.reading().read_amplification()) : kNotMeasured;
  });
  table.Add("error bound of network times", ClockError);
  table.Add("audit of one repeat", AuditSummary);
  table.Add("digest", [](const Run& run) {
    return run.audit().has_digest() ? run.audit().digest() : kNotMeasured;
  });
  return table.rows();
}

std::vector<Row> StageRows(const Run& run, const Scenario& scenario) {
  std::vector<Row> rows = {
      {run.name() + " stage", "alone, samples/s", "CPU/sample", "p50", "p99", "stall"}};
  // Shares of next to nothing would only alarm.
  const bool stalls_matter = !KeepsUpWithStep(run);
  for (const Stage& stage : run.stages()) rows.push_back(StageRow(stage, scenario, stalls_matter));
  if (!stalls_matter || run.stages().empty()) return rows;
  for (const auto& [share, name] : {std::pair(run.prefetch_stall_share(), "(prefetch)"),
                                    {run.harness_stall_share(), "(harness)"}}) {
    if (share >= kNotableShare) rows.push_back({name, "", "", "", "", Percent(share), Bar(share)});
  }
  return rows;
}

std::string RenderText(const Result& result) {
  std::string text = Tables(result) + Block(RankRows(result)) + Block(CheckRows(result)) +
                     (IsStudy(result) ? "" : RenderNetwork(result)) + Paragraph(result.verdict());
  for (const Warning& warning : result.warnings()) {
    constexpr std::string_view kLabel = "warning: ";
    text += Paragraph(fmt::format("{}{}. {}", kLabel, warning.evidence(), warning.remedy()),
                      kLabel.size());
  }
  return text;
}

}  // namespace feedbench
