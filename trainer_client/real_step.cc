#include "trainer_client/real_step.h"

#include <algorithm>
#include <array>

#include "pipeline/transform/transform.h"
#include "trainer_client/guarded.h"
#include "trainer_client/learning/rank_group.h"

namespace feedbench::trainer_client {
namespace {

constexpr int kMostLosses = 4096;

ModelOptions OptionsOf(const Trial& trial, const std::string& device) {
  const Training& training = trial.model();
  const BatchSpec& spec = trial.open().order();

  return {.network = training.model(),
          .device = device,
          .classes =
              std::max(trial.dataset().label_limit(), training.held_out().dataset().label_limit()),
          .seed = spec.recipe().seed(),
          .forward_only = training.forward_only(),
          .precision = training.precision(),
          .learning_rate = training.learning_rate(),
          .threads = std::max(trial.placement().reserved_cpus_size(), 1),
          .reproducible = spec.steps().count() > 0};
}

// Blank batches are of the transform's `size`, and have no labels.
Examples ExamplesOf(const UsableBatch& usable, pipeline::Size size) {
  const Tensor& images = *usable.batch.Find(pipeline::kImages);
  const Tensor* labels = usable.batch.Find(pipeline::kLabels);
  const bool shaped = images.shape_size() == 4;
  return {usable.fed.images,
          labels != nullptr
              ? reinterpret_cast<const int64_t*>(usable.fed.payload.get() + labels->offset())
              : nullptr,
          static_cast<int64_t>(usable.batch.samples()), shaped ? images.shape(1) : size.height,
          shaped ? images.shape(2) : size.width};
}

}  // namespace

StatusOr<std::unique_ptr<RealStep>> RealStep::Create(const Trial& trial, const Libtorch& libtorch,
                                                     const std::string& device, RankGroup* ranks) {
  const ModelOptions options = OptionsOf(trial, device);
  ASSIGN_OR_RETURN(const pipeline::Transform transform,
                   pipeline::Transform::Parse(trial.open().order().recipe().transform()));
  std::unique_ptr<RealStep> step(new RealStep);
  step->name_ = "the model " + Printable(options.network);
  step->size_ = transform.fixed_size.value_or(pipeline::Size());
  step->ranks_ = ranks;
  ASSIGN_OR_RETURN(step->model_, Guarded(StatusCode::kFailedPrecondition, "opening " + step->name_,
                                         [&] { return libtorch.new_model(options); }));
  step->report_.set_parameters(static_cast<double>(step->model_->parameters()));
  step->report_.set_precision(step->model_->precision());
  if (device == "cpu") step->report_.set_threads(options.threads);
  return step;
}

StatusOr<Duration> RealStep::Compute(const UsableBatch& usable, Instant /*began*/) {
  const Instant began = Now();
  ASSIGN_OR_RETURN(const double loss, Guarded(StatusCode::kInternal, name_, [&] {
                     model_->Learn(ExamplesOf(usable, size_));
                     // With no other rank to wait for, the GPU's queue never runs empty.
                     if (ranks_ == nullptr) model_->Update();
                     return model_->AwaitLoss();
                   }));
  if (report_.losses_size() < kMostLosses) report_.add_losses(loss);
  return Now() - began;
}

StatusOr<Duration> RealStep::Update() {
  if (ranks_ == nullptr) return Duration();
  RETURN_IF_ERROR(
      Guarded(kRankLost, "averaging the gradients", [&] { model_->AverageGradients(*ranks_); }));
  const Instant began = Now();
  RETURN_IF_ERROR(Guarded(StatusCode::kInternal, name_, [&] { model_->Update(); }));
  return Now() - began;
}

StatusOr<double> RealStep::Test(HeldOutBatches& batches) {
  if (ranks_ != nullptr) RETURN_IF_ERROR(WithRanks([&] { model_->AverageStatistics(*ranks_); }));
  std::array<double, 2> counts{};
  auto& [correct, tested] = counts;
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<UsableBatch> usable, batches.Next());
    if (!usable) break;
    Examples examples = ExamplesOf(*usable, size_);
    examples.count = batches.WithoutPadding(usable->batch.header);
    ASSIGN_OR_RETURN(const int64_t right, Guarded(StatusCode::kInternal, name_,
                                                  [&] { return model_->CountCorrect(examples); }));
    correct += static_cast<double>(right);
    tested += static_cast<double>(examples.count);
  }
  if (ranks_ != nullptr) RETURN_IF_ERROR(WithRanks([&] { ranks_->Sum(counts); }));
  if (tested == 0) return Error(StatusCode::kDataLoss, "every held-out sample was bad");
  return correct / tested;
}

StatusOr<ModelReport> RealStep::Report() const {
  ASSIGN_OR_RETURN(const uint64_t hash,
                   Guarded(StatusCode::kInternal, name_, [&] { return model_->HashParameters(); }));
  ModelReport report = report_;
  report.set_weights_digest(fmt::format("{:016x}", hash));
  return report;
}

}  // namespace feedbench::trainer_client
