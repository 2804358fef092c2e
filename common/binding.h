#pragma once

#include <cstdint>
#include <vector>

#include "common/machine.h"

namespace feedbench {

// Confines the calling thread, and those that it starts meanwhile, to some CPUs, if any are given.
// They come from a placement, which was made from those that the process may use.
class Binding {
 public:
  explicit Binding(absl::Span<const uint32_t> cpus) { BindThread(cpus).IgnoreError(); }
  Binding(const Binding&) = delete;
  ~Binding() { BindThread(before_).IgnoreError(); }

 private:
  const std::vector<uint32_t> before_ = AllowedCpus();
};

}  // namespace feedbench
