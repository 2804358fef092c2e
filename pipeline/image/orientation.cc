#include "pipeline/image/orientation.h"

#include <algorithm>
#include <utility>

namespace feedbench::pipeline {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kExifMark = "Exif\0\0"sv;
constexpr uint32_t kOrientationTag = 0x112;

std::string_view Part(std::string_view bytes, size_t offset,
                      size_t length = std::string_view::npos) {
  return bytes.substr(std::min(offset, bytes.size()), length);
}

// Of as many of the bytes as there are.
uint32_t Number(std::string_view bytes, size_t offset, size_t length, bool big_endian) {
  const std::string_view digits = Part(bytes, offset, length);
  uint32_t number = 0;
  for (size_t i = 0; i < digits.size(); ++i) {
    number = number << 8 | static_cast<uint8_t>(digits[big_endian ? i : digits.size() - 1 - i]);
  }
  return number;
}

std::string_view ExifOfJpeg(std::string_view file) {
  // Segments come until the scan, whose marker is DA.
  for (size_t at = 2; at + 4 <= file.size() && file[at] == '\xff' && file[at + 1] != '\xda';) {
    const size_t length = file[at + 1] == '\xff' ? 1 : 2 + Number(file, at + 2, 2, true);
    const std::string_view body = Part(Part(file, at, length), 4);
    if (file[at + 1] == '\xe1' && body.starts_with(kExifMark)) return body;
    at += length;
  }
  return {};
}

std::string_view ExifOfPng(std::string_view file) {
  for (size_t at = 8; at < file.size(); at += size_t{12} + Number(file, at, 4, true)) {
    if (Part(file, at + 4, 4) == "eXIf") return Part(file, at + 8, Number(file, at, 4, true));
  }
  return {};
}

std::string_view ExifOfWebp(std::string_view file) {
  for (size_t at = 12; at < file.size();
       at += (size_t{9} + Number(file, at + 4, 4, false)) / 2 * 2) {
    if (Part(file, at, 4) == "EXIF") return Part(file, at + 8, Number(file, at + 4, 4, false));
  }
  return {};
}

// EXIF is a TIFF file with no image. Its first directory is a count, and entries of 12 bytes.
uint32_t OrientationIn(std::string_view exif) {
  if (exif.starts_with(kExifMark)) exif.remove_prefix(kExifMark.size());
  const bool big = exif.starts_with("MM");
  const std::string_view directory = Part(exif, Number(exif, 4, 4, big));
  for (size_t i = 0; i < Number(directory, 0, 2, big) && 12 * i < directory.size(); ++i) {
    const std::string_view entry = Part(directory, 2 + 12 * i, 12);
    const bool is_long = Number(entry, 2, 2, big) == 4;
    if (Number(entry, 0, 2, big) == kOrientationTag) return Number(entry, 8, is_long ? 4 : 2, big);
  }
  return 0;
}

class Turned final : public ImageDecoder {
 public:
  Turned(std::unique_ptr<ImageDecoder> stored, Orientation turn)
      : stored_(std::move(stored)), turn_(turn) {}

  Size size() const override {
    const Size size = stored_->size();
    return turn_.swap ? Size{size.height, size.width} : size;
  }

  StatusOr<Pixels> Decode(Region region, Scratch& scratch) override {
    Region part =
        turn_.swap ? Region{region.y, region.x, {region.size.height, region.size.width}} : region;
    if (turn_.mirror_x) part.x = stored_->size().width - part.x - part.size.width;
    if (turn_.mirror_y) part.y = stored_->size().height - part.y - part.size.height;
    Scratch unturned;
    ASSIGN_OR_RETURN(const Pixels from, stored_->Decode(part, unturned));
    uint8_t* const rgb = scratch.Reserve(region.size.pixels() * kChannels);
    uint8_t* to = rgb;
    for (int y = 0; y < region.size.height; ++y) {
      for (int x = 0; x < region.size.width; ++x) {
        const auto [column, row] = turn_.swap ? std::pair(y, x) : std::pair(x, y);
        to = std::copy_n(from.Row(turn_.mirror_y ? part.size.height - 1 - row : row) +
                             (turn_.mirror_x ? part.size.width - 1 - column : column) * kChannels,
                         kChannels, to);
      }
    }
    return Pixels::Packed(rgb, region.size);
  }

 private:
  const std::unique_ptr<ImageDecoder> stored_;
  const Orientation turn_;
};

}  // namespace

Orientation::Orientation(int number)
    : mirror_x(number == 2 || number == 3 || number == 7 || number == 8),
      mirror_y(number == 3 || number == 4 || number == 6 || number == 7),
      swap(number >= 5 && number <= 8) {}

Orientation Orientation::Of(Bytes file) {
  const std::string_view text = AsText(file);
  const std::string_view exif = text.starts_with("\xff\xd8")  ? ExifOfJpeg(text)
                                : text.starts_with("\x89PNG") ? ExifOfPng(text)
                                : text.starts_with("RIFF")    ? ExifOfWebp(text)
                                                              : "";
  return Orientation(static_cast<int>(OrientationIn(exif)));
}

std::unique_ptr<ImageDecoder> Orientation::Turn(std::unique_ptr<ImageDecoder> stored) const {
  if (!mirror_x && !mirror_y && !swap) return stored;
  return std::make_unique<Turned>(std::move(stored), *this);
}

Box Orientation::Turn(Box box, Size stored) const {
  if (mirror_x) box.x = static_cast<float>(stored.width) - box.x - box.width;
  if (mirror_y) box.y = static_cast<float>(stored.height) - box.y - box.height;
  if (swap) {
    std::swap(box.x, box.y);
    std::swap(box.width, box.height);
  }
  return box;
}

}  // namespace feedbench::pipeline
