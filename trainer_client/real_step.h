#pragma once

#include <memory>
#include <string>

#include "pipeline/image/image.h"
#include "protos/trial.pb.h"
#include "trainer_client/held_out.h"
#include "trainer_client/module.h"
#include "trainer_client/step.h"

namespace feedbench::trainer_client {

// A model's step. All that it computes is work, and averaging its gradients is not.
class RealStep final : public Step {
 public:
  // `ranks` is null without other ranks, and must otherwise outlive it.
  static StatusOr<std::unique_ptr<RealStep>> Create(const Trial& trial, const Libtorch& libtorch,
                                                    const std::string& device, RankGroup* ranks);

  StatusOr<Duration> Compute(const UsableBatch& usable, Instant began) override;
  StatusOr<Duration> Update() override;

  // The share of all ranks' held-out samples that it gets right.
  StatusOr<double> Test(HeldOutBatches& batches);

  // With the weights as they are now.
  StatusOr<ModelReport> Report() const;

 private:
  RealStep() = default;

  std::string name_;
  pipeline::Size size_;
  RankGroup* ranks_ = nullptr;
  std::unique_ptr<Model> model_;
  ModelReport report_;
};

}  // namespace feedbench::trainer_client
