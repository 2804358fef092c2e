// Quantities as people write them.

#pragma once

#include <string>
#include <string_view>

#include "common/status.h"

namespace feedbench {

// "1500", "1,500", "1_500" or "1.5e3". Never negative or infinite.
StatusOr<double> ParseNumber(std::string_view text);

// "50ms", "0.05 s" or "2min", in seconds. Only zero may go without a unit.
StatusOr<double> ParseSeconds(std::string_view text);

// "9.6MB", "64 MiB" or "4096", in whole bytes.
StatusOr<double> ParseBytes(std::string_view text);

// "1Gbit", "1 Gbps", "1Gb/s" or "125MB/s", in bytes a second. A capital B is bytes, and a small one
// bits.
StatusOr<double> ParseRate(std::string_view text);

// Three significant digits or so: "41.2 ms", "9.63 MB", "1,960".
std::string FormatSeconds(double seconds);
std::string FormatBytes(double bytes);
std::string FormatJoules(double joules);
std::string FormatNumber(double number);

// Only as exact as an estimate is: "45 s", "3 min".
std::string FormatWait(double seconds);

// From bytes a second: "12.5 Gbit/s".
std::string FormatBitRate(double bytes_per_second);

// Every digit: "1,281,167".
std::string FormatCount(double count);

// "1 class", "2 classes".
std::string Counted(double count, std::string_view noun);

}  // namespace feedbench
