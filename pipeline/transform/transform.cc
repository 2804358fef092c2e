#include "pipeline/transform/transform.h"

#include <array>

#include "common/text.h"
#include "pipeline/transform/operations.h"

namespace feedbench::pipeline {
namespace {

constexpr size_t kMaxCalls = 32;

struct Operation {
  std::string_view name;
  std::string_view parameters;
  Status (*add)(const Parameters& given, Transform& transform);
};

constexpr std::array kOperations = {
#define FEEDBENCH_OPERATION(name, parameters, add) Operation{name, parameters, add},
#include "pipeline/transform/operations.inc"
#undef FEEDBENCH_OPERATION
};

constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kPresets = {{
    {"train", "random_resized_crop(224), flip"},
    {"eval", "resize(256), center_crop(224)"},
    {"none", ""},
}};

// British spellings, and torchvision's names.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kAliases = {{
    {"centre_crop", "center_crop"},
    {"colour_jitter", "color_jitter"},
    {"normalise", "normalize"},
    {"centercrop", "center_crop"},
    {"colorjitter", "color_jitter"},
    {"randomcrop", "random_crop"},
    {"randomresizedcrop", "random_resized_crop"},
    {"randomhorizontalflip", "flip"},
    {"random_horizontal_flip", "flip"},
}};

Status Add(Call& call, Transform& transform) {
  for (const auto& [alias, name] : kAliases) {
    if (call.name == alias) call.name = name;
  }
  std::vector<std::string> known;
  for (const auto& [name, list] : kPresets) {
    if (known.emplace_back(name) != call.name) continue;
    RETURN_IF_ERROR(Annotate(Parameters::Bind(call, {}).status(), call.name));
    ASSIGN_OR_RETURN(std::vector<Call> parts, ParseCalls(list));
    for (Call& part : parts) RETURN_IF_ERROR(Add(part, transform));
    return {};
  }
  for (const Operation& operation : kOperations) {
    if (known.emplace_back(operation.name) != call.name) continue;
    const std::vector<std::string_view> names = Split(operation.parameters, ' ');
    const StatusOr<Parameters> given = Parameters::Bind(call, {names.begin(), names.end()});
    if (given.ok()) transform.spelt_out.emplace_back(call.name, *given);
    return Annotate(given.ok() ? operation.add(*given, transform) : given.status(), call.name);
  }
  return Unknown("value", call.name, known);
}

}  // namespace

StatusOr<Transform> Transform::Parse(std::string_view text) {
  ASSIGN_OR_RETURN(std::vector<Call> calls, ParseCalls(text.empty() ? "train" : text));
  if (calls.empty()) calls.push_back({"none"});
  if (calls.size() > kMaxCalls) return UsageError("it has over {} operations", kMaxCalls);
  Transform transform;
  for (Call& call : calls) RETURN_IF_ERROR(Add(call, transform));
  if (transform.fixed_size && transform.fixed_size->pixels() > kMaxImagePixels) {
    return UsageError("it makes images of over 128 megapixels");
  }
  transform.text = FormatCalls(calls);
  return transform;
}

Size Transform::SizeOf(Size image) const {
  for (const int side : short_sides) image = WithShortSide(image, side);
  return fixed_size.value_or(image);
}

}  // namespace feedbench::pipeline
