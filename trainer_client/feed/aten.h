// What every file that uses libtorch needs of it.

#pragma once

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace feedbench::trainer_client {

// Of memory that the caller keeps alive.
template <typename Value>
at::Tensor ViewOf(const Value* values, size_t count, c10::Device device = c10::kCPU) {
  // A tensor on a GPU cannot be made of no memory.
  return at::from_blob(const_cast<Value*>(values), {static_cast<int64_t>(count)},
                       at::dtype<Value>().device(count > 0 ? device : c10::kCPU));
}

// For the calling thread's operations on the CPU.
inline void UseThreads(int threads) {
  if (at::get_num_threads() != threads) at::set_num_threads(threads);
}

// Returns when the device has done all that is on this thread's current stream.
inline void AwaitDevice(c10::Device device) {
  if (device.is_cuda()) c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(device).synchronize();
}

}  // namespace feedbench::trainer_client
