#include "pipeline/formats/detection.h"

#include <algorithm>
#include <array>

#include "common/text.h"
#include "common/units.h"
#include "pipeline/formats/file_kind.h"

namespace feedbench {
namespace {

// Fewer images than this may be a dataset's illustrations.
constexpr uint32_t kManyImages = 100;

using Kinds = std::span<const std::pair<FileKind, std::string_view>>;

constexpr std::array<std::pair<FileKind, std::string_view>, 4> kShardFormats = {{
    {FileKind::kMds, "mds"},
    {FileKind::kCifar, "cifar"},
    {FileKind::kTar, "webdataset"},
    {FileKind::kTfRecord, "tfrecord"},
}};

constexpr std::array<std::pair<FileKind, std::string_view>, 3> kRefusals = {{
    {FileKind::kParquet,
     "{} is Parquet or Arrow, which is not read\nThe Python package's feedbench-convert writes "
     "Parquet "
     "as shards. To measure reading its bytes alone, pass --format records."},
    {FileKind::kPickle,
     "{} is pickled, and a pickle is never opened\nFor CIFAR, unpack its binary version, "
     "cifar-10-binary.tar.gz or cifar-100-binary.tar.gz, or write it as shards with the Python "
     "package's feedbench-convert."},
    {FileKind::kZip, "{} is a zip archive, which is not read\nUnpack it."},
}};

struct Tally {
  uint32_t count = 0;
  uint64_t bytes = 0;
  uint32_t largest = 0;
};

using Census = std::map<FileKind, Tally>;

StatusOr<Census> TakeCensus(const Survey& survey) {
  Census census;
  for (const uint32_t id : survey.objects.ids()) {
    const Object object = survey.objects[id];
    Tally& tally = census[KindOf(object)];
    tally.bytes += object.size;
    if (tally.count++ == 0 || object.size > survey.objects[tally.largest].size) tally.largest = id;
  }
  // The largest of the files whose names say nothing speaks for them all.
  const Tally unknown = census[FileKind::kUnknown];
  if (unknown.count > 0 && census[FileKind::kImage].count < kManyImages) {
    ASSIGN_OR_RETURN(const FileKind kind, Sniff(*survey.store, survey.objects[unknown.largest]));
    if (census[kind].count == 0) census[kind] = unknown;
  }
  // Its batches lie beside the archive that they came in, which is about as large.
  census[FileKind::kCifar].bytes *= 2;
  return census;
}

// Null if there is none of any.
const Kinds::value_type* Heaviest(Kinds kinds, Census& census) {
  const auto& heaviest = *std::ranges::max_element(kinds, {}, [&](const auto& entry) {
    return census[entry.first].bytes + census[entry.first].count;
  });
  return census[heaviest.first].count > 0 ? &heaviest : nullptr;
}

}  // namespace

StatusOr<std::string_view> DetectFormat(const Survey& survey) {
  if (survey.scenario.has_format()) return survey.scenario.format();
  if (WantsRecords(survey.scenario)) return "records";
  if (!survey.description.empty()) return survey.description == "index.json" ? "mds" : "coco";
  ASSIGN_OR_RETURN(Census census, TakeCensus(survey));
  const auto* shards = Heaviest(kShardFormats, census);
  const auto* refused = Heaviest(kRefusals, census);
  const Tally rival = shards != nullptr    ? census[shards->first]
                      : refused != nullptr ? census[refused->first]
                                           : Tally();

  const Tally images = census[FileKind::kImage];
  if (images.count > rival.count &&
      (images.count >= kManyImages || images.bytes >= rival.bytes / 10)) {
    ASSIGN_OR_RETURN(const std::vector<uint32_t> annotations, FindCocoFiles(survey));
    return annotations.empty() ? "image-folder" : "coco";
  }
  if (shards != nullptr) return shards->second;
  // Arrays lie beside data of every kind, so they count only now.
  if (const Tally arrays = census[FileKind::kArray];
      arrays.count > 0 && arrays.bytes >= rival.bytes)
    return "records";
  if (refused != nullptr) {
    return Status(
        StatusCode::kUnimplemented,
        fmt::format(fmt::runtime(refused->second), Printable(survey.objects[rival.largest].key)));
  }
  return Error(StatusCode::kNotFound,
               "it holds no images and no shards, only {} such as {}\n"
               "To load files as they are, with no decoding, pass --format records.",
               Counted(survey.objects.size(), "other file"),
               Printable(survey.objects[census[FileKind::kUnknown].largest].key));
}

}  // namespace feedbench
