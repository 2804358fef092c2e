#include "bench/analysis/verdict.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/core.h>

#include "bench/analysis/bottleneck.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

// Stages with less of the CPU time than this go unmentioned.
constexpr double kNotableCpuShare = 0.1;

double Rate(const Run& run) { return run.samples_per_second().median(); }

std::string Capitalized(std::string text) {
  return text.replace(0, 1, Uppercase(text.substr(0, 1)));
}

std::string Subject(const Run& run, const std::string& name) {
  const Stage* stage = FindStage(run, name);
  const std::string_view label = stage != nullptr && stage->emulated() ? " (emulated)" : "";
  return fmt::format("{}{}{}", name == "network" || name == "feed" ? "the " : "", name, label);
}

// `whom` is the run's name, or "both".
std::string Limit(const Run& run, std::string_view whom) {
  if (run.bottleneck() == "step") return fmt::format("Loading keeps up with the step in {}.", whom);
  if (run.bottleneck() == "prefetch") {
    return fmt::format("The prefetch of {} limits {}: credit ran out with no stage saturated.",
                       run.prefetch(), whom);
  }
  if (run.bottleneck() == "harness")
    return fmt::format("feedbench's own overhead limits {}.", whom);
  std::vector<std::string> subjects = {Subject(run, run.bottleneck())};
  for (const std::string& name : run.also_limiting()) subjects.push_back(Subject(run, name));
  return fmt::format("{} {} {}.", Capitalized(JoinWords(subjects, "and")),
                     subjects.size() > 1 ? "are within noise of each other, and limit" : "limits",
                     whom);
}

// Empty unless the cores are full and more than one stage has a notable part in that.
std::string CoreShares(const Run& run, const Result& result) {
  double total = 0;
  for (const Stage& stage : run.stages()) total += stage.cpu_seconds_per_sample();
  if (total == 0 || run.bottleneck() == "step" || !CoresAreFull(run, result)) return "";
  std::vector<std::string> shares;
  for (const Stage& stage : run.stages()) {
    const double share = stage.cpu_seconds_per_sample() / total;
    if (share >= kNotableCpuShare)
      shares.push_back(fmt::format("{} {:.0f}%", stage.name(), 100 * share));
  }
  if (shares.size() < 2) return "";
  return fmt::format("In {} the stages fill the cores together: {}.", run.name(),
                     Join(shares, ", "));
}

std::string NoiseRemark(const Range& a, const Range& b) {
  if (BeyondNoise(a, b)) return "";
  return std::min(a.values_size(), b.values_size()) < 2
             ? ", which one repeat cannot tell from noise"
             : ", which is inside the noise";
}

std::string CpuRemark(const Run& local, const Run& remote) {
  const double freed = local.trainer().cpu_seconds_per_sample().median() -
                       remote.trainer().cpu_seconds_per_sample().median();
  return fmt::format("{} {} of trainer CPU per sample", freed >= 0 ? "frees" : "adds",
                     FormatSeconds(std::abs(freed)));
}

std::string Comparison(const Run& local, const Run& remote, const Result& result) {
  const std::string cpu = CpuRemark(local, remote);
  if (local.bottleneck() == "step" && remote.bottleneck() == "step") {
    return fmt::format("Neither is faster. Going remote {}.", cpu);
  }
  const double change = Rate(remote) / Rate(local) - 1;
  const std::string noise = NoiseRemark(local.samples_per_second(), remote.samples_per_second());
  if (SharesCores(result)) {
    return fmt::format("On shared cores, going remote {} {:.1f}%{}, and {}.",
                       change < 0 ? "costs" : "gains", 100 * std::abs(change), noise, cpu);
  }
  if (!noise.empty()) {
    return fmt::format("No winner: remote differs by {:+.1f}%{}. Going remote {}.", 100 * change,
                       noise, cpu);
  }
  return fmt::format("{} loading wins, at {:.2f} times the rate. Going remote {}.",
                     change > 0 ? "Remote" : "Local", std::max(1 + change, 1 / (1 + change)), cpu);
}

std::vector<std::string> LoadingSentences(const std::vector<const Run*>& runs,
                                          const Result& result) {
  std::vector<std::string> sentences;
  if (runs.size() == 2 && Limit(*runs[0], "") == Limit(*runs[1], "")) {
    sentences.push_back(Limit(*runs[0], "both"));
  } else {
    for (const Run* run : runs) sentences.push_back(Limit(*run, "the " + run->name() + " run"));
  }
  sentences.push_back(CoreShares(*runs.back(), result));
  if (runs.size() == 2) sentences.push_back(Comparison(*runs[0], *runs[1], result));
  sentences.push_back(
      fmt::format("This covers feedbench's loader with the {} transform and {} payload.",
                  result.scenario().transform(), result.scenario().payload()));
  return sentences;
}

std::vector<std::string> TransportSentences(const std::vector<const Run*>& runs,
                                            const Result& result) {
  const Run* grpc = FindRun(result, "grpc");
  if (grpc == nullptr || !grpc->has_samples_per_second()) return {"grpc was not measured."};
  std::vector<std::string> sentences = {
      fmt::format("grpc carries {}/s{}.", FormatBytes(grpc->bytes_per_second().median()),
                  result.scenario().has_link() ? " over the emulated link" : "")};
  for (const Run* other : runs) {
    if (other == grpc) continue;
    sentences.push_back(
        fmt::format("That is {:.2f} times {}{}.", Rate(*grpc) / Rate(*other), other->name(),
                    NoiseRemark(grpc->samples_per_second(), other->samples_per_second())));
  }
  if (grpc->bottleneck() != "network") sentences.push_back(Limit(*grpc, "it"));
  return sentences;
}

}  // namespace

std::string Verdict(const Result& result) {
  std::vector<const Run*> measured;
  for (const Run& run : result.runs()) {
    if (run.has_samples_per_second()) measured.push_back(&run);
  }
  if (measured.empty()) return "Too short to measure.";
  std::vector<std::string> sentences =
      (result.command() == "net" ? TransportSentences : LoadingSentences)(measured, result);
  if (result.partial()) sentences.insert(sentences.begin(), "This result is partial.");
  std::erase(sentences, "");
  return Join(sentences, " ");
}

}  // namespace feedbench
