#include "pipeline/storage/decompressor.h"

#include <algorithm>
#include <array>
#include <utility>

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

namespace feedbench::pipeline {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kOtherCompressions = {{
    {"BZh9", "bzip2"},
    {"\xfd\x37zXZ\0"sv, "xz"},
    {"\x04\x22\x4d\x18", "lz4"},
    {"PK\x03\x04", "zip"},
}};

class Zlib final : public Decompressor {
 public:
  // 32 more than the largest window means either header.
  Zlib() { inflateInit2(&stream_, MAX_WBITS + 32); }
  ~Zlib() override { inflateEnd(&stream_); }

  Status Advance(Bytes& in, std::span<uint8_t>& out) override {
    if (ended_) {
      // Tape tools pad with zeros.
      in = {std::ranges::find_if(in, std::identity()), in.end()};
      if (in.empty()) return {};
      inflateReset(&stream_);
    }
    stream_.next_in = in.data();
    stream_.avail_in = std::min<size_t>(in.size(), UINT32_MAX);
    stream_.next_out = out.data();
    stream_.avail_out = std::min<size_t>(out.size(), UINT32_MAX);
    const int code = inflate(&stream_, Z_NO_FLUSH);
    in = in.subspan(stream_.next_in - in.data());
    out = out.subspan(stream_.next_out - out.data());
    ended_ = code == Z_STREAM_END;
    if (code == Z_OK || code == Z_BUF_ERROR || ended_) return {};
    return Error(StatusCode::kDataLoss, "bad gzip data: {}",
                 stream_.msg != nullptr ? stream_.msg : zError(code));
  }

  bool at_boundary() const override { return ended_; }

 private:
  z_stream stream_{};
  bool ended_ = false;
};

class Zstd final : public Decompressor {
 public:
  Status Advance(Bytes& in, std::span<uint8_t>& out) override {
    if (ended_ && in.empty()) return {};
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t code = ZSTD_decompressStream(context_.get(), &to, &from);
    in = in.subspan(from.pos);
    out = out.subspan(to.pos);
    ended_ = code == 0;
    if (ZSTD_isError(code) == 0) return {};
    return Error(StatusCode::kDataLoss, "bad zstd data: {}", ZSTD_getErrorName(code));
  }

  bool at_boundary() const override { return ended_; }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool ended_ = false;
};

bool IsZlib(Bytes head) {
  return head.size() >= 2 && head[0] == 0x78 && (head[1] & 0x20) == 0 &&
         (head[0] * 256 + head[1]) % 31 == 0;
}

}  // namespace

StatusOr<std::unique_ptr<Decompressor>> NewDecompressor(Bytes head) {
  if (AsText(head).starts_with("\x1f\x8b\x08") || IsZlib(head)) return std::make_unique<Zlib>();
  if (Load<uint32_t>(head) == ZSTD_MAGICNUMBER) return std::make_unique<Zstd>();
  for (const auto& [signature, name] : kOtherCompressions) {
    if (!AsText(head).starts_with(signature)) continue;
    return Error(StatusCode::kUnimplemented,
                 "it is compressed with {}, and only gzip and zstd are read\nUnpack it.", name);
  }
  return nullptr;
}

Status Decompress(Bytes in, std::span<uint8_t> out) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Decompressor> decompressor, NewDecompressor(in));
  while (decompressor && !out.empty()) {
    const size_t before = in.size() + out.size();
    RETURN_IF_ERROR(decompressor->Advance(in, out));
    if (in.size() + out.size() == before) break;
  }
  if (out.empty()) return {};
  return Error(StatusCode::kDataLoss, "it holds less than its index says");
}

}  // namespace feedbench::pipeline
