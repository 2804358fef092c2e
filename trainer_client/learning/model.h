// Real training steps. This folder needs libtorch and none of the rest, and reports failures as
// libtorch does: by throwing.

#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace feedbench::trainer_client {

class RankGroup;

struct ModelOptions {
  // A name in networks.inc, or the path of a TorchScript file.
  std::string network;
  // "cpu" or "cuda:N".
  std::string device;
  // Labels are below this.
  int64_t classes = 0;
  // Ranks with one seed start with the same weights.
  uint64_t seed = 0;
  bool forward_only = false;
  // "float32", or for mixed precision "bfloat16" or "float16". Empty suits the device.
  std::string precision;
  double learning_rate = 0;
  int threads = 1;
  // Keeps cuDNN to algorithms that give the same result every time, in place of the fastest.
  bool reproducible = false;
};

// In the device's memory.
struct Examples {
  // Normalised, channels last.
  const float* images = nullptr;
  // Classes are dealt out in turn to the samples whose label is negative, or to all if it is null.
  const int64_t* labels = nullptr;
  int64_t count = 0;
  int64_t height = 0;
  int64_t width = 0;
};

// A classifier, trained by SGD. One thread uses it.
class Model {
 public:
  virtual ~Model() = default;

  virtual const std::string& precision() const = 0;
  virtual int64_t parameters() const = 0;
  virtual uint64_t HashParameters() const = 0;

  // These two only queue their work on a GPU: the forward pass and, unless that is all, the
  // backward one; and the optimiser's step.
  virtual void Learn(const Examples& examples) = 0;
  virtual void Update() = 0;
  // Returns once the last Learn is done with its examples, while an Update after it keeps the GPU
  // busy. NaN if it had none.
  virtual double AwaitLoss() = 0;
  virtual void AverageGradients(RankGroup& ranks) = 0;

  // Of what each rank has gathered for itself, such as batch normalisation's means.
  virtual void AverageStatistics(RankGroup& ranks) = 0;
  virtual int64_t CountCorrect(const Examples& examples) = 0;
};

std::unique_ptr<Model> NewModel(const ModelOptions& options);

}  // namespace feedbench::trainer_client
