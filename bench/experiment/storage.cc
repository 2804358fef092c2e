#include <algorithm>
#include <deque>

#include "bench/experiment/expected_time.h"
#include "bench/experiment/experiment.h"
#include "bench/experiment/read_load.h"
#include "bench/scenario.h"
#include "common/interrupt.h"
#include "common/machine.h"
#include "common/text.h"
#include "common/units.h"
#include "pipeline/dataset/cache_control.h"
#include "pipeline/dataset/open.h"
#include "pipeline/formats/file_kind.h"
#include "pipeline/storage/location.h"

namespace feedbench {
namespace {

constexpr uint32_t kLargestUsualRead = 8 << 20;
// A default point does not keep more than this in flight.
constexpr uint64_t kUsualBytesInFlight = 512 << 20;

StatusOr<Location> Locate(const Scenario& scenario) {
  StoreOptions options = StoreOptionsOf(scenario);
  // A read is one request, of whatever size is being tried.
  options.range_bytes = kMaxSampleBytes;
  return Location::Open(scenario.data(), options);
}

// Whatever their format. Its samples are slices, for cache control to probe.
StatusOr<Dataset> OpenObjects(const Scenario& scenario, const Progress& progress) {
  const Instant began = Now();
  ASSIGN_OR_RETURN(const Location location, Locate(scenario));
  Index index{.format = "objects"};
  const StatusOr<Listing> listed = location.List(progress, [&](const Object& object) {
    if (object.size > 0 && KindOf(object) != FileKind::kClutter) index.objects.Add(object);
    return scenario.has_max_samples() && index.objects.size() == scenario.max_samples();
  });
  RETURN_IF_ERROR(Annotate(listed.status(), "listing " + Printable(scenario.data())));
  if (index.objects.empty())
    return Error(StatusCode::kNotFound, "{} has nothing to read", Printable(scenario.data()));
  for (const uint32_t id : index.objects.ids()) {
    for (uint64_t at = 0, size = index.objects[id].size; at < size; at += kLargestUsualRead) {
      index.samples.push_back(
          {at, static_cast<uint32_t>(std::min<uint64_t>(kLargestUsualRead, size - at)), id});
    }
  }
  index.ignored.count = listed->size() - index.objects.size();
  Dataset dataset = WholeDataset(location.store(), std::move(index));
  dataset.summary.set_samples(dataset.index->objects.size());
  dataset.summary.set_index_seconds(ToSeconds(Now() - began));
  dataset.summary.set_index_source("scan");
  dataset.summary.set_cache(scenario.cache());
  dataset.summary.set_direct_io(scenario.direct_io());
  return dataset;
}

struct Point {
  ReadOrder* order;
  StoragePoint settings;
  // By repeat, and then by rank.
  std::vector<std::vector<ReadMeasurement>> repeats;
  std::vector<Window> windows;
  // It would take too long, since fewer reads of its size already did.
  bool dropped = false;
};

class Sweep {
 public:
  // `link` may be null.
  Sweep(Scenario& scenario, Job& job, const Dataset& dataset, LinkEmulator* link)
      : scenario_(scenario), job_(job), dataset_(dataset), link_(link) {}

  // Fills in the scenario's defaults.
  Status ChoosePoints() {
    const bool defaults = usual_points_ = scenario_.concurrency().empty();
    for (uint32_t reads = 1; defaults && reads <= (IsDistant(dataset_.summary.store()) ? 256 : 64);
         reads *= 2) {
      scenario_.add_concurrency(reads);
    }
    if (scenario_.read_bytes().empty()) {
      for (const uint32_t size : {128 << 10, 1 << 20}) {
        if (2.0 * size <= dataset_.summary.bytes() / dataset_.summary.samples())
          scenario_.add_read_bytes(size);
      }
      scenario_.add_read_bytes(kLargestUsualRead);
    }
    SortUnique(*scenario_.mutable_concurrency());
    SortUnique(*scenario_.mutable_read_bytes());
    const auto memory_bytes = static_cast<double>(HostMemoryBytes());
    for (const uint32_t size : scenario_.read_bytes()) {
      ReadOrder& order = orders_.emplace_back(dataset_.index->objects, size,
                                              job_.own().front().rank(), job_.placement().size());
      for (const uint32_t reads : scenario_.concurrency()) {
        const uint64_t in_flight = reads * order.longest_bytes();
        if (defaults && reads > 1 && in_flight > kUsualBytesInFlight) break;
        if (static_cast<double>(in_flight) > memory_bytes / 2) {
          return UsageError("{} reads of {} would take over half of memory", reads,
                            FormatBytes(size));
        }
        Point& point = points_.emplace_back(Point{&order});
        point.settings.set_concurrency(reads);
        point.settings.set_read_bytes(size);
      }
    }
    return {};
  }

  // Warm-up and the end of the window each wait for a read in every slot.
  double SecondsForAPoint() const {
    const double duration = scenario_.duration_seconds();
    const double delay = ExpectedStoreDelay(scenario_, dataset_.summary);
    return std::max(std::min(duration / 4, 0.5), 2 * delay) + duration + delay;
  }

  double ExpectedTotal() const {
    return SecondsForAPoint() * static_cast<double>(points_.size()) * scenario_.repeats();
  }

  Status Run(const Progress& progress) {
    const size_t trials = points_.size() * scenario_.repeats();
    for (size_t trial = 0; trial < trials; ++trial) {
      Point& point = points_[BackAndForth(trial, points_.size())];
      if (point.dropped) continue;
      progress.Show(fmt::format("{} in flight, up to {} each", point.settings.concurrency(),
                                FormatBytes(point.settings.read_bytes())),
                    static_cast<double>(trial) / static_cast<double>(trials));
      ASSIGN_OR_RETURN(const std::optional<double> resident, PrepareCache(dataset_));
      const Instant began = Now();
      Window& window = point.windows.emplace_back();
      if (link_ != nullptr) {
        link_->ScheduleFaults(Now());
        window.opened.storage_link = link_->counters();
      }
      ASSIGN_OR_RETURN(
          ReadMeasurement measured,
          MeasureReads(*dataset_.store, *point.order, point.settings.concurrency(),
                       FromSeconds(scenario_.duration_seconds()), [this] { return job_.Meet(); }));
      if (link_ != nullptr) window.closed.storage_link = link_->counters();
      if (resident) measured.mutable_traffic()->set_resident_share(*resident);
      ASSIGN_OR_RETURN(std::vector<ReadMeasurement> ranks, job_.Gather(std::vector{measured}));
      point.repeats.push_back(std::move(ranks));
      if (trial < points_.size()) DropAbove(point, ToSeconds(Now() - began));
    }
    return {};
  }

  void AddRuns(Result& result) const {
    for (const Point& point : points_) {
      if (point.repeats.empty()) continue;
      AddLinks(point.windows,
               *result.add_runs() = SummarizeReads(point.settings, point.repeats, dataset_.summary,
                                                   result.hosts(0)));
    }
  }

 private:
  // Where reads queue for this long the store is saturated, and more of them only queue for longer.
  // Ranks would not all decide alike.
  void DropAbove(const Point& measured, double seconds) {
    if (!usual_points_ || job_.launched() || seconds < 2 * SecondsForAPoint() + 1) return;
    for (Point& point : points_) {
      if (point.order == measured.order &&
          point.settings.concurrency() > std::max(measured.settings.concurrency(), 2U))
        point.dropped = true;
    }
  }

  Scenario& scenario_;
  Job& job_;
  const Dataset& dataset_;
  LinkEmulator* const link_;
  std::deque<ReadOrder> orders_;
  std::vector<Point> points_;
  bool usual_points_ = false;
};

}  // namespace

Status SweepStorage(Scenario scenario, const Occasion& occasion, Result& result) {
  Job& job = occasion.job;
  if (scenario.data().empty()) return UsageError("storage needs --data URL");
  const Progress progress;
  ASSIGN_OR_RETURN(Dataset dataset, OpenObjects(scenario, progress));
  std::unique_ptr<LinkEmulator> link;
  if (scenario.has_storage_link()) {
    ASSIGN_OR_RETURN(link, LinkEmulator::Start(scenario.storage_link()));
    ASSIGN_OR_RETURN(const Scenario through, ReadThrough(*link, scenario, dataset));
    ASSIGN_OR_RETURN(const Location location, Locate(through));
    dataset.store = location.store();
  }
  Findings findings;
  findings.set_fingerprint(dataset.summary.fingerprint());
  RETURN_IF_ERROR(job.Compare(findings).status());
  Sweep sweep(scenario, job, dataset, link.get());
  RETURN_IF_ERROR(sweep.ChoosePoints());
  BeginResult("storage", job, result);
  *result.mutable_scenario() = scenario;
  *result.mutable_dataset() = dataset.summary;
  StateExpectedTime(sweep.ExpectedTotal(), occasion.states_time && job.reports(), result);
  const Instant began = Now();
  Status status = sweep.Run(progress);
  result.set_took_seconds(ToSeconds(Now() - began));
  result.set_partial(!status.ok());
  sweep.AddRuns(result);
  return status;
}

}  // namespace feedbench
