#include "pipeline/image/jpeg_encoder.h"

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "common/bytes.h"

// It needs FILE.
#include <jpeglib.h>

namespace feedbench::pipeline {

std::string EncodeJpeg(std::span<const uint8_t> rgb, Size size, const JpegStyle& style) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  uint8_t* bytes = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&info, &bytes, &length);

  info.image_width = size.width;
  info.image_height = size.height;
  info.input_components = kChannels;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, style.quality, TRUE);
  info.comp_info[0].h_samp_factor = style.chroma_block.width;
  info.comp_info[0].v_samp_factor = style.chroma_block.height;
  if (style.progressive) jpeg_simple_progression(&info);

  jpeg_start_compress(&info, TRUE);
  while (info.next_scanline < info.image_height) {
    auto* row = const_cast<uint8_t*>(&rgb[kChannels * size.width * info.next_scanline]);
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  const std::unique_ptr<uint8_t, void (*)(void*)> owned(bytes, std::free);
  return std::string(AsText({bytes, length}));
}

}  // namespace feedbench::pipeline
