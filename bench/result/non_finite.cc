#include "bench/result/non_finite.h"

#include <cmath>
#include <string>
#include <vector>

#include "bench/result/verdict.h"
#include "common/status.h"
#include "common/units.h"

namespace feedbench::bench {
namespace {

using google::protobuf::FieldDescriptor;

bool IsFinite(const google::protobuf::Message& message, const FieldDescriptor& field) {
  if (field.cpp_type() != FieldDescriptor::CPPTYPE_DOUBLE) return true;
  if (field.containing_type() == ModelReport::descriptor() &&
      field.number() == ModelReport::kLossesFieldNumber) {
    return true;
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (!field.is_repeated()) return std::isfinite(reflection.GetDouble(message, &field));
  for (int i = 0; i < reflection.FieldSize(message, &field); ++i) {
    if (!std::isfinite(reflection.GetRepeatedDouble(message, &field, i))) return false;
  }
  return true;
}

// Adds the paths of the fields that it clears to `dropped`.
void DropFrom(google::protobuf::Message& message, const std::string& prefix,
              std::vector<std::string>& dropped) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const std::string path = prefix + field->name();
    if (!IsFinite(message, *field)) {
      dropped.push_back(path);
      reflection.ClearField(&message, field);
    } else if (field->message_type() != nullptr && field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        DropFrom(*reflection.MutableRepeatedMessage(&message, field, i),
                 fmt::format("{}[{}].", path, i), dropped);
      }
    } else if (field->message_type() != nullptr) {
      const size_t before = dropped.size();
      DropFrom(*reflection.MutableMessage(&message, field), path + ".", dropped);
      // Each of these is one figure, and a part that is missing would read as zero.
      const bool one_figure = field->message_type() == Range::descriptor() ||
                              field->message_type() == Latency::descriptor();
      if (one_figure && dropped.size() > before) reflection.ClearField(&message, field);
    }
  }
}

}  // namespace

void DropNonFiniteFigures(Result& result) {
  std::vector<std::string> dropped;
  DropFrom(result, "", dropped);
  if (dropped.empty()) return;
  const std::string others =
      dropped.size() > 1
          ? ", like " + Counted(static_cast<double>(dropped.size() - 1), "other figure")
          : "";
  *result.add_warnings() =
      MakeWarning(kNotANumberWarning, fmt::format("{} is not a number{}", dropped.front(), others),
                  "Such figures are left out. Measure again.");
}

}  // namespace feedbench::bench
