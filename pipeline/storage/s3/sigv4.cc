#include "pipeline/storage/s3/sigv4.h"

#include <array>
#include <vector>

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "common/text.h"

namespace feedbench {
namespace {

using Digest = std::array<uint8_t, SHA256_DIGEST_LENGTH>;

Digest Hmac(std::span<const uint8_t> key, std::string_view text) {
  Digest digest{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), AsBytes(text).data(), text.size(),
       digest.data(), nullptr);
  return digest;
}

std::string Hex(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

std::string Sha256Hex(std::span<const uint8_t> bytes) {
  Digest digest{};
  SHA256(bytes.data(), bytes.size(), digest.data());
  return Hex(digest);
}

// `target` is the method, the path and the query, a line each.
std::string Authorization(std::string_view target,
                          const std::map<std::string, std::string>& headers,
                          const Credentials& credentials, std::string_view region,
                          std::string_view service) {
  std::string header_lines;
  std::vector<std::string> names;
  for (const auto& [name, value] : headers) {
    header_lines += fmt::format("{}:{}\n", name, value);
    names.push_back(name);
  }
  const std::string signed_names = Join(names, ";");
  const std::string canonical = fmt::format("{}\n{}\n{}\n{}", target, header_lines, signed_names,
                                            headers.at("x-amz-content-sha256"));

  const std::string& time = headers.at("x-amz-date");
  const std::string day = time.substr(0, 8);
  const std::string scope = fmt::format("{}/{}/{}/aws4_request", day, region, service);
  const Digest key = Hmac(
      Hmac(Hmac(Hmac(AsBytes("AWS4" + credentials.secret), day), region), service), "aws4_request");
  const Digest signature = Hmac(
      key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope, Sha256Hex(AsBytes(canonical))));
  return fmt::format("AWS4-HMAC-SHA256 Credential={}/{},SignedHeaders={},Signature={}",
                     credentials.key_id, scope, signed_names, Hex(signature));
}

}  // namespace

std::string UriEncode(std::string_view text, std::string_view keep) {
  std::string encoded;
  for (const char c : text) {
    const bool unreserved = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
                            (c >= '0' && c <= '9') || c == '-' || c == '_' || c == '.' || c == '~';
    if (unreserved || keep.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<uint8_t>(c));
    }
  }
  return encoded;
}

std::string EncodeQuery(const std::map<std::string, std::string>& query) {
  std::vector<std::string> parameters;
  parameters.reserve(query.size());
  for (const auto& [name, value] : query) {
    parameters.push_back(fmt::format("{}={}", UriEncode(name), UriEncode(value)));
  }
  return Join(parameters, "&");
}

StatusOr<Endpoint> Endpoint::Parse(std::string_view url) {
  const std::vector<std::string_view> parts = Split(Trim(url), '/');
  if (parts.size() < 3 || (parts[0] != "http:" && parts[0] != "https:") || parts[2].empty() ||
      parts[2].find('@') != std::string_view::npos) {
    return Error(StatusCode::kFailedPrecondition,
                 "is not of the form http://HOST[:PORT] or https://HOST[:PORT]");
  }
  Endpoint endpoint{std::string(parts[0].substr(0, parts[0].size() - 1)), std::string(parts[2]),
                    "/"};
  for (const std::string_view part : std::span(parts).subspan(3)) {
    if (!part.empty()) endpoint.path += fmt::format("{}/", part);
  }
  return endpoint;
}

HttpRequest Prepare(AwsRequest request, const Credentials* credentials, std::string_view region,
                    std::string_view service, std::time_t now) {
  const std::string path = request.endpoint.path + UriEncode(request.key, "/");
  const std::string query = EncodeQuery(request.query);
  std::map<std::string, std::string>& headers = request.headers;
  headers["host"] = request.endpoint.host;
  if (credentials != nullptr) {
    headers["x-amz-content-sha256"] = Sha256Hex(request.body);
    headers["x-amz-date"] = fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(now));
    if (!credentials->session_token.empty()) {
      headers["x-amz-security-token"] = credentials->session_token;
    }
    const std::string target = fmt::format("{}\n{}\n{}", request.method, path, query);
    headers.emplace("authorization", Authorization(target, headers, *credentials, region, service));
  }
  return {.method = request.method,
          .url = fmt::format("{}://{}{}{}{}", request.endpoint.scheme, request.endpoint.host, path,
                             query.empty() ? "" : "?", query),
          .headers = std::move(headers),
          .body = request.body};
}

}  // namespace feedbench
