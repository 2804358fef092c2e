#include "pipeline/dataset/index.h"

#include "common/text.h"

namespace feedbench {

std::string Index::Key(size_t sample) const {
  const std::string_view object = objects[samples[sample].object].key;
  if (!sharded) return Printable(object);
  return Printable(names.empty() ? fmt::format("{}#{}", object, samples[sample].ordinal)
                                 : fmt::format("{}/{}", object, names[sample]));
}

std::span<const Box> Index::BoxesOf(size_t sample) const {
  if (!has_boxes()) return {};
  return std::span(boxes).first(box_ends[sample]).subspan(sample == 0 ? 0 : box_ends[sample - 1]);
}

}  // namespace feedbench
