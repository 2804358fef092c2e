#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

#include <tiffio.h>

#include "common/text.h"
#include "pipeline/image/codecs.h"
#include "pipeline/image/orientation.h"

namespace feedbench::pipeline {
namespace {

// Room for the largest image as one strip of four 16-bit channels.
constexpr tmsize_t kMaxAllocationBytes = tmsize_t{1} << 30;

// libtiff converts every layout to RGBA. Where its arithmetic differs from Pillow's, it is made to
// pass the stored values through instead.
class Tiff {
 public:
  explicit Tiff(Bytes bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMaxAllocationBytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), OnError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_.reset(TIFFClientOpenExt(
        "", "rm", this, Supply, Supply, Seek, [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return Self(self).bytes_.size(); }, nullptr, nullptr,
        options.get()));
  }

  bool opened() const { return tiff_ != nullptr; }

  template <typename Value>
  Value Field(uint32_t tag) const {
    Value value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  // `pixels` has room for four bytes each.
  Status Decode(uint8_t* pixels) {
    const Meaning fourth = PassValuesThrough();
    TIFFRGBAImage image{};
    std::array<char, 1024> reason{};
    if (TIFFRGBAImageBegin(&image, tiff_.get(), /*stop on error*/ 1, reason.data()) == 0) {
      return Error(StatusCode::kDataLoss, "this kind of TIFF is not supported: {}",
                   Printable(reason.data()));
    }
    image.req_orientation = image.orientation;
    for (int value = 0; image.Bitdepth16To8 != nullptr && value <= UINT16_MAX; ++value)
      image.Bitdepth16To8[value] = value >> 8;
    const size_t count = size_t{image.width} * image.height;
    std::memset(pixels, 0, 4 * count);
    failure_.clear();
    const bool done = TIFFRGBAImageGet(&image, reinterpret_cast<uint32_t*>(pixels), image.width,
                                       image.height) != 0;
    TIFFRGBAImageEnd(&image);
    if (!done || !failure_.empty()) return Failure();
    for (size_t pixel = 0; pixel < count; ++pixel)
      ToRgb(fourth, pixels + 4 * pixel, pixels + kChannels * pixel);
    return {};
  }

  Status Failure() const {
    return overran_ ? EndsEarly("TIFF", bytes_)
                    : Error(StatusCode::kDataLoss, "bad TIFF: {}", Printable(failure_));
  }

 private:
  // Of the fourth byte of a pixel.
  enum class Meaning { kNothing, kBlack, kAppliedAlpha };

  Meaning PassValuesThrough() {
    const auto photometric = Field<uint16_t>(TIFFTAG_PHOTOMETRIC);
    const auto samples = Field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    uint16_t extras = 0;
    const uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    const bool inks = photometric == PHOTOMETRIC_SEPARATED && samples == 4;
    if (!inks && extras != 1) return Meaning::kNothing;
    const bool applied =
        !inks && photometric == PHOTOMETRIC_RGB && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
    const uint16_t untouched = EXTRASAMPLE_ASSOCALPHA;
    TIFFSetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, 1, &untouched);
    if (inks) TIFFSetField(tiff_.get(), TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
    return inks ? Meaning::kBlack : applied ? Meaning::kAppliedAlpha : Meaning::kNothing;
  }

  // The two may overlap, with `to` first.
  static void ToRgb(Meaning meaning, const uint8_t* from, uint8_t* to) {
    const int fourth = from[3];
    for (size_t channel = 0; channel < kChannels; ++channel) {
      int value = from[channel];
      if (meaning == Meaning::kBlack) value = InkToLight(value, 255 - fourth);
      if (meaning == Meaning::kAppliedAlpha)
        value = fourth == 0 ? 0 : std::min(value * 255 / fourth, 255);
      to[channel] = static_cast<uint8_t>(value);
    }
  }

  static Tiff& Self(thandle_t self) { return *static_cast<Tiff*>(self); }

  static int OnError(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                     va_list values) {
    std::array<char, 256> text{};
    std::vsnprintf(text.data(), text.size(), format, values);
    if (Self(self).failure_.empty()) Self(self).failure_ = text.data();
    return 1;
  }

  static tmsize_t Supply(thandle_t handle, void* into, tmsize_t count) {
    Tiff& self = Self(handle);
    const Bytes rest = self.bytes_.subspan(std::min<uint64_t>(self.position_, self.bytes_.size()));
    self.overran_ |= count > std::ssize(rest);
    count = std::clamp<tmsize_t>(count, 0, std::ssize(rest));
    std::copy_n(rest.begin(), count, static_cast<uint8_t*>(into));
    self.position_ += count;
    return count;
  }

  static toff_t Seek(thandle_t handle, toff_t offset, int from) {
    Tiff& self = Self(handle);
    return self.position_ = offset + (from == SEEK_CUR   ? self.position_
                                      : from == SEEK_END ? self.bytes_.size()
                                                         : 0);
  }

  const Bytes bytes_;
  uint64_t position_ = 0;
  bool overran_ = false;
  std::string failure_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace

OpenedImage OpenTiff(Bytes bytes) {
  const auto tiff = std::make_shared<Tiff>(bytes);
  if (!tiff->opened()) return tiff->Failure();
  ASSIGN_OR_RETURN(
      std::unique_ptr<ImageDecoder> stored,
      WholeImageDecoder(
          tiff->Field<uint32_t>(TIFFTAG_IMAGEWIDTH), tiff->Field<uint32_t>(TIFFTAG_IMAGELENGTH),
          [tiff](uint8_t* pixels) { return tiff->Decode(pixels); }, 4));
  return Orientation(tiff->Field<uint16_t>(TIFFTAG_ORIENTATION)).Turn(std::move(stored));
}

}  // namespace feedbench::pipeline
