// Preloaded by serial_time.py. Each process keeps a table of its mutexes in a file of the folder
// that FEEDBENCH_LOCKS names, with the CPU time that threads have used while holding each.

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {

struct Lock {
  std::atomic<const void*> mutex;
  // These need that mutex. The first is where it was last taken.
  const void* caller;
  int64_t held_ns;
  int64_t taken_at_ns;
};

using Locks = std::array<Lock, 1 << 16>;

Locks* MapLocks() {
  std::array<char, PATH_MAX> path{};
  const char* folder = std::getenv("FEEDBENCH_LOCKS");
  if (folder == nullptr || std::snprintf(path.data(), path.size(), "%s/%d", folder, getpid()) < 0)
    std::abort();
  const int file = open(path.data(), O_RDWR | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  void* memory = mmap(nullptr, sizeof(Locks), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED || ftruncate(file, sizeof(Locks)) != 0) std::abort();
  close(file);
  return static_cast<Locks*>(memory);
}

// Null until this library has been initialised.
Locks* const kLocks = MapLocks();  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

// Null if the table has no room near its place.
Lock* EntryOf(const void* mutex) {
  constexpr size_t kMostProbes = 64;
  const size_t place = reinterpret_cast<uintptr_t>(mutex) * 0x9E3779B97F4A7C15 >> 48;
  for (size_t probe = 0; kLocks != nullptr && probe < kMostProbes; ++probe) {
    Lock& lock = (*kLocks)[(place + probe) % kLocks->size()];
    const void* owner = nullptr;
    if (lock.mutex.compare_exchange_strong(owner, mutex) || owner == mutex) return &lock;
  }
  return nullptr;
}

// Not the time on the clock, in which a thread that was descheduled would seem to be working.
int64_t ThreadCpuNanos() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

int Taken(int outcome, const void* mutex, const void* caller) {
  if (Lock* lock = EntryOf(mutex)) {
    lock->caller = caller;
    lock->taken_at_ns = ThreadCpuNanos();
  }
  return outcome;
}

void Releasing(const void* mutex) {
  Lock* lock = EntryOf(mutex);
  if (lock == nullptr || lock->taken_at_ns == 0) return;
  lock->held_ns += ThreadCpuNanos() - lock->taken_at_ns;
  lock->taken_at_ns = 0;
}

}  // namespace

// The library's own function.
#define NEXT(function) \
  static const auto next = reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

extern "C" {

int pthread_mutex_lock(pthread_mutex_t* mutex) {
  NEXT(pthread_mutex_lock);
  return Taken(next(mutex), mutex, __builtin_return_address(0));
}

int pthread_mutex_trylock(pthread_mutex_t* mutex) {
  NEXT(pthread_mutex_trylock);
  const int outcome = next(mutex);
  return outcome == 0 ? Taken(outcome, mutex, __builtin_return_address(0)) : outcome;
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) {
  NEXT(pthread_mutex_unlock);
  Releasing(mutex);
  return next(mutex);
}

int pthread_cond_wait(pthread_cond_t* cond, pthread_mutex_t* mutex) {
  NEXT(pthread_cond_wait);
  const Lock* lock = EntryOf(mutex);
  const void* caller = lock != nullptr ? lock->caller : nullptr;
  Releasing(mutex);
  return Taken(next(cond, mutex), mutex, caller);
}

int pthread_cond_clockwait(pthread_cond_t* cond, pthread_mutex_t* mutex, clockid_t clock_id,
                           const timespec* abstime) {
  NEXT(pthread_cond_clockwait);
  Releasing(mutex);
  return Taken(next(cond, mutex, clock_id, abstime), mutex, __builtin_return_address(0));
}

}  // extern "C"
