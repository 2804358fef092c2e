// Arranges text for a terminal. Widths are in characters, not bytes.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protos/result.pb.h"

namespace feedbench {

inline constexpr const char* kNotMeasured = "-";

using Row = std::vector<std::string>;

// The first column is aligned left and the others right, except that a column with an empty
// heading is aligned left too. An empty row is a blank line.
std::string Table(const std::vector<Row>& rows);

// Breaks between words to fit the screen, and indents all lines but the first.
std::string Paragraph(std::string_view text, size_t indent = 0);

// "MEDIAN (LOW–HIGH)", each times `scale`.
std::string Spread(const Range& range, double scale = 1);

// `share` from 0 to 1 as up to ten cells, in eighths of a cell.
std::string Bar(double share);

}  // namespace feedbench
