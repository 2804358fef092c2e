#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/status.h"
#include "pipeline/dataset/index.h"

namespace feedbench::pipeline {

// What detection needs of a COCO file.
struct CocoFile {
  struct Image {
    std::string id;
    std::string file_name;
    std::vector<Box> boxes;
  };

  // In the order of their ids.
  std::vector<Image> images;
  std::map<int32_t, std::string> categories;
  // Annotations without a box or an image.
  Ignored unused;
};

// With so much spare capacity, the text is parsed where it lies.
inline constexpr size_t kCocoPadding = 64;

// Segmentations, which are most of a file, are passed over.
StatusOr<CocoFile> ParseCoco(std::string json);

}  // namespace feedbench::pipeline
