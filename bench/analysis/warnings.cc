#include "bench/analysis/warnings.h"

#include <array>
#include <optional>
#include <string>

#include "bench/analysis/bottleneck.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr double kFewSteps = 10;
constexpr double kFewSeconds = 0.5;
constexpr double kNoisySpread = 0.15;
// The two methods disagree if the blamed stage alone is this many times faster than the run.
constexpr double kSuspectHeadroom = 2;
constexpr double kBusyEmulatorCores = 0.5;

// What shows that a warning applies, or nothing if it does not.
using Evidence = std::optional<std::string>;

struct Rule {
  std::string_view code;
  Evidence (*evidence)(const Run& run, const Result& result);
  std::string_view remedy;
};

Evidence SharedCores(const Run& run, const Result& result) {
  if (!run.has_server() || !SharesCores(result)) return std::nullopt;
  return fmt::format("server and trainer shared {:g} core(s)", result.hosts(0).cores());
}

Evidence PageCache(const Run& run, const Result& /*result*/) {
  const Reading& reading = run.reading();
  if (!reading.has_device_bytes() || reading.cache_state() == "cold") return std::nullopt;
  return fmt::format("the data came from the page cache: {} of the {} read touched a disk",
                     FormatBytes(reading.device_bytes()), FormatBytes(reading.stored_bytes()));
}

Evidence StoreCache(const Run& run, const Result& result) {
  const Reading& reading = run.reading();
  if (result.dataset().store() != "s3" || reading.passes() <= 1) return std::nullopt;
  return fmt::format(
      "the {} run read the bucket {:.1f} times over, and the store may have cached it", run.name(),
      reading.passes());
}

Evidence TooShort(const Run& run, const Result& /*result*/) {
  if (!run.has_samples_per_second()) {
    return fmt::format("the {} run was too short to measure: warm-up takes at least {} batches",
                       run.name(), run.prefetch() + 1);
  }
  if (run.measured_steps() >= kFewSteps && run.measured_seconds() >= kFewSeconds)
    return std::nullopt;
  return fmt::format("the {} run measured only {} batches in {}", run.name(),
                     FormatCount(run.measured_steps()), FormatSeconds(run.measured_seconds()));
}

Evidence Noisy(const Run& run, const Result& /*result*/) {
  const Range& rate = run.samples_per_second();
  if (rate.high() - rate.low() <= kNoisySpread * rate.median()) return std::nullopt;
  return fmt::format("the {} run's repeats span {:.0f}% of their median", run.name(),
                     100 * (rate.high() - rate.low()) / rate.median());
}

Evidence Unoptimized(const Run& /*run*/, const Result& result) {
  for (const Host& host : result.hosts()) {
    if (!host.optimized_build()) return fmt::format("the {}'s build is not optimised", host.role());
  }
  return std::nullopt;
}

Evidence HarnessLimit(const Run& run, const Result& /*result*/) {
  if (run.bottleneck() != "harness") return std::nullopt;
  return fmt::format("the {} run measured feedbench's own cost per batch, and not loading",
                     run.name());
}

Evidence EmulatorLimit(const Run& run, const Result& result) {
  const bool busy = run.link_emulator_cores() >= kBusyEmulatorCores &&
                    (run.bottleneck() == "network" || CoresAreFull(run, result));
  if (!busy) return std::nullopt;
  return fmt::format(
      "the link emulator kept {:.1f} cores busy, and may itself have limited the {} run",
      run.link_emulator_cores(), run.name());
}

Evidence MethodsDisagree(const Run& run, const Result& result) {
  const Stage* stage = FindStage(run, run.bottleneck());
  if (stage == nullptr || CoresAreFull(run, result)) return std::nullopt;
  const double headroom =
      stage->alone_samples_per_second().median() / run.samples_per_second().median();
  if (headroom < kSuspectHeadroom) return std::nullopt;
  return fmt::format("{} stalls the {} run, yet alone it is {:.1f} times as fast", stage->name(),
                     run.name(), headroom);
}

Evidence CpuFeed(const Run& /*run*/, const Result& result) {
  if (result.scenario().device() != "cpu") return std::nullopt;
  return "the feed ran on the CPU, so its figures say nothing about a GPU";
}

Evidence Skipped(const Run& run, const Result& /*result*/) {
  if (run.skipped().empty()) return std::nullopt;
  return fmt::format("the {} run skipped {} sample(s), such as {}", run.name(),
                     FormatCount(run.audit().skipped()), Printable(run.skipped(0)));
}

Evidence NoBaseline(const Run& /*run*/, const Result& result) {
  if (result.command() != "net" || FindRun(result, "tcp") != nullptr) return std::nullopt;
  return "tcp was not measured, because the server has no raw TCP port";
}

constexpr std::array<Rule, 12> kRules = {{
    {"unoptimized_build", Unoptimized, "Build with the release preset."},
    {"too_short", TooShort, "Raise --duration or --epochs."},
    {"noisy", Noisy, "Stop other work, or raise --duration and --repeats."},
    {"harness_limit", HarnessLimit, "Raise --batch-size."},
    {"link_emulator_limit", EmulatorLimit, "Use more cores, or a real link."},
    {"methods_disagree", MethodsDisagree,
     "Look for other load, or raise --prefetch and --duration."},
    {"skipped_samples", Skipped, "The JSON result names more of them."},
    {"no_tcp_baseline", NoBaseline, "Start it with --raw-tcp-port."},
    {"shared_cores", SharedCores, "Pass --server to measure a loader on another host."},
    {"page_cache", PageCache, "To measure storage, use more data than memory."},
    {"store_cache", StoreCache, "Use more data than one repeat reads."},
    {"cpu_feed", CpuFeed, "--device none leaves it out."},
}};

}  // namespace

std::vector<Warning> Warnings(const Result& result) {
  std::vector<Warning> warnings;
  for (const Rule& rule : kRules) {
    for (const Run& run : result.runs()) {
      const Evidence evidence = rule.evidence(run, result);
      if (!evidence) continue;
      Warning& warning = warnings.emplace_back();
      warning.set_code(std::string(rule.code));
      warning.set_evidence(*evidence);
      warning.set_remedy(std::string(rule.remedy));
      break;
    }
  }
  return warnings;
}

Status CheckDelivery(const Result& result) {
  for (const Run& run : result.runs()) {
    const Audit& audit = run.audit();
    if (audit.missing() > 0 || audit.repeated() > 0) {
      return Error(StatusCode::kDataLoss, "the {} run lost {} sample(s) and repeated {}",
                   run.name(), FormatCount(audit.missing()), FormatCount(audit.repeated()));
    }
    if (audit.digest() != result.runs(0).audit().digest()) {
      return Error(StatusCode::kDataLoss,
                   "the {} and {} runs delivered different bytes\n"
                   "Check that both hosts have the same files and the same libjpeg.",
                   result.runs(0).name(), run.name());
    }
  }
  return {};
}

}  // namespace feedbench
