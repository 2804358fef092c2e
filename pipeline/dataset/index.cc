#include "pipeline/dataset/index.h"

#include <iterator>

#include "common/text.h"

namespace feedbench::pipeline {

std::string Index::Key(size_t sample) const {
  std::string key;
  AppendKey(sample, key);
  return key;
}

void Index::AppendKey(size_t sample, std::string& text) const {
  AppendPrintable(objects[samples[sample].object].key, text);
  if (!sharded) return;
  if (names.empty()) {
    fmt::format_to(std::back_inserter(text), "#{}", samples[sample].ordinal);
  } else {
    AppendPrintable(names[sample], text += '/');
  }
}

std::span<const Box> Index::BoxesOf(size_t sample) const {
  if (!has_boxes()) return {};
  return std::span(boxes).first(box_ends[sample]).subspan(sample == 0 ? 0 : box_ends[sample - 1]);
}

}  // namespace feedbench::pipeline
