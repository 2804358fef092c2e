// Arranges text for a terminal. Widths are in characters, not bytes.

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "protos/result.pb.h"

namespace feedbench {

inline constexpr const char* kNotMeasured = "-";
inline constexpr size_t kScreenWidth = 100;

using Row = std::vector<std::string>;

// The first column is aligned left, and so is one without a heading. The others are aligned right.
inline bool AlignsLeft(const Row& headings, size_t column) {
  return column == 0 || column >= headings.size() || headings[column].empty();
}

// An empty row is a blank line.
std::string Table(const std::vector<Row>& rows);

// The table and a blank line, or nothing if it has only its heading.
inline std::string Block(const std::vector<Row>& rows) {
  return rows.size() > 1 ? Table(rows) + "\n" : "";
}

// A result's runs side by side, under their names.
class Columns {
 public:
  explicit Columns(const Result& result) : result_(result) { Add("", &Run::name); }

  // A figure that no run has gets no row.
  void Add(const char* name, const std::function<std::string(const Run&)>& figure);
  const std::vector<Row>& rows() const { return rows_; }
  std::string Text() const { return Table(rows_); }

 private:
  const Result& result_;
  std::vector<Row> rows_;
};

// To a table that has its headings and then a row for each run. A figure that no run has gets no
// column.
void AddColumn(const Result& result, const char* heading,
               const std::function<std::string(const Run&)>& figure, std::vector<Row>& rows);

// All of a few runs, and of many the one that put the most through.
std::vector<const Run*> NotableRuns(const Result& result);

std::string Percent(double share);
std::string Seconds(bool measured, double seconds);

// Breaks between words to fit the screen, and indents all lines but the first.
std::string Paragraph(std::string_view text, size_t indent = 0);

// "MEDIAN (LOW–HIGH)", each times `scale`.
std::string Spread(const Range& range, double scale = 1);

// "FIRST, LATER", in samples a second.
std::string PassRates(const Reading& reading);

// `share` from 0 to 1 as up to ten cells, in eighths of a cell.
std::string Bar(double share);

}  // namespace feedbench
