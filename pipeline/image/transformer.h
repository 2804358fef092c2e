#pragma once

#include <cstdint>
#include <span>

#include "common/status.h"
#include "pipeline/image/filter.h"
#include "pipeline/image/image.h"
#include "protos/batch.pb.h"

namespace feedbench {

// Turns stored images into transformed samples. One thread uses one, for the memory it keeps.
class Transformer {
 public:
  explicit Transformer(const Recipe& recipe);

  // Of the transformed sample. Reads the header only if the transform keeps the image's size.
  StatusOr<Size> OutputSize(std::span<const uint8_t> stored) const;

  // Writes OutputSize(stored) packed pixels: bytes, or normalised floats for a float32 payload.
  Status Apply(std::span<const uint8_t> stored, uint64_t seed, uint8_t* out);

 private:
  Recipe::Transform transform_;
  bool floats_;
  Filter x_;
  Filter y_;
  Scratch decoded_;
  Scratch narrow_;
  Scratch resized_;
};

}  // namespace feedbench
