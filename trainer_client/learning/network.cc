#include "trainer_client/learning/network.h"

#include <array>
#include <stdexcept>

#include <torch/csrc/jit/serialization/import.h>
#include <torch/nn/init.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/pooling.h>

namespace feedbench {
namespace {

namespace nn = torch::nn;

// With batch normalisation.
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

Classifier OfLayers(nn::Sequential layers, c10::Device device) {
  layers->to(device);
  return {[layers](const at::Tensor& images) mutable { return layers->forward(images); },
          [layers](bool on) mutable { layers->train(on); }, layers->parameters(),
          layers->buffers()};
}

// Some networks put auxiliary outputs after the scores.
at::Tensor ScoresIn(const c10::IValue& output) {
  if (output.isTensor()) return output.toTensor();
  if (output.isTuple() && !output.toTupleRef().elements().empty())
    return ScoresIn(output.toTupleRef().elements()[0]);
  throw std::runtime_error("it returns a " + output.tagKind() + ", and not a tensor of scores");
}

torch::jit::Module LoadScript(const std::string& path, c10::Device device) try {
  return torch::jit::load(path, device);
} catch (const c10::Error& error) {
  const std::string cause = error.what_without_backtrace();
  if (cause.find("PytorchStreamReader") == std::string::npos) throw;
  throw std::runtime_error("it is not TorchScript, as torch.jit.save writes it: " +
                           cause.substr(0, cause.find('.')));
}

Classifier OfScript(const std::string& path, c10::Device device) {
  torch::jit::Module module = LoadScript(path, device);
  Classifier network{
      [module](const at::Tensor& images) mutable { return ScoresIn(module.forward({images})); },
      // A frozen module has no modes.
      [module](bool on) mutable {
        if (module.hasattr("training")) module.train(on);
      }};
  for (const at::Tensor& parameter : module.parameters()) {
    // Layers may share one.
    const auto same = [&](const at::Tensor& known) { return known.is_same(parameter); };
    if (std::ranges::none_of(network.parameters, same)) network.parameters.push_back(parameter);
  }
  for (const at::Tensor& buffer : module.buffers()) network.buffers.push_back(buffer);
  return network;
}

}  // namespace

Classifier OpenNetwork(const std::string& name, int64_t classes, c10::Device device) {
  if (name == "cnn") return OfLayers(SmallCnn(classes), device);
  if (name == "resnet18") return OfLayers(ResNet({2, 2, 2, 2}, 1, classes), device);
  if (name == "resnet50") return OfLayers(ResNet({3, 4, 6, 3}, 4, classes), device);
  return OfScript(name, device);
}

}  // namespace feedbench
