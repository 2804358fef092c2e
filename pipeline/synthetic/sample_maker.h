#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/status.h"
#include "pipeline/image/image.h"
#include "protos/options.pb.h"

namespace feedbench::pipeline {

// Synthetic samples, each a pure function of the options and its number.
class SampleMaker {
 public:
  // Refuses options that contradict one another.
  static StatusOr<SampleMaker> For(const GenerateOptions& options);

  // A JPEG, or an opaque record.
  std::string Make(uint64_t sample) const;
  // Of an image.
  Size SizeOf(uint64_t sample) const;

  // Roughly.
  uint64_t mean_bytes() const;

 private:
  GenerateOptions options_;
  // Empty for ImageNet's mix.
  std::optional<Size> size_;
};

}  // namespace feedbench::pipeline
