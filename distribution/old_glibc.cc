// What the wheel's programs and libraries, which are built on Debian 12, use of glibc and
// version 2.28 lacks. With it they run on any host's own glibc from that version on, which is the
// only one that the host's GPU driver and PyTorch may be loaded with.
//
// It comes before libc on every host, so newer ones run the same code as the oldest.

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <ctime>

namespace {

// From <fcntl.h>, which would bring declarations of the functions below.
constexpr int kCurrentFolder = -100;
constexpr int kNoFollow = 0x100;

// The host's own. Null if it has none.
template <typename Function>
Function* Host(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

using Main = int(int, char**, char**);
using Constructor = void(int, char**, char**);

// Before 2.34, a program ran its own constructors, and since then it leaves that to libc.
void RunConstructors(int argc, char** argv, char** environment) {
  const link_map& program = *_r_debug.r_map;
  Constructor** constructors = nullptr;
  size_t count = 0;
  for (const ElfW(Dyn)* entry = program.l_ld; entry->d_tag != DT_NULL; ++entry) {
    const ElfW(Addr) address = program.l_addr + entry->d_un.d_ptr;
    if (entry->d_tag == DT_INIT) reinterpret_cast<Constructor*>(address)(argc, argv, environment);
    if (entry->d_tag == DT_INIT_ARRAY) constructors = reinterpret_cast<Constructor**>(address);
    if (entry->d_tag == DT_INIT_ARRAYSZ) count = entry->d_un.d_val / sizeof(Constructor*);
  }
  for (size_t i = 0; i < count; ++i) constructors[i](argc, argv, environment);
}

// Before 2.34, the resolver's functions had two underscores in front.
template <typename... Arguments>
int CallResolver(const char* old_name, Arguments... arguments) {
  const auto current = Host<int(Arguments...)>(old_name + 2);
  return (current != nullptr ? current : Host<int(Arguments...)>(old_name))(arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

// Claiming several threads is always safe.
char __libc_single_threaded = 0;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

int __libc_start_main(Main* main, int argc, char** argv, Constructor* /*init*/, void (*fini)(),
                      void (*loader_fini)(), void* stack_end) {
  return Host<decltype(__libc_start_main)>("__libc_start_main")(main, argc, argv, RunConstructors,
                                                                fini, loader_fini, stack_end);
}

// On 64-bit hosts, the kernel's `struct stat` is glibc's.
int fstatat(int folder, const char* path, void* status, int flags) {
  return static_cast<int>(syscall(SYS_newfstatat, folder, path, status, flags));
}
int stat(const char* path, void* status) { return fstatat(kCurrentFolder, path, status, 0); }
int stat64(const char* path, void* status) { return stat(path, status); }
int lstat(const char* path, void* status) {
  return fstatat(kCurrentFolder, path, status, kNoFollow);
}
int fstat(int file, void* status) { return static_cast<int>(syscall(SYS_fstat, file, status)); }
int fstat64(int file, void* status) { return fstat(file, status); }

int mknod(const char* path, mode_t mode, dev_t device) {
  return static_cast<int>(syscall(SYS_mknodat, kCurrentFolder, path, mode, device));
}

int getcpu(unsigned* cpu, unsigned* node) noexcept {
  static const auto own = Host<int(unsigned*, unsigned*)>("getcpu");
  return own != nullptr ? own(cpu, node)
                        : static_cast<int>(syscall(SYS_getcpu, cpu, node, nullptr));
}

void arc4random_buf(void* buffer, size_t size) noexcept {
  for (size_t filled = 0; filled < size;) {
    const ssize_t got = getrandom(static_cast<char*>(buffer) + filled, size - filled, 0);
    if (got < 0 && errno != EINTR) __builtin_trap();
    filled += got < 0 ? 0 : got;
  }
}

uint32_t arc4random() noexcept {
  uint32_t value = 0;
  arc4random_buf(&value, sizeof value);
  return value;
}

// Its callers are C++'s condition variables, whose own clock is the time of day.
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* deadline) {
  constexpr long kNanos = 1'000'000'000;
  static const auto own = Host<int(pthread_cond_t*, pthread_mutex_t*, clockid_t, const timespec*)>(
      "pthread_cond_clockwait");
  if (own != nullptr) return own(condition, mutex, clock, deadline);
  timespec now{};
  timespec day{};
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &day);
  const long nanos = kNanos + day.tv_nsec + deadline->tv_nsec - now.tv_nsec;
  const timespec by_day{day.tv_sec + deadline->tv_sec - now.tv_sec - 1 + nanos / kNanos,
                        nanos % kNanos};
  return pthread_cond_timedwait(condition, mutex, &by_day);
}

int res_query(const char* name, int kind, int type, uint8_t* answer, int size) {
  return CallResolver("__res_query", name, kind, type, answer, size);
}

int res_nsearch(void* state, const char* name, int kind, int type, uint8_t* answer, int size) {
  return CallResolver("__res_nsearch", state, name, kind, type, answer, size);
}

int dn_expand(const uint8_t* message, const uint8_t* end, const uint8_t* packed, char* name,
              int size) {
  return CallResolver("__dn_expand", message, end, packed, name, size);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
