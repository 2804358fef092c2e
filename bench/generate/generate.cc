#include "bench/generate/generate.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "bench/generate/layouts.h"
#include "bench/generate/sample_maker.h"
#include "bench/generate/synthetic_photo.h"
#include "common/file.h"
#include "common/interrupt.h"
#include "common/machine.h"
#include "common/parallel.h"
#include "common/settings.h"
#include "pipeline/storage/store.h"

namespace feedbench {
namespace {

namespace fs = std::filesystem;

// More than the cores, so that waiting for a distant store overlaps.
constexpr size_t kLeastThreads = 16;
// Each thread builds one object in memory.
constexpr uint64_t kMemoryBytes = uint64_t{2} << 30;
constexpr uint64_t kUsualShardBytes = 100'000'000;

StatusOr<uint64_t> SamplesPerObject(const GenerateOptions& options, uint64_t sample_bytes) {
  const bool loose = options.format() == "image-folder";
  if (!options.has_shard_samples()) {
    // A tar member has a header, and is padded.
    return loose || options.format() == "records"
               ? 1
               : std::max<uint64_t>(kUsualShardBytes / (sample_bytes + 2048), 1);
  }
  if (loose) return UsageError("an image folder has no shards; pass another --format");
  const uint64_t samples = std::min(options.shard_samples(), options.samples());
  if (samples * sample_bytes <= kMemoryBytes) return samples;
  return UsageError("a shard would be over the limit of 2 GiB\nLower --shard-samples.");
}

}  // namespace

StatusOr<uint64_t> Generate(const GenerateOptions& options, const Progress& progress) {
  ASSIGN_OR_RETURN(const SampleMaker maker, SampleMaker::For(options));
  ASSIGN_OR_RETURN(const uint64_t per_object, SamplesPerObject(options, maker.mean_bytes()));
  ASSIGN_OR_RETURN(const std::unique_ptr<Writer> writer, OpenEmptyPlace(options.out()));
  CatchInterrupts();
  std::atomic<uint64_t> made = 0;
  std::atomic<uint64_t> bytes = 0;
  const auto make = [&](uint64_t sample) {
    if (progress.Due()) progress.Show("generating", static_cast<double>(made) / options.samples());
    ++made;
    return CheckInterrupt().ok() ? maker.Make(sample) : "";
  };
  const auto write = [&](uint64_t object) {
    const uint64_t first = object * per_object;
    const auto [key, contents] = LayOutObject(
        options, object, first, std::min<uint64_t>(first + per_object, options.samples()), make);
    RETURN_IF_ERROR(CheckInterrupt());
    bytes += contents.size();
    return writer->Write(key, AsBytes(contents));
  };
  const size_t threads = std::min(std::max(UsableCores(), kLeastThreads),
                                  kMemoryBytes / (per_object * maker.mean_bytes()));
  RETURN_IF_ERROR(StartingThreads([&] {
    return InParallel((options.samples() + per_object - 1) / per_object, threads, write);
  }));
  return bytes.load();
}

StatusOr<std::string> DefaultDataset(const Progress& progress) {
  GenerateOptions options;
  ApplyPresets(options);
  ASSIGN_OR_RETURN(const fs::path cache, CacheFolder());
  const fs::path path =
      cache / fmt::format("generated-v{}-{}", kSyntheticPhotoVersion, options.samples());
  std::error_code error;
  if (fs::exists(path, error)) return path.native();

  // It takes its name only when whole. If another process gets there first, its set is as good.
  options.set_out(fmt::format("{}.{}.partial", path.native(), getpid()));
  fs::remove_all(options.out(), error);
  const Status written = Generate(options, progress).status();
  if (written.ok()) {
    fs::rename(options.out(), path, error);
    // Otherwise the kernel would write it out in the middle of a measurement.
    syncfs(Descriptor(open(cache.c_str(), O_RDONLY | O_CLOEXEC)).get());
  }
  fs::remove_all(options.out(), error);
  RETURN_IF_ERROR(Annotate(written, "generating the default dataset"));
  return path.native();
}

}  // namespace feedbench
