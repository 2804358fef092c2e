#pragma once

#include <string>

#include <google/protobuf/message.h>

namespace feedbench {

// With the proto's own field names. A zero is written; what was not measured is left out.
std::string RenderJson(const google::protobuf::Message& result);

}  // namespace feedbench
