#include "bench/generate.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <vector>

#include "bench/synthetic_photo.h"
#include "common/file.h"
#include "common/interrupt.h"
#include "common/machine.h"
#include "common/settings.h"
#include "common/text.h"
#include "pipeline/random.h"
#include "pipeline/storage/store.h"

namespace feedbench {
namespace {

namespace fs = std::filesystem;

// More than the cores, so that waiting for a distant store overlaps.
constexpr size_t kLeastThreads = 16;

// The zeros make the order of the names that of the numbers.
std::string Key(const GenerateOptions& options, uint64_t sample) {
  return fmt::format("class{:0{}}/{:07}.jpg", sample % options.classes(),
                     std::to_string(options.classes() - 1).size(), sample);
}

// Writes the samples that no other thread has claimed.
StatusOr<uint64_t> WriteSamples(const GenerateOptions& options, Writer& writer,
                                std::atomic<uint64_t>& next) {
  uint64_t bytes = 0;
  for (uint64_t sample = 0; (sample = next++) < options.samples();) {
    const std::string jpeg = SyntheticPhoto(DeriveSeed({options.seed(), sample}));
    Status status = writer.Write(Key(options, sample), AsBytes(jpeg));
    status.Update(CheckInterrupt());
    if (!status.ok()) {
      next = options.samples();
      return status;
    }
    bytes += jpeg.size();
  }
  return bytes;
}

StatusOr<fs::path> CacheFolder() {
  if (const std::optional<std::string> cache = Environment("XDG_CACHE_HOME")) {
    return fs::path(*cache) / "feedbench";
  }
  if (Environment("HOME")) return fs::path(ExpandHome("~/.cache/feedbench"));
  return Error(StatusCode::kFailedPrecondition,
               "there is no folder for the generated set\nSet XDG_CACHE_HOME, or pass --data.");
}

}  // namespace

StatusOr<uint64_t> Generate(const GenerateOptions& options, const Progress& progress) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Writer> writer, OpenWriter(options.out()));
  CatchInterrupts();
  std::atomic<uint64_t> next = 0;
  std::vector<std::future<StatusOr<uint64_t>>> threads(std::max(UsableCores(), kLeastThreads));
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] { return WriteSamples(options, *writer, next); });
  }
  uint64_t total = 0;
  for (auto& thread : threads) {
    while (thread.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      progress.Show("generating images", static_cast<double>(next) / options.samples());
    }
    ASSIGN_OR_RETURN(const uint64_t bytes, thread.get());
    total += bytes;
  }
  return total;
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
