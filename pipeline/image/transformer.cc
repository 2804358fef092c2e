#include "pipeline/image/transformer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "common/normalization.h"
#include "pipeline/image/decoder.h"
#include "pipeline/image/resize.h"
#include "pipeline/image/view.h"

namespace feedbench {
namespace {

// Sixteen pixels: a whole number of vectors, so that the compiler vectorises the loop over them.
constexpr size_t kPeriod = 16 * kChannels;

template <float (*kOfChannel)(size_t)>
constexpr std::array<float, kPeriod> kTiled = [] {
  std::array<float, kPeriod> tiled{};
  for (size_t i = 0; i < kPeriod; ++i) tiled[i] = kOfChannel(i % kChannels);
  return tiled;
}();

void Normalize(const uint8_t* __restrict in, size_t values, float* __restrict out) {
  for (size_t at = 0; at < values; at += kPeriod) {
    for (size_t i = 0, count = std::min(kPeriod, values - at); i < count; ++i) {
      out[at + i] =
          static_cast<float>(in[at + i]) * kTiled<ChannelScale>[i] + kTiled<ChannelShift>[i];
    }
  }
}

void CopyOut(const Pixels& pixels, bool floats, uint8_t* out) {
  const size_t values = pixels.size.width * kChannels;
  for (int y = 0; y < pixels.size.height; ++y) {
    if (floats) {
      Normalize(pixels.Row(y), values, reinterpret_cast<float*>(out) + y * values);
    } else {
      std::memcpy(out + y * values, pixels.Row(y), values);
    }
  }
}

}  // namespace

Transformer::Transformer(const Recipe& recipe)
    : transform_(recipe.transform()), floats_(recipe.payload() == Recipe::FLOAT32) {}

StatusOr<Size> Transformer::OutputSize(std::span<const uint8_t> stored) const {
  if (transform_ != Recipe::NONE) return Size{kCropSide, kCropSide};
  ASSIGN_OR_RETURN(const std::unique_ptr<ImageDecoder> image, OpenImage(stored));
  return image->size();
}

Status Transformer::Apply(std::span<const uint8_t> stored, uint64_t seed, uint8_t* out) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ImageDecoder> image, OpenImage(stored));
  if (transform_ == Recipe::NONE) {
    ASSIGN_OR_RETURN(const Pixels whole, image->Decode({.size = image->size()}, decoded_));
    CopyOut(whole, floats_, out);
    return {};
  }

  const View view =
      transform_ == Recipe::TRAIN ? TrainView(image->size(), seed) : EvalView(image->size());
  x_.Build(view.x);
  y_.Build(view.y);
  const Region needed{x_.first_input, y_.first_input, {x_.inputs, y_.inputs}};
  ASSIGN_OR_RETURN(const Pixels crop, image->Decode(needed, decoded_));

  const Size size{view.x.count, view.y.count};
  uint8_t* resized = floats_ ? resized_.Reserve(size.pixels() * kChannels) : out;
  Resize(crop, x_, y_, narrow_, resized);
  if (floats_) CopyOut({resized, size.width * kChannels, size}, floats_, out);
  return {};
}

}  // namespace feedbench
