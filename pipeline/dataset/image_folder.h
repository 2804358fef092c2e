#pragma once

#include <vector>

#include "common/status.h"
#include "pipeline/dataset/index.h"

namespace feedbench {

// Indexes CLASS/.../IMAGE in torchvision's order, or a flat folder as unlabelled samples. Hidden
// files and whatever is not named like an image are counted as ignored.
StatusOr<Index> IndexImageFolder(std::vector<Object> listing);

}  // namespace feedbench
