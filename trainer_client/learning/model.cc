#include "trainer_client/learning/model.h"

#include <limits>
#include <optional>
#include <stdexcept>
#include <string_view>

#include <ATen/ATen.h>
#include <c10/core/Event.h>

#include "trainer_client/learning/network.h"
#include "trainer_client/learning/precision.h"
#include "trainer_client/learning/rank_group.h"

namespace feedbench::trainer_client {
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

// SGD with momentum. The parameters become parts of one tensor, and so do their gradients. So a
// step takes two kernels for any count of layers, and ranks average the gradients without a copy.
class FlatSgd {
 public:
  FlatSgd(const std::vector<at::Tensor>& parameters, double learning_rate)
      : learning_rate_(learning_rate) {
    int64_t count = 0;
    for (const at::Tensor& parameter : parameters) {
      if (parameter.scalar_type() != at::kFloat)
        throw std::runtime_error(
            "its parameters must be float32; --precision mixes in the other types");
      count += AlignedSize(parameter);
    }
    if (count == 0)
      throw std::runtime_error("it has no parameters to train, so pass --forward-only");
    values_ = at::zeros({count}, parameters.front().options());
    gradients_ = at::zeros_like(values_);
    velocities_ = at::zeros_like(values_);
    int64_t offset = 0;
    for (const at::Tensor& parameter : parameters) {
      const auto part_of = [&](const at::Tensor& all) {
        return all.as_strided(parameter.sizes(), parameter.strides(), offset).detach();
      };
      parameter.set_data(part_of(values_).copy_(parameter.detach()));
      parameter.mutable_grad() = part_of(gradients_);
      offset += AlignedSize(parameter);
    }
  }

  const at::Tensor& gradients() const { return gradients_; }

  void Step() {
    at::add_out(velocities_, gradients_, velocities_, kMomentum);
    values_.add_(velocities_, -learning_rate_);
  }

 private:
  // cuDNN's fastest kernels want their weights aligned.
  static int64_t AlignedSize(const at::Tensor& parameter) {
    return (parameter.numel() + 63) / 64 * 64;
  }

  const double learning_rate_;
  at::Tensor values_;
  at::Tensor gradients_;
  at::Tensor velocities_;
};

// A number on its way from the device, which can be awaited without the work that was queued later.
class PendingScalar {
 public:
  explicit PendingScalar(c10::Device device)
      : device_(device),
        host_(at::empty({}, at::dtype(at::kFloat).pinned_memory(device.is_cuda()))) {}

  void Fetch(const at::Tensor& value) {
    host_.copy_(value.detach(), /*non_blocking=*/true);
    if (device_.is_cuda())
      arrived_.record(c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(device_));
  }

  double Await() const {
#if TORCH_VERSION_MAJOR >= 2
    if (device_.is_cuda()) arrived_.synchronize();
#endif
    return *host_.data_ptr<float>();
  }

 private:
  const c10::Device device_;
  const at::Tensor host_;
  c10::Event arrived_{device_.type()};
};

class TorchModel final : public Model {
 public:
  explicit TorchModel(const ModelOptions& options) : options_(options) {
    constexpr int64_t kUsualClasses = 1000;
    UseThreads(options.threads);
    if (device_.is_cuda()) c10::impl::VirtualGuardImpl(c10::kCUDA).setDevice(device_);
    if (precision_.empty()) precision_ = UsualPrecision(device_);
    at::globalContext().setDeterministicCuDNN(options.reproducible);
    at::manual_seed(options.seed);
    loss_.emplace(device_);
    network_ = OpenNetwork(options.network, options.classes > 0 ? options.classes : kUsualClasses,
                           device_);
    const std::vector<at::Tensor> learning = PrepareParameters(network_.parameters);
    if (options.forward_only) return;
    optimizer_.emplace(learning, options.learning_rate);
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

  void Learn(const Examples& examples) override {
    // A feed on this thread will have asked for one.
    UseThreads(options_.threads);
    const bool training = optimizer_.has_value();
    if (training) optimizer_->gradients().zero_();
    has_loss_ = examples.count > 0;
    if (!has_loss_) return;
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
    loss_->Fetch(loss);
  }

  void Update() override {
    if (optimizer_ && (!scale_ || scale_->Unscale(optimizer_->gradients()))) optimizer_->Step();
  }

  double AwaitLoss() override {
    return has_loss_ ? loss_->Await() : std::numeric_limits<double>::quiet_NaN();
  }

  void AverageGradients(RankGroup& ranks) override {
    if (optimizer_) ranks.Average(optimizer_->gradients());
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
  // Made once the GPU is the current one.
  std::optional<PendingScalar> loss_;
  bool has_loss_ = false;
  // These are empty if it only runs forward.
  std::optional<FlatSgd> optimizer_;
  std::optional<LossScale> scale_;
};

}  // namespace

std::unique_ptr<Model> NewModel(const ModelOptions& options) {
  return std::make_unique<TorchModel>(options);
}

}  // namespace feedbench::trainer_client
