#include "pipeline/storage/page_cache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <vector>

namespace feedbench::pipeline {
namespace {

uint64_t PageBytes() { return sysconf(_SC_PAGESIZE); }

// To anybody else, mincore says that every page is resident.
bool MaySeePages(const Descriptor& file) {
  struct stat info {};
  if (fstat(file.get(), &info) == 0 && info.st_uid == geteuid()) return true;
  return faccessat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file.get()).c_str(), W_OK,
                   AT_EACCESS) == 0;
}

std::optional<double> ShareOfPages(const Descriptor& file, uint64_t offset, uint64_t length) {
  const uint64_t start = offset / PageBytes() * PageBytes();
  const uint64_t span = offset + length - start;
  void* map = mmap(nullptr, span, PROT_READ, MAP_SHARED, file.get(), static_cast<off_t>(start));
  if (map == MAP_FAILED) return std::nullopt;
  std::vector<unsigned char> pages((span + PageBytes() - 1) / PageBytes());
  const int failed = mincore(map, span, pages.data());
  munmap(map, span);
  if (failed != 0) return std::nullopt;
  const auto resident = std::ranges::count_if(pages, [](unsigned char page) { return page & 1; });
  return static_cast<double>(resident) / static_cast<double>(pages.size());
}

int64_t BlocksFetchedByThread() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_inblock;
}

// A read that may not wait fails if its page is absent. It also fetches that page, so the next
// probe must not choose the same, and a fast disk may deliver it before the read gives up.
std::optional<double> ProbeOnePage(const Descriptor& file, uint64_t offset, uint64_t length) {
  std::random_device entropy;
  const uint64_t at = offset + std::uniform_int_distribution<uint64_t>(0, length - 1)(entropy);
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_RANDOM);
  char byte = 0;
  const iovec into{&byte, 1};
  const int64_t fetched = BlocksFetchedByThread();
  if (preadv2(file.get(), &into, 1, static_cast<off_t>(at), RWF_NOWAIT) == 1) {
    return BlocksFetchedByThread() == fetched ? 1 : 0;
  }
  return errno == EAGAIN ? std::optional(0.0) : std::nullopt;
}

}  // namespace

std::optional<Residency> ResidentPart(const Descriptor& file, uint64_t offset, uint64_t length) {
  if (!file || length == 0) return std::nullopt;
  const std::optional<double> share =
      (MaySeePages(file) ? ShareOfPages : ProbeOnePage)(file, offset, length);
  if (!share) return std::nullopt;
  return Residency{static_cast<uint64_t>(*share * static_cast<double>(length)), length};
}

void EvictFile(const Descriptor& file) {
  sync_file_range(file.get(), 0, 0,
                  SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
}

void EvictRange(const Descriptor& file, uint64_t offset, uint64_t length) {
  // The kernel keeps a page that the range covers only in part.
  const uint64_t start = offset / PageBytes() * PageBytes();
  const uint64_t end = (offset + length + PageBytes() - 1) / PageBytes() * PageBytes();
  if (length == 0) return;
  posix_fadvise(file.get(), static_cast<off_t>(start), static_cast<off_t>(end - start),
                POSIX_FADV_DONTNEED);
}

}  // namespace feedbench::pipeline
