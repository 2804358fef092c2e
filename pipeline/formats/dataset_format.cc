#include "pipeline/formats/dataset_format.h"

#include <array>
#include <string>
#include <vector>

#include "common/text.h"

namespace feedbench {

// A line for each format: the function that its own file defines. The last three take whatever is
// left, so a new one goes above them. --format also needs its name in protos/scenario.proto.
// clang-format off
#define FEEDBENCH_FORMATS(EACH) \
  EACH(MdsFormat)               \
  EACH(CifarFormat)             \
  EACH(WebDatasetFormat)        \
  EACH(TfRecordFormat)          \
  EACH(CocoFormat)              \
  EACH(ImageFolderFormat)       \
  EACH(RecordsFormat)
// clang-format on

#define FEEDBENCH_DECLARE_FORMAT(function) DatasetFormat function();
FEEDBENCH_FORMATS(FEEDBENCH_DECLARE_FORMAT)

std::span<const DatasetFormat> DatasetFormats() {
#define FEEDBENCH_LIST_FORMAT(function) function(),
  static const std::array kAll = {FEEDBENCH_FORMATS(FEEDBENCH_LIST_FORMAT)};
  return kAll;
}

StatusOr<const DatasetFormat*> FindFormat(std::string_view name) {
  std::vector<std::string> names;
  for (const DatasetFormat& format : DatasetFormats()) {
    if (format.name == name) return &format;
    names.emplace_back(format.name);
  }
  return Unknown("format", name, names);
}

}  // namespace feedbench
