#include "bench/cli/command.h"

#include <algorithm>
#include <filesystem>

#include "bench/cli/csv.h"
#include "bench/cli/outputs.h"
#include "bench/document/document.h"
#include "bench/document/plot.h"
#include "bench/result/result_file.h"
#include "bench/result/run.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench::report {
namespace {

// The loaders' rates on one scale.
Document SideBySide(const std::vector<NamedResult>& results) {
  BarChart chart{FormatNumber};
  for (size_t i = 0; const auto& [name, result] : results) {
    for (const Run& run : result.runs()) {
      const Range& rate = run.samples_per_second();
      const bool loader = std::ranges::any_of(result.runs(), &Run::has_peer) ||
                          run.name() == "local" || run.name() == "remote";
      if (loader && rate.median() > 0 && !result.has_sizing())
        chart.bars.push_back({name + ", " + run.name(), rate.median(), rate.low(), rate.high(),
                              i % kColours, result.predicted() ? "predicted" : ""});
    }
    ++i;
  }
  return {.title = "feedbench report",
          .sections = {{"Side by side", {{"Samples a second", chart}}}}};
}

Status Execute(const Arguments& arguments) {
  if (arguments.files().empty()) return UsageError("report takes one or more results");
  ASSIGN_OR_RETURN(Outputs outputs, Outputs::Parse(arguments));
  outputs.DefaultTo(&OutputOptions::mutable_html, "report.html");
  RETURN_IF_ERROR(outputs.CheckWritable(arguments.files()));
  std::vector<NamedResult> results;
  for (const std::string& path : arguments.files()) {
    ASSIGN_OR_RETURN(Result result, LoadResult(path));
    results.push_back(
        {Printable(std::filesystem::path(path).filename().native()), std::move(result)});
  }
  std::vector<Document> documents;
  std::string markdown;
  if (results.size() > 1) documents.push_back(SideBySide(results));
  for (const auto& [name, result] : results) {
    documents.emplace_back(Present(result)).title += ": " + name;
    markdown += RenderMarkdown(documents.back());
  }
  const OutputOptions& to = outputs.options();
  return Outputs::Publish({{to.html(), [&] { return RenderPage(documents); }},
                           {to.csv(), [&] { return RenderCsv(results); }},
                           {to.markdown(), [&] { return markdown; }}},
                          fmt::format("wrote {}\n", JoinWords(outputs.Paths(), "and")));
}

}  // namespace

Command Definition() {
  Syntax syntax{"report", "Draws results on a page, by default report.html, or exports them.",
                "feedbench report result.json --html page.html --csv figures.csv"};
  syntax.options = Only<OutputOptions>({"html", "csv", "markdown"});
  syntax.files = "What --json wrote";
  return {syntax, Execute};
}

}  // namespace feedbench::bench::report
