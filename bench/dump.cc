#include "bench/dump.h"

#include <utility>

#include <fmt/format.h>

#include "bench/experiment/testbed.h"
#include "bench/experiment/trials.h"
#include "common/file.h"
#include "common/interrupt.h"
#include "pipeline/image/image.h"
#include "trainer_client/source/trial_source.h"

namespace feedbench {
namespace {

constexpr uint32_t kPrefetch = 4;

// Of one length for any shape, so that it can be written again once the shape is known.
std::string NpyHeader(Tensor::Type type, const std::vector<uint64_t>& shape) {
  using std::string_view_literals::operator""sv;
  const std::string_view code = type == Tensor::UINT8     ? "|u1"
                                : type == Tensor::FLOAT32 ? "<f4"
                                                          : "<i8";
  const std::string fields = fmt::format(
      "{{'descr': '{}', 'fortran_order': False, 'shape': ({},)}}", code, fmt::join(shape, ", "));
  // Version 1.0, then the length of the rest: 118 bytes, which make 128 in all.
  return fmt::format("{}{:<117}\n", "\x93NUMPY\x01\x00\x76\x00"sv, fields);
}

Size SampleSize(const Batch& batch, const Tensor& images, int sample) {
  const Tensor* ragged = batch.Find(kImageSizes);
  const std::span<const int64_t> sides = ragged != nullptr
                                             ? batch.Integers(*ragged).subspan(2UL * sample)
                                             : std::span(images.shape().data() + 1, 2);
  return {.width = static_cast<int>(sides[1]), .height = static_cast<int>(sides[0])};
}

class Files {
 public:
  static StatusOr<Files> Create(const std::filesystem::path& folder, Tensor::Type type) {
    RETURN_IF_ERROR(CreateEmptyFolder(folder));
    ASSIGN_OR_RETURN(AtomicFile images, AtomicFile::Create(folder / "images.npy"));
    ASSIGN_OR_RETURN(AtomicFile labels, AtomicFile::Create(folder / "labels.npy"));
    ASSIGN_OR_RETURN(AtomicFile keys, AtomicFile::Create(folder / "keys.txt"));
    RETURN_IF_ERROR(images.Append(AsBytes(NpyHeader(type, {0}))));
    RETURN_IF_ERROR(labels.Append(AsBytes(NpyHeader(Tensor::INT64, {0}))));
    return Files(std::move(images), std::move(labels), std::move(keys), type);
  }

  uint64_t samples() const { return samples_; }

  Status Add(const Batch& batch) {
    const Tensor* images = batch.Find(kImages);
    const Tensor* labels = batch.Find(kLabels);
    if (images == nullptr || labels == nullptr) {
      return Error(StatusCode::kDataLoss, "a batch lacks its images or labels");
    }
    for (int i = 0; i < batch.header.keys_size(); ++i, ++samples_) {
      const Size size = SampleSize(batch, *images, i);
      if (samples_ == 0) size_ = size;
      if (size != size_) {
        return Error(StatusCode::kFailedPrecondition,
                     "{} is {}x{} and the images before it are {}x{}, so they make no array\n"
                     "Pass --transform eval.",
                     batch.header.keys(i), size.width, size.height, size_.width, size_.height);
      }
      RETURN_IF_ERROR(keys_.Append(AsBytes(batch.header.keys(i) + "\n")));
    }
    RETURN_IF_ERROR(images_.Append(batch.Bytes(*images)));
    return labels_.Append(batch.Bytes(*labels));
  }

  Status Commit() {
    const std::vector<uint64_t> shape = {samples_, static_cast<uint64_t>(size_.height),
                                         static_cast<uint64_t>(size_.width), kChannels};
    RETURN_IF_ERROR(images_.RewriteStart(AsBytes(NpyHeader(type_, shape))));
    RETURN_IF_ERROR(labels_.RewriteStart(AsBytes(NpyHeader(Tensor::INT64, {samples_}))));
    RETURN_IF_ERROR(images_.Commit());
    RETURN_IF_ERROR(labels_.Commit());
    return keys_.Commit();
  }

 private:
  Files(AtomicFile images, AtomicFile labels, AtomicFile keys, Tensor::Type type)
      : images_(std::move(images)),
        labels_(std::move(labels)),
        keys_(std::move(keys)),
        type_(type) {}

  AtomicFile images_;
  AtomicFile labels_;
  AtomicFile keys_;
  Tensor::Type type_;
  uint64_t samples_ = 0;
  Size size_;
};

}  // namespace

StatusOr<Dumped> Dump(Scenario scenario, const std::filesystem::path& folder,
                      const Progress& progress) {
  scenario.set_epochs(1);
  ASSIGN_OR_RETURN(const std::unique_ptr<Testbed> testbed, Testbed::ForData(scenario, progress));
  Trial trial = LoadingTrial(scenario, testbed->site(), scenario.mode(0));
  Order& order = *trial.mutable_open()->mutable_order();
  order.mutable_recipe()->set_shuffle(false);
  order.set_keep_keys(true);

  CatchInterrupts();
  ASSIGN_OR_RETURN(Files files, Files::Create(folder, PixelType(order.recipe())));
  BufferPool buffers;
  ASSIGN_OR_RETURN(const std::unique_ptr<TrialSource> source,
                   TrialSource::Create(trial, testbed->dataset(), buffers));
  source->Grant(scenario.has_prefetch() ? scenario.prefetch() : kPrefetch);
  Dumped dumped;
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<Batch> batch, source->Next());
    if (!batch) break;
    source->Grant(1);
    RETURN_IF_ERROR(files.Add(*batch));
    for (const SkippedSample& sample : batch->header.skipped()) {
      dumped.skipped.push_back(sample.reason());
    }
    progress.Show("dumping", static_cast<double>(files.samples()) / trial.samples());
    RETURN_IF_ERROR(CheckInterrupt());
  }
  if (files.samples() == 0 && !dumped.skipped.empty()) {
    return Error(StatusCode::kDataLoss, "every sample was bad, such as {}", dumped.skipped.front());
  }
  RETURN_IF_ERROR(files.Commit());
  dumped.samples = files.samples();
  return dumped;
}

}  // namespace feedbench
