#include <array>
#include <memory>

#include "trainer_client/learning/layers.h"

namespace feedbench::trainer_client {
namespace {

// A bottleneck block has its stride on the 3x3 convolution, as in ResNet 1.5 and torchvision.
class Residual : public nn::Module {
 public:
  Residual(int64_t in, int64_t width, int64_t out, int64_t stride) {
    const bool bottleneck = out != width;
    if (bottleneck) {
      AddConvolution(in, width, 1, 1, branch_);
      AddRelu(branch_);
    }
    AddConvolution(bottleneck ? width : in, width, 3, stride, branch_);
    AddRelu(branch_);
    AddConvolution(width, out, bottleneck ? 1 : 3, 1, branch_);
    if (stride > 1 || in != out) AddConvolution(in, out, 1, stride, shortcut_);
    register_module("branch", branch_);
    register_module("shortcut", shortcut_);
  }

  // NOLINTNEXTLINE(readability-identifier-naming): libtorch calls it by this name.
  at::Tensor forward(const at::Tensor& x) {
    return branch_->forward(x).add_(shortcut_->is_empty() ? x : shortcut_->forward(x)).relu_();
  }

 private:
  nn::Sequential branch_;
  nn::Sequential shortcut_;
};

nn::Sequential ResNet(const std::array<int, 4>& blocks, int64_t expansion, int64_t classes) {
  nn::Sequential layers;
  int64_t channels = 64;
  AddConvolution(3, channels, 7, 2, layers);
  AddRelu(layers);
  layers->push_back(nn::MaxPool2d(nn::MaxPool2dOptions(3).stride(2).padding(1)));
  for (size_t stage = 0; stage < blocks.size(); ++stage) {
    const int64_t width = int64_t{64} << stage;
    for (int block = 0; block < blocks[stage]; ++block) {
      layers->push_back(std::make_shared<Residual>(channels, width, width * expansion,
                                                   stage > 0 && block == 0 ? 2 : 1));
      channels = width * expansion;
    }
  }
  AddHead(channels, classes, layers);
  return layers;
}

}  // namespace

nn::Sequential ResNet18(int64_t classes) { return ResNet({2, 2, 2, 2}, 1, classes); }
nn::Sequential ResNet50(int64_t classes) { return ResNet({3, 4, 6, 3}, 4, classes); }

}  // namespace feedbench::trainer_client
