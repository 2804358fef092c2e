#include "pipeline/transform/color.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "pipeline/image/image.h"

namespace feedbench::pipeline {
namespace {

// ITU-R 601's weights in 16 bits.
int Grey(const uint8_t* pixel) {
  return (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) >> 16;
}

uint8_t Blend(int base, int value, float factor) {
  const float blended = static_cast<float>(base) + factor * static_cast<float>(value - base);
  return static_cast<uint8_t>(std::clamp(static_cast<int>(blended), 0, 255));
}

void BlendAll(std::span<uint8_t> rgb, int base, double factor) {
  std::array<uint8_t, 256> table{};
  for (int value = 0; value < 256; ++value)
    table[value] = Blend(base, value, static_cast<float>(factor));
  for (uint8_t& value : rgb) value = table[value];
}

// From 0 to 255 for a full turn, rounded down. The pixel is not grey. Exact arithmetic would differ
// from Pillow's single precision by one step of hue here and there, which is six levels of 255.
int Hue(const uint8_t* pixel, int most, int range) {
  const auto lack = [&](int channel) -> double {
    return static_cast<float>(most - pixel[channel]) / static_cast<float>(range);
  };
  const int top = pixel[0] == most ? 0 : pixel[1] == most ? 1 : 2;
  const auto sixths = static_cast<float>(2 * top + lack((top + 2) % 3) - lack((top + 1) % 3));
  const double turns = sixths / 6.0 + 1;
  return static_cast<int>(static_cast<float>(turns - std::floor(turns)) * 255.0);
}

}  // namespace

void AdjustBrightness(std::span<uint8_t> rgb, double factor) { BlendAll(rgb, 0, factor); }

void AdjustContrast(std::span<uint8_t> rgb, double factor) {
  uint64_t sum = 0;
  for (size_t at = 0; at < rgb.size(); at += kChannels) sum += Grey(&rgb[at]);
  const uint64_t pixels = rgb.size() / kChannels;
  BlendAll(rgb, static_cast<int>((2 * sum + pixels) / (2 * pixels)), factor);
}

void AdjustSaturation(std::span<uint8_t> rgb, double factor) {
  for (size_t at = 0; at < rgb.size(); at += kChannels) {
    const int grey = Grey(&rgb[at]);
    for (uint8_t& value : rgb.subspan(at, kChannels))
      value = Blend(grey, value, static_cast<float>(factor));
  }
}

// Through hue, saturation and value in 8 bits each, as Pillow goes.
void AdjustHue(std::span<uint8_t> rgb, double turn) {
  // For each sixth of a turn, which of {most, least, falling, rising} each channel takes.
  constexpr std::array<std::array<int, kChannels>, 6> kSectors = {
      {{0, 3, 1}, {2, 0, 1}, {1, 0, 3}, {1, 2, 0}, {3, 1, 0}, {0, 1, 2}}};
  const auto shift = static_cast<int>(turn * 255);
  for (size_t at = 0; at < rgb.size(); at += kChannels) {
    uint8_t* pixel = &rgb[at];
    const auto [least, most] = std::minmax<int>({pixel[0], pixel[1], pixel[2]});
    if (least == most) continue;
    const int sixths = ((Hue(pixel, most, most - least) + shift) & 0xff) * 6;
    const auto saturation =
        static_cast<int>(static_cast<float>(most - least) / static_cast<float>(most) * 255.0);
    // `part` is in 255ths.
    const auto paled = [&, most = most](int part) {
      return (2 * most * (255 * 255 - saturation * part) + 255 * 255) / (2 * 255 * 255);
    };
    const std::array levels = {most, paled(255), paled(sixths % 255), paled(255 - sixths % 255)};
    for (size_t channel = 0; channel < kChannels; ++channel)
      pixel[channel] = levels[kSectors[sixths / 255 % 6][channel]];
  }
}

}  // namespace feedbench::pipeline
