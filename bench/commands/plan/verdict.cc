#include "bench/result/verdict.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "bench/commands/plan/plan.h"
#include "bench/commands/plan/sizing.h"
#include "bench/model/calibration.h"
#include "bench/model/forecast.h"
#include "bench/model/store_capacity.h"
#include "bench/result/run.h"
#include "bench/scenario/scenario.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench::plan {
namespace {

// A plan that goes no further than this beyond a measurement is said to stay within it.
constexpr double kNotableFactor = 1.05;

// Empty if its ends read the same.
std::string InBrackets(const Range& range, std::string (*format)(double)) {
  const std::string low = format(range.low());
  const std::string high = format(range.high());
  return low == high ? "" : fmt::format(" ({} to {})", low, high);
}

std::string PredictionSentence(const Run& run) {
  const Ceiling& lowest = run.prediction().ceilings(0);
  return fmt::format(
      "The {} run is predicted at {} samples/s{}{}. Its bottleneck is {}{}. That rate comes from "
      "{}.",
      run.name(), FormatNumber(SampleRate(run)), InBrackets(run.samples_per_second(), FormatNumber),
      run.has_accelerator_utilization()
          ? fmt::format(" and {:.0f}% utilisation", 100 * run.accelerator_utilization().median())
          : "",
      Phrase(lowest.name()), lowest.emulated() ? " (emulated)" : "", lowest.cause());
}

std::string ScoreSentence(const Run& run) {
  const Prediction& prediction = run.prediction();
  if (!prediction.has_error()) return "";
  return fmt::format(
      "When it was run, it gave {} samples/s and was limited by {}, so the prediction was off by "
      "{:+.1f}%.",
      FormatNumber(prediction.measured_samples_per_second().median()),
      Phrase(prediction.measured_bottleneck()), 100 * prediction.error());
}

const Choice& BestChoice(const Sizing& sizing) {
  return *std::ranges::find(sizing.choices(), sizing.best(), &Choice::name);
}

std::string HowToLoad(const Choice& choice) {
  if (!choice.has_loader_nodes()) return "load locally";
  return fmt::format("load remotely with --payload {}", Split(choice.name(), ' ').back());
}

std::string Needs(const Choice& choice) {
  if (!choice.has_loader_nodes()) {
    return fmt::format("{} cores{} for loading, over all GPU nodes together, and no loader nodes",
                       FormatNumber(choice.cores().median()),
                       InBrackets(choice.cores(), FormatNumber));
  }
  return fmt::format("{}{} and {} of network bandwidth in all",
                     Counted(choice.loader_nodes().median(), "loader node"),
                     InBrackets(choice.loader_nodes(), FormatCount),
                     FormatBitRate(choice.bytes_per_second().median()));
}

std::string AnswerSentences(const Sizing& sizing) {
  const Choice& best = BestChoice(sizing);
  const std::string goal = fmt::format("{} {:g}% busy", Counted(sizing.gpus(), "GPU"),
                                       100 * sizing.target_utilization());
  if (!best.reaches_target()) {
    return fmt::format(
        "No choice keeps {}. The nearest is to {}, which keeps them {:.0f}% busy and is limited by "
        "{}. Without that limit, it would take {}.",
        goal, HowToLoad(best), 100 * best.utilization(), best.binds(), Needs(best));
  }
  const std::string answer =
      fmt::format("To keep {}, {}. That takes {}.", goal, HowToLoad(best), Needs(best));
  if (best.binds().empty()) return answer + " Loading is then not the bottleneck.";
  if (best.binds().starts_with(kOfLoaders))
    return fmt::format("{} Fewer nodes would be limited by {}.", answer, best.binds());
  return fmt::format("{} The GPUs are then {:.0f}% busy, and going higher is limited by {}.",
                     answer, 100 * best.utilization(), best.binds());
}

// `rate` is in samples a second, of all the `hosts` that read. `store` gives any ceiling.
std::string StoreSentence(const Calibration& known, const StoreCapacity& store, double rate,
                          double hosts) {
  const double bytes = rate * known.stored_bytes / (store.shared() ? 1 : hosts);
  const std::string need =
      store.shared()
          ? fmt::format("The store must deliver {}/s to all hosts together", FormatBytes(bytes))
          : fmt::format("The disk of each host that reads the data must deliver {}/s",
                        FormatBytes(bytes));
  const double limit = store.shared() ? store.SharedLimit() : store.HostLimit();
  if (std::isfinite(limit))
    return fmt::format("{}, and gives at most {}/s.", need, FormatBytes(limit));
  const double seen = StoreForSizing(known).AtLeast(1);
  if (seen * kNotableFactor >= bytes) return need + ", which it was measured to do.";
  return fmt::format(
      "{}, {}. To check that, run `feedbench storage --json FILE` until it saturates, and pass "
      "--limits FILE.",
      need,
      seen > 0 ? fmt::format("and is only known to give at least {}/s", FormatBytes(seen))
               : "which was not measured");
}

std::string LoaderSentence(const Calibration& known, bool has_local) {
  if (known.local_loader.empty()) {
    return has_local
               ? "Local loading means feedbench's own loader. To plan for yours, time it with "
                 "`feedbench peers` or feedbench.measure, and pass that result to --baseline."
               : "";
  }
  return fmt::format(
      "Local loading means {}. It takes {} of CPU time a sample, which is charged to whichever "
      "host decodes.",
      Printable(known.local_loader), FormatSeconds(known.local.decode));
}

std::string ReachSentence(const JobSize& planned, const JobSize& measured) {
  std::vector<std::string> factors;
  const auto add = [&](double factor, std::string_view what) {
    if (factor >= kNotableFactor) {
      factors.push_back(
          fmt::format("{} times the {}",
                      factor < 9.95 ? fmt::format("{:.1f}", factor) : FormatCount(factor), what));
    }
  };
  add(planned.cores / measured.cores, "cores");
  add(planned.samples_per_second / measured.samples_per_second, "rate");
  add(planned.hosts / measured.hosts, "hosts");
  if (factors.empty())
    return "This is a prediction, within the cores, rate and hosts that were measured.";
  return fmt::format("This is a prediction. It extrapolates from the measurement to {}.",
                     JoinWords(factors, "and"));
}

std::string CostSentence(const Choice& best, const Choice& local) {
  if (!best.has_cost_per_hour()) return "";
  return fmt::format(
      "The {} choice costs {} an hour at the prices given, GPU nodes included, or {} for a million "
      "samples{}.",
      best.reaches_target() ? "best" : "nearest", FormatNumber(best.cost_per_hour()),
      FormatNumber(best.cost_per_million_samples()),
      &best != &local
          ? fmt::format(", against {} locally", FormatNumber(local.cost_per_million_samples()))
          : "");
}

std::vector<std::string> SizingSentences(const Sizing& sizing, const Calibration& known) {
  const Choice& best = BestChoice(sizing);
  const Choice& local = sizing.choices(0);
  const double loaders = best.loader_nodes().median();
  std::vector<std::string> sentences = {AnswerSentences(sizing)};
  if (&best != &local) {
    sentences.push_back(
        fmt::format("Local loading keeps the GPUs {:.0f}% busy{}.", 100 * local.utilization(),
                    local.reaches_target() ? "" : ", and is limited by " + local.binds()));
    sentences.push_back(
        fmt::format("Local loading is faster only if a GPU node's link is slower than {}.",
                    FormatBitRate(sizing.crossover_bytes_per_second())));
  }
  const JobSize planned{best.cores().median() + best.gpu_node_cores() * sizing.gpu_nodes(),
                        sizing.samples_per_second(), sizing.gpu_nodes() + loaders};
  sentences.insert(sentences.end(),
                   {LoaderSentence(known, true), CostSentence(best, local),
                    StoreSentence(known, StoreForSizing(known), sizing.samples_per_second(),
                                  loaders > 0 ? loaders : sizing.gpu_nodes()),
                    ReachSentence(planned, known.measured)});
  return sentences;
}

std::vector<std::string> PredictionSentences(const Result& plan, const Calibration& known) {
  std::vector<std::string> sentences;
  for (const Run& run : plan.runs())
    sentences.insert(sentences.end(), {PredictionSentence(run), ScoreSentence(run)});
  const Run& fastest = *std::ranges::max_element(plan.runs(), {}, SampleRate);
  const Forecast forecast = Predict(known, plan.scenario(), fastest.name());
  sentences.insert(sentences.end(),
                   {LoaderSentence(known, HasMode(plan.scenario(), "local")),
                    StoreSentence(known, known.store, forecast.rate(), forecast.reading_hosts),
                    ReachSentence(forecast.size, known.measured)});
  return sentences;
}

}  // namespace

std::string PlanVerdict(const Result& plan, const Calibration& calibration) {
  std::vector<std::string> sentences = plan.has_sizing()
                                           ? SizingSentences(plan.sizing(), calibration)
                                           : PredictionSentences(plan, calibration);
  if (!plan.warnings().empty()) {
    sentences.push_back(fmt::format("Before you rely on it, read the {} about its measurements.",
                                    Counted(plan.warnings_size(), "warning")));
  }
  return JoinSentences(sentences);
}

}  // namespace feedbench::bench::plan
