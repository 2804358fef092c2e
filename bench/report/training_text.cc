#include "bench/report/training_text.h"

#include <algorithm>

#include "bench/analysis/hosts.h"
#include "bench/analysis/range.h"
#include "common/machine.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr size_t kMostRankRows = 8;

std::string StepFact(const Result& result) {
  const Scenario& scenario = result.scenario();
  if (scenario.has_step_deviation_seconds()) {
    return fmt::format("emulated step {} ± {} ({})", FormatSeconds(scenario.step_seconds()),
                       FormatSeconds(scenario.step_deviation_seconds()),
                       scenario.step_distribution());
  }
  if (scenario.has_step_seconds()) return "emulated step " + FormatSeconds(scenario.step_seconds());
  if (!scenario.has_model()) return "";
  std::vector<std::string> details = {scenario.forward_only() ? "forward only" : "training"};
  if (const ModelReport& model = result.runs(0).model(); result.runs(0).has_model()) {
    details.insert(details.end(), {Counted(model.parameters(), "parameter"), model.precision()});
    if (model.has_threads()) details.push_back(Counted(model.threads(), "thread"));
  }
  return fmt::format("model {} ({})", Printable(scenario.model()), Join(details, ", "));
}

std::string RanksFact(const Result& result) {
  const Scenario& scenario = result.scenario();
  if (result.placement_size() < 2)
    return scenario.ranks() > 1 ? Counted(scenario.ranks(), "rank") : "";
  const bool own_links =
      result.has_launcher() && (scenario.has_link() || scenario.has_storage_link());
  return fmt::format(
      "{} on {}{}{}",
      Counted(result.placement_size(), result.command() == "run" ? "rank" : "client"),
      Counted(TrainerHostCount(result), "host"),
      result.has_launcher() ? " under " + result.launcher() : "",
      own_links ? " (each with its own emulated link)" : "");
}

std::string Losses(const Run& run) {
  const auto& losses = run.model().losses();
  return losses.empty() ? kNotMeasured : fmt::format("{:.4g}, {:.4g}", losses[0], *losses.rbegin());
}

std::string FeedParts(const Run& run) {
  const FeedReport& feed = run.feed();
  if (!run.has_feed()) return kNotMeasured;
  return fmt::format("{}, {}", FormatSeconds(feed.copy_seconds().p50()),
                     Seconds(feed.has_conversion_seconds(), feed.conversion_seconds().p50()));
}

std::string RankFigures(const RankReport& rank) {
  if (!rank.has_bytes_per_second()) return kNotMeasured;
  if (!rank.has_waited()) return FormatBytes(rank.bytes_per_second().median()) + "/s";
  return fmt::format("{}, {}", FormatSeconds(rank.stall_seconds().p99()),
                     Percent(rank.waited().median()));
}

std::string CpusOf(const Placement& place) {
  return fmt::format(
      "{}{}{}", FormatCpuList(place.cpus()),
      place.reserved_cpus().empty() ? "" : ", reserved " + FormatCpuList(place.reserved_cpus()),
      place.has_gpu() ? fmt::format(", {}GPU {}", place.near_gpu() ? "near " : "", place.gpu())
                      : "");
}

}  // namespace

std::vector<std::string> TrainingFacts(const Result& result) {
  const Scenario& scenario = result.scenario();
  std::vector<std::string> facts;
  if (scenario.has_cut_bytes())
    facts.push_back("records cut to " + FormatBytes(scenario.cut_bytes()));
  if (scenario.has_feed()) facts.push_back(scenario.feed() + " feed");
  if (scenario.has_copy_rate_bytes_per_second()) {
    facts.push_back(
        fmt::format("emulated copy at {}/s", FormatBytes(scenario.copy_rate_bytes_per_second())));
  }
  facts.insert(facts.end(), {StepFact(result), RanksFact(result)});
  if (result.has_held_out())
    facts.push_back(Counted(result.held_out().samples(), "other sample") + " held out");
  std::erase(facts, "");
  return facts;
}

void AddTrainingRows(const Scenario& scenario, Columns& table) {
  table.Add(scenario.has_model() ? "utilisation, %" : "utilisation, % (emulated step)",
            [](const Run& run) { return Spread(run.accelerator_utilization(), 100); });
  table.Add("lost to the slowest rank, %",
            [](const Run& run) { return Spread(run.job().lost_to_slowest(), 100); });
  table.Add(scenario.has_model() ? "lost to averaging gradients, %" : "lost to the barrier, %",
            [](const Run& run) { return Spread(run.job().lost_to_communication(), 100); });
  table.Add("time to accuracy, s",
            [](const Run& run) { return Spread(run.model().accuracy().seconds()); });
  table.Add("loss, first and last", Losses);
  table.Add("feed p50: copy, conversion", FeedParts);
}

std::vector<Row> RankRows(const Result& result) {
  std::vector<const Run*> runs;
  for (const Run* run : NotableRuns(result)) {
    if (run->job().ranks_size() == result.placement_size() && run->has_job()) runs.push_back(run);
  }
  std::vector<const Placement*> places(result.placement().pointer_begin(),
                                       result.placement().pointer_end());
  const bool cut = places.size() > kMostRankRows && !runs.empty();
  if (cut) {
    std::ranges::stable_sort(places, {}, [&](const Placement* place) {
      const RankReport& rank = runs.back()->job().ranks(static_cast<int>(place->rank()));
      return rank.has_waited() ? rank.waited().median() : rank.bytes_per_second().median();
    });
    places.resize(kMostRankRows);
  }
  const bool hosts = TrainerHostCount(result) > 1;
  std::vector<Row> rows = {{cut ? "slowest ranks" : "rank", "CPUs"}};
  for (const Run* run : runs)
    rows[0].push_back(run->name() + (result.command() == "run" ? ": stall p99, waited" : ""));
  for (const Placement* place : places) {
    Row& row = rows.emplace_back(Row{
        fmt::format("{}{}", place->rank(), hosts ? " on " + place->host() : ""), CpusOf(*place)});
    for (const Run* run : runs)
      row.push_back(RankFigures(run->job().ranks(static_cast<int>(place->rank()))));
  }
  return rows;
}

std::vector<Row> CheckRows(const Result& result) {
  std::vector<Row> rows = {{"check", "ratio", "target", ""}};
  for (const Check& check : result.checks()) {
    const Range& ratio = check.ratio();
    rows.push_back({Printable(check.name()),
                    check.has_ratio() ? fmt::format("{:.3f} ({:.3f}–{:.3f})", ratio.median(),
                                                    ratio.low(), ratio.high())
                                      : kNotMeasured,
                    check.has_target() ? fmt::format("{:g}", check.target()) : kNotMeasured,
                    check.has_passed()   ? (check.passed() ? "passed" : "FAILED")
                    : check.has_target() ? "only for a GPU"
                                         : ""});
    for (const std::string& test : check.failures())
      rows.push_back({"  " + Printable(test), "", "", "FAILED"});
  }
  return rows;
}

}  // namespace feedbench
