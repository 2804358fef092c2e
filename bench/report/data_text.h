// Text about data and stores.

#pragma once

#include <string>

#include "protos/inspection.pb.h"
#include "protos/result.pb.h"

namespace feedbench {

// One paragraph. `url` may be empty.
std::string DescribeDataset(std::string_view url, const DatasetSummary& dataset);

std::string RenderInspection(std::string_view url, const Inspection& inspection);

// The heading of `feedbench storage`, and that with its table.
std::string StorageHeading(const Result& result);
std::string RenderStorage(const Result& result);

}  // namespace feedbench
