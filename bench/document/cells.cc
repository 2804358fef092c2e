#include "bench/document/cells.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/units.h"

namespace feedbench::bench {

std::string Percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string SignedPercent(double share) { return fmt::format("{:+.1f}%", 100 * share); }

std::string Seconds(bool measured, double seconds) {
  return measured ? FormatSeconds(seconds) : kNotMeasured;
}

std::string Spread(const Range& range, double scale) {
  if (range.values().empty()) return kNotMeasured;
  std::string median = FormatNumber(range.median() * scale);
  if (range.values_size() == 1) return median;
  return fmt::format("{} ({}–{})", median, FormatNumber(range.low() * scale),
                     FormatNumber(range.high() * scale));
}

std::string TextBar(double share) {
  constexpr std::array kEighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = static_cast<size_t>(std::lround(std::clamp(share, 0.0, 1.0) * 80));
  std::string bar;
  for (size_t cell = 0; cell < eighths / 8; ++cell) bar += "█";
  return bar + kEighths[eighths % 8];
}

}  // namespace feedbench::bench
