#include "bench/report/export.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "bench/analysis/figures.h"
#include "bench/report/peer_text.h"
#include "bench/report/text.h"
#include "bench/report/training_text.h"
#include "bench/report/validation_text.h"
#include "common/text.h"

namespace feedbench {
namespace {

// A spreadsheet runs a cell that starts like a formula, even in quotes, unless an apostrophe leads.
std::string CsvText(std::string_view text) {
  std::string cell = Printable(text);
  if (const std::string_view start = Trim(cell);
      !start.empty() && std::string_view("=+-@").find(start.front()) != std::string_view::npos)
    cell.insert(0, "'");
  std::string quoted = "\"";
  for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string MarkdownText(std::string_view text) {
  constexpr std::string_view kMarkup = "\\`*_[]<>|&~#$@!";
  std::string escaped;
  for (const char letter : Printable(Trim(text))) {
    if (kMarkup.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::string MarkdownTable(const std::vector<Row>& rows) {
  if (rows.size() < 2) return "";
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i < rows.front().size(); ++i)
      text += fmt::format("| {} ", i < row.size() ? MarkdownText(row[i]) : "");
    text += "|\n";
    for (size_t i = 0; &row == &rows.front() && i < row.size(); ++i) {
      text += fmt::format(
          "| {} {}", i == 0 || row[i].empty() ? "---" : "--:", i + 1 == row.size() ? "|\n" : "");
    }
  }
  return text + "\n";
}

std::string MarkdownWarnings(const google::protobuf::RepeatedPtrField<Warning>& warnings) {
  std::string text;
  for (const Warning& warning : warnings) {
    text += fmt::format("- warning: {}. {}\n", MarkdownText(warning.evidence()),
                        MarkdownText(warning.remedy()));
  }
  return text;
}

}  // namespace

std::string RenderCsv(const std::vector<NamedResult>& results) {
  std::vector<std::string> columns;
  std::vector<std::map<std::string, std::string>> rows;
  const auto set = [&](const std::string& column, std::string cell) {
    if (std::ranges::count(columns, column) == 0) columns.push_back(column);
    rows.back()[column] = std::move(cell);
  };
  for (const auto& [name, result] : results) {
    for (const Run& run : result.runs()) {
      rows.emplace_back();
      if (!name.empty()) set("file", CsvText(name));
      set("command", CsvText(result.command()));
      set("started_at", CsvText(result.started_at()));
      set("data", CsvText(result.scenario().data().empty() ? result.dataset().name()
                                                           : result.scenario().data()));
      set("predicted", result.predicted() ? "1" : "0");
      set("partial", result.partial() ? "1" : "0");
      for (const std::string& given : run.settings()) {
        set("settings." + given.substr(0, given.find('=')),
            CsvText(given.substr(given.find('=') + 1)));
      }
      for (const NamedFigure& figure : FiguresOf(run))
        set(figure.name, figure.number ? fmt::format("{}", *figure.number) : CsvText(figure.text));
    }
  }
  std::vector<std::string> cells(columns.size());
  std::ranges::transform(columns, cells.begin(), CsvText);
  std::string csv = Join(cells, ",") + "\r\n";
  for (auto& row : rows) {
    std::ranges::transform(columns, cells.begin(),
                           [&](const std::string& column) { return row[column]; });
    csv += Join(cells, ",") + "\r\n";
  }
  return csv;
}

std::string RenderMarkdown(const std::vector<NamedResult>& results) {
  std::string text;
  for (const auto& [name, result] : results) {
    text +=
        fmt::format("## feedbench {}{}\n\n{}\n\n", MarkdownText(result.command()),
                    name.empty() ? "" : ": " + MarkdownText(name), MarkdownText(result.verdict()));
    text += MarkdownTable(result.has_sizing()       ? SizingRows(result.sizing())
                          : ComparesLoaders(result) ? PeerRows(result)
                                                    : RunRows(result));
    text += MarkdownTable(CheckRows(result));
    text += MarkdownTable(FaultScheduleRows(result.validation()));
    for (const Run& run : result.runs()) {
      if (result.command() == "run") text += MarkdownTable(StageRows(run, result.scenario()));
    }
    text += fmt::format("- {}\n", MarkdownText(Conditions(result)));
    for (const std::string& caveat : Caveats(result))
      text += fmt::format("- {}\n", MarkdownText(caveat));
    text += MarkdownWarnings(result.warnings()) + "\n";
  }
  return text;
}

std::string RenderMarkdown(const Diff& diff) {
  return fmt::format("## feedbench compare\n\n{}\n\n{}{}{}", MarkdownText(diff.verdict()),
                     MarkdownTable(ChangeRows(diff)), MarkdownTable(DifferenceRows(diff)),
                     MarkdownWarnings(diff.warnings()));
}

}  // namespace feedbench
