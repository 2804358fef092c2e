#include "pipeline/storage/store.h"

#include <array>

#include "common/text.h"
#include "pipeline/storage/file_store.h"
#include "pipeline/storage/s3_store.h"

namespace feedbench {
namespace {

struct Scheme {
  std::string_view name;
  StatusOr<std::unique_ptr<Store>> (*open_store)(std::string_view location);
  StatusOr<std::unique_ptr<Writer>> (*open_writer)(std::string_view location);
};

constexpr std::array<Scheme, 2> kSchemes = {{
    {"file", OpenFileStore, OpenFileWriter},
    {"s3", OpenS3Store, OpenS3Writer},
}};

// Takes the scheme off the front of `url`.
StatusOr<const Scheme*> TakeScheme(std::string_view& url) {
  const size_t end = url.find("://");
  if (end == std::string_view::npos) return &kSchemes.front();
  for (const Scheme& scheme : kSchemes) {
    if (Lowercase(url.substr(0, end)) != scheme.name) continue;
    url.remove_prefix(end + 3);
    return &scheme;
  }
  return UsageError(
      "{}:// is not a kind of store; give a path or s3://bucket/prefix\n"
      "For another service that speaks S3, set AWS_ENDPOINT_URL.",
      Printable(url.substr(0, end)));
}

}  // namespace

StatusOr<std::unique_ptr<Store>> OpenStore(std::string_view url) {
  ASSIGN_OR_RETURN(const Scheme* scheme, TakeScheme(url));
  return scheme->open_store(url);
}

StatusOr<std::unique_ptr<Writer>> OpenWriter(std::string_view url) {
  ASSIGN_OR_RETURN(const Scheme* scheme, TakeScheme(url));
  return scheme->open_writer(url);
}

}  // namespace feedbench
