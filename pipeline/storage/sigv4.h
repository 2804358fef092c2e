// AWS Signature Version 4. libcurl has its own, but several releases sign queries wrongly.

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace feedbench {

struct Credentials {
  std::string key_id;
  std::string secret;
  std::string session_token;
};

// A request in the form that is both sent and signed.
struct CanonicalRequest {
  std::string method;
  // Already encoded. The query's parameters are sorted.
  std::string path;
  std::string query;
  // Lower-case names. Must hold `host`, `x-amz-content-sha256` and `x-amz-date`.
  std::map<std::string, std::string> headers;
};

// Percent-encodes all but the unreserved characters and those in `keep`.
std::string UriEncode(std::string_view text, std::string_view keep = "");

std::string Sha256Hex(std::span<const uint8_t> bytes);

// The value of the Authorization header.
std::string Authorization(const CanonicalRequest& request, const Credentials& credentials,
                          std::string_view region);

}  // namespace feedbench
