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

}  // namespace

struct Model::State {
  at::Tensor Scores(const Examples& examples) const {
    const at::Tensor images =
        ViewOf(examples.images, examples.count * examples.height * examples.width * 3, device)
            .view({examples.count, examples.height, examples.width, 3});
    const Autocast mixed(device, PrecisionType(precision));
    const at::Tensor scores = network.forward(images.permute({0, 3, 1, 2}));
    if (scores.dim() == 2 && scores.size(0) == examples.count &&
        scores.size(1) >= std::max<int64_t>(options.classes, 1))
      return scores.to(at::kFloat);
    throw std::runtime_error(c10::str("it returns the shape ", scores.sizes(), " for ",
                                      examples.count, " images, and not a score for each of ",
                                      options.classes, " classes"));
  }

  at::Tensor Labels(const Examples& examples, int64_t classes) const {
    at::Tensor dealt = at::arange(examples.count, at::dtype(at::kLong).device(device)) % classes;
    if (examples.labels == nullptr) return dealt;
    const at::Tensor labels = ViewOf(examples.labels, examples.count, device);
    return at::where(labels < 0, dealt, labels);
  }

  const ModelOptions options;
  const c10::Device device{options.device};
  std::string precision = options.precision;
  int64_t largest_batch = 0;
  Classifier network;
  // These are empty if it only runs forward.
  at::Tensor gradients;
  std::optional<torch::optim::SGD> optimizer;
  std::optional<LossScale> scale;
};

Model::Model(const ModelOptions& options) : state_(new State{options}) {
  constexpr int64_t kUsualClasses = 1000;
  State& self = *state_;
  UseThreads(options.threads);
  if (self.device.is_cuda()) c10::impl::VirtualGuardImpl(c10::kCUDA).setDevice(self.device);
  if (self.precision.empty()) self.precision = UsualPrecision(self.device);
  at::globalContext().setDeterministicCuDNN(options.reproducible);
  at::manual_seed(options.seed);
  self.network = OpenNetwork(options.network, options.classes > 0 ? options.classes : kUsualClasses,
                             self.device);
  const std::vector<at::Tensor> learning = PrepareParameters(self.network.parameters);
  if (options.forward_only) return;
  self.gradients = GatherGradients(learning);
  self.optimizer.emplace(learning,
                         torch::optim::SGDOptions(options.learning_rate).momentum(kMomentum));
  if (self.precision == "float16") self.scale.emplace();
}

Model::~Model() = default;

const std::string& Model::precision() const { return state_->precision; }

int64_t Model::parameters() const {
  int64_t count = 0;
  for (const at::Tensor& parameter : state_->network.parameters) count += parameter.numel();
  return count;
}

uint64_t Model::HashParameters() const {
  size_t hash = 0;
  for (const at::Tensor& parameter : state_->network.parameters) {
    const at::Tensor host = parameter.detach().cpu().contiguous();
    hash = c10::hash_combine(hash, std::hash<std::string_view>()(
                                       {static_cast<const char*>(host.data_ptr()), host.nbytes()}));
  }
  return hash;
}

double Model::Learn(const Examples& examples) {
  State& self = *state_;
  // A feed on this thread will have asked for one.
  UseThreads(self.options.threads);
  const bool training = self.optimizer.has_value();
  if (training) self.gradients.zero_();
  if (examples.count == 0) return std::numeric_limits<double>::quiet_NaN();
  // cuDNN takes seconds to tune itself to a shape, and an epoch's short batch comes after warm-up.
  self.largest_batch = std::max(self.largest_batch, examples.count);
  at::globalContext().setBenchmarkCuDNN(!self.options.reproducible &&
                                        examples.count == self.largest_batch);
  const at::AutoGradMode with_gradients(training);
  // One sample has no statistics to normalise by.
  self.network.set_training(training && examples.count > 1);
  const at::Tensor scores = self.Scores(examples);
  const at::Tensor loss = at::cross_entropy_loss(scores, self.Labels(examples, scores.size(1)));
  if (training) (self.scale ? loss * self.scale->factor() : loss).backward();
  AwaitDevice(self.device);
  return loss.item<double>();
}

void Model::AverageGradients(RankGroup& ranks) {
  if (state_->optimizer) ranks.Average(state_->gradients);
}

void Model::Update() {
  State& self = *state_;
  if (self.optimizer && (!self.scale || self.scale->Unscale(self.gradients)))
    self.optimizer->step();
  AwaitDevice(self.device);
}

void Model::AverageStatistics(RankGroup& ranks) {
  for (const at::Tensor& buffer : state_->network.buffers) {
    if (buffer.scalar_type() == at::kFloat && buffer.is_contiguous()) ranks.Average(buffer);
  }
}

int64_t Model::CountCorrect(const Examples& examples) {
  if (examples.count == 0) return 0;
  State& self = *state_;
  UseThreads(self.options.threads);
  const at::NoGradGuard without_gradients;
  self.network.set_training(false);
  const at::Tensor labels = ViewOf(examples.labels, examples.count, self.device);
  return self.Scores(examples).argmax(1).eq(labels).sum().item<int64_t>();
}

}  // namespace feedbench
