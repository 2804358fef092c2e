#include "bench/commands/validate/s3_replies.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "common/text.h"

namespace feedbench::bench::validate {
namespace {

constexpr int kKeysInAPage = 1000;

S3Reply XmlReply(std::string_view status, const std::string& body) {
  return {.text = fmt::format("HTTP/1.1 {}\r\nContent-Length: {}\r\n\r\n{}", status, body.size(),
                              body)};
}

S3Reply Refusal(std::string_view status, std::string_view code) {
  return XmlReply(status, fmt::format("<Error><Code>{}</Code></Error>", code));
}

// Empty if there is none. `name` is in lower case, and ends with its colon.
std::string_view HeaderOf(std::string_view request, std::string_view name) {
  const auto lower = [](char letter) { return std::tolower(static_cast<uint8_t>(letter)); };
  for (const std::string_view line : Split(request, '\n')) {
    if (std::ranges::equal(line.substr(0, name.size()), name, {}, lower))
      return Trim(line.substr(name.size()));
  }
  return {};
}

// Decoded, and empty if there is none. `name` ends with its equals sign.
std::string ParameterOf(std::string_view query, std::string_view name) {
  std::string value;
  for (const std::string_view part : Split(query, '&')) {
    if (!part.starts_with(name)) continue;
    for (size_t i = name.size(); i < part.size(); ++i) {
      auto byte = static_cast<uint8_t>(part[i]);
      if (byte == '%' && i + 2 < part.size()) {
        std::from_chars(&part[i + 1], &part[i + 1] + 2, byte, 16);
        i += 2;
      }
      value += static_cast<char>(byte);
    }
  }
  return value;
}

struct ByteSpan {
  uint64_t first = 0;
  uint64_t last = 0;
};

// Of "bytes=FIRST-LAST" or "bytes=FIRST-". Empty if it is neither, or has none of the object.
std::optional<ByteSpan> SpanOf(std::string_view range, uint64_t size) {
  constexpr std::string_view kUnit = "bytes=";
  if (!range.starts_with(kUnit)) return std::nullopt;
  const std::vector<std::string_view> ends = Split(range.substr(kUnit.size()), '-');
  const std::optional<uint64_t> first = ParseInteger<uint64_t>(ends.front());
  const std::optional<uint64_t> last =
      ends.back().empty() ? std::optional(size) : ParseInteger<uint64_t>(ends.back());
  if (ends.size() != 2 || !first || !last || *first >= size || *last < *first) return std::nullopt;
  return ByteSpan{*first, std::min(*last, size - 1)};
}

}  // namespace

double ReplySeconds(std::string_view bucket, pipeline::Random& random) {
  if (bucket == kLongTailBucket)
    return std::min(0.005 * std::pow(1 - random.Uniform(0, 1), -1 / 1.5), 0.5);
  if (bucket == kFewFastBucket) return random.Below(50) == 0 ? 0.002 : random.Uniform(0.08, 0.12);
  return 0;
}

Status S3Replies::Add(const std::string& prefix, const std::filesystem::path& folder) {
  try {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (!entry.is_regular_file()) continue;
      const std::string key = prefix + "/" + entry.path().lexically_relative(folder).native();
      const auto written = entry.last_write_time().time_since_epoch().count();
      const uint64_t version =
          pipeline::DeriveSeed({entry.file_size(), static_cast<uint64_t>(written)});
      objects_[key] = {entry.path(), entry.file_size(), fmt::format("\"{:016x}\"", version)};
    }
  } catch (const std::filesystem::filesystem_error& error) {
    return SystemError(error.code().value(), "listing " + folder.native());
  }
  return {};
}

S3Reply S3Replies::Answer(std::string_view request) {
  const std::vector<std::string_view> words = Split(FirstLine(request), ' ');
  if (words.size() != 3 || words[0] != "GET" || !words[1].starts_with('/'))
    return Refusal("405 Method Not Allowed", "MethodNotAllowed");
  const std::vector<std::string_view> target = Split(words[1].substr(1), '?');
  const std::string_view bucket = target.front().substr(0, target.front().find('/'));
  if (bucket != kPromptBucket && bucket != kLongTailBucket && bucket != kFewFastBucket)
    return Refusal("404 Not Found", "NoSuchBucket");
  if (target.front().size() <= bucket.size() + 1) return List(target.back());

  const auto found = objects_.find(target.front().substr(bucket.size() + 1));
  if (found == objects_.end()) return Refusal("404 Not Found", "NoSuchKey");
  const Object& object = found->second;
  if (const std::string_view wanted = HeaderOf(request, "if-match:");
      !wanted.empty() && wanted != object.etag) {
    return Refusal("412 Precondition Failed", "PreconditionFailed");
  }
  S3Reply reply{.text = "HTTP/1.1 200 OK\r\n",
                .file = object.file,
                .length = object.size,
                .delay_seconds = ReplySeconds(bucket, random_)};
  if (const std::string_view range = HeaderOf(request, "range:"); !range.empty()) {
    const std::optional<ByteSpan> span = SpanOf(range, object.size);
    if (!span) return Refusal("416 Range Not Satisfiable", "InvalidRange");
    reply.offset = span->first;
    reply.length = span->last - span->first + 1;
    reply.text = fmt::format("HTTP/1.1 206 Partial Content\r\nContent-Range: bytes {}-{}/{}\r\n",
                             span->first, span->last, object.size);
  }
  reply.text += fmt::format("ETag: {}\r\nContent-Length: {}\r\n\r\n", object.etag, reply.length);
  return reply;
}

// A page's token is the first key of the next.
S3Reply S3Replies::List(std::string_view query) const {
  const std::string prefix = ParameterOf(query, "prefix=");
  auto next = objects_.lower_bound(std::max(prefix, ParameterOf(query, "continuation-token=")));
  const auto more = [&] { return next != objects_.end() && next->first.starts_with(prefix); };
  std::string body = "<ListBucketResult>";
  for (int listed = 0; more() && listed < kKeysInAPage; ++listed, ++next) {
    body += fmt::format("<Contents><Key>{}</Key><Size>{}</Size><ETag>{}</ETag></Contents>",
                        next->first, next->second.size, next->second.etag);
  }
  body += fmt::format("<IsTruncated>{}</IsTruncated>", more());
  if (more()) body += fmt::format("<NextContinuationToken>{}</NextContinuationToken>", next->first);
  return XmlReply("200 OK", body + "</ListBucketResult>");
}

}  // namespace feedbench::bench::validate
