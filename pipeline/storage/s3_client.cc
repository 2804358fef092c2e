#include "pipeline/storage/s3_client.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <random>
#include <thread>
#include <vector>

#include <fmt/chrono.h>
#include <pugixml.hpp>

#include "common/text.h"

namespace feedbench {
namespace {

constexpr int kMaxAttempts = 10;

constexpr double kFirstBackOffSeconds = 0.05;
constexpr double kLongestBackOffSeconds = 4;

struct KnownError {
  std::string_view code;
  StatusCode status;
  std::string_view meaning;
};

constexpr std::array<KnownError, 8> kKnownErrors = {{
    {"NoSuchBucket", StatusCode::kNotFound, "the bucket does not exist"},
    {"NoSuchKey", StatusCode::kNotFound, "no such object"},
    {"InvalidAccessKeyId", StatusCode::kUnauthenticated,
     "the endpoint does not know the key in AWS_ACCESS_KEY_ID"},
    {"SignatureDoesNotMatch", StatusCode::kUnauthenticated, "AWS_SECRET_ACCESS_KEY is wrong"},
    {"ExpiredToken", StatusCode::kUnauthenticated, "the credentials have expired"},
    {"RequestTimeTooSkewed", StatusCode::kFailedPrecondition, "this host's clock is wrong"},
    {"PreconditionFailed", StatusCode::kAborted, "the dataset changed after it was indexed"},
    {"AccessDenied", StatusCode::kPermissionDenied, "access is denied"},
}};

struct ErrorBody {
  std::string code;
  std::string message;
  std::string region;
};

ErrorBody ParseError(const HttpReply& reply) {
  pugi::xml_document document;
  document.load_buffer(reply.body.data(), reply.body.size());
  const pugi::xml_node error = document.child("Error");
  const std::string region = reply.Header("x-amz-bucket-region");
  return {Printable(error.child_value("Code")), Printable(error.child_value("Message")),
          Printable(region.empty() ? error.child_value("Region") : region)};
}

std::optional<std::string> FirstVariable(const char* name, const char* otherwise) {
  std::optional<std::string> value = Environment(name);
  return value ? value : Environment(otherwise);
}

StatusOr<std::optional<Credentials>> CredentialsFromEnvironment() {
  const std::optional<std::string> key_id = Environment("AWS_ACCESS_KEY_ID");
  const std::optional<std::string> secret = Environment("AWS_SECRET_ACCESS_KEY");
  if (!key_id && !secret) return std::nullopt;
  if (!key_id || !secret) {
    return Error(StatusCode::kFailedPrecondition,
                 "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set");
  }
  return Credentials{std::string(Trim(*key_id)), std::string(Trim(*secret)),
                     std::string(Trim(Environment("AWS_SESSION_TOKEN").value_or("")))};
}

}  // namespace

StatusOr<S3Client> S3Client::FromEnvironment(std::string bucket) {
  S3Client client;
  client.bucket_ = std::move(bucket);
  client.region_ = FirstVariable("AWS_REGION", "AWS_DEFAULT_REGION").value_or("us-east-1");
  client.ca_bundle_ = Environment("AWS_CA_BUNDLE").value_or("");
  ASSIGN_OR_RETURN(client.credentials_, CredentialsFromEnvironment());

  const std::optional<std::string> custom =
      FirstVariable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
  const std::string endpoint =
      custom.value_or(fmt::format("https://s3.{}.amazonaws.com", client.region_));
  const std::vector<std::string_view> parts = Split(Trim(endpoint), '/');
  if (parts.size() < 3 || (parts[0] != "http:" && parts[0] != "https:") || parts[2].empty() ||
      parts[2].find('@') != std::string_view::npos) {
    return Error(StatusCode::kFailedPrecondition,
                 "AWS_ENDPOINT_URL is not of the form http://HOST[:PORT] or https://HOST[:PORT]");
  }
  client.scheme_ = parts[0];
  client.host_ = parts[2];
  client.root_path_ = "/";
  for (const std::string_view part : std::span(parts).subspan(3)) {
    if (!part.empty()) client.root_path_ += fmt::format("{}/", part);
  }
  // Amazon's certificates cover one more label, so a dotted bucket name cannot join the host's.
  if (custom || client.bucket_.find('.') != std::string::npos) {
    client.root_path_ += UriEncode(client.bucket_) + "/";
  } else {
    client.host_ = fmt::format("{}.{}", client.bucket_, client.host_);
  }
  return client;
}

HttpRequest S3Client::Sign(const S3Request& request) const {
  std::vector<std::string> parameters;
  parameters.reserve(request.query.size());
  for (const auto& [name, value] : request.query) {
    parameters.push_back(fmt::format("{}={}", UriEncode(name), UriEncode(value)));
  }
  CanonicalRequest canonical{request.method, root_path_ + UriEncode(request.key, "/"),
                             Join(parameters, "&"), request.headers};
  std::map<std::string, std::string>& headers = canonical.headers;
  headers["host"] = host_;
  if (credentials_) {
    headers["x-amz-content-sha256"] = Sha256Hex(request.body);
    headers["x-amz-date"] = fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(std::time(nullptr)));
    if (!credentials_->session_token.empty()) {
      headers["x-amz-security-token"] = credentials_->session_token;
    }
    headers.emplace("authorization", Authorization(canonical, *credentials_, region_));
  }
  return {.method = request.method,
          .url = fmt::format("{}//{}{}{}{}", scheme_, host_, canonical.path,
                             parameters.empty() ? "" : "?", canonical.query),
          .headers = std::move(headers),
          .body = request.body,
          .ca_bundle = ca_bundle_};
}

Status S3Client::Explain(const HttpReply& reply) const {
  if (reply.fault == HttpReply::Fault::kUntrusted) {
    return Error(StatusCode::kUnavailable,
                 "the certificate of {} is not trusted: {}\nSet AWS_CA_BUNDLE to its authority.",
                 host_, reply.fault_text);
  }
  if (reply.fault != HttpReply::Fault::kNone) {
    return Error(StatusCode::kUnavailable,
                 "no answer from the endpoint {}//{}: {}\nCheck AWS_ENDPOINT_URL and AWS_REGION.",
                 scheme_, host_, reply.fault_text);
  }
  if (reply.status / 100 == 2) return {};

  const ErrorBody error = ParseError(reply);
  if (!error.region.empty() && error.region != region_ && reply.status <= 400) {
    return Error(StatusCode::kFailedPrecondition,
                 "the bucket is in the region {0}, not {1}\nSet AWS_REGION={0}.", error.region,
                 region_);
  }
  if (reply.status == 403 && !credentials_) {
    return Error(StatusCode::kPermissionDenied,
                 "access without keys is denied\nSet AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
  }
  const auto* known = std::ranges::find(kKnownErrors, error.code, &KnownError::code);
  if (known != kKnownErrors.end()) {
    return Error(known->status, "{} ({})", known->meaning, error.code);
  }
  return Error(StatusCode::kUnavailable, "the endpoint {}//{} answered {} {}", scheme_, host_,
               reply.status,
               error.code.empty() ? "with no S3 error" : error.code + ": " + error.message);
}

StatusOr<std::string> S3Client::Send(const S3Request& request, HttpClient& http) const {
  for (int attempts = 1;; ++attempts) {
    HttpReply reply = http.Send(Sign(request));
    // An endpoint that has never answered is most likely mistyped, and the user is waiting.
    const bool absent = request.first_contact && reply.fault == HttpReply::Fault::kUnreachable;
    if (const std::optional<Duration> delay = RetryDelay(reply, attempts); delay && !absent) {
      std::this_thread::sleep_for(*delay);
      continue;
    }
    RETURN_IF_ERROR(Explain(reply));
    return std::move(reply.body);
  }
}

std::optional<Duration> RetryDelay(const HttpReply& reply, int attempts) {
  constexpr std::array kPassingStatuses = {408, 429, 500, 502, 503, 504};
  const bool passing = reply.fault == HttpReply::Fault::kUnreachable ||
                       reply.fault == HttpReply::Fault::kInterrupted ||
                       std::ranges::count(kPassingStatuses, reply.status) > 0 ||
                       (reply.status == 400 && ParseError(reply).code == "RequestTimeout");
  if (!passing || attempts >= kMaxAttempts) return std::nullopt;
  const double longest =
      std::min(kFirstBackOffSeconds * (1 << (attempts - 1)), kLongestBackOffSeconds);
  std::random_device jitter;
  return FromSeconds(std::uniform_real_distribution(longest / 2, longest)(jitter));
}

}  // namespace feedbench
