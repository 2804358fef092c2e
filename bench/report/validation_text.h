// What `validate` found, as text and rows.

#pragma once

#include <string>
#include <vector>

#include "bench/report/layout.h"
#include "protos/result.pb.h"

namespace feedbench {

// Whole lines.
std::string ValidationHeading(const Result& result);

// A row for each draw.
std::vector<Row> DrawRows(const Validation& validation);

// A row for each outcome of the schedules of faults, with what their faults did.
std::vector<Row> FaultScheduleRows(const Validation& validation);

// A few sentences for each miss, with what it takes to see it again.
std::vector<std::string> ValidationMisses(const Result& result);

}  // namespace feedbench
