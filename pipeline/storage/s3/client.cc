#include "pipeline/storage/s3/client.h"

#include <algorithm>
#include <array>
#include <random>
#include <thread>

#include <pugixml.hpp>

#include "common/socket.h"
#include "common/text.h"
#include "pipeline/storage/s3/credentials.h"
#include "pipeline/storage/s3/profile.h"

namespace feedbench::pipeline {
namespace {

constexpr std::chrono::seconds kPatience(60);
constexpr double kFirstBackOffSeconds = 0.05;
constexpr double kLongestBackOffSeconds = 4;
// Of the region or the credentials, for one request.
constexpr int kMostCorrections = 3;
// Short against the life of any credentials. A retry does not wait for it.
constexpr std::chrono::milliseconds kMemoLife(200);

struct KnownError {
  std::string_view code;
  StatusCode status;
  // {} is where the credentials came from.
  std::string_view meaning;
};

constexpr std::array<KnownError, 11> kKnownErrors = {{
    {"NoSuchBucket", StatusCode::kFailedPrecondition, "the bucket does not exist"},
    {"NoSuchKey", StatusCode::kNotFound, "no such object"},
    {"InvalidAccessKeyId", StatusCode::kUnauthenticated,
     "the endpoint does not know the access key from {}"},
    {"SignatureDoesNotMatch", StatusCode::kUnauthenticated, "the secret key from {} is wrong"},
    {"InvalidToken", StatusCode::kUnauthenticated, "the session token from {} is wrong"},
    {"InvalidTokenId", StatusCode::kUnauthenticated, "the session token from {} is wrong"},
    {"ExpiredToken", StatusCode::kUnauthenticated, "the credentials from {} have expired"},
    {"TokenRefreshRequired", StatusCode::kUnauthenticated, "the credentials from {} have expired"},
    {"RequestTimeTooSkewed", StatusCode::kFailedPrecondition, "this host's clock is wrong"},
    {"PreconditionFailed", StatusCode::kAborted, "the dataset changed after it was indexed"},
    {"AccessDenied", StatusCode::kPermissionDenied, "access is denied to the credentials from {}"},
}};

struct ErrorBody {
  std::string code;
  std::string message;
  // Where the bucket is, if the reply is a complaint about that.
  std::string region;
  const KnownError* known = nullptr;
};

ErrorBody ParseError(const HttpReply& reply) {
  pugi::xml_document document;
  document.load_buffer(reply.body.data(), reply.body.size());
  const pugi::xml_node node = document.child("Error");
  ErrorBody error{Printable(node.child_value("Code")), Printable(node.child_value("Message"))};
  if (reply.status == 412) error.code = "PreconditionFailed";
  const auto* known = std::ranges::find(kKnownErrors, error.code, &KnownError::code);
  if (known != kKnownErrors.end()) error.known = known;
  std::string region = reply.Header("x-amz-bucket-region");
  if (region.empty()) region = node.child_value("Region");
  // It becomes part of a host's name.
  const bool plain =
      region.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  if (plain && (reply.status == 301 || reply.status == 307 || reply.status == 400))
    error.region = region;
  return error;
}

std::string Authority(const Endpoint& endpoint) {
  const bool has_port =
      endpoint.host.find(':') != std::string::npos && !endpoint.host.ends_with(']');
  return has_port ? endpoint.host : endpoint.host + (endpoint.scheme == "https" ? ":443" : ":80");
}

Duration BackOff(int failures) {
  const double longest =
      std::min(kFirstBackOffSeconds * (1 << std::min(failures - 1, 16)), kLongestBackOffSeconds);
  std::random_device jitter;
  return FromSeconds(std::uniform_real_distribution(longest / 2, longest)(jitter));
}

}  // namespace

StatusOr<std::shared_ptr<S3Client>> S3Client::Open(std::string bucket,
                                                   const StoreOptions& options) {
  ASSIGN_OR_RETURN(const Profile profile, Profile::Active());
  auto client = std::make_shared<S3Client>();
  for (const std::string& url : options.endpoints) {
    StatusOr<Endpoint> endpoint = Endpoint::Parse(url);
    if (!endpoint.ok()) return UsageError("one of --endpoints {}", Message(endpoint.status()));
    client->endpoints_.push_back(*std::move(endpoint));
  }
  if (const std::optional<std::string> url = profile.Endpoint("s3");
      url && options.endpoints.empty()) {
    StatusOr<Endpoint> endpoint = Endpoint::Parse(*url);
    if (!endpoint.ok()) {
      return Error(StatusCode::kFailedPrecondition,
                   "AWS_ENDPOINT_URL or the profile's endpoint_url {}", Message(endpoint.status()));
    }
    client->endpoints_.push_back(*std::move(endpoint));
  }
  for (const std::string& detour : options.connect_to) {
    const std::vector<std::string_view> ends = Split(detour, '=');
    if (ends.size() != 2 || !Address::Parse(ends[0]).ok() || !Address::Parse(ends[1]).ok()) {
      return UsageError("--connect-to: '{}' is not of the form HOST:PORT=HOST:PORT", detour);
    }
    client->detours_.emplace(ends[0], ends[1]);
  }
  const std::string style = options.addressing.empty()
                                ? profile.Get("s3.addressing_style").value_or("auto")
                                : options.addressing;
  // Amazon's certificates cover one more label, so a dotted bucket name cannot join the host's.
  const bool fits_host =
      bucket.find_first_of("._") == std::string::npos && bucket == Lowercase(bucket);
  client->bucket_in_host_ =
      style == "virtual" || (style != "path" && client->endpoints_.empty() && fits_host);
  client->bucket_ = std::move(bucket);
  client->anonymous_ = options.anonymous;
  client->region_ = profile.Region();
  client->ca_bundle_ = profile.CaBundle();
  return client;
}

Endpoint S3Client::EndpointFor(size_t turn, const std::string& region) const {
  Endpoint endpoint = endpoints_.empty() ? Endpoint{"https", AmazonHost("s3", region), "/"}
                                         : endpoints_[turn % endpoints_.size()];
  if (bucket_in_host_) {
    endpoint.host = fmt::format("{}.{}", bucket_, endpoint.host);
  } else {
    endpoint.path += bucket_ + "/";
  }
  return endpoint;
}

std::vector<std::string> S3Client::Authorities() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> authorities(std::max<size_t>(endpoints_.size(), 1));
  for (size_t i = 0; i < authorities.size(); ++i)
    authorities[i] = Authority(EndpointFor(i, region_));
  return authorities;
}

Status S3Client::Refresh(SigningCache& memo) {
  if (!anonymous_) {
    ASSIGN_OR_RETURN(memo.credentials, CredentialCache::OfProcess().Get());
  }
  {
    const std::scoped_lock lock(mutex_);
    memo.region = region_;
    memo.alive = alive_;
  }
  memo.signer.emplace(memo.credentials.get(), memo.region, "s3");
  memo.taken = Now();
  return {};
}

StatusOr<HttpRequest> S3Client::Sign(AwsRequest request, Attempts& attempts, SigningCache& memo) {
  if (attempts.failures > 0 || memo.taken < Now() - kMemoLife) RETURN_IF_ERROR(Refresh(memo));
  attempts.credentials = memo.credentials;
  attempts.region = memo.region;
  request.endpoint = attempts.endpoint = EndpointFor(turn_++, attempts.region);
  attempts.endpoint_known_alive = std::ranges::count(memo.alive, attempts.endpoint.host) > 0;
  HttpRequest prepared = memo.signer->Prepare(std::move(request));
  prepared.ca_bundle = ca_bundle_;
  if (const auto detour = detours_.find(Authority(attempts.endpoint)); detour != detours_.end()) {
    prepared.connect_to = detour->second;
  }
  return prepared;
}

std::optional<Duration> S3Client::RetryDelay(const HttpReply& reply, Attempts& attempts) {
  const bool succeeded = reply.fault == HttpReply::Fault::kNone && reply.status / 100 == 2;
  if (succeeded && attempts.endpoint_known_alive) return std::nullopt;
  std::unique_lock lock(mutex_);
  // One that has never answered is most likely mistyped, and the user is waiting. It gets a second,
  // in case it only reset a connection.
  if (std::ranges::count(alive_, attempts.endpoint.host) == 0) {
    const bool reset =
        reply.fault == HttpReply::Fault::kInterrupted && attempts.failures < kMostCorrections &&
        (attempts.failures == 0 || Now() - attempts.failing_since < std::chrono::seconds(1));
    if (reply.status == 0 && !reset) return std::nullopt;
    if (reply.status != 0) alive_.push_back(attempts.endpoint.host);
  }
  if (succeeded) return std::nullopt;
  if (attempts.failures++ == 0) attempts.failing_since = Now();

  const ErrorBody error = ParseError(reply);
  const bool misplaced = !error.region.empty() && error.region != attempts.region;
  if (misplaced) region_ = error.region;
  lock.unlock();
  const bool refused = attempts.credentials && error.known != nullptr &&
                       error.known->status == StatusCode::kUnauthenticated;
  if (misplaced || (refused && CredentialCache::OfProcess().Replace(attempts.credentials))) {
    if (attempts.corrections++ < kMostCorrections) return Duration(0);
  }

  // MinIO answers 499 to the requests that it cancels while it restarts.
  constexpr std::array kPassingStatuses = {408, 429, 499, 500, 502, 503, 504};
  const bool passing = reply.fault == HttpReply::Fault::kUnreachable ||
                       reply.fault == HttpReply::Fault::kInterrupted ||
                       std::ranges::count(kPassingStatuses, reply.status) > 0 ||
                       error.code == "RequestTimeout";
  if (!passing || Now() - attempts.failing_since > kPatience) return std::nullopt;
  return BackOff(attempts.failures);
}

Status S3Client::Explain(const HttpReply& reply, const Attempts& attempts) {
  const std::string endpoint =
      fmt::format("{}://{}", attempts.endpoint.scheme, attempts.endpoint.host);
  if (reply.fault == HttpReply::Fault::kUntrusted) {
    return Error(StatusCode::kUnavailable,
                 "the certificate of {} is not trusted: {}\nSet AWS_CA_BUNDLE to its authority.",
                 endpoint, reply.fault_text);
  }
  if (reply.fault != HttpReply::Fault::kNone) {
    return Error(
        StatusCode::kUnavailable,
        "no answer from the endpoint {}: {}\nCheck --endpoints, AWS_ENDPOINT_URL and AWS_REGION.",
        endpoint, reply.fault_text);
  }
  if (reply.status / 100 == 2) return {};

  const ErrorBody error = ParseError(reply);
  if (!error.region.empty() && error.region != attempts.region) {
    return Error(StatusCode::kFailedPrecondition,
                 "the endpoint {} keeps naming another region, last {}\n"
                 "Check --endpoints, AWS_ENDPOINT_URL and AWS_REGION.",
                 endpoint, error.region);
  }
  if (reply.status == 403 && !attempts.credentials) {
    return Error(StatusCode::kPermissionDenied,
                 "access without keys is denied\n"
                 "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
  }
  if (error.known != nullptr) {
    const std::string source = attempts.credentials ? attempts.credentials->source : "nowhere";
    return Error(error.known->status, "{} ({})",
                 fmt::format(fmt::runtime(error.known->meaning), source), error.code);
  }
  return Error(StatusCode::kUnavailable, "the endpoint {} answered {} {}", endpoint, reply.status,
               error.code.empty() ? "with no S3 error" : error.code + ": " + error.message);
}

StatusOr<std::string> S3Client::Send(const AwsRequest& request, HttpClient& http) {
  SigningCache memo;
  for (Attempts attempts;;) {
    ASSIGN_OR_RETURN(const HttpRequest prepared, Sign(request, attempts, memo));
    HttpReply reply = http.Send(prepared);
    if (const std::optional<Duration> delay = RetryDelay(reply, attempts)) {
      std::this_thread::sleep_for(*delay);
      continue;
    }
    RETURN_IF_ERROR(Explain(reply, attempts));
    return std::move(reply.body);
  }
}

}  // namespace feedbench::pipeline
