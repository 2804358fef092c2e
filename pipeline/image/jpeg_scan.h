#pragma once

#include <array>
#include <cstdio>

// It needs FILE.
#include <jpeglib.h>

#include "common/bytes.h"
#include "pipeline/image/huffman.h"

namespace feedbench::pipeline {

// Takes the place of libjpeg's entropy decoder for one image, and gives it the same coefficients.
// Everything else, and so every pixel, is still libjpeg's. It has nothing to destroy, so libjpeg's
// errors may jump over it.
class JpegScan {
 public:
  using DecodeMcu = boolean (*)(j_decompress_ptr, JBLOCKROW*);

  // After jpeg_start_decompress: the memory that TakeOver needs. 0 for what is left to libjpeg.
  static size_t ScratchBytes(const jpeg_decompress_struct& info);

  // From now on libjpeg calls `forward`, which must call Decode. Only the columns from `left`, of
  // the output's width, get coefficients.
  void TakeOver(jpeg_decompress_struct& info, JDIMENSION left, uint8_t* scratch, DecodeMcu forward);

  // The next MCU. Null `blocks` skips it.
  void Decode(JBLOCKROW* blocks);

  // The scan is damaged, and the pixels are void. How to mend it is for libjpeg to say.
  bool gave_up() const { return gave_up_; }

 private:
  // One of an MCU's blocks.
  struct Part {
    const HuffmanTable* dc_table;
    const HuffmanTable* ac_table;
    int16_t* dc;
  };

  void BuildTables(const jpeg_decompress_struct& info);
  bool BeginInterval();
  bool DecodeParts(JBLOCKROW* blocks);

  std::array<HuffmanTable, NUM_HUFF_TBLS> dc_tables_;
  std::array<HuffmanTable, NUM_HUFF_TBLS> ac_tables_;
  std::array<Part, D_MAX_BLOCKS_IN_MCU> parts_;
  size_t part_count_ = 0;
  std::array<int16_t, MAX_COMPS_IN_SCAN> dcs_{};

  // In MCUs.
  size_t column_ = 0;
  size_t columns_ = 0;
  size_t first_wanted_ = 0;
  size_t end_wanted_ = 0;

  // A scan is one interval, or several with a restart marker between each two.
  Bytes unread_;
  size_t intervals_begun_ = 0;
  size_t interval_mcus_ = 0;
  size_t mcus_left_ = 0;
  // The current one, without its stuffed bytes.
  uint8_t* interval_ = nullptr;
  const uint8_t* interval_end_ = nullptr;
  BitReader bits_;
  bool gave_up_ = false;
};

}  // namespace feedbench::pipeline
