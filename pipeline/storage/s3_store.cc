#include "pipeline/storage/s3_store.h"

#include <charconv>
#include <limits>
#include <utility>

#include <pugixml.hpp>

#include "common/text.h"
#include "pipeline/storage/s3_client.h"
#include "pipeline/storage/s3_reader.h"

namespace feedbench {
namespace {

struct Place {
  S3Client client;
  // Empty, or ending in a slash, so that `train` does not take in `train2`.
  std::string prefix;
  std::string url;
};

StatusOr<Place> Locate(std::string_view location) {
  std::string path(location);
  if (!path.ends_with('/')) path += '/';
  const std::string bucket = path.substr(0, path.find('/'));
  if (bucket.empty() || UriEncode(bucket) != bucket) {
    return UsageError("s3://{} does not start with a bucket's name", Printable(location));
  }
  ASSIGN_OR_RETURN(S3Client client, S3Client::FromEnvironment(bucket));
  return Place{std::move(client), path.substr(bucket.size() + 1), "s3://" + path};
}

std::string UrlDecode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const char* digits = &text[i] + 1;
    uint8_t byte = 0;
    if (text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      i += 2;
    } else {
      decoded += text[i] == '+' ? ' ' : text[i];
    }
  }
  return decoded;
}

// Adds a page's objects, and returns the token of the next page: empty after the last.
StatusOr<std::string> ParsePage(const std::string& body, std::string_view prefix,
                                std::vector<Object>& objects) {
  pugi::xml_document document;
  const bool whole = document.load_buffer(body.data(), body.size());
  const pugi::xml_node page = document.child("ListBucketResult");
  if (!whole || !page) {
    return Error(StatusCode::kDataLoss, "the answer is not an S3 listing\nCheck AWS_ENDPOINT_URL.");
  }
  const bool encoded = std::string_view(page.child_value("EncodingType")) == "url";
  for (const pugi::xml_node entry : page.children("Contents")) {
    const std::string key =
        encoded ? UrlDecode(entry.child_value("Key")) : entry.child_value("Key");
    if (key.ends_with('/') || !key.starts_with(prefix)) continue;
    objects.push_back({key.substr(prefix.size()), entry.child("Size").text().as_ullong(),
                       entry.child_value("ETag")});
  }
  if (!page.child("IsTruncated").text().as_bool()) return "";
  std::string token = page.child_value("NextContinuationToken");
  if (token.empty()) return Error(StatusCode::kDataLoss, "a page has no continuation token");
  return token;
}

// Stops after the page that brings the count to `enough`.
StatusOr<std::vector<Object>> ListObjects(const Place& place, size_t enough) {
  HttpClient http;
  S3Request request{
      .query = {{"encoding-type", "url"}, {"list-type", "2"}, {"prefix", place.prefix}},
      .first_contact = true};
  std::vector<Object> objects;
  while (objects.size() < enough) {
    const StatusOr<std::string> body = place.client.Send(request, http);
    const StatusOr<std::string> token = body.ok() ? ParsePage(*body, place.prefix, objects) : body;
    if (!token.ok()) return Annotate(token.status(), "listing " + Printable(place.url));
    if (token->empty()) break;
    request.first_contact = false;
    if (std::exchange(request.query["continuation-token"], *token) == *token) {
      return Error(StatusCode::kDataLoss, "the listing of {} repeats a page", Printable(place.url));
    }
  }
  return objects;
}

class S3Store final : public Store {
 public:
  explicit S3Store(Place place) : place_(std::move(place)) {}

  std::string_view kind() const override { return "s3"; }

  StatusOr<std::vector<Object>> List() const override {
    return ListObjects(place_, std::numeric_limits<size_t>::max());
  }

  std::unique_ptr<Reader> NewReader(size_t reads_in_flight) const override {
    return NewS3Reader(place_.client, place_.prefix, place_.url, reads_in_flight);
  }

 private:
  const Place place_;
};

class S3Writer final : public Writer {
 public:
  explicit S3Writer(Place place) : place_(std::move(place)) {}

  Status Write(const std::string& key, std::span<const uint8_t> bytes) override {
    // One a thread, so that each keeps its connection.
    thread_local HttpClient http;
    const S3Request request{.method = "PUT",
                            .key = place_.prefix + key,
                            .headers = {{"content-type", "application/octet-stream"}},
                            .body = bytes};
    return Annotate(place_.client.Send(request, http).status(),
                    "writing " + Printable(place_.url + key));
  }

 private:
  const Place place_;
};

}  // namespace

StatusOr<std::unique_ptr<Store>> OpenS3Store(std::string_view location) {
  ASSIGN_OR_RETURN(Place place, Locate(location));
  return std::make_unique<S3Store>(std::move(place));
}

StatusOr<std::unique_ptr<Writer>> OpenS3Writer(std::string_view location) {
  ASSIGN_OR_RETURN(Place place, Locate(location));
  ASSIGN_OR_RETURN(const std::vector<Object> existing, ListObjects(place, 1));
  if (!existing.empty()) {
    return Error(StatusCode::kAlreadyExists, "{} is not empty\nName a new prefix.",
                 Printable(place.url));
  }
  return std::make_unique<S3Writer>(std::move(place));
}

}  // namespace feedbench
