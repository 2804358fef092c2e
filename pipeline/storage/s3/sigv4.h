// AWS Signature Version 4. libcurl has its own, but several releases sign queries wrongly.

#pragma once

#include <ctime>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/bytes.h"
#include "common/status.h"
#include "pipeline/storage/http.h"

namespace feedbench::pipeline {

struct Credentials {
  bool operator==(const Credentials&) const = default;

  std::string key_id;
  std::string secret;
  std::string session_token;
  // For messages, such as "the environment".
  std::string source;
  std::optional<std::time_t> expires;
};

struct Endpoint {
  static StatusOr<Endpoint> Parse(std::string_view url);

  // "http" or "https".
  std::string scheme;
  // With its port, if it has one.
  std::string host;
  // Encoded. It starts and ends with a slash.
  std::string path;
};

struct AwsRequest {
  std::string method = "GET";
  Endpoint endpoint;
  // What follows the endpoint's path. Not yet encoded, and nor is the query.
  std::string key;
  std::map<std::string, std::string> query;
  // Lower-case names.
  std::map<std::string, std::string> headers;
  Bytes body;
};

// Encodes requests, and signs them as of one moment, for which endpoints allow 15 minutes. It keeps
// its key and its hashes, since OpenSSL takes the process's locks to make them. For one thread.
class Signer {
 public:
  // Requests go unsigned if `credentials` is null.
  Signer(const Credentials* credentials, std::string_view region, std::string_view service,
         std::time_t now = std::time(nullptr));
  ~Signer();

  HttpRequest Prepare(AwsRequest request);

 private:
  class Authenticator;

  std::unique_ptr<Authenticator> seal_;
};

// Percent-encodes all but the unreserved characters and those in `keep`.
std::string UriEncode(std::string_view text, std::string_view keep = "");

std::string EncodeQuery(const std::map<std::string, std::string>& query);

}  // namespace feedbench::pipeline
