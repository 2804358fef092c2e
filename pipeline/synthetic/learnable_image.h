#pragma once

#include <cstdint>
#include <string>

#include "pipeline/image/image.h"

namespace feedbench::pipeline {

// A JPEG of noisy stripes, whose two colours and direction are its class's whatever the seed. Any
// crop or flip keeps both, so a small network can learn the classes from `train` in a few epochs.
std::string LearnableImage(uint32_t label, uint64_t seed, Size size);

}  // namespace feedbench::pipeline
