#include <algorithm>
#include <csetjmp>

#include <png.h>

#include "pipeline/image/codecs.h"

namespace feedbench::pipeline {
namespace {

class PngDecoder final : public ImageDecoder {
 public:
  explicit PngDecoder(Bytes bytes)
      : bytes_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail,
                                    [](png_structp, png_const_charp /*warning*/) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  Status ReadHeader() {
    if (setjmp(png_jmpbuf(png_)) != 0) return failure_;
    png_set_read_fn(png_, this, Supply);
    // Colour profiles and text do not affect the pixels, and inflating them costs time.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    return {};
  }

  Size size() const override {
    return {static_cast<int>(png_get_image_width(png_, info_)),
            static_cast<int>(png_get_image_height(png_, info_))};
  }

  StatusOr<Pixels> Decode(Region region, Scratch& scratch) override {
    uint8_t* rows = scratch.Reserve(size().pixels() * kChannels);
    const size_t stride = size().width * kChannels;
    if (setjmp(png_jmpbuf(png_)) != 0) return failure_;
    ReadRows(rows, stride);
    return Pixels::Packed(rows, size()).Part(region);
  }

 private:
  // Jumps over libpng's frames and ReadRows's, none of which has anything to destroy.
  [[noreturn]] static void Fail(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->failure_ =
        Error(StatusCode::kDataLoss, "bad PNG: {}", message);
    png_longjmp(png, 1);
  }

  static void Supply(png_structp png, png_bytep into, size_t count) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (count > self.bytes_.size() - self.position_) {
      self.failure_ = EndsEarly("PNG", self.bytes_);
      png_longjmp(png, 1);
    }
    std::ranges::copy(self.bytes_.subspan(self.position_, count), into);
    self.position_ += count;
  }

  void ReadRows(uint8_t* rows, size_t stride) {
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < size().height; ++y) png_read_row(png_, rows + y * stride, nullptr);
    }
  }

  const Bytes bytes_;
  size_t position_ = 0;
  Status failure_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

OpenedImage OpenPng(Bytes bytes) {
  auto decoder = std::make_unique<PngDecoder>(bytes);
  RETURN_IF_ERROR(decoder->ReadHeader());
  return decoder;
}

}  // namespace feedbench::pipeline
