#include "trainer_client/feed/pinned_memory.h"

#include "common/shared_library.h"

namespace feedbench::trainer_client {
namespace {

// Any thread may allocate or free, and the driver wants each to have a context for that.
class InPrimaryContext {
 public:
  explicit InPrimaryContext(int gpu) {
    void* context = nullptr;
    retained_ = driver_.Call("cuDeviceGet", &device_, gpu) &&
                driver_.Call("cuDevicePrimaryCtxRetain", &context, device_);
    pushed_ = retained_ && driver_.Call("cuCtxPushCurrent_v2", context);
  }
  InPrimaryContext(const InPrimaryContext&) = delete;
  ~InPrimaryContext() {
    void* context = nullptr;
    if (pushed_) driver_.Call("cuCtxPopCurrent_v2", &context);
    if (retained_) driver_.Call("cuDevicePrimaryCtxRelease_v2", device_);
  }

  const SharedLibrary& driver() const { return driver_; }

 private:
  const SharedLibrary driver_{"libcuda.so.1"};
  int device_ = 0;
  bool retained_ = false;
  bool pushed_ = false;
};

}  // namespace

Buffer AllocatePinned(int gpu, size_t bytes) {
  constexpr unsigned kPortable = 1;
  void* memory = nullptr;
  if (!InPrimaryContext(gpu).driver().Call("cuMemHostAlloc", &memory, bytes, kPortable))
    return nullptr;
  return {static_cast<uint8_t*>(memory),
          [gpu](void* pinned) { InPrimaryContext(gpu).driver().Call("cuMemFreeHost", pinned); }};
}

}  // namespace feedbench::trainer_client
