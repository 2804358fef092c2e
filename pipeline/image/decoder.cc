#include "pipeline/image/decoder.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "common/file.h"
#include "common/text.h"
#include "pipeline/image/jpeg.h"
#include "pipeline/image/png.h"

namespace feedbench {
namespace {

using std::string_view_literals::operator""sv;

struct Format {
  std::string_view signature;
  StatusOr<std::unique_ptr<ImageDecoder>> (*open)(std::span<const uint8_t> bytes);
};

constexpr std::array<Format, 2> kFormats = {{
    {"\xff\xd8\xff", OpenJpeg},
    {"\x89PNG\r\n\x1a\n", OpenPng},
}};

// What else is found under an image's name.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kOthers = {{
    {"version https://git-lfs", "a Git LFS pointer"},
    {"<", "an HTML or XML page"},
    {"RIFF", "a WebP image"},
    {"GIF8", "a GIF image"},
    {"BM", "a BMP image"},
    {"II*\0"sv, "a TIFF image"},
    {"MM\0*"sv, "a TIFF image"},
    {"P5", "a PNM image"},
    {"P6", "a PNM image"},
}};

Status Unrecognised(std::string_view contents) {
  if (contents.empty()) return Error(StatusCode::kDataLoss, "the file is empty");
  for (const auto& [signature, name] : kOthers) {
    if (Trim(contents).starts_with(signature)) {
      return Error(StatusCode::kDataLoss, "it is {}, not a JPEG or PNG image", name);
    }
  }
  return Error(StatusCode::kDataLoss, "it is not a JPEG or PNG image; it starts with '{}'",
               Printable(contents.substr(0, 12)));
}

}  // namespace

StatusOr<std::unique_ptr<ImageDecoder>> OpenImage(std::span<const uint8_t> bytes) {
  const auto* format = std::ranges::find_if(
      kFormats, [&](const Format& known) { return AsText(bytes).starts_with(known.signature); });
  if (format == kFormats.end()) return Unrecognised(AsText(bytes));
  ASSIGN_OR_RETURN(std::unique_ptr<ImageDecoder> decoder, format->open(bytes));
  const Size size = decoder->size();
  if (size.pixels() > kMaxImagePixels) {
    return Error(StatusCode::kOutOfRange, "it claims {}x{} pixels; the limit is 128 megapixels",
                 size.width, size.height);
  }
  return decoder;
}

}  // namespace feedbench
