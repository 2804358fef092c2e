#include "bench/analysis/verdict.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/core.h>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/delivery.h"
#include "bench/analysis/hosts.h"
#include "bench/analysis/knee.h"
#include "bench/analysis/limiting_setting.h"
#include "bench/analysis/network.h"
#include "bench/analysis/peers.h"
#include "bench/analysis/range.h"
#include "bench/analysis/saturation.h"
#include "bench/analysis/training.h"
#include "bench/analysis/transport.h"
#include "bench/plan/advice.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

// Stages with less of the CPU time than this go unmentioned.
constexpr double kNotableCpuShare = 0.1;
// So does a smaller share of the time that ranks lose to one another.
constexpr double kNotableLoss = 0.01;

std::string Subject(const Run& run, const std::string& name, const Result& result) {
  const Stage* stage = FindStage(run, name);
  const bool on_cpu = name == "feed" && result.scenario().device() == "cpu";
  return fmt::format("{}{}{}{}", name == "storage" || name == "decode" ? "" : "the ",
                     on_cpu ? "CPU " : "", name,
                     stage != nullptr && stage->emulated() ? " (emulated)" : "");
}

// Empty unless the bottleneck's stall includes waits that are not its steady work.
std::string Disruption(const Run& run) {
  const auto struck = [&](const FaultEffect& effect) {
    return run.bottleneck() == (effect.fault().storage() ? "storage" : "network");
  };
  if (std::ranges::any_of(run.faults(), struck)) return ", counting the waits for its faults";
  const bool lost =
      run.bottleneck() == "network" && std::ranges::any_of(run.servers(), &ServerUse::losses);
  return lost ? ", counting the waits for a lost server" : "";
}

// `whom` is the run's name, or "both".
std::string LimitSentence(const Run& run, std::string_view whom, const Result& result) {
  if (!run.has_bottleneck()) {
    return fmt::format("{} was too short to measure.", Capitalized(std::string(whom)));
  }
  const char* step = run.has_model() ? "model" : "emulated step";
  if (run.bottleneck() == "step") {
    return KeepsUpWithStep(run)
               ? fmt::format("Loading keeps up with the {} in {}.", step, whom)
               : fmt::format("The {} limits {}, on cores that loading needs too.", step, whom);
  }
  if (run.bottleneck() == "ranks") {
    return fmt::format("Loading keeps up, and waiting for other ranks limits {}.", whom);
  }
  if (IsSizingOption(run.bottleneck())) return SettingSentence(run, whom, result);
  if (run.bottleneck() == "harness") {
    return fmt::format("feedbench's own overhead limits {}.", whom);
  }
  std::vector<std::string> subjects = {Subject(run, run.bottleneck(), result)};
  for (const std::string& name : run.also_limiting()) {
    subjects.push_back(Subject(run, name, result));
  }
  return fmt::format("{} {} {}{}.", Capitalized(JoinWords(subjects, "and")),
                     subjects.size() > 1 ? "are within noise of each other, and limit" : "limits",
                     whom, Disruption(run));
}

// Empty unless cores are full and more than one stage has a notable part in that.
std::string CoreSharesSentence(const Run& run, const Result& result) {
  const std::vector<const Stage*> crowded = StagesOnFullCores(run, result);
  double total = 0;
  for (const Stage* stage : crowded) total += stage->cpu_seconds_per_sample();
  if (total == 0 || KeepsUpWithStep(run)) return "";
  std::vector<std::string> shares;
  for (const Stage* stage : crowded) {
    const double share = stage->cpu_seconds_per_sample() / total;
    if (share >= kNotableCpuShare) {
      shares.push_back(fmt::format("{} {:.0f}%", stage->name(), 100 * share));
    }
  }
  if (shares.size() < 2) return "";
  return fmt::format("In the {} run, stages fill the cores together: {}.", run.name(),
                     Join(shares, ", "));
}

// What keeping in step cost the run. Empty if that was next to nothing.
std::string JobSentence(const Run& run) {
  const JobReport& job = run.job();
  const double slowest = job.lost_to_slowest().median();
  const double communication = job.lost_to_communication().median();
  if (slowest + communication < kNotableLoss) return "";
  // It is the slowest at most steps only if it waits far less than the others.
  const bool straggler =
      job.ranks(static_cast<int>(job.slowest_rank())).waited().median() < slowest / 4 &&
      slowest >= kNotableLoss;
  return fmt::format("In the {} run, ranks lose {:.1f}% of their time to {}, and {:.1f}% to {}.",
                     run.name(), 100 * slowest,
                     straggler ? fmt::format("rank {}, the slowest", job.slowest_rank())
                               : "whichever is the slowest",
                     100 * communication,
                     job.has_backend() ? "averaging gradients" : "the barrier");
}

// Empty unless the stages alone point to another stage than the stalls do.
std::string Dissent(const Run& run) {
  const auto ceiling = [](const Stage& stage) { return stage.alone_samples_per_second().median(); };
  const Stage* named = FindStage(run, run.bottleneck());
  if (named == nullptr || named->name() == "step" || run.has_step_stretch()) return "";
  const Stage* lowest = named;
  for (const Stage& stage : run.stages()) {
    if (stage.has_alone_samples_per_second() && !stage.at_least() &&
        ceiling(stage) < ceiling(*lowest))
      lowest = &stage;
  }
  if (lowest == named || std::ranges::count(run.also_limiting(), lowest->name()) > 0) return "";
  return fmt::format("Alone, though, {} has the {} run's lowest ceiling: {} samples/s.",
                     lowest->name(), run.name(), FormatNumber(ceiling(*lowest)));
}

// Empty unless there are several, and the limit lies after them.
std::string MoreServers(const Run& run, const Result& result) {
  const auto network = std::ranges::find(run.stages(), "network", &Stage::name);
  const auto limit = std::ranges::find(run.stages(), run.bottleneck(), &Stage::name);
  if (run.servers_size() < 2 || !run.has_bottleneck() || limit < network ||
      IsSizingOption(run.bottleneck()) || KeepsUpWithStep(run)) {
    return "";
  }
  if (!Disruption(run).empty()) return "";
  if (limit != network) return "That is in the trainer, so more servers will not help.";
  if (result.scenario().throttle().has_network()) return "";
  return result.scenario().has_link()
             ? "All servers share that link, so more servers will not help."
             : "More servers will not help, unless it is their own interfaces that are full.";
}

std::string CpuRemark(const Run& local, const Run& remote) {
  const Range& before = local.trainer().cpu_seconds_per_sample();
  const Range& after = remote.trainer().cpu_seconds_per_sample();
  const double freed = before.median() - after.median();
  // No noise doubles a CPU time.
  const bool plain = 2 * std::abs(freed) > std::max(before.median(), after.median());
  return fmt::format("{} {} of trainer CPU per sample{}", freed >= 0 ? "frees" : "adds",
                     FormatSeconds(std::abs(freed)), plain ? "" : NoiseRemark(before, after));
}

std::string ComparisonSentence(const Run& local, const Run& remote, const Result& result) {
  const std::string going =
      result.scenario().has_link() ? "going remote over the emulated link" : "going remote";
  const std::string cpu = CpuRemark(local, remote);
  const std::string cpu_sentence = fmt::format("{} {}.", Capitalized(going), cpu);
  if (KeepsUpWithStep(local) && KeepsUpWithStep(remote)) return cpu_sentence;
  const double change = SampleRate(remote) / SampleRate(local) - 1;
  const std::string noise = NoiseRemark(local.samples_per_second(), remote.samples_per_second());
  if (SharesCores(result)) {
    return fmt::format("On shared cores, {} {} {:.1f}%{}, and {}.", going,
                       change < 0 ? "costs" : "gains", 100 * std::abs(change), noise, cpu);
  }
  if (!noise.empty()) {
    return fmt::format("No winner: remote differs by {:+.1f}%{}. {}", 100 * change, noise,
                       cpu_sentence);
  }
  const Run& winner = change > 0 ? remote : local;
  const Run& loser = change > 0 ? local : remote;
  const std::string threads =
      result.dataset().opaque()
          ? ""
          : fmt::format(", with {} against {}", Counted(DecodeThreads(winner), "decode thread"),
                        DecodeThreads(loser));
  return fmt::format("{} loading wins, at {:.2f} times the rate{}. {}", Capitalized(winner.name()),
                     SampleRate(winner) / SampleRate(loser), threads, cpu_sentence);
}

std::string Coverage(const Result& result) {
  if (result.dataset().opaque())
    return "This covers feedbench's loader on records that it does not decode.";
  const std::string& transform = result.scenario().transform();
  const bool list = IsTransformList(transform);
  return fmt::format("This covers feedbench's loader with the {} and {} payload.",
                     list ? fmt::format("transform [{}]", transform) : transform + " transform",
                     result.scenario().payload());
}

std::vector<std::string> LoadingSentences(const Result& result) {
  const Run& first = result.runs(0);
  const Run& last = *result.runs().rbegin();
  const bool two = &first != &last;
  std::vector<std::string> sentences;
  if (two && LimitSentence(first, "", result) == LimitSentence(last, "", result)) {
    sentences.push_back(LimitSentence(first, "both", result));
  } else {
    for (const Run& run : result.runs()) {
      sentences.push_back(LimitSentence(run, "the " + run.name() + " run", result));
    }
  }
  sentences.push_back(MoreServers(last, result));
  for (const Run& run : result.runs())
    sentences.insert(sentences.end(), {Dissent(run), FaultSentence(run)});
  sentences.insert(sentences.end(), {CoreSharesSentence(last, result), JobSentence(last)});
  if (two && first.has_bottleneck() && last.has_bottleneck()) {
    sentences.push_back(ComparisonSentence(first, last, result));
  }
  std::ranges::copy(ModelSentences(result), std::back_inserter(sentences));
  sentences.insert(sentences.end(), {UtilizationSentence(result), Coverage(result)});
  if (result.has_advice()) sentences.push_back(AdviceSentence(result.advice()));
  return sentences;
}

}  // namespace

std::string Verdict(const Result& result) {
  if (const Status delivery = CheckDelivery(result); !delivery.ok()) {
    return fmt::format("No verdict: {}.", FirstLine(Message(delivery)));
  }
  const auto found_something = [](const Run& run) {
    return run.has_samples_per_second() || run.model().has_accuracy();
  };
  if (std::ranges::none_of(result.runs(), found_something)) return "Too short to measure.";
  std::vector<std::string> sentences = result.command() == "net"       ? TransportSentences(result)
                                       : result.command() == "stress"  ? StressSentences(result)
                                       : result.command() == "storage" ? StorageSentences(result)
                                       : result.command() == "peers"   ? PeerSentences(result)
                                                                       : LoadingSentences(result);
  if (result.partial()) sentences.insert(sentences.begin(), "This result is partial.");
  std::erase(sentences, "");
  return Join(sentences, " ");
}

}  // namespace feedbench
