#include "bench/commands/validate/judge.h"

#include <algorithm>
#include <cmath>

#include "bench/result/range.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench::validate {
namespace {

constexpr double kMostGain = 0.1;
// From this share of an emulated limit, the rest is less than the gain that counts.
constexpr double kAtLimit = 0.92;
// From these shares, the limit is what holds the run back. A link also carries headers, and a step
// is the bottleneck only while loading keeps up.
constexpr double kLimitBinds = 0.85;
constexpr double kStepBinds = 0.98;
// A planted sizing option binds if the defaults are this many times as fast.
constexpr double kSizingBinds = 2;

// Whether the alternative is `factor` times as fast, and faster in every pair of repeats.
bool AlternativeWins(const DrawCheck& draw, double factor) {
  const Range& own = draw.samples_per_second();
  const Range& other = draw.alternative_samples_per_second();
  return other.median() > factor * own.median() && other.low() > own.high();
}

bool PlantedBinds(const DrawCheck& draw) {
  if (HasPlantedSizing(draw)) return AlternativeWins(draw, kSizingBinds);
  return draw.has_planted() && draw.samples_per_second().median() >=
                                   (draw.planted() == Stage::step ? kStepBinds : kLimitBinds) *
                                       draw.planted_samples_per_second();
}

double ErrorOf(const DrawCheck& draw) { return draw.has_error() ? std::abs(draw.error()) : 1; }

int64_t CountMisses(const Validation& validation, const std::string& kind) {
  return std::ranges::count_if(validation.draws(), [&](const DrawCheck& draw) {
    return std::ranges::count(draw.misses(), kind) > 0;
  });
}

bool PredictionsHold(const Validation& validation) {
  return validation.median_error() <= kMostMedianError && validation.p95_error() <= kMostP95Error;
}

bool MeetsTargets(const Validation& validation) {
  const auto clean = [](const DrawCheck& draw) { return draw.misses().empty(); };
  return std::ranges::all_of(validation.draws(), clean) && PredictionsHold(validation) &&
         std::ranges::all_of(validation.fault_schedules(), Passed);
}

std::string DrawSentences(const Validation& validation) {
  const auto& draws = validation.draws();
  const auto with_defaults = std::ranges::count_if(draws, [](const DrawCheck& draw) {
    return draw.has_samples_per_second() && !HasPlantedSizing(draw);
  });
  std::string text = fmt::format(
      "Of {} (random configurations), {} named a wrong bottleneck, which none should. In {} of "
      "them a bottleneck had been arranged on purpose. The default settings gave under {:g} of the "
      "rate of larger ones in {} of {}.",
      Counted(draws.size(), "draw"), CountMisses(validation, "cause"),
      std::ranges::count_if(draws, &DrawCheck::planted_binds), kLeastShareOfHandSet,
      CountMisses(validation, "defaults"), with_defaults);
  if (const int64_t failed = CountMisses(validation, "failed"); failed > 0)
    text += fmt::format(" {} could not be checked in full.", failed);
  return text;
}

// An emulated limit is easy to predict, so the other draws get a figure of their own.
std::string PredictionSentences(const Validation& validation) {
  std::string text = fmt::format(
      "Predictions are off by {:.1f}% at the median and {:.1f}% at the 95th percentile, where the "
      "targets are {:g}% and {:g}%.",
      100 * validation.median_error(), 100 * validation.p95_error(), 100 * kMostMedianError,
      100 * kMostP95Error);
  std::vector<double> errors;
  for (const DrawCheck& draw : validation.draws()) {
    if (!draw.has_planted()) errors.push_back(ErrorOf(draw));
  }
  if (errors.empty() || std::ssize(errors) == validation.draws_size()) return text;
  return text + fmt::format(" In the {} with no arranged bottleneck, the median is {:.1f}%.",
                            errors.size(), 100 * Median(errors));
}

std::string SchedulesSentence(const Validation& validation) {
  const auto& schedules = validation.fault_schedules();
  const auto with = [&](const char* outcome) {
    return std::ranges::count(schedules, outcome, &FaultCheck::outcome);
  };
  return fmt::format(
      "Of {}, {} delivered the same data as a run without faults, and {} ended with a clear error. "
      "{} hung, delivered other data or gave an unclear error, which none should.",
      Counted(schedules.size(), "fault schedule"), with(kSameDigest), with(kClearError),
      schedules.size() - with(kSameDigest) - with(kClearError));
}

}  // namespace

bool HasPlantedSizing(const DrawCheck& draw) {
  return draw.has_planted() && !draw.has_planted_samples_per_second();
}

bool AtPlantedLimit(const DrawCheck& draw) {
  return draw.has_planted_samples_per_second() &&
         draw.samples_per_second().median() >= kAtLimit * draw.planted_samples_per_second();
}

Stage::Kind NamedBottleneck(const DrawCheck& draw) {
  const auto& names = draw.bottlenecks();
  const auto most = std::ranges::max_element(
      names, {}, [&](int name) { return std::ranges::count(names, name); });
  return most == names.end() ? Stage::unknown : static_cast<Stage::Kind>(*most);
}

void JudgeDraw(DrawCheck& draw) {
  draw.clear_misses();
  if (draw.has_failure()) draw.add_misses("failed");
  if (!draw.has_samples_per_second()) return;
  if (draw.has_predicted_samples_per_second())
    draw.set_error(draw.predicted_samples_per_second() / draw.samples_per_second().median() - 1);
  if (!HasPlantedSizing(draw) && AlternativeWins(draw, 1 / kLeastShareOfHandSet))
    draw.add_misses("defaults");
  draw.set_planted_binds(PlantedBinds(draw));
  const Stage::Kind named = NamedBottleneck(draw);
  const bool blames_hardware =
      named == Stage::storage || named == Stage::network || named == Stage::decode;
  if ((blames_hardware && AlternativeWins(draw, 1 + kMostGain)) ||
      (draw.planted_binds() && named != draw.planted())) {
    draw.add_misses("cause");
  }
}

bool Passed(const FaultCheck& schedule) {
  return schedule.outcome() == kSameDigest || schedule.outcome() == kClearError;
}

bool JudgeValidation(Validation& validation) {
  std::vector<double> errors;
  for (const DrawCheck& draw : validation.draws()) errors.push_back(ErrorOf(draw));
  if (!errors.empty()) {
    std::ranges::sort(errors);
    validation.set_median_error(Median(errors));
    validation.set_p95_error(errors[(errors.size() * 95 + 99) / 100 - 1]);
  }
  return MeetsTargets(validation);
}

std::string ValidationVerdict(const Validation& validation) {
  std::vector<std::string> sentences;
  if (!validation.draws().empty())
    sentences = {DrawSentences(validation), PredictionSentences(validation)};
  if (!validation.fault_schedules().empty()) sentences.push_back(SchedulesSentence(validation));
  if (sentences.empty()) return "Nothing was checked.";
  sentences.emplace_back(MeetsTargets(validation) ? "Every target is met." : "A target is missed.");
  return Join(sentences, " ");
}

}  // namespace feedbench::bench::validate
