#include "bench/commands/validate/generated_sets.h"

#include <unistd.h>

#include <array>
#include <filesystem>

#include <zlib.h>

#include "bench/scenario/sweep.h"
#include "common/file.h"
#include "common/interrupt.h"
#include "common/machine.h"
#include "pipeline/synthetic/generate.h"

namespace feedbench::bench::validate {
namespace {

constexpr std::string_view kPhotos = "samples=1024";
constexpr std::string_view kPhotoShards = "samples=1024,format=webdataset,shard_samples=64";
constexpr std::string_view kTinyShards =
    "samples=256,size=48x48,format=webdataset,shard_samples=16";

// Shards have more bytes than the default lanes' shuffle windows hold together.
constexpr auto kDrawSets = std::to_array<GeneratedSet>({
    {"1kB-files", "samples=4096,format=records,record_bytes=1kB", 1e3, "none"},
    {"1kB-shards", "samples=81920,format=records,record_bytes=1kB,shard_samples=1024", 1e3, "none"},
    {"20kB-gzip", "samples=4096,format=tfrecord,record_bytes=20kB,shard_samples=128", 2e4, "none",
     true},
    {"1MB-shards", "samples=128,format=records,record_bytes=1MB,shard_samples=16", 1e6, "none"},
    {"4MB-files", "samples=32,format=records,record_bytes=4MB", 4e6, "none"},
    {"40MB-files", "samples=4,format=records,record_bytes=40MB", 4e7, "none"},
    {"150MB-files", "samples=2,format=records,record_bytes=150MB", 1.5e8, "none"},
    {"thumbnails", "samples=4096,size=64x64", 3e3, "random_crop(56),flip"},
    {"photos", kPhotos, 1.1e5},
    {"photos-cpu", kPhotos, 1.1e5, "resize(256),random_crop(224),cpu_time(2ms)"},
    {"photo-shards", kPhotoShards, 1.1e5},
    {"photo-gzip", kPhotoShards, 1.1e5, "", true},
});

constexpr auto kFaultSets = std::to_array<GeneratedSet>({
    {"tiny-files", "samples=256,size=48x48", 2e3, "random_crop(32),flip"},
    {"tiny-shards", kTinyShards, 2e3, "random_crop(32),flip"},
    {"tiny-gzip", kTinyShards, 2e3, "random_crop(32),flip", true},
});

Status GzipFile(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr size_t kMostShardBytes = 1 << 30;
  RETURN_IF_ERROR(CheckInterrupt());
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(from, kMostShardBytes));
  gzFile out = gzopen(to.c_str(), "wb1e");
  const bool written = out != nullptr && gzfwrite(bytes.data(), bytes.size(), 1, out) == 1;
  if (out != nullptr && gzclose(out) == Z_OK && written) return {};
  return SystemError(errno, "writing " + to.native());
}

// A folder beside `shards`, which takes its name only when whole.
StatusOr<std::string> GzippedCopy(const std::string& shards) {
  const std::string copy = shards + "-gzip";
  std::error_code error;
  if (std::filesystem::exists(copy, error)) return copy;
  const std::filesystem::path partial = fmt::format("{}.{}.{}.partial", copy, HostName(), getpid());
  Status status = CreateFolder(partial);
  for (const auto& shard : std::filesystem::directory_iterator(shards, error)) {
    if (status.ok()) status = GzipFile(shard, partial / (shard.path().filename() += ".gz"));
  }
  if (status.ok()) std::filesystem::rename(partial, copy, error);
  std::filesystem::remove_all(partial, error);
  RETURN_IF_ERROR(status);
  return copy;
}

}  // namespace

std::span<const GeneratedSet> SetsForDraws() { return kDrawSets; }
std::span<const GeneratedSet> SetsForFaults() { return kFaultSets; }

StatusOr<std::vector<std::string>> PrepareSet(const GeneratedSet& set, std::string_view where,
                                              LoopbackStore& store) {
  SyntheticSettings synthetic;
  RETURN_IF_ERROR(
      ApplySettings(AsAssignments({fmt::format("generate={}", set.recipe)}), synthetic));
  ASSIGN_OR_RETURN(const DataSettings reading,
                   pipeline::GeneratedData(synthetic.generate(), std::nullopt, Progress()));
  std::string folder = reading.data();
  if (set.gzipped) {
    ASSIGN_OR_RETURN(folder, GzippedCopy(folder));
  }
  std::vector<std::string> settings = {"data=" + folder};
  if (where != kFolderStore) {
    ASSIGN_OR_RETURN(settings, store.Serve(where, std::string(set.name), folder));
  }
  if (reading.has_image_field()) settings.push_back("image_field=" + reading.image_field());
  if (reading.has_record_bytes())
    settings.push_back(fmt::format("record_bytes={}", reading.record_bytes()));
  if (!set.transform.empty()) settings.push_back(fmt::format("transform={}", set.transform));
  return settings;
}

}  // namespace feedbench::bench::validate
