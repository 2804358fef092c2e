#include "bench/cli/command.h"

#include <utility>

#include "bench/cli/outputs.h"
#include "bench/commands/compare/diff.h"
#include "bench/commands/compare/options.pb.h"
#include "bench/document/cells.h"
#include "bench/document/document.h"
#include "bench/document/table.h"
#include "bench/presentation/result_document.h"
#include "bench/result/figures.h"
#include "bench/result/result_file.h"
#include "common/text.h"

namespace feedbench::bench::compare {
namespace {

Table ChangeTable(const Diff& diff) {
  std::vector<Row> rows = {
      {"figure (geometric mean)",
       diff.baselines() > 1 ? fmt::format("mean of {}", diff.baselines()) : "before", "after",
       "change", "95% interval"}};
  std::string run;
  for (const Diff::Change& change : diff.changes()) {
    if (std::exchange(run, change.run()) != change.run()) rows.push_back({Printable(run)});
    rows.push_back({"  " + change.figure(), FormatFigure(change.figure(), change.before()),
                    FormatFigure(change.figure(), change.after()), SignedPercent(change.change()),
                    change.has_low()
                        ? SignedPercent(change.low()) + " to " + SignedPercent(change.high())
                        : kNotMeasured});
  }
  return {rows};
}

Table DifferenceTable(const Diff& diff) {
  std::vector<Row> rows = {{"what differs", "", ""}};
  const auto shown = [](const std::string& key, const std::string& value) -> std::string {
    const Field* field = FindSetting(key, AllOf<Scenario>()).value_or(nullptr);
    if (value.empty())
      return field != nullptr && field->type() == Field::TYPE_BOOL ? "false" : "(none)";
    const bool time = field != nullptr && field->name().ends_with("_seconds");
    return Printable(value) + (time ? " s" : "");
  };
  for (const auto* differences : {&diff.settings(), &diff.machines()}) {
    for (const Diff::Difference& difference : *differences) {
      rows.push_back(
          {difference.name(), "was " + shown(difference.name(), difference.before()), ""});
      rows.push_back({"", "now " + shown(difference.name(), difference.after()), ""});
    }
  }
  return {rows};
}

Status Execute(const Arguments& arguments) {
  if (arguments.files().size() < 2)
    return UsageError("compare takes one or more baselines, and then the new result");
  ASSIGN_OR_RETURN(const CompareOptions options, arguments.Get<CompareOptions>());
  ASSIGN_OR_RETURN(const Outputs outputs, Outputs::Parse(arguments));
  RETURN_IF_ERROR(outputs.CheckWritable(arguments.files()));
  std::vector<Result> baselines;
  for (const std::string& path : arguments.files()) {
    ASSIGN_OR_RETURN(baselines.emplace_back(), LoadResult(path));
  }
  const Result candidate = std::move(baselines.back());
  baselines.pop_back();
  const Diff diff = CompareResults(baselines, candidate, options.threshold());
  Document document{.title = "feedbench compare", .verdict = diff.verdict()};
  document.Add("Changes", ChangeTable(diff));
  document.Add("Differences", DifferenceTable(diff));
  ShowWarnings(diff.warnings(), document);
  RETURN_IF_ERROR(
      Outputs::Publish({{outputs.options().json(), [&] { return RenderJson(diff); }},
                        {outputs.options().markdown(), [&] { return RenderMarkdown(document); }}},
                       RenderText(document)));
  if (diff.outcome() == "pass") return {};
  return diff.outcome() == "regression"
             ? FallShort(Shortfall::kMissed, "a rate has regressed")
             : FallShort(Shortfall::kInconclusive, "the comparison is inconclusive");
}

}  // namespace

Command Definition() {
  Syntax syntax{"compare",
                "Tells whether a result has regressed from earlier ones, and in which stage.",
                "feedbench compare monday.json tuesday.json today.json --threshold 10%"};
  syntax.options = AllOf<CompareOptions>() + Only<OutputOptions>({"json", "markdown"});
  syntax.files = "One or more baselines, and then the new result";
  return {syntax, Execute};
}

}  // namespace feedbench::bench::compare
