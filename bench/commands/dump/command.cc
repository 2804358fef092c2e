#include "bench/cli/command.h"

#include <array>
#include <map>
#include <utility>

#include "bench/commands/dump/npy_file.h"
#include "bench/harness/testbed.h"
#include "bench/harness/trials.h"
#include "bench/scenario/scenario.h"
#include "common/file.h"
#include "common/interrupt.h"
#include "common/program.h"
#include "common/text.h"
#include "common/units.h"
#include "pipeline/image/image.h"
#include "trainer_client/source/trial_source.h"

namespace feedbench::bench::dump {
namespace {

constexpr uint32_t kPrefetch = 4;

// The ragged tensors that are written flat, each with the file of its row splits.
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kSplitFiles = {
    {{pipeline::kBoxes, "box_splits"}, {pipeline::kRecords, "record_splits"}}};

// An array for each of the batches' tensors, and the samples' keys.
class Files {
 public:
  static StatusOr<Files> Create(const std::filesystem::path& folder) {
    RETURN_IF_ERROR(CreateEmptyFolder(folder));
    ASSIGN_OR_RETURN(AtomicFile keys, AtomicFile::Create(folder / "keys.txt"));
    return Files(folder, std::move(keys));
  }

  uint64_t samples() const { return samples_; }

  Status Add(const pipeline::Batch& batch) {
    for (const Tensor& tensor : batch.header.tensors()) {
      if (tensor.name() == pipeline::kImageSizes) continue;
      const bool unshaped = tensor.name() == pipeline::kImages && !tensor.row_splits().empty();
      RETURN_IF_ERROR(unshaped ? AddEqualImages(batch, tensor) : AddTensor(batch, tensor));
    }
    RETURN_IF_ERROR(keys_.Append(AsBytes(batch.header.keys())));
    samples_ += batch.samples();
    return {};
  }

  // Returns the files' names.
  StatusOr<std::vector<std::string>> Commit() {
    std::vector<std::string> names;
    for (auto& [name, array] : arrays_) {
      RETURN_IF_ERROR(array.Commit());
      names.push_back(name);
    }
    RETURN_IF_ERROR(keys_.Commit());
    names.emplace_back("keys.txt");
    return names;
  }

 private:
  Files(std::filesystem::path folder, AtomicFile keys)
      : folder_(std::move(folder)), keys_(std::move(keys)) {}

  StatusOr<NpyFile*> Array(std::string_view tensor, Tensor::Type type) {
    // The name may be a server's.
    if (tensor.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") != std::string_view::npos) {
      return Error(StatusCode::kDataLoss, "a batch has a tensor with an odd name");
    }
    const std::string name = fmt::format("{}.npy", tensor);
    if (const auto known = arrays_.find(name); known != arrays_.end()) return &known->second;
    ASSIGN_OR_RETURN(NpyFile array, NpyFile::Create(folder_ / name, type));
    return &arrays_.emplace(name, std::move(array)).first->second;
  }

  Status AddTensor(const pipeline::Batch& batch, const Tensor& tensor) {
    ASSIGN_OR_RETURN(NpyFile * array, Array(tensor.name(), tensor.type()));
    for (const auto& [name, file] : kSplitFiles) {
      if (tensor.name() != name) continue;
      ASSIGN_OR_RETURN(NpyFile * splits, Array(file, Tensor::INT64));
      for (int i = splits->rows() == 0 ? 0 : 1; i < tensor.row_splits_size(); ++i) {
        std::string split;
        Append(array->rows() + tensor.row_splits(i), split);
        RETURN_IF_ERROR(splits->Append(AsBytes(split), 1, {}));
      }
    }
    return array->Append(batch.Bytes(tensor), tensor.shape(0),
                         std::span(tensor.shape().data(), tensor.shape_size()).subspan(1));
  }

  // Images that kept their own sizes make an array only if those are equal.
  Status AddEqualImages(const pipeline::Batch& batch, const Tensor& images) {
    const Tensor* sizes = batch.Find(pipeline::kImageSizes);
    const std::vector<std::string_view> keys = batch.Keys();
    const auto count = static_cast<int>(keys.size());
    if (sizes == nullptr || std::ssize(batch.Values<int64_t>(*sizes)) != 2L * count) {
      return Error(StatusCode::kDataLoss, "a batch lacks its images' sizes");
    }
    for (int i = 0; i < count; ++i) {
      const std::span<const int64_t> sides = batch.Values<int64_t>(*sizes).subspan(2UL * i);
      const std::array<int64_t, 3> shape = {sides[0], sides[1], pipeline::kChannels};
      if (samples_ + i == 0) shape_ = shape;
      if (shape == shape_) continue;
      return Error(StatusCode::kFailedPrecondition,
                   "{} is {}x{} and the images before it are {}x{}, so they make no array\n"
                   "Pass --transform eval.",
                   keys[i], shape[1], shape[0], shape_[1], shape_[0]);
    }
    ASSIGN_OR_RETURN(NpyFile * array, Array(pipeline::kImages, images.type()));
    return array->Append(batch.Bytes(images), count, shape_);
  }

  std::filesystem::path folder_;
  std::map<std::string, NpyFile> arrays_;
  AtomicFile keys_;
  uint64_t samples_ = 0;
  std::array<int64_t, 3> shape_{};
};

// Writes one unshuffled epoch, as a trainer would receive it, to keys.txt and a .npy file for each
// tensor in `folder`, which must be new or empty.
Status Dump(Scenario scenario, const std::filesystem::path& folder, const Progress& progress) {
  scenario.mutable_runs()->set_epochs(1);
  ASSIGN_OR_RETURN(const std::unique_ptr<Testbed> testbed, Testbed::ForData(scenario, progress));
  Trial trial = LoadingTrial(scenario, testbed->site(), scenario.runs().mode(0));
  BatchSpec& spec = *trial.mutable_open()->mutable_order();
  spec.mutable_recipe()->set_shuffle(false);
  spec.set_keep_keys(true);

  CatchInterrupts();
  ASSIGN_OR_RETURN(Files files, Files::Create(folder));
  BufferPool buffers;
  ASSIGN_OR_RETURN(const std::unique_ptr<trainer_client::TrialSource> source,
                   trainer_client::TrialSource::Create(trial, testbed->dataset(), buffers));
  source->Grant(scenario.pipeline().has_prefetch() ? scenario.pipeline().prefetch() : kPrefetch);
  std::vector<std::string> skipped;
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<pipeline::Batch> batch, source->Next());
    if (!batch) break;
    source->Grant(1);
    RETURN_IF_ERROR(files.Add(*batch));
    for (const SkippedSample& sample : batch->header.skipped()) {
      skipped.push_back(sample.reason());
    }
    progress.Show("dumping", static_cast<double>(files.samples()) / trial.dataset().samples());
    RETURN_IF_ERROR(CheckInterrupt());
  }
  if (files.samples() == 0 && !skipped.empty()) {
    return Error(StatusCode::kDataLoss, "every sample was bad, such as {}", skipped.front());
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> names, files.Commit());
  progress.Show("");
  for (const std::string& reason : skipped)
    RETURN_IF_ERROR(Print(fmt::format("skipped {}\n", Printable(reason))));
  return Print(fmt::format("wrote {} to {} in {}\n",
                           Counted(static_cast<double>(files.samples()), "sample"),
                           JoinWords(names, "and"), folder.native()));
}

Status Execute(const Arguments& arguments) {
  ASSIGN_OR_RETURN(Scenario scenario, GatherScenario(arguments));
  if (scenario.runs().mode().empty())
    scenario.mutable_runs()->add_mode(
        scenario.remote().server().empty() && !scenario.remote().has_server_count() ? "local"
                                                                                    : "remote");
  RETURN_IF_ERROR(CompleteScenario(scenario));
  if (scenario.runs().mode_size() > 1) return UsageError("dump takes one --mode");
  ASSIGN_OR_RETURN(const OutputOptions output, arguments.Get<OutputOptions>());
  if (output.out().empty()) return UsageError("dump needs --out DIR");
  return Dump(scenario, output.out(), Progress());
}

}  // namespace

Command Definition() {
  Syntax syntax{"dump", "Writes one unshuffled epoch as NumPy arrays.",
                "feedbench dump --data /data/imagenet/val --transform eval --out arrays"};
  syntax.options =
      Only<OutputOptions>({"out"}) + AllBut<DataSettings>({"cache", "connect_to", "storage_link"}) +
      AllOf<SyntheticSettings>() + AllBut<PipelineSettings>({"lanes", "window_bytes"}) +
      AllOf<RemoteSettings>() + Only<Scenario>({"mode"});
  syntax.common = {"out",     "data", "classes", "max_samples", "transform",
                   "payload", "seed", "server",  "mode"};
  return {syntax, Execute};
}

}  // namespace feedbench::bench::dump
