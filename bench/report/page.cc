#include "bench/report/page.h"

#include "bench/analysis/range.h"
#include "bench/report/charts.h"
#include "bench/report/html.h"
#include "bench/report/json.h"
#include "bench/report/peer_text.h"
#include "bench/report/text.h"
#include "bench/report/training_text.h"
#include "bench/report/validation_text.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr std::string_view kStyle =
#include "bench/page_style.inc"
    ;

std::string Title(const NamedResult& named) {
  const Result& result = named.result;
  return fmt::format("feedbench {}{}{}", result.command(),
                     result.predicted() && result.command() == "plan" ? ", predicted" : "",
                     named.name.empty() ? "" : ": " + named.name);
}

std::string Notes(const Result& result) {
  std::string items;
  for (const Warning& warning : result.warnings()) {
    items += fmt::format("<li><b>Warning:</b> {}. {}</li>\n", HtmlText(warning.evidence()),
                         HtmlText(warning.remedy()));
  }
  for (const std::string& caveat : Caveats(result)) {
    const size_t colon = caveat.find(':') + 1;
    items += fmt::format("<li><b>{}</b>{}</li>\n", HtmlText(Capitalized(caveat.substr(0, colon))),
                         HtmlText(caveat.substr(colon)));
  }
  return items.empty() ? "" : "<ul class=notes>\n" + items + "</ul>\n";
}

std::string SizingCharts(const Sizing& sizing) {
  std::vector<BarRow> utilization;
  std::vector<BarRow> cost;
  for (const Choice& choice : sizing.choices()) {
    const BarRow& bar = utilization.emplace_back(
        BarRow{choice.name(), choice.utilization(), 0, 0, utilization.size() % kColours,
               choice.name() == sizing.best() ? "best" : ""});
    if (choice.has_cost_per_hour())
      cost.emplace_back(bar).value = choice.cost_per_million_samples();
  }
  return Section("What to rent",
                 Cards(Card("Predicted utilisation", BarChart(utilization, Percent, false, 1)) +
                       Card("Predicted cost of a million samples", BarChart(cost, FormatNumber))) +
                     HtmlTable(SizingRows(sizing)));
}

std::string Findings(const Result& result) {
  const std::string& command = result.command();
  if (command == "run")
    return Section("Checks", HtmlTable(CheckRows(result))) + LoadingCharts(result) +
           Section("Ranks", HtmlTable(RankRows(result)));
  if (ComparesLoaders(result)) return PeerCharts(result);
  if (result.has_sizing()) return SizingCharts(result.sizing());
  const std::string table = HtmlTable(RunRows(result));
  if (result.has_validation()) {
    return Section("Draws", table) +
           Section("Fault schedules", HtmlTable(FaultScheduleRows(result.validation())));
  }
  if (command == "validate") return Section("Predicted and measured samples a second", table);
  if (command == "plan")
    return Section("Prediction", Cards(RateBars(result)) + table + HtmlTable(CeilingRows(result)));
  return (command == "tune" ? Section("Rate", Cards(RateBars(result))) : GridCharts(result)) +
         Section("Figures", table);
}

std::string Setup(const Result& result) {
  std::vector<Row> hosts = {{"host", "", "", "CPUs", "memory", "feedbench"}};
  for (const Host& host : result.hosts()) {
    hosts.push_back({host.role(), host.name(), host.cpu_model(), fmt::format("{:g}", host.cores()),
                     FormatBytes(host.memory_bytes()), host.feedbench_version()});
  }
  return Section(
      "Set-up",
      HtmlTable(hosts) +
          fmt::format("<details><summary>The scenario in full</summary><pre>{}</pre></details>\n",
                      HtmlLines(RenderJson(result.scenario()))));
}

std::string Article(const NamedResult& named, size_t number) {
  const Result& result = named.result;
  return fmt::format(
      "<article id=result{}><h1>{}</h1>\n<p class=verdict>{}</p>\n<p class=note>{} Measured at "
      "{}.</p>\n{}{}{}</article>\n",
      number, HtmlText(Title(named)), HtmlText(result.verdict()), HtmlText(Conditions(result)),
      HtmlText(result.started_at()), Notes(result), Findings(result), Setup(result));
}

// Of several: every verdict, and their rates on one scale.
std::string Summary(const std::vector<NamedResult>& results) {
  std::string html = "<article><h1>feedbench report</h1>\n";
  std::vector<BarRow> bars;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [name, result] = results[i];
    html += fmt::format("<p class=verdict><a href=\"#result{}\">{}</a><br>{}</p>\n", i + 1,
                        HtmlText(Title(results[i])), HtmlText(result.verdict()));
    if (result.command() != "run" && !ComparesLoaders(result) &&
        (result.command() != "plan" || result.has_sizing()))
      continue;
    for (const Run& run : result.runs()) {
      const Range& rate = run.samples_per_second();
      if (rate.median() > 0)
        bars.push_back({name + ", " + run.name(), rate.median(), rate.low(), rate.high(),
                        i % kColours, result.predicted() ? "predicted" : ""});
    }
  }
  return html +
         Section("Side by side", Cards(Card("Samples a second", BarChart(bars, FormatNumber)))) +
         "</article>\n";
}

}  // namespace

std::string RenderPage(const std::vector<NamedResult>& results) {
  std::string body = results.size() > 1 ? Summary(results) : "";
  for (size_t i = 0; i < results.size(); ++i) body += Article(results[i], i + 1);
  return fmt::format(
      "<!doctype html>\n<html lang=en><head><meta charset=utf-8>\n<meta name=viewport "
      "content=\"width=device-width,initial-scale=1\">\n"
      "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src "
      "'unsafe-inline'\">\n"
      "<title>{}</title>\n<style>\n{}</style></head>\n<body><main>\n{}</main></body></html>\n",
      HtmlText(results.size() > 1 ? "feedbench report" : Title(results.front())), kStyle, body);
}

}  // namespace feedbench
