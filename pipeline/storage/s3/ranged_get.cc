#include "pipeline/storage/s3/ranged_get.h"

#include "pipeline/storage/readers.h"

namespace feedbench::pipeline {

std::string ByteRange(const Read& read) {
  return fmt::format("{}-{}", read.offset, read.offset + read.into.size() - 1);
}

Status CheckRange(const Read& read, const HttpReply& reply) {
  const std::string range = reply.Header("content-range");
  if (reply.status == 206 && range.starts_with(fmt::format("bytes {}-", read.offset))) {
    if (!range.ends_with(fmt::format("/{}", read.object.size)) && !range.ends_with("/*")) {
      return DatasetChanged();
    }
    return range.starts_with(fmt::format("bytes {}/", ByteRange(read))) ? Status()
                                                                        : EndsEarly(read);
  }
  if (reply.status == 200 && read.offset == 0 && read.into.size() == read.object.size) return {};
  return Error(StatusCode::kUnimplemented, "asked for bytes {}, the endpoint answered {} with {}",
               ByteRange(read), reply.status, range.empty() ? "no range" : range);
}

Status JudgeReply(const Read& read, const Attempts& attempts, const HttpReply& reply) {
  if (reply.status == 416) return EndsEarly(read);
  RETURN_IF_ERROR(S3Client::Explain(reply, attempts));
  RETURN_IF_ERROR(CheckRange(read, reply));
  return reply.filled == read.into.size() ? Status() : DatasetChanged();
}

}  // namespace feedbench::pipeline
