#include "bench/document/html_parts.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench {

std::string Html(std::string_view text) {
  std::string escaped;
  for (const char letter : Printable(text)) {
    escaped += std::string_view("&<>\"'").find(letter) == std::string_view::npos
                   ? std::string(1, letter)
                   : fmt::format("&#{};", int{letter});
  }
  return escaped;
}

std::string Html(const Table& table) {
  const std::vector<Row>& rows = table.rows;
  if (rows.size() < 2) return "";
  std::string html = "<div class=scroll tabindex=0><table>\n";
  for (const Row& row : rows) {
    html += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      html += fmt::format("<{0}{1}>{2}</{0}>", &row == &rows.front() ? "th" : "td",
                          table.AlignsLeft(i) ? " class=left" : "", Html(row[i]));
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string Html(const BarChart& chart) {
  const std::vector<BarChart::Bar>& bars = chart.bars;
  double end = chart.end;
  double least = INFINITY;
  for (const BarChart::Bar& bar : bars) {
    end = std::max({end, bar.value, bar.high});
    if (bar.value > 0) least = std::min(least, bar.value);
  }
  if (!(end > 0) || bars.empty()) return "";
  // The shortest bar of a logarithmic chart is half a decade long.
  const auto percent = [&, start = least / 3](double value) {
    return 100 * std::max(chart.logarithmic
                              ? std::log(std::max(value, start) / start) / std::log(end / start)
                              : value / end,
                          0.0);
  };
  std::string html = "<div class=bars>\n";
  for (const BarChart::Bar& bar : bars) {
    const std::string whisker =
        bar.high > bar.low ? fmt::format("<b style=\"left:{:.1f}%;width:{:.1f}%\"></b>",
                                         percent(bar.low), percent(bar.high) - percent(bar.low))
                           : "";
    html += fmt::format(
        "<span>{}</span><div><i class=c{} style=\"width:{:.1f}%\"></i>{}</div><span "
        "class=value>{}{}</span>\n",
        Html(bar.label), bar.colour, percent(bar.value), whisker, Html(chart.format(bar.value)),
        bar.remark.empty() ? "" : " <em>" + Html(bar.remark) + "</em>");
  }
  return html + "</div>\n";
}

std::string Html(const HeatMap& map) {
  double most = 0;
  for (const auto& row : map.values) {
    for (const std::optional<double>& value : row) most = std::max(most, value.value_or(0));
  }
  if (most == 0) return "";
  std::string html = "<div class=scroll tabindex=0><table class=heat>\n<tr><th></th>";
  for (const std::string& column : map.columns) html += fmt::format("<th>{}</th>", Html(column));
  for (size_t row = 0; row < map.rows.size(); ++row) {
    html += fmt::format("</tr>\n<tr><td class=left>{}</td>", Html(map.rows[row]));
    for (const std::optional<double>& value : map.values[row]) {
      html += value ? fmt::format("<td style=\"--heat:{:.2f}\">{}</td>", *value / most,
                                  Html(map.format(*value)))
                    : "<td>-</td>";
    }
  }
  return html + "</tr></table></div>\n";
}

std::string Html(const Timeline& timeline) {
  double end = 0;
  std::map<size_t, std::string> names;
  for (const auto& row : timeline.rows) {
    for (const Timeline::Span& span : row) end = std::max(end, span.ended);
  }
  if (end == 0) return "";
  std::string html = "<div class=timeline role=img aria-label=\"A timeline\">\n";
  for (const auto& row : timeline.rows) {
    html += "<div>";
    for (const Timeline::Span& span : row) {
      const double began = std::max(span.began, 0.0);
      if (span.ended <= began) continue;
      html += fmt::format(
          "<i class=\"c{0} p{0}\" style=\"left:{1:.2f}%;width:{2:.2f}%\" title=\"{3}, {4}\"></i>",
          span.colour, 100 * began / end, 100 * (span.ended - began) / end,
          names[span.colour] = Html(span.name), FormatSeconds(span.ended - span.began));
    }
    html += "</div>\n";
  }
  html += fmt::format("</div><div class=ends><span>0</span><span>{}</span></div><div class=legend>",
                      FormatSeconds(end));
  for (const auto& [colour, name] : names)
    html += fmt::format("<span><i class=\"c{0} p{0}\"></i>{1}</span>", colour, name);
  return html + "</div>\n";
}

}  // namespace feedbench::bench
