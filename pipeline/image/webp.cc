#include <algorithm>

#include <webp/decode.h>
#include <webp/demux.h>

#include "pipeline/image/codecs.h"

namespace feedbench::pipeline {
namespace {

Status Damaged() { return Error(StatusCode::kDataLoss, "bad WebP"); }

Status DecodeFirstFrame(Bytes bytes, size_t pixels, uint8_t* rgb) {
  const WebPData data{bytes.data(), bytes.size()};
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> frames(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  int milliseconds = 0;
  if (!frames || WebPAnimDecoderGetNext(frames.get(), &rgba, &milliseconds) == 0) return Damaged();
  for (size_t pixel = 0; pixel < pixels; ++pixel)
    std::copy_n(rgba + 4 * pixel, kChannels, rgb + kChannels * pixel);
  return {};
}

}  // namespace

OpenedImage OpenWebp(Bytes bytes) {
  if (bytes.size() >= 12 && AsText(bytes).substr(8, 4) != "WEBP") {
    return Error(StatusCode::kDataLoss, "it is a RIFF file, such as WAV or AVI, and not an image");
  }
  if (bytes.size() < uint64_t{Load<uint32_t>(bytes, 4)} + 8) return EndsEarly("WebP", bytes);
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(bytes.data(), bytes.size(), &features) != VP8_STATUS_OK) return Damaged();
  return WholeImageDecoder(features.width, features.height, [bytes, features](uint8_t* rgb) {
    const size_t pixels = Size{features.width, features.height}.pixels();
    if (features.has_animation != 0) return DecodeFirstFrame(bytes, pixels, rgb);
    const bool done = WebPDecodeRGBInto(bytes.data(), bytes.size(), rgb, pixels * kChannels,
                                        features.width * static_cast<int>(kChannels)) != nullptr;
    return done ? Status() : Damaged();
  });
}

}  // namespace feedbench::pipeline
