// The parts of a document that every command's result has.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/document/document.h"
#include "protos/result.pb.h"

namespace feedbench::bench {

// One line. `url` may be empty.
std::string DescribeDataset(std::string_view url, const DatasetSummary& dataset);

// The batch size, the transform, the payload and the device, as far as the result has them.
std::vector<std::string> LoadingFacts(const Result& result);

// With all but the figures. Its conditions are the data, then `facts`, and then the step, the
// ranks, the servers and the repeats, with everything emulated labelled so.
Document ResultDocument(const Result& result, std::vector<std::string> facts);

void ShowWarnings(const google::protobuf::RepeatedPtrField<Warning>& warnings, Document& document);

}  // namespace feedbench::bench
