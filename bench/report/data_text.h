// Text about data and stores.

#pragma once

#include <string>

#include "protos/inspection.pb.h"
#include "protos/result.pb.h"

namespace feedbench {

// One paragraph. `url` may be empty.
std::string DescribeDataset(std::string_view url, const DatasetSummary& dataset);

std::string RenderInspection(std::string_view url, const Inspection& inspection);

// The heading and the table of `feedbench storage`.
std::string RenderStorage(const Result& result);

}  // namespace feedbench
