#include "bench/report/json.h"

#include <google/protobuf/util/json_util.h>

namespace feedbench {

std::string RenderJson(const google::protobuf::Message& result) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = true;
#else
  options.always_print_primitive_fields = true;
#endif
  std::string json;
  // Only an Any of unknown type could fail, and a result has none.
  static_cast<void>(google::protobuf::util::MessageToJsonString(result, &json, options));
  return json;
}

}  // namespace feedbench
