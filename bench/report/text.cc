#include "bench/report/text.h"

#include <algorithm>
#include <functional>
#include <vector>

#include <fmt/core.h>

#include "bench/report/data_text.h"
#include "bench/report/layout.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

// Causes of stall that are not stages get a row from this share on.
constexpr double kNotableShare = 0.05;

std::string Percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string Seconds(bool measured, double seconds) {
  return measured ? FormatSeconds(seconds) : kNotMeasured;
}

std::string TransformName(const std::string& transform) {
  if (transform.find_first_of("(,") == std::string::npos) return "transform " + transform;
  const bool emulated = transform.find("cpu_time") != std::string::npos;
  return fmt::format("transform [{}]{}", transform, emulated ? " whose cpu_time is emulated" : "");
}

// What was measured, with everything emulated labelled so.
std::string Heading(const Result& result) {
  const Scenario& scenario = result.scenario();
  const DatasetSummary& dataset = result.dataset();
  std::string data;
  std::vector<std::string> facts;
  if (result.command() == "net") {
    facts = {"blank batches of " + FormatBytes(scenario.batch_bytes()),
             Counted(scenario.connections(), "connection")};
  } else {
    data = DescribeDataset(scenario.data(), dataset);
    facts = {fmt::format("batch {}", scenario.batch_size())};
    if (!dataset.opaque())
      facts.insert(facts.end(), {TransformName(scenario.transform()), scenario.payload()});
    facts.push_back("device " + scenario.device());
  }
  if (scenario.has_step_seconds()) {
    facts.push_back("emulated step " + FormatSeconds(scenario.step_seconds()));
  }
  if (scenario.has_link()) {
    facts.push_back("emulated round trip " + FormatSeconds(scenario.link().rtt_seconds()));
    if (scenario.link().has_rate_bytes_per_second())
      facts.back() += fmt::format(" at {}/s", FormatBytes(scenario.link().rate_bytes_per_second()));
  }
  if (scenario.has_throttle()) {
    facts.push_back("emulated throttle " + scenario.throttle().ShortDebugString());
  }
  facts.push_back("median (range) of " + Counted(result.runs(0).series_size(), "repeat"));
  return data + Paragraph(Join(facts, ", "));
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

std::string CpuPerGigabyte(const Run& run) {
  if (!run.has_samples_per_second()) return kNotMeasured;
  const double samples = 1e9 * run.samples_per_second().median() / run.bytes_per_second().median();
  return Sides(run, [samples](const Process& side) {
    return fmt::format("{:.2f}", side.cpu_seconds_per_sample().median() * samples);
  });
}

std::string PeakMemory(const Run& run) {
  return Sides(run, [](const Process& side) { return FormatBytes(side.peak_resident_bytes()); });
}

std::string Stalls(const Run& run) {
  if (!run.has_stall_seconds()) return kNotMeasured;
  return FormatSeconds(run.stall_seconds().p99()) + ", " + FormatSeconds(run.stall_seconds().max());
}

std::string NetworkLatency(const Run& run) {
  if (run.stages().empty()) return kNotMeasured;
  const Latency& latency = run.stages(0).latency_seconds();
  return FormatSeconds(latency.p50()) + ", " + FormatSeconds(latency.p99());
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
  const Reading& reading = run.reading();
  if (!reading.has_first_pass_samples_per_second() || reading.cache_state() == "warm") {
    return kNotMeasured;
  }
  return FormatNumber(reading.first_pass_samples_per_second()) + ", " +
         FormatNumber(reading.later_passes_samples_per_second());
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
  for (const auto& [count, what] : {std::pair(audit.skipped(), "skipped"),
                                    {audit.missing(), "MISSING"},
                                    {audit.repeated(), "REPEATED"}}) {
    if (count > 0) text += fmt::format(", {} {}", FormatCount(count), what);
  }
  return text;
}

// The runs side by side. A figure that no run has gets no row.
std::string Overview(const Result& result) {
  std::vector<Row> rows;
  const auto add = [&](const char* name, const std::function<std::string(const Run&)>& figure) {
    Row row = {name};
    for (const Run& run : result.runs()) row.push_back(figure(run));
    if (std::ranges::count(row, kNotMeasured) < result.runs_size()) rows.push_back(std::move(row));
  };
  add("", &Run::name);
  if (result.command() == "net") {
    add("GB/s", [](const Run& run) { return Spread(run.bytes_per_second(), 1e-9); });
    add("batch p50, p99", NetworkLatency);
    add("CPU-s/GB, trainer + server", CpuPerGigabyte);
    add("prefetch", [](const Run& run) { return std::to_string(run.prefetch()); });
    return Table(rows);
  }
  add("samples/s", [](const Run& run) { return Spread(run.samples_per_second()); });
  add("first pass, later passes", Passes);
  add("harness's ceiling", [](const Run& run) {
    return run.has_harness_samples_per_second()
               ? FormatNumber(run.harness_samples_per_second().median())
               : kNotMeasured;
  });
  add("utilisation, % (emulated step)",
      [](const Run& run) { return Spread(run.accelerator_utilization(), 100); });
  add("stall p99, longest", Stalls);
  add("first batch", [](const Run& run) { return FormatSeconds(run.first_batch_seconds()); });
  add("CPU/sample, trainer + server", CpuPerSample);
  add("peak memory, trainer + server", PeakMemory);
  add(result.dataset().opaque() ? "prefetch" : "decode threads, prefetch", [](const Run& run) {
    const uint32_t threads = std::max(run.trainer().workers(), run.server().workers());
    return fmt::format("{}{}", threads > 0 ? fmt::format("{}, ", threads) : "", run.prefetch());
  });
  add("cached at start, read from disk", Caching);
  add("requests/s, first byte p50", Requests);
  add("read amplification", [&](const Run& run) {
    const bool telling = result.dataset().shards() > 0 && run.reading().has_read_amplification();
    return telling ? fmt::format("{:.2f}", run.reading().read_amplification()) : kNotMeasured;
  });
  add("error bound of network times", ClockError);
  add("audit of one repeat", AuditSummary);
  add("digest", [](const Run& run) {
    return run.audit().has_digest() ? run.audit().digest() : kNotMeasured;
  });
  return Table(rows);
}

Row StageRow(const Stage& stage, const Scenario& scenario, bool stalls_matter) {
  std::string name = stage.name();
  if (name == "feed") name += " (" + scenario.device() + ")";
  if (stage.emulated()) name += " (emulated)";
  const Latency& latency = stage.latency_seconds();
  const bool has_share = stalls_matter && stage.has_stall_share();
  return {name,
          Spread(stage.alone_samples_per_second()),
          Seconds(stage.has_cpu_seconds_per_sample(), stage.cpu_seconds_per_sample()),
          Seconds(stage.has_latency_seconds(), latency.p50()),
          Seconds(stage.has_latency_seconds(), latency.p99()),
          has_share ? Percent(stage.stall_share()) : kNotMeasured,
          has_share ? Bar(stage.stall_share()) : ""};
}

std::string Stages(const Result& result) {
  std::vector<Row> rows;
  for (const Run& run : result.runs()) {
    if (run.stages().empty()) continue;
    if (!rows.empty()) rows.emplace_back();
    rows.push_back(
        {run.name() + " stage", "alone, samples/s", "CPU/sample", "p50", "p99", "stall"});
    // Shares of next to nothing would only alarm.
    const bool stalls_matter = run.bottleneck() != "step";
    for (const Stage& stage : run.stages()) {
      rows.push_back(StageRow(stage, result.scenario(), stalls_matter));
    }
    if (!stalls_matter) continue;
    for (const auto& [share, name] : {std::pair(run.prefetch_stall_share(), "(prefetch)"),
                                      {run.harness_stall_share(), "(harness)"}}) {
      if (share >= kNotableShare) {
        rows.push_back({name, "", "", "", "", Percent(share), Bar(share)});
      }
    }
  }
  return rows.empty() ? "" : Table(rows) + "\n";
}

}  // namespace

std::string RenderText(const Result& result) {
  std::string text = result.command() == "storage"
                         ? RenderStorage(result)
                         : Heading(result) + "\n" + Overview(result) + "\n";
  if (result.command() == "run") text += Stages(result);
  text += Paragraph(result.verdict());
  for (const Warning& warning : result.warnings()) {
    constexpr std::string_view kLabel = "warning: ";
    text += Paragraph(fmt::format("{}{}. {}", kLabel, warning.evidence(), warning.remedy()),
                      kLabel.size());
  }
  return text;
}

}  // namespace feedbench
