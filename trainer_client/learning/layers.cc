#include "trainer_client/learning/layers.h"

namespace feedbench::trainer_client {

void AddConvolution(int64_t in, int64_t out, int64_t side, int64_t stride, nn::Sequential& layers) {
  nn::Conv2d convolution(
      nn::Conv2dOptions(in, out, side).stride(stride).padding(side / 2).bias(false));
  nn::init::kaiming_normal_(convolution->weight, 0, torch::kFanOut, torch::kReLU);
  layers->push_back(convolution);
  layers->push_back(nn::BatchNorm2d(out));
}

void AddRelu(nn::Sequential& layers) { layers->push_back(nn::ReLU(/*inplace=*/true)); }

void AddHead(int64_t in, int64_t classes, nn::Sequential& layers) {
  layers->push_back(nn::AdaptiveAvgPool2d(1));
  layers->push_back(nn::Flatten());
  layers->push_back(nn::Linear(in, classes));
}

}  // namespace feedbench::trainer_client
