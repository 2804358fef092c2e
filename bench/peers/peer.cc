#include "bench/peers/peer.h"

#include <filesystem>
#include <utility>

#include "bench/peers/python.h"
#include "common/file.h"
#include "common/interrupt.h"
#include "common/text.h"

namespace feedbench {
namespace {

// Removes it, and returns the bytes that the files in its `cache` held.
double ClearScratch(const std::filesystem::path& folder) {
  double bytes = 0;
  std::error_code error;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder / "cache", error)) {
    if (file.is_regular_file(error)) bytes += static_cast<double>(file.file_size(error));
  }
  std::filesystem::remove_all(folder, error);
  return bytes;
}

}  // namespace

Peer::Peer(Trial trial, Duration patience, const Testbed& testbed)
    : trial_(std::move(trial)), patience_(patience), testbed_(testbed) {
  row_.set_name(LoaderName(trial_.peer().adapter()));
  row_.mutable_peer()->set_loader(row_.name());
}

void Peer::Prepare(std::string python, const std::string& environments, const Trial& dealt,
                   const Trainers::Watcher& watch) {
  const PeerTask& task = trial_.peer();
  const StatusOr<std::string> found =
      python.empty() ? InstallPeer(task.adapter(), environments, task.log()) : std::move(python);
  if (!Note(Annotate(found.status(), "installing")).ok()) return;
  python_ = *found;
  Trial trial = dealt;
  trial.clear_peers();
  trial.mutable_peer()->set_prepare(true);
  std::vector<Measurement> prepared;
  Note(RunWorkers({trial}, watch, prepared)).IgnoreError();
  ClearScratch(task.scratch());
  if (!prepared.empty()) row_.mutable_peer()->MergeFrom(prepared.front().peer());
}

Status Peer::Measure(const std::vector<Trial>& trials, const Trainers::Watcher& watch,
                     std::vector<Measurement>& measured) {
  const std::optional<LinkCounters> before = testbed_.LookAtThisHost().storage_link;
  const Status status = RunWorkers(trials, watch, measured);
  const double cached = ClearScratch(trial_.peer().scratch());
  RETURN_IF_ERROR(Note(status));
  row_.mutable_peer()->set_cache_bytes(cached);
  if (!before) return {};
  // The link has counted exactly what the worker could only take from the host's interfaces.
  measured.front().mutable_traffic()->set_read_bytes(
      testbed_.LookAtThisHost().storage_link.value_or(*before).delivered_bytes() -
      before->delivered_bytes());
  return {};
}

Status Peer::RunWorkers(const std::vector<Trial>& trials, const Trainers::Watcher& watch,
                        std::vector<Measurement>& measured) {
  RETURN_IF_ERROR(CreateFolder(trial_.peer().scratch()));
  ASSIGN_OR_RETURN(Trainers workers, Trainers::Start(trials.size(), patience_,
                                                     PeerWorker(python_, trial_.peer().adapter())));
  return workers.Run(trials, watch, measured);
}

Status Peer::Note(const Status& status) {
  if (status.ok() || !CheckInterrupt().ok()) return status;
  if (absl::IsUnimplemented(status)) {
    row_.mutable_peer()->set_unsupported(Printable(Message(status)));
  } else {
    row_.set_failure(Printable(fmt::format("{}; see {}", Message(status), trial_.peer().log())));
  }
  return status;
}

}  // namespace feedbench
