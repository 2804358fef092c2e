#include "trainer_client/learning/model.h"

#include <limits>
#include <optional>
#include <stdexcept>
#include <string_view>

#include <ATen/ATen.h>
#include <torch/optim/sgd.h>

#include "trainer_client/learning/network.h"
#include "trainer_client/learning/precision.h"
#include "trainer_client/learning/rank_group.h"

namespace feedbench {
namespace {

constexpr double kMomentum = 0.9;

// Lays the convolutions' weights out as the images are, and returns those that learn.
std::vector<at::Tensor> PrepareParameters(const std::vector<at::Tensor>& parameters) {
  std::vector<at::Tensor> learning;
  for (const at::Tensor& parameter : parameters) {
    parameter.set_data(parameter.detach().contiguous(
        parameter.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous));
    if (parameter.requires_grad()) learning.push_back(parameter);
  }
  return learning;
}

// Makes their gradients parts of one tensor, which the ranks can then average without a copy.
at::Tensor GatherGradients(const std::vector<at::Tensor>& parameters) {
  int64_t count = 0;
  for (const at::Tensor& parameter : parameters) {
    if (parameter.scalar_type() != at::kFloat)
      throw std::runtime_error(
          "its parameters must be float32; --precision mixes in the other types");
    count += parameter.numel();
  }
  if (count == 0) throw std::runtime_error("it has no parameters to train, so pass --forward-only");
  at::Tensor all = at::zeros({count}, parameters.front().options());
  int64_t offset = 0;
  for (const at::Tensor& parameter : parameters) {
    parameter.mutable_grad() =
        all.as_strided(parameter.sizes(), parameter.strides(), offset).detach();
    offset += parameter.numel();
  }
  return all;
}

class TorchModel final : public Model {
 public:
  explicit TorchModel(const ModelOptions& options) : options_(options) {
    constexpr int64_t kUsualClasses = 1000;
    UseThreads(options.threads);
    if (device_.is_cuda()) c10::impl::VirtualGuardImpl(c10::kCUDA).setDevice(device_);
    if (precision_.empty()) precision_ = UsualPrecision(device_);
    at::globalContext().setDeterministicCuDNN(options.reproducible);
    at::manual_seed(options.seed);
    network_ = OpenNetwork(options.network, options.classes > 0 ? options.classes : kUsualClasses,
                           device_);
    const std::vector<at::Tensor> learning = PrepareParameters(network_.parameters);
    if (options.forward_only) return;
    gradients_ = GatherGradients(learning);
    optimizer_.emplace(learning,
                       torch::optim::SGDOptions(options.learning_rate).momentum(kMomentum));
    if (precision_ == "float16") scale_.emplace();
  }

  const std::string& precision() const override { return precision_; }

  int64_t parameters() const override {
    int64_t count = 0;
    for (const at::Tensor& parameter : network_.parameters) count += parameter.numel();
    return count;
  }

  uint64_t HashParameters() const override {
    size_t hash = 0;
    for (const at::Tensor& parameter : network_.parameters) {
      const at::Tensor host = parameter.detach().cpu().contiguous();
      hash =
          c10::hash_combine(hash, std::hash<std::string_view>()(
                                      {static_cast<const char*>(host.data_ptr()), host.nbytes()}));
    }
    return hash;
  }

  double Learn(const Examples& examples) override {
    // A feed on this thread will have asked for one.
    UseThreads(options_.threads);
    const bool training = optimizer_.has_value();
    if (training) gradients_.zero_();
    if (examples.count == 0) return std::numeric_limits<double>::quiet_NaN();
    // cuDNN takes seconds to tune itself to a shape, and an epoch's short batch comes after
    // warm-up.
    largest_batch_ = std::max(largest_batch_, examples.count);
    at::globalContext().setBenchmarkCuDNN(!options_.reproducible &&
                                          examples.count == largest_batch_);
    const at::AutoGradMode with_gradients(training);
    // One sample has no statistics to normalise by.
    network_.set_training(training && examples.count > 1);
    const at::Tensor scores = Scores(examples);
    const at::Tensor loss = at::cross_entropy_loss(scores, Labels(examples, scores.size(1)));
    if (training) (scale_ ? loss * scale_->factor() : loss).backward();
    AwaitDevice(device_);
    return loss.item<double>();
  }

  void AverageGradients(RankGroup& ranks) override {
    if (optimizer_) ranks.Average(gradients_);
  }

  void Update() override {
    if (optimizer_ && (!scale_ || scale_->Unscale(gradients_))) optimizer_->step();
    AwaitDevice(device_);
  }

  void AverageStatistics(RankGroup& ranks) override {
    for (const at::Tensor& buffer : network_.buffers) {
      if (buffer.scalar_type() == at::kFloat && buffer.is_contiguous()) ranks.Average(buffer);
    }
  }

  int64_t CountCorrect(const Examples& examples) override {
    if (examples.count == 0) return 0;
    UseThreads(options_.threads);
    const at::NoGradGuard without_gradients;
    network_.set_training(false);
    const at::Tensor labels = ViewOf(examples.labels, examples.count, device_);
    return Scores(examples).argmax(1).eq(labels).sum().item<int64_t>();
  }

 private:
  at::Tensor Scores(const Examples& examples) const {
    const at::Tensor images =
        ViewOf(examples.images, examples.count * examples.height * examples.width * 3, device_)
            .view({examples.count, examples.height, examples.width, 3});
    const Autocast mixed(device_, PrecisionType(precision_));
    const at::Tensor scores = network_.forward(images.permute({0, 3, 1, 2}));
    if (scores.dim() == 2 && scores.size(0) == examples.count &&
        scores.size(1) >= std::max<int64_t>(options_.classes, 1))
      return scores.to(at::kFloat);
    throw std::runtime_error(c10::str("it returns the shape ", scores.sizes(), " for ",
                                      examples.count, " images, and not a score for each of ",
                                      options_.classes, " classes"));
  }

  at::Tensor Labels(const Examples& examples, int64_t classes) const {
    at::Tensor dealt = at::arange(examples.count, at::dtype(at::kLong).device(device_)) % classes;
    if (examples.labels == nullptr) return dealt;
    const at::Tensor labels = ViewOf(examples.labels, examples.count, device_);
    return at::where(labels < 0, dealt, labels);
  }

  const ModelOptions options_;
  const c10::Device device_{options_.device};
  std::string precision_ = options_.precision;
  int64_t largest_batch_ = 0;
  Classifier network_;
  // These are empty if it only runs forward.
  at::Tensor gradients_;
  std::optional<torch::optim::SGD> optimizer_;
  std::optional<LossScale> scale_;
};

}  // namespace

std::unique_ptr<Model> NewModel(const ModelOptions& options) {
  return std::make_unique<TorchModel>(options);
}

}  // namespace feedbench
