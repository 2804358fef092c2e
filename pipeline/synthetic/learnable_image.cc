#include "pipeline/synthetic/learnable_image.h"

#include <algorithm>
#include <array>
#include <vector>

#include "pipeline/image/jpeg_encoder.h"
#include "pipeline/random.h"

namespace feedbench::pipeline {

std::string LearnableImage(uint32_t label, uint64_t seed, Size size) {
  constexpr int kTint = 24;
  constexpr int kGrain = 16;
  // Two classes share each pair of colours, so colour alone gets only half right.
  Random of_class(DeriveSeed({label / 2}));
  const bool upright = label % 2 == 0;
  Random random(seed);
  std::array<std::array<int, kChannels>, 2> colours{};
  for (size_t channel = 0; channel < kChannels; ++channel) {
    const int tint = random.Below(2 * kTint) - kTint;
    const int level = of_class.Below(256);
    colours[0][channel] = level + tint;
    colours[1][channel] = (level + 64 + of_class.Below(128)) % 256 + tint;
  }
  const int side = upright ? size.width : size.height;
  const int stripe = std::max(side / (8 + random.Below(8)), 1);
  const int phase = random.Below(2 * stripe);

  std::vector<uint8_t> rgb;
  rgb.reserve(size.pixels() * kChannels);
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      const int grain = random.Below(2 * kGrain) - kGrain;
      for (const int level : colours[((upright ? x : y) + phase) / stripe % 2]) {
        rgb.push_back(static_cast<uint8_t>(std::clamp(level + grain, 0, 255)));
      }
    }
  }
  return EncodeJpeg(rgb, size, {.quality = 85, .chroma_block = {2, 2}});
}

}  // namespace feedbench::pipeline
