// Netpbm: P1 to P3 are bitmaps, grey and colour in decimal, and P4 to P6 the same in binary.

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/text.h"
#include "pipeline/image/codecs.h"

namespace feedbench::pipeline {
namespace {

class Pnm {
 public:
  explicit Pnm(Bytes bytes)
      : bytes_(bytes),
        binary_(bytes[1] >= '4'),
        bitmap_(bytes[1] == '1' || bytes[1] == '4'),
        channels_(bytes[1] == '3' || bytes[1] == '6' ? kChannels : 1) {}

  Status ReadHeader() {
    ASSIGN_OR_RETURN(width, Number());
    ASSIGN_OR_RETURN(height, Number());
    ASSIGN_OR_RETURN(most_, bitmap_ ? 1U : Number());
    if (most_ == 0 || most_ > UINT16_MAX)
      return Error(StatusCode::kDataLoss, "bad PNM: its values go up to {}", most_);
    // One blank ends a binary file's header.
    if (binary_) ++position_;
    return {};
  }

  Status Decode(uint8_t* rgb) {
    const size_t row_values = width * channels_;
    const size_t row_bytes = !binary_  ? row_values
                             : bitmap_ ? (width + 7) / 8
                                       : row_values * (most_ > 255 ? 2 : 1);
    if (position_ + row_bytes * height > bytes_.size()) return EndsEarly("PNM", bytes_);
    const std::vector<uint8_t> levels = Levels();
    for (size_t y = 0; y < height; ++y) {
      for (size_t i = 0; i < row_values; ++i) {
        uint32_t value = 0;
        if (binary_) {
          value = Stored(&bytes_[position_ + y * row_bytes], i);
        } else {
          ASSIGN_OR_RETURN(value, Number(bitmap_ ? 1 : SIZE_MAX));
        }
        rgb = std::fill_n(rgb, kChannels / channels_, levels[std::min(value, most_)]);
      }
    }
    return {};
  }

  uint32_t width = 0;
  uint32_t height = 0;

 private:
  // Passes over blanks and comments.
  StatusOr<uint32_t> Number(size_t most_digits = SIZE_MAX) {
    const std::string_view text = AsText(bytes_);
    while ((position_ = text.find_first_not_of(" \t\n\v\f\r", position_)) < text.size() &&
           text[position_] == '#') {
      position_ = text.find_first_of("\r\n", position_);
    }
    if (position_ >= text.size()) return EndsEarly("PNM", bytes_);
    std::string_view digits = text.substr(position_, most_digits);
    digits = digits.substr(0, digits.find_first_not_of("0123456789"));
    const std::optional<uint32_t> number = ParseInteger<uint32_t>(digits);
    if (!number)
      return Error(StatusCode::kDataLoss, "bad PNM: byte {} starts no number", position_);
    position_ += digits.size();
    return *number;
  }

  uint32_t Stored(const uint8_t* row, size_t i) const {
    if (bitmap_) return row[i / 8] >> (7 - i % 8) & 1;
    return most_ > 255 ? row[2 * i] * 256 + row[2 * i + 1] : row[i];
  }

  // What each stored value becomes.
  std::vector<uint8_t> Levels() const {
    if (bitmap_) return {255, 0};
    const bool deep_grey = channels_ == 1 && most_ > 255;
    std::vector<uint8_t> levels(most_ + 1);
    for (uint32_t value = 0; value <= most_; ++value) {
      const auto scaled =
          static_cast<int>(std::nearbyint(1.0 * value / most_ * (deep_grey ? UINT16_MAX : 255)));
      levels[value] = deep_grey ? scaled >> 8 : scaled;
    }
    return levels;
  }

  Bytes bytes_;
  bool binary_;
  bool bitmap_;
  size_t channels_;
  size_t position_ = 2;
  uint32_t most_ = 0;
};

}  // namespace

OpenedImage OpenPnm(Bytes bytes) {
  Pnm pnm(bytes);
  RETURN_IF_ERROR(pnm.ReadHeader());
  return WholeImageDecoder(pnm.width, pnm.height,
                           [pnm](uint8_t* rgb) mutable { return pnm.Decode(rgb); });
}

}  // namespace feedbench::pipeline
