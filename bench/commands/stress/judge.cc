#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "bench/commands/stress/stress.h"
#include "bench/model/warnings.h"
#include "bench/result/hosts.h"
#include "bench/result/run.h"
#include "bench/result/verdict.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench::stress {
namespace {

constexpr double kNearPeak = 0.9;
constexpr double kMetDemand = 0.95;
// Smaller changes over a soak are called steady.
constexpr double kSteadyRate = 0.1;
constexpr double kSteadyMemory = 0.05;
constexpr double kTellingSoakSeconds = 58;

bool KeepsUp(const Run& run) {
  const StressPoint& point = run.stress();
  return point.errors() == 0 &&
         point.batches_per_second().median() >= kMetDemand * point.offered_batches_per_second();
}

std::string KneeSentence(const Result& result) {
  const Run& last = *result.runs().rbegin();
  const auto knee =
      std::ranges::find(result.runs(), true, [](const Run& run) { return run.stress().knee(); });
  const auto rate = [](const Run& run) { return FormatNumber(SampleRate(run)) + " samples/s"; };
  if (result.scenario().stress().has_arrival_rate()) {
    if (knee != result.runs().end()) {
      return fmt::format(
          "The server keeps up with {}, at {}. It falls behind the arrival rate with more.",
          knee->name(), rate(*knee));
    }
    return KeepsUp(result.runs(0))
               ? fmt::format("The server keeps up with the arrival rate of {}, at {}.", last.name(),
                             rate(last))
               : fmt::format("The server falls behind the arrival rate even with {}.",
                             result.runs(0).name());
  }
  if (knee != result.runs().end()) {
    const std::string beyond = SampleRate(last) < kNearPeak * SampleRate(*knee)
                                   ? "With more clients it falls to " + rate(last)
                               : last.stress().errors() > 0
                                   ? "More clients add nothing"
                                   : "More clients raise the latency, and not the total rate";
    return fmt::format("The rate levels off at {}, with {}. {}.", knee->name(), rate(*knee),
                       beyond);
  }
  return fmt::format(
      "{} {} {}{}.", last.name(), last.stress().clients() == 1 ? "gets" : "get", rate(last),
      result.runs_size() > 1 ? ", and the rate is still rising. Try more --clients" : "");
}

std::string ClientsSentence(const Run& run, const Result& result) {
  const StressPoint& point = run.stress();
  std::vector<std::string> facts;
  if (point.has_latency_seconds())
    facts.push_back("a batch's p99 latency is " + FormatSeconds(point.latency_seconds().p99()));
  if (point.clients() > point.errors() + 1) {
    facts.push_back(fmt::format("the slowest client gets {:.2f} of the mean rate",
                                point.slowest_share().median()));
  }
  if (run.server().has_cpu_seconds_per_sample()) {
    facts.push_back(fmt::format("the servers use {:.1f} of their {} cores",
                                BusyCores(run, run.server()), ServerCores(result)));
  }
  return facts.empty() ? "" : fmt::format("With {}, {}.", run.name(), JoinWords(facts, "and"));
}

std::string DriftSentence(const StressPoint& point) {
  const Drift& drift = point.drift();
  if (!drift.has_rate_change())
    return point.has_drift() ? "The soak was too short to show drift." : "";
  const auto change = [](double share, double steady) {
    return fmt::format("{} ({:+.1f}%)",
                       std::abs(share) < steady ? "is steady"
                       : share > 0              ? "rises"
                                                : "falls",
                       100 * share);
  };
  std::string sentence = "Over the soak, the rate " + change(drift.rate_change(), kSteadyRate);
  if (drift.has_memory_change()) {
    sentence +=
        fmt::format(" and server memory {}, at up to {} of a budget of {}",
                    change(drift.memory_change(), kSteadyMemory),
                    FormatBytes(point.resident_bytes()), FormatBytes(point.memory_budget_bytes()));
  }
  return sentence + (drift.points().rbegin()->seconds() < kTellingSoakSeconds
                         ? ", but a soak of under a minute is too short to rely on."
                         : ".");
}

void MarkKnee(Result& result) {
  auto& runs = *result.mutable_runs();
  auto knee = runs.end();
  if (result.scenario().stress().has_arrival_rate()) {
    const auto behind = std::ranges::find_if_not(runs, KeepsUp);
    if (behind != runs.begin()) knee = behind - 1;
  } else {
    const double best = SampleRate(std::ranges::max(runs, {}, SampleRate));
    knee = std::ranges::find_if(
        runs, [best](const Run& run) { return SampleRate(run) >= kNearPeak * best; });
  }
  if (runs.end() - knee > 1) knee->mutable_stress()->set_knee(true);
}

Sentences StressSentences(const Result& result) {
  const Run& last = *result.runs().rbegin();
  std::vector<std::string> sentences = {KneeSentence(result), ClientsSentence(last, result),
                                        DriftSentence(last.stress()), FaultSentence(last)};
  if (last.stress().has_reads_per_epoch()) {
    sentences.push_back(fmt::format("Each byte of the data was read {:.2f} times an epoch.",
                                    last.stress().reads_per_epoch()));
  }
  const auto failed =
      std::ranges::find_if(result.runs(), [](const Run& run) { return run.stress().errors() > 0; });
  sentences.push_back(failed == result.runs().end()
                          ? "No client failed."
                          : fmt::format("Clients begin to fail at {}: {}.", failed->name(),
                                        failed->stress().causes(0)));
  return sentences;
}

}  // namespace

void Judge(Result& result) {
  MarkKnee(result);
  SetVerdict(StressSentences, result);
  AddWarnings(SharedRules(), result, {&*result.runs().rbegin()});
}

}  // namespace feedbench::bench::stress
