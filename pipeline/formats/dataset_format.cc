#include "pipeline/formats/dataset_format.h"

#include <array>
#include <string>
#include <vector>

#include "common/text.h"

namespace feedbench::pipeline {

#define FEEDBENCH_FORMAT(function) DatasetFormat function();
#include "pipeline/formats/formats.inc"
#undef FEEDBENCH_FORMAT

std::span<const DatasetFormat> DatasetFormats() {
  static const std::array kAll = {
#define FEEDBENCH_FORMAT(function) function(),
#include "pipeline/formats/formats.inc"
#undef FEEDBENCH_FORMAT
  };
  return kAll;
}

StatusOr<const DatasetFormat*> FindFormat(std::string_view name) {
  std::vector<std::string> names;
  for (const DatasetFormat& format : DatasetFormats()) {
    if (NormalKey(format.name) == NormalKey(name)) return &format;
    names.emplace_back(format.name);
  }
  return Unknown("format", name, names);
}

}  // namespace feedbench::pipeline
