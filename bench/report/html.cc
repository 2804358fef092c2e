#include "bench/report/html.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "common/text.h"

namespace feedbench {

std::string HtmlText(std::string_view text) {
  std::string escaped;
  for (const char letter : Printable(text)) {
    escaped += std::string_view("&<>\"'").find(letter) == std::string_view::npos
                   ? std::string(1, letter)
                   : fmt::format("&#{};", int{letter});
  }
  return escaped;
}

std::string HtmlLines(std::string_view text) {
  std::string lines;
  for (const std::string_view line : Split(text, '\n')) lines += HtmlText(line) + "\n";
  return lines;
}

std::string Section(std::string_view title, const std::string& body) {
  return body.empty() ? ""
                      : fmt::format("<section><h2>{}</h2>\n{}</section>\n", HtmlText(title), body);
}

std::string Card(std::string_view title, const std::string& body, std::string_view note) {
  if (body.empty()) return "";
  return fmt::format("<figure><figcaption>{}</figcaption>\n{}{}</figure>\n", HtmlText(title), body,
                     note.empty() ? "" : fmt::format("<p class=note>{}</p>", HtmlText(note)));
}

std::string Cards(const std::string& cards) {
  return cards.empty() ? "" : "<div class=cards>\n" + cards + "</div>\n";
}

std::string HtmlTable(const std::vector<Row>& rows) {
  if (rows.size() < 2) return "";
  std::string html = "<div class=scroll tabindex=0><table>\n";
  for (const Row& row : rows) {
    html += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      html += fmt::format("<{0}{1}>{2}</{0}>", &row == &rows.front() ? "th" : "td",
                          AlignsLeft(rows.front(), i) ? " class=left" : "", HtmlText(row[i]));
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string BarChart(const std::vector<BarRow>& bars, Formatter format, bool logarithmic,
                     double end) {
  double least = INFINITY;
  for (const BarRow& bar : bars) {
    end = std::max({end, bar.value, bar.high});
    if (bar.value > 0) least = std::min(least, bar.value);
  }
  if (!(end > 0) || bars.empty()) return "";
  // The shortest bar of a logarithmic chart is half a decade long.
  const auto percent = [&, start = least / 3](double value) {
    return 100 * std::max(logarithmic
                              ? std::log(std::max(value, start) / start) / std::log(end / start)
                              : value / end,
                          0.0);
  };
  std::string html = "<div class=bars>\n";
  for (const BarRow& bar : bars) {
    const std::string whisker =
        bar.high > bar.low ? fmt::format("<b style=\"left:{:.1f}%;width:{:.1f}%\"></b>",
                                         percent(bar.low), percent(bar.high) - percent(bar.low))
                           : "";
    html += fmt::format(
        "<span>{}</span><div><i class=c{} style=\"width:{:.1f}%\"></i>{}</div><span "
        "class=value>{}{}</span>\n",
        HtmlText(bar.label), bar.colour, percent(bar.value), whisker, HtmlText(format(bar.value)),
        bar.remark.empty() ? "" : " <em>" + HtmlText(bar.remark) + "</em>");
  }
  return html + "</div>\n";
}

std::string HeatTable(const HeatMap& map, Formatter format) {
  double most = 0;
  for (const auto& row : map.values) {
    for (const std::optional<double>& value : row) most = std::max(most, value.value_or(0));
  }
  if (most == 0) return "";
  std::string html = "<div class=scroll tabindex=0><table class=heat>\n<tr><th></th>";
  for (const std::string& column : map.columns)
    html += fmt::format("<th>{}</th>", HtmlText(column));
  for (size_t row = 0; row < map.rows.size(); ++row) {
    html += fmt::format("</tr>\n<tr><td class=left>{}</td>", HtmlText(map.rows[row]));
    for (const std::optional<double>& value : map.values[row]) {
      html += value ? fmt::format("<td style=\"--heat:{:.2f}\">{}</td>", *value / most,
                                  HtmlText(format(*value)))
                    : "<td>-</td>";
    }
  }
  return html + "</tr></table></div>\n";
}

}  // namespace feedbench
