#include "bench/report/layout.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "bench/analysis/range.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr size_t kGutter = 3;

size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string Table(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i]), ' ');
      line += AlignsLeft(rows.front(), i) ? row[i] + padding : padding + row[i];
      line.append(kGutter, ' ');
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

void Columns::Add(const char* name, const std::function<std::string(const Run&)>& figure) {
  Row row = {name};
  for (const Run& run : result_.runs()) row.push_back(figure(run));
  if (std::ranges::count(row, kNotMeasured) < result_.runs_size()) rows_.push_back(std::move(row));
}

void AddColumn(const Result& result, const char* heading,
               const std::function<std::string(const Run&)>& figure, std::vector<Row>& rows) {
  Row column = {heading};
  for (const Run& run : result.runs()) column.push_back(figure(run));
  if (std::ranges::count(column, kNotMeasured) == result.runs_size()) return;
  for (size_t i = 0; i < column.size(); ++i) rows[i].push_back(std::move(column[i]));
}

std::string Percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string Seconds(bool measured, double seconds) {
  return measured ? FormatSeconds(seconds) : kNotMeasured;
}

std::string Paragraph(std::string_view text, size_t indent) {
  std::string lines;
  size_t column = 0;
  for (const std::string_view word : Split(text, ' ')) {
    if (column > indent && column + 1 + Width(word) > kScreenWidth) {
      lines += "\n" + std::string(indent, ' ');
      column = indent;
    } else if (column > 0) {
      lines += ' ';
      ++column;
    }
    lines += word;
    column += Width(word);
  }
  return lines + "\n";
}

std::string Spread(const Range& range, double scale) {
  if (range.values().empty()) return kNotMeasured;
  std::string median = FormatNumber(range.median() * scale);
  if (range.values_size() == 1) return median;
  return fmt::format("{} ({}–{})", median, FormatNumber(range.low() * scale),
                     FormatNumber(range.high() * scale));
}

std::string PassRates(const Reading& reading) {
  if (!reading.has_first_pass_samples_per_second()) return kNotMeasured;
  return FormatNumber(reading.first_pass_samples_per_second()) + ", " +
         (reading.has_later_passes_samples_per_second()
              ? FormatNumber(reading.later_passes_samples_per_second())
              : kNotMeasured);
}

std::vector<const Run*> NotableRuns(const Result& result) {
  if (result.runs_size() <= 3) return {result.runs().pointer_begin(), result.runs().pointer_end()};
  return {&*std::ranges::max_element(result.runs(), {}, ByteRate)};
}

std::string Bar(double share) {
  constexpr std::array kEighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = static_cast<size_t>(std::lround(std::clamp(share, 0.0, 1.0) * 80));
  std::string bar;
  for (size_t cell = 0; cell < eighths / 8; ++cell) bar += "█";
  return bar + kEighths[eighths % 8];
}

}  // namespace feedbench
