#pragma once

#include <cstdint>

namespace feedbench::pipeline {

// An object in an image, in pixels from its top left corner.
struct Box {
  float x = 0;
  float y = 0;
  float width = 0;
  float height = 0;
  int32_t label = 0;
  bool crowd = false;
};

}  // namespace feedbench::pipeline
