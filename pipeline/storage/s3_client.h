// How to ask a bucket for something, and what its answers mean.

#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/clock.h"
#include "common/status.h"
#include "pipeline/storage/http.h"
#include "pipeline/storage/sigv4.h"

namespace feedbench {

struct S3Request {
  std::string method = "GET";
  // From the bucket's root. Empty for the bucket itself.
  std::string key;
  std::map<std::string, std::string> query;
  std::map<std::string, std::string> headers;
  std::span<const uint8_t> body;
  // Nothing has been sent to the endpoint yet.
  bool first_contact = false;
};

// Any number of threads may share one.
class S3Client {
 public:
  // Takes the endpoint, region, keys and authorities from the variables that the AWS tools read.
  // Without keys, requests are not signed.
  static StatusOr<S3Client> FromEnvironment(std::string bucket);

  HttpRequest Sign(const S3Request& request) const;

  // OK for a 2xx reply; otherwise a failure that names the setting at fault.
  Status Explain(const HttpReply& reply) const;

  // Sends until the reply is final, and returns its body.
  StatusOr<std::string> Send(const S3Request& request, HttpClient& http) const;

 private:
  std::string bucket_;
  std::string region_;
  std::string scheme_;
  std::string host_;
  // What goes before a key: "/", or "/BUCKET/" in path style.
  std::string root_path_;
  std::optional<Credentials> credentials_;
  std::string ca_bundle_;
};

// How long to wait before another attempt, or nothing if `reply` is final. `attempts` were made.
std::optional<Duration> RetryDelay(const HttpReply& reply, int attempts);

}  // namespace feedbench
