#include "loader_server/metrics.h"

#include <array>
#include <utility>

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "common/machine.h"
#include "common/text.h"

namespace feedbench::loader_server {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

MetricFamily Reading(const char* name, const char* help, double value,
                     MetricType type = MetricType::Gauge) {
  MetricFamily family{name, help, type, {{}}};
  family.metric[0].gauge.value = family.metric[0].counter.value = value;
  return family;
}

}  // namespace

class Metrics::Families {
 public:
  explicit Families(std::function<Levels()> levels) : read_levels(std::move(levels)) {
    auto& seconds = prometheus::BuildHistogram()
                        .Name("feedbench_stage_seconds")
                        .Help("A batch's time in a stage. For network, until it was handed over")
                        .Register(registry);
    const prometheus::Histogram::BucketBoundaries bounds = {0.001, 0.003, 0.01, 0.03, 0.1,
                                                            0.3,   1,     3,    10};
    for (const StageSpan::Stage stage :
         {StageSpan::STORAGE, StageSpan::DECODE, StageSpan::NETWORK}) {
      stages.push_back(&seconds.Add({{"stage", Lowercase(StageSpan::Stage_Name(stage))}}, bounds));
    }
  }

  std::vector<MetricFamily> Collect() const {
    const Levels now = read_levels();
    std::vector<MetricFamily> families = registry.Collect();
    families.insert(
        families.end(),
        {Reading("feedbench_sessions", "Clients now", static_cast<double>(now.sessions)),
         Reading("feedbench_memory_claimed_bytes", "Of the memory budget",
                 static_cast<double>(now.claimed_bytes)),
         Reading("feedbench_memory_budget_bytes", "As --memory-bytes gave it",
                 static_cast<double>(now.budget_bytes)),
         Reading("feedbench_draining", "1 after SIGTERM", now.draining ? 1 : 0),
         Reading("process_resident_memory_bytes", "Resident memory",
                 static_cast<double>(ResidentBytes())),
         Reading("process_cpu_seconds_total", "User and system CPU time",
                 ProcessUsage().cpu_seconds(), MetricType::Counter)});
    return families;
  }

  prometheus::Family<prometheus::Counter>& Counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }

  const std::function<Levels()> read_levels;
  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& refusals =
      Counters("feedbench_refusals_total", "Calls turned away");
  prometheus::Family<prometheus::Counter>& failures =
      Counters("feedbench_session_failures_total", "Sessions that ended with an error");
  prometheus::Counter& sessions = Counters("feedbench_sessions_total", "Sessions opened").Add({});
  prometheus::Counter& batches = Counters("feedbench_batches_total", "Batches sent").Add({});
  prometheus::Counter& samples = Counters("feedbench_samples_total", "Samples sent").Add({});
  prometheus::Counter& sent = Counters("feedbench_sent_bytes_total", "Payload sent").Add({});
  prometheus::Counter& read = Counters("feedbench_read_bytes_total", "Read from stores").Add({});
  prometheus::Counter& retries =
      Counters("feedbench_store_retries_total", "S3 requests made again").Add({});
  // By StageSpan::Stage.
  std::vector<prometheus::Histogram*> stages;
};

Metrics::Metrics(std::function<Levels()> levels)
    : families_(std::make_unique<Families>(std::move(levels))) {}

Metrics::~Metrics() = default;

StatusOr<uint16_t> Metrics::Expose(const Address& address, std::function<ScrapeAccess()> access) {
  ASSIGN_OR_RETURN(Socket listener, Socket::Listen(address));
  endpoint_ = std::make_unique<MetricsEndpoint>(std::move(listener), std::move(access), [this] {
    return prometheus::TextSerializer().Serialize(families_->Collect());
  });
  return endpoint_->port();
}

void Metrics::CountSession() { families_->sessions.Increment(); }

void Metrics::CountRefusal(StatusCode code) {
  families_->refusals.Add({{"code", absl::StatusCodeToString(code)}}).Increment();
}

void Metrics::CountFailure(StatusCode code) {
  families_->failures.Add({{"code", absl::StatusCodeToString(code)}}).Increment();
}

void Metrics::CountBatch(const BatchHeader& header) {
  families_->batches.Increment();
  families_->samples.Increment(header.sample_ids_size());
  families_->sent.Increment(static_cast<double>(header.payload_bytes()));
  families_->read.Increment(static_cast<double>(header.traffic().read_bytes()));
  families_->retries.Increment(static_cast<double>(header.traffic().retries()));
  for (const StageSpan& span : header.stage_spans()) {
    const Instant ended = span.stage() == StageSpan::NETWORK ? Now() : FromNanos(span.ended_ns());
    families_->stages[span.stage()]->Observe(ToSeconds(ended - FromNanos(span.began_ns())));
  }
}

}  // namespace feedbench::loader_server
