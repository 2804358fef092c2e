// Preloaded by count_calls.py. Every process adds its allocations and its lock acquisitions to the
// two 64-bit counts in the file that FEEDBENCH_COUNTS names.

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>

#include <absl/synchronization/mutex.h>

namespace {

struct Counts {
  std::atomic<uint64_t> allocations;
  std::atomic<uint64_t> locks;
};

Counts* MapCounts() {
  const char* path = std::getenv("FEEDBENCH_COUNTS");
  const int file = path != nullptr ? open(path, O_RDWR) : -1;
  void* memory = mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) std::abort();
  close(file);
  return static_cast<Counts*>(memory);
}

// Null until this library has been initialised.
Counts* const kCounts = MapCounts();  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

void Count(std::atomic<uint64_t> Counts::*count) {
  if (kCounts != nullptr) ++(kCounts->*count);
}

}  // namespace

// Counts a call, and passes it on to the library's own function.
#define COUNT_AND_FORWARD(count, function, ...)                                                  \
  static const auto next = reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function)); \
  Count(&Counts::count);                                                                         \
  return next(__VA_ARGS__)

extern "C" {

void* malloc(size_t size) { COUNT_AND_FORWARD(allocations, malloc, size); }
void* calloc(size_t nmemb, size_t size) { COUNT_AND_FORWARD(allocations, calloc, nmemb, size); }
void* realloc(void* ptr, size_t size) { COUNT_AND_FORWARD(allocations, realloc, ptr, size); }
void* aligned_alloc(size_t alignment, size_t size) {
  COUNT_AND_FORWARD(allocations, aligned_alloc, alignment, size);
}
int posix_memalign(void** memptr, size_t alignment, size_t size) {
  COUNT_AND_FORWARD(allocations, posix_memalign, memptr, alignment, size);
}

int pthread_mutex_lock(pthread_mutex_t* mutex) {
  COUNT_AND_FORWARD(locks, pthread_mutex_lock, mutex);
}
int pthread_rwlock_rdlock(pthread_rwlock_t* rwlock) {
  COUNT_AND_FORWARD(locks, pthread_rwlock_rdlock, rwlock);
}
int pthread_rwlock_wrlock(pthread_rwlock_t* rwlock) {
  COUNT_AND_FORWARD(locks, pthread_rwlock_wrlock, rwlock);
}

}  // extern "C"

// gRPC's lock. Its symbol's name varies with the release, so other methods do its work.
void absl::Mutex::Lock() {
  Count(&Counts::locks);
  if (!TryLock()) LockWhen(Condition::kTrue);
}
