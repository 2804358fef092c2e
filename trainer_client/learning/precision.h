// Mixed precision.

#pragma once

#include <string>

#include <ATen/autocast_mode.h>
#include <torch/version.h>

#include "trainer_client/feed/aten.h"

namespace feedbench::trainer_client {

// GPUs before Ampere have no bfloat16 of their own. The device must be the current one.
inline std::string UsualPrecision([[maybe_unused]] c10::Device device) {
#if TORCH_VERSION_MAJOR >= 2
  if (device.is_cuda())
    return at::detail::getCUDAHooks().supportsBFloat16ConvolutionWithCuDNNv8() ? "bfloat16"
                                                                               : "float16";
#endif
  return "float32";
}

inline at::ScalarType PrecisionType(const std::string& name) {
  return name == "bfloat16" ? at::kBFloat16 : name == "float16" ? at::kHalf : at::kFloat;
}

// While it lives, this thread's operations that are safe in `type` use it.
class Autocast {
 public:
  Autocast(c10::Device device, at::ScalarType type) : device_(device) {
    if (type != at::kFloat) Set(true, type);
  }
  Autocast(const Autocast&) = delete;
  ~Autocast() {
    Set(false, at::kBFloat16);
    at::autocast::clear_cache();
  }

 private:
  void Set(bool on, at::ScalarType type) const {
#if TORCH_VERSION_MAJOR >= 2
    at::autocast::set_autocast_dtype(device_.type(), type);
    at::autocast::set_autocast_enabled(device_.type(), on);
#else
    // Debian's build, which has only the CPU.
    if (type != at::kBFloat16) throw std::runtime_error("this libtorch mixes in only bfloat16");
    at::autocast::set_cpu_enabled(on);
#endif
  }

  const c10::Device device_;
};

// Keeps small gradients from vanishing in float16: the loss is multiplied by as much as will not
// make them overflow.
class LossScale {
 public:
  double factor() const { return factor_; }

  // Takes the factor out. False if they overflowed, and must not be used.
  bool Unscale(const at::Tensor& gradients) {
    constexpr int kStepsToDouble = 2000;
    const bool finite = gradients.div_(factor_).isfinite().all().item<bool>();
    good_steps_ = finite ? good_steps_ + 1 : 0;
    factor_ *= !finite ? 0.5 : good_steps_ % kStepsToDouble == 0 ? 2 : 1;
    return finite;
  }

 private:
  double factor_ = 65536;
  int64_t good_steps_ = 0;
};

}  // namespace feedbench::trainer_client
