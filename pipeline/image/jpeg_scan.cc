#include "pipeline/image/jpeg_scan.h"

#include <algorithm>
#include <bitset>
#include <cstring>

// Debian installs the header that declares libjpeg's modules. Without it, libjpeg does everything.
#if __has_include(<jpegint.h>)
#include <jpegint.h>
#define FEEDBENCH_JPEG_MODULES
#endif

namespace feedbench::pipeline {
namespace {

// In a smaller scan, building the tables costs more than they save.
constexpr size_t kLeastScanBytes = 4096;
constexpr uint8_t kMarker = 0xff;

// Where libjpeg keeps its entropy decoder. Null if that is not known.
JpegScan::DecodeMcu* EntropyDecoderOf([[maybe_unused]] const jpeg_decompress_struct& info) {
#ifdef FEEDBENCH_JPEG_MODULES
  return &info.entropy->decode_mcu;
#else
  return nullptr;
#endif
}

// Copies `from` up to its first marker, where it leaves it, and returns the copy's end. In the
// file a zero follows each byte that would pass for a marker's first. Null if there is no marker.
uint8_t* Unstuff(Bytes& from, uint8_t* to) {
  while (true) {
    const auto* found = static_cast<const uint8_t*>(std::memchr(from.data(), kMarker, from.size()));
    if (found == nullptr || found == &from.back()) return nullptr;
    to = std::copy(from.data(), found, to);
    from = from.subspan(found - from.data());
    if (from[1] != 0) return to;
    *to++ = kMarker;
    from = from.subspan(2);
  }
}

}  // namespace

size_t JpegScan::ScratchBytes(const jpeg_decompress_struct& info) {
  // libjpeg has already read all of a progressive file, or of any with several scans.
  const bool one_scan = info.progressive_mode == FALSE && info.comps_in_scan == info.num_components;
  // Newer releases decode lossless files, whose units are single samples.
  const bool dct = info.Ss == 0 && info.Se == DCTSIZE2 - 1;
  const size_t bytes = info.src->bytes_in_buffer;
  if (!one_scan || !dct || info.input_iMCU_row > 0 || info.arith_code == TRUE ||
      bytes < kLeastScanBytes || EntropyDecoderOf(info) == nullptr) {
    return 0;
  }
  // Bounds are checked once an MCU.
  return bytes + D_MAX_BLOCKS_IN_MCU * HuffmanTable::kMostBlockBytes;
}

void JpegScan::TakeOver(jpeg_decompress_struct& info, JDIMENSION left, uint8_t* scratch,
                        DecodeMcu forward) {
  BuildTables(info);
  const size_t mcu_width = size_t{DCTSIZE} * (info.comps_in_scan > 1 ? info.max_h_samp_factor : 1);
  columns_ = info.MCUs_per_row;
  first_wanted_ = left / mcu_width;
  end_wanted_ = (left + info.output_width + mcu_width - 1) / mcu_width;
  unread_ = {info.src->next_input_byte, info.src->bytes_in_buffer};
  interval_mcus_ = info.restart_interval > 0 ? info.restart_interval : SIZE_MAX;
  interval_ = scratch;
  *EntropyDecoderOf(info) = forward;
}

// libjpeg has checked them, while it built its own.
void JpegScan::BuildTables(const jpeg_decompress_struct& info) {
  const auto build = [](HuffmanTable& table, const JHUFF_TBL& from) {
    table.Build(std::span(from.bits).subspan<1>(), from.huffval);
  };
  std::bitset<NUM_HUFF_TBLS> dc_built;
  std::bitset<NUM_HUFF_TBLS> ac_built;
  part_count_ = info.blocks_in_MCU;
  for (size_t part = 0; part < part_count_; ++part) {
    const int component = info.MCU_membership[part];
    const int dc = info.cur_comp_info[component]->dc_tbl_no;
    const int ac = info.cur_comp_info[component]->ac_tbl_no;
    if (!dc_built[dc]) build(dc_tables_[dc], *info.dc_huff_tbl_ptrs[dc]);
    if (!ac_built[ac]) {
      build(ac_tables_[ac], *info.ac_huff_tbl_ptrs[ac]);
      ac_tables_[ac].BuildStrides();
    }
    dc_built[dc] = ac_built[ac] = true;
    parts_[part] = {&dc_tables_[dc], &ac_tables_[ac], &dcs_[component]};
  }
}

void JpegScan::Decode(JBLOCKROW* blocks) {
  const bool wanted = column_ >= first_wanted_ && column_ < end_wanted_;
  if (++column_ == columns_) column_ = 0;
  gave_up_ =
      gave_up_ || (mcus_left_ == 0 && !BeginInterval()) || !DecodeParts(wanted ? blocks : nullptr);
  --mcus_left_;
}

bool JpegScan::BeginInterval() {
  if (intervals_begun_ > 0) {
    if (unread_[1] != JPEG_RST0 + (intervals_begun_ - 1) % 8) return false;
    unread_ = unread_.subspan(2);
  }
  ++intervals_begun_;
  interval_end_ = Unstuff(unread_, interval_);
  mcus_left_ = interval_mcus_;
  dcs_ = {};
  bits_ = BitReader(interval_);
  bits_.Fill();
  return interval_end_ != nullptr;
}

// Inlined whole, so that the reader stays in registers.
[[gnu::flatten]] bool JpegScan::DecodeParts(JBLOCKROW* blocks) {
  BitReader bits = bits_;
  for (size_t i = 0; i < part_count_; ++i) {
    const Part& part = parts_[i];
    if (!part.dc_table->AddDc(bits, *part.dc)) return false;
    if (blocks == nullptr) {
      if (!part.ac_table->SkipAc(bits)) return false;
      continue;
    }
    int16_t* block = *blocks[i];
    block[0] = *part.dc;
    if (!part.ac_table->ReadAc(bits, block)) return false;
  }
  bits_ = bits;
  return bits.position() <= interval_end_;
}

}  // namespace feedbench::pipeline
