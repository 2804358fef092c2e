#include "pipeline/storage/s3/sigv4.h"

#include <array>
#include <iterator>
#include <vector>

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "common/openssl.h"
#include "common/text.h"

namespace feedbench::pipeline {
namespace {

using Digest = std::array<uint8_t, SHA256_DIGEST_LENGTH>;

std::string Hex(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

class Sha256 {
 public:
  Digest Of(std::span<const uint8_t> bytes) {
    Digest digest{};
    EVP_DigestInit_ex2(context_.get(), algorithm_.get(), nullptr);
    EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
    EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
    return digest;
  }

 private:
  Owned<EVP_MD, EVP_MD_free> algorithm_{EVP_MD_fetch(nullptr, "SHA256", nullptr)};
  Owned<EVP_MD_CTX, EVP_MD_CTX_free> context_{EVP_MD_CTX_new()};
};

class Hmac {
 public:
  Hmac() {
    std::string hash = "SHA256";
    const std::array parameters = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, hash.data(), 0),
        OSSL_PARAM_construct_end()};
    EVP_MAC_CTX_set_params(context_.get(), parameters.data());
  }

  Digest Of(std::span<const uint8_t> key, std::string_view text) {
    Digest digest{};
    size_t length = 0;
    EVP_MAC_init(context_.get(), key.data(), key.size(), nullptr);
    EVP_MAC_update(context_.get(), AsBytes(text).data(), text.size());
    EVP_MAC_final(context_.get(), digest.data(), &length, digest.size());
    return digest;
  }

 private:
  Owned<EVP_MAC, EVP_MAC_free> algorithm_{EVP_MAC_fetch(nullptr, "HMAC", nullptr)};
  Owned<EVP_MAC_CTX, EVP_MAC_CTX_free> context_{EVP_MAC_CTX_new(algorithm_.get())};
};

}  // namespace

class Signer::Authenticator {
 public:
  Authenticator(const Credentials& credentials, std::string_view region, std::string_view service,
                std::time_t now)
      : key_id_(credentials.key_id),
        session_token_(credentials.session_token),
        time_(fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(now))),
        scope_(fmt::format("{:.8}/{}/{}/aws4_request", time_, region, service)),
        key_(hmac_.Of(AsBytes("AWS4" + credentials.secret), time_.substr(0, 8))) {
    for (const std::string_view part : {region, service, std::string_view("aws4_request")})
      key_ = hmac_.Of(key_, part);
  }

  // `target` is the method, the path and the query, a line each.
  void Sign(std::string target, Bytes body, std::map<std::string, std::string>& headers) {
    const std::string& body_hash = headers["x-amz-content-sha256"] = Hex(sha256_.Of(body));
    headers["x-amz-date"] = time_;
    if (!session_token_.empty()) headers["x-amz-security-token"] = session_token_;
    std::string canonical = std::move(target);
    std::string names;
    for (const auto& [name, value] : headers) {
      fmt::format_to(std::back_inserter(canonical), "\n{}:{}", name, value);
      names.append(names.empty() ? "" : ";").append(name);
    }
    fmt::format_to(std::back_inserter(canonical), "\n\n{}\n{}", names, body_hash);
    const Digest signature =
        hmac_.Of(key_, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time_, scope_,
                                   Hex(sha256_.Of(AsBytes(canonical)))));
    headers["authorization"] =
        fmt::format("AWS4-HMAC-SHA256 Credential={}/{},SignedHeaders={},Signature={}", key_id_,
                    scope_, names, Hex(signature));
  }

 private:
  Sha256 sha256_;
  Hmac hmac_;
  const std::string key_id_;
  const std::string session_token_;
  const std::string time_;
  const std::string scope_;
  Digest key_;
};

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

Signer::Signer(const Credentials* credentials, std::string_view region, std::string_view service,
               std::time_t now) {
  if (credentials != nullptr)
    seal_ = std::make_unique<Authenticator>(*credentials, region, service, now);
}

Signer::~Signer() = default;

HttpRequest Signer::Prepare(AwsRequest request) {
  const std::string path = request.endpoint.path + UriEncode(request.key, "/");
  const std::string query = EncodeQuery(request.query);
  std::map<std::string, std::string>& headers = request.headers;
  headers["host"] = request.endpoint.host;
  if (seal_)
    seal_->Sign(fmt::format("{}\n{}\n{}", request.method, path, query), request.body, headers);
  return {.method = request.method,
          .url = fmt::format("{}://{}{}{}{}", request.endpoint.scheme, request.endpoint.host, path,
                             query.empty() ? "" : "?", query),
          .headers = std::move(headers),
          .body = request.body};
}

}  // namespace feedbench::pipeline
