#pragma once

#include <functional>
#include <string>
#include <vector>

#include "trainer_client/feed/aten.h"

namespace feedbench::trainer_client {

// What a network of ours and a TorchScript module have in common.
struct Classifier {
  // From images of shape [N, 3, H, W] to scores of shape [N, classes].
  std::function<at::Tensor(const at::Tensor&)> forward;
  std::function<void(bool)> set_training;
  std::vector<at::Tensor> parameters;
  std::vector<at::Tensor> buffers;
};

// As ModelOptions names it. Ours take their weights from libtorch's generator for the CPU.
Classifier OpenNetwork(const std::string& name, int64_t classes, c10::Device device);

}  // namespace feedbench::trainer_client
