#include <utility>

#include "trainer_client/learning/layers.h"

namespace feedbench::trainer_client {

nn::Sequential SmallCnn(int64_t classes) {
  nn::Sequential layers;
  int64_t channels = 3;
  for (const int64_t out : {16, 32, 64, 128}) {
    AddConvolution(std::exchange(channels, out), out, 3, 2, layers);
    AddRelu(layers);
  }
  AddHead(channels, classes, layers);
  return layers;
}

}  // namespace feedbench::trainer_client
