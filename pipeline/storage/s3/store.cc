#include "pipeline/storage/s3/store.h"

#include <charconv>
#include <utility>

#include <pugixml.hpp>

#include "common/text.h"
#include "pipeline/storage/s3/client.h"
#include "pipeline/storage/s3/reader.h"

namespace feedbench::pipeline {
namespace {

struct Place {
  std::shared_ptr<S3Client> client;
  // Empty, or ending in a slash, so that `train` does not take in `train2`.
  std::string prefix;
  std::string url;
  size_t range_bytes;
};

// `location` is BUCKET or BUCKET/PREFIX.
StatusOr<Place> Locate(std::string_view location, const StoreOptions& options) {
  std::string path(location);
  if (!path.ends_with('/')) path += '/';
  const std::string bucket = path.substr(0, path.find('/'));
  if (bucket.empty() || UriEncode(bucket) != bucket) {
    return UsageError("s3://{} does not start with a bucket's name", Printable(location));
  }
  ASSIGN_OR_RETURN(std::shared_ptr<S3Client> client, S3Client::Open(bucket, options));
  return Place{std::move(client), path.substr(bucket.size() + 1), "s3://" + path,
               options.range_bytes};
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

class S3Store final : public Store {
 public:
  explicit S3Store(Place place) : place_(std::move(place)) {}

  std::string_view kind() const override { return "s3"; }
  std::string root() const override { return place_.url; }
  std::string origin() const override { return place_.url + "@" + place_.client->custom_host(); }

  Status List(const Query& query, const Visitor& visit) const override {
    const Status status = Annotate(ListPages(query, visit), "listing " + Printable(place_.url));
    if (!absl::IsNotFound(status)) return status;
    return Error(StatusCode::kFailedPrecondition,
                 "{}\nCheck that AWS_ENDPOINT_URL does not name a bucket.", Message(status));
  }

  std::shared_ptr<ReaderPool> NewReaderPool(size_t reads_in_flight) const override {
    return NewS3ReaderPool(place_.client, place_.prefix, place_.url, place_.range_bytes,
                           reads_in_flight);
  }

  std::vector<std::string> Endpoints() const override { return place_.client->Authorities(); }

 private:
  Status ListPages(const Query& query, const Visitor& visit) const {
    HttpClient http;
    const std::string prefix = place_.prefix + query.prefix;
    AwsRequest request{.query = {{"encoding-type", "url"}, {"list-type", "2"}, {"prefix", prefix}}};
    while (true) {
      ASSIGN_OR_RETURN(const std::string body, place_.client->Send(request, http));
      ASSIGN_OR_RETURN(const ListingPage page, ParseListingPage(body));
      for (const uint32_t id : page.objects.ids()) {
        Object object = page.objects[id];
        if (!object.key.starts_with(prefix)) continue;
        object.key.remove_prefix(place_.prefix.size());
        if ((!query.admits || query.admits(object.key)) && !visit(object)) return {};
      }
      if (page.next_token.empty()) return {};
      if (std::exchange(request.query["continuation-token"], page.next_token) == page.next_token) {
        return Error(StatusCode::kDataLoss, "the endpoint repeats a page");
      }
    }
  }

  const Place place_;
};

class S3Writer final : public Writer {
 public:
  explicit S3Writer(Place place) : place_(std::move(place)) {}

  Status Write(const std::string& key, Bytes bytes) override {
    // One a thread, so that each keeps its connection.
    thread_local HttpClient http;
    const AwsRequest request{.method = "PUT",
                             .key = place_.prefix + key,
                             .headers = {{"content-type", "application/octet-stream"}},
                             .body = bytes};
    return Annotate(place_.client->Send(request, http).status(),
                    "writing " + Printable(place_.url + key));
  }

 private:
  const Place place_;
};

}  // namespace

StatusOr<ListingPage> ParseListingPage(std::string_view body) {
  pugi::xml_document document;
  const bool whole = document.load_buffer(body.data(), body.size());
  const pugi::xml_node root = document.child("ListBucketResult");
  if (!whole || !root) {
    return Error(StatusCode::kDataLoss, "the answer is not an S3 listing\nCheck AWS_ENDPOINT_URL.");
  }
  ListingPage page;
  const bool encoded = std::string_view(root.child_value("EncodingType")) == "url";
  for (const pugi::xml_node entry : root.children("Contents")) {
    const std::string key =
        encoded ? UrlDecode(entry.child_value("Key")) : entry.child_value("Key");
    if (key.empty() || key.ends_with('/')) continue;
    page.objects.Add({key, entry.child("Size").text().as_ullong(), entry.child_value("ETag")});
  }
  if (!root.child("IsTruncated").text().as_bool()) return page;
  page.next_token = root.child_value("NextContinuationToken");
  if (!page.next_token.empty()) return page;
  return Error(StatusCode::kDataLoss, "a page has no continuation token");
}

StatusOr<std::unique_ptr<Store>> OpenS3Store(std::string_view location,
                                             const StoreOptions& options) {
  ASSIGN_OR_RETURN(Place place, Locate(location, options));
  return std::make_unique<S3Store>(std::move(place));
}

StatusOr<std::unique_ptr<Writer>> OpenS3Writer(std::string_view location,
                                               const StoreOptions& options) {
  ASSIGN_OR_RETURN(Place place, Locate(location, options));
  return std::make_unique<S3Writer>(std::move(place));
}

}  // namespace feedbench::pipeline
