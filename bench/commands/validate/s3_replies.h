// What a read-only S3 endpoint answers, apart from its sockets.

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "common/status.h"
#include "pipeline/random.h"

namespace feedbench::bench::validate {

// Every bucket holds the same objects. Its name says how long a read waits for its reply.
inline constexpr std::string_view kPromptBucket = "prompt";
// Half within 8 ms, one in a hundred over 100 ms, and none over 500 ms.
inline constexpr std::string_view kLongTailBucket = "long-tail";
// 80 to 120 ms, except that 2% take 2 ms.
inline constexpr std::string_view kFewFastBucket = "few-fast";

double ReplySeconds(std::string_view bucket, pipeline::Random& random);

struct S3Reply {
  // The status line, the headers, and any body that is not from a file.
  std::string text;
  // The bytes that follow it, if `length` is not 0.
  std::string file;
  uint64_t offset = 0;
  uint64_t length = 0;
  double delay_seconds = 0;
};

// Answers ListObjectsV2 and GET, in path style. A request picks among the files that were added,
// and never names a path.
class S3Replies {
 public:
  explicit S3Replies(uint64_t seed) : random_(seed) {}

  // Offers the files that are now in `folder` under `prefix`/. Their names must need no escaping.
  Status Add(const std::string& prefix, const std::filesystem::path& folder);

  // `request` is the request line and the headers.
  S3Reply Answer(std::string_view request);

 private:
  struct Object {
    std::string file;
    uint64_t size = 0;
    std::string etag;
  };

  S3Reply List(std::string_view query) const;

  std::map<std::string, Object, std::less<>> objects_;
  pipeline::Random random_;
};

}  // namespace feedbench::bench::validate
