#include "pipeline/storage/s3/reader.h"

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "common/histogram.h"
#include "common/machine.h"
#include "pipeline/storage/readers.h"

namespace feedbench {
namespace {

// About what one thread can decrypt at S3's rate for one request.
constexpr size_t kReadsPerThread = 16;

// A reader that sizes itself goes up to about the most requests a second that S3 allows a prefix.
constexpr double kRequestsPerSecond = 5000;
constexpr size_t kMostFittedReads = 512;

struct ReadGroup {
  // Cuts the next request from the front of `reads`.
  Read Take(size_t most_bytes) {
    Read& rest = reads[taken];
    const Read part{rest.object, rest.offset,
                    rest.into.first(std::min(most_bytes, rest.into.size()))};
    rest.offset += part.into.size();
    rest.into = rest.into.subspan(part.into.size());
    if (rest.into.empty()) ++taken;
    ++unfinished;
    return part;
  }

  bool all_taken() const { return taken == reads.size(); }

  std::vector<Read> reads;
  Reader::Done done;
  size_t taken = 0;
  // Of the requests that were cut.
  size_t unfinished = 0;
  std::optional<Instant> began;
  Status status;
};

struct Get {
  // What is still to come of it.
  Read read;
  std::shared_ptr<ReadGroup> group;
  Attempts attempts;
  Instant issued;
};

// What one reply adds to the traffic.
struct ReplyFigures {
  size_t bytes = 0;
  bool throttled = false;
  // Only of a reply that succeeded, and of one that was retried.
  std::optional<Duration> first_byte;
  std::optional<Duration> lost;
};

struct Ending {
  std::shared_ptr<ReadGroup> group;
  Status status;
};

std::string ByteRange(const Read& read) {
  return fmt::format("{}-{}", read.offset, read.offset + read.into.size() - 1);
}

// Whether a successful reply's body is the bytes asked for, as far as it goes.
Status CheckRange(const Read& read, const HttpReply& reply) {
  const std::string range = reply.Header("content-range");
  if (reply.status == 206 && range.starts_with(fmt::format("bytes {}-", read.offset))) {
    if (!range.ends_with(fmt::format("/{}", read.object.size)) && !range.ends_with("/*")) {
      return DatasetChanged();
    }
    return range.starts_with(fmt::format("bytes {}/", ByteRange(read))) ? Status()
                                                                        : EndsEarly(read);
  }
  if (reply.status == 200 && read.offset == 0 && read.into.size() == read.object.size) return {};
  return Error(StatusCode::kUnimplemented, "asked for bytes {}, the endpoint answered {} with {}",
               ByteRange(read), reply.status, range.empty() ? "no range" : range);
}

Status Judge(const Get& get, const HttpReply& reply) {
  if (reply.status == 416) return EndsEarly(get.read);
  RETURN_IF_ERROR(S3Client::Explain(reply, get.attempts));
  RETURN_IF_ERROR(CheckRange(get.read, reply));
  return reply.filled == get.read.into.size() ? Status() : DatasetChanged();
}

class S3Reader final : public Reader {
 public:
  S3Reader(std::shared_ptr<S3Client> client, std::string prefix, std::string root_url,
           size_t range_bytes, size_t reads_in_flight)
      : client_(std::move(client)),
        prefix_(std::move(prefix)),
        root_url_(std::move(root_url)),
        range_bytes_(range_bytes),
        slots_(reads_in_flight > 0 ? reads_in_flight : DefaultReadsInFlight("s3")),
        fitted_(reads_in_flight == 0),
        drivers_(std::min((slots_ + kReadsPerThread - 1) / kReadsPerThread, UsableCores())) {
    for (size_t slot = 0; slot < slots_; ++slot) ++drivers_[slot % drivers_.size()].free_slots;
    for (Driver& driver : drivers_) {
      threads_.emplace_back([this, &driver](const std::stop_token& stop) { Drive(driver, stop); });
    }
  }

  void Submit(std::vector<Read> reads, Done done) override {
    std::erase_if(reads, [](const Read& read) { return read.into.empty(); });
    if (reads.empty()) return done({}, Now());
    auto group = std::make_shared<ReadGroup>(ReadGroup{std::move(reads), std::move(done)});
    const std::scoped_lock lock(mutex_);
    submitted_.push_back(std::move(group));
    for (Driver& driver : drivers_) {
      if (std::exchange(driver.idle, false)) driver.Call();
    }
  }

  void Hurry() override {
    const std::scoped_lock lock(mutex_);
    if (!fitted_ || submitted_.empty() || answers_since_growth_ < slots_) return;
    answers_since_growth_ = 0;
    const auto needed = static_cast<size_t>(kRequestsPerSecond * ToSeconds(shortest_delay_));
    for (const size_t target = std::min({2 * slots_, needed, kMostFittedReads}); slots_ < target;) {
      ++drivers_[slots_++ % drivers_.size()].free_slots;
    }
    for (Driver& driver : drivers_) driver.Call();
  }

  void TakeTraffic(Traffic& traffic) override {
    const std::scoped_lock lock(mutex_);
    traffic_.set_reads_in_flight(slots_);
    Merge(std::exchange(traffic_, {}), traffic);
  }

 private:
  // One thread's share of the reads in flight.
  struct Driver {
    void Call() {
      called = true;
      http.Wake();
    }

    std::atomic<bool> called = true;
    // These two need `mutex_`.
    size_t free_slots = 0;
    // It has a slot, and found nothing to fill it with.
    bool idle = false;

    // What it has for the next Settle, and from the last.
    std::vector<ReplyFigures> replies;
    std::vector<Ending> endings;
    std::vector<Get> admitted;
    std::vector<std::shared_ptr<ReadGroup>> completed;

    std::multimap<Instant, Get> retries;
    S3Client::Memo memo;
    HttpClient http;
  };

  void Drive(Driver& driver, const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "read");
    const std::stop_callback wake(stop, [&driver] { driver.http.Wake(); });
    std::multimap<Instant, Get>& retries = driver.retries;
    while (!stop.stop_requested()) {
      while (!retries.empty() && retries.begin()->first <= Now()) {
        Start(driver, std::move(retries.extract(retries.begin()).mapped()));
      }
      if (driver.called.exchange(false) || !driver.replies.empty() || !driver.endings.empty())
        Settle(driver);
      for (const auto& group : driver.completed) group->done(group->status, *group->began);
      driver.completed.clear();
      for (Get& get : driver.admitted) Start(driver, std::move(get));
      driver.admitted.clear();
      if (!driver.endings.empty()) continue;
      driver.http.Poll(retries.empty() ? std::chrono::seconds(1) : retries.begin()->first - Now());
    }
  }

  // A driver's only lock: it hands in all that it has finished, and fills its free slots.
  void Settle(Driver& driver) {
    const std::scoped_lock lock(mutex_);
    for (const ReplyFigures& figures : driver.replies) Count(figures);
    driver.replies.clear();
    for (auto& [group, status] : driver.endings) {
      ++driver.free_slots;
      group->status.Update(status);
      if (--group->unfinished == 0 && group->all_taken())
        driver.completed.push_back(std::move(group));
    }
    driver.endings.clear();
    for (; driver.free_slots > 0 && !submitted_.empty(); --driver.free_slots) {
      ReadGroup& group = *submitted_.front();
      if (!group.began) group.began = Now();
      Get& get = driver.admitted.emplace_back(Get{group.Take(range_bytes_), submitted_.front()});
      // The rest of a group that has failed would only delay the error.
      if (!group.status.ok()) get.read.into = {};
      if (group.all_taken()) submitted_.pop_front();
    }
    driver.idle = driver.free_slots > 0;
  }

  void Count(const ReplyFigures& figures) {
    traffic_.set_requests(traffic_.requests() + 1);
    traffic_.set_read_bytes(traffic_.read_bytes() + figures.bytes);
    if (figures.first_byte) {
      Record(*figures.first_byte, *traffic_.mutable_first_byte());
      shortest_delay_ = std::min(shortest_delay_, *figures.first_byte);
      ++answers_since_growth_;
    }
    if (figures.throttled) traffic_.set_throttles(traffic_.throttles() + 1);
    if (!figures.lost) return;
    traffic_.set_retries(traffic_.retries() + 1);
    traffic_.set_lost_seconds(traffic_.lost_seconds() + ToSeconds(*figures.lost));
  }

  void Start(Driver& driver, Get get) {
    if (get.read.into.empty()) return Finish(driver, get, {});
    const Object& object = get.read.object;
    AwsRequest request{.key = prefix_ + std::string(object.key),
                       .headers = {{"range", "bytes=" + ByteRange(get.read)}}};
    if (!object.version.empty()) request.headers["if-match"] = object.version;
    StatusOr<HttpRequest> prepared = client_->Sign(std::move(request), get.attempts, driver.memo);
    if (!prepared.ok()) return Finish(driver, get, prepared.status());
    prepared->into = get.read.into;
    get.issued = Now();
    driver.http.Start(*prepared,
                      [this, &driver, get = std::move(get)](const HttpReply& reply) mutable {
                        OnReply(driver, std::move(get), reply);
                      });
  }

  void OnReply(Driver& driver, Get get, const HttpReply& reply) {
    const bool resumable = reply.fault == HttpReply::Fault::kInterrupted && reply.filled > 0 &&
                           CheckRange(get.read, reply).ok();
    if (resumable) get.attempts.failures = 0;
    const std::optional<Duration> delay = client_->RetryDelay(reply, get.attempts);
    ReplyFigures& figures = driver.replies.emplace_back(ReplyFigures{
        .bytes = reply.filled, .throttled = reply.status == 429 || reply.status == 503});
    if (reply.status / 100 == 2) figures.first_byte = reply.first_byte_at - get.issued;
    // Learning the region, or taking new credentials, is no fault of the store. Nor was the time
    // lost that brought the bytes kept.
    if (delay > Duration(0))
      figures.lost = Now() + *delay - (resumable ? reply.last_byte_at : get.issued);
    if (!delay) return Finish(driver, get, Judge(get, reply));
    if (resumable) {
      get.read.offset += reply.filled;
      get.read.into = get.read.into.subspan(reply.filled);
    }
    // A read keeps its slot while it waits, so that a store that throttles sees less load.
    driver.retries.emplace(Now() + *delay, std::move(get));
  }

  void Finish(Driver& driver, Get& get, const Status& status) const {
    driver.endings.push_back({std::move(get.group), WhileReading(status, root_url_, get.read)});
  }

  const std::shared_ptr<S3Client> client_;
  const std::string prefix_;
  const std::string root_url_;
  const size_t range_bytes_;

  // Also guards the groups.
  std::mutex mutex_;
  std::deque<std::shared_ptr<ReadGroup>> submitted_;
  Traffic traffic_;
  size_t slots_;
  const bool fitted_;
  size_t answers_since_growth_ = 0;
  // This is the distance, where longer ones include queues.
  Duration shortest_delay_ = Duration::max();

  std::vector<Driver> drivers_;
  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<Reader> NewS3Reader(std::shared_ptr<S3Client> client, std::string prefix,
                                    std::string root_url, size_t range_bytes,
                                    size_t reads_in_flight) {
  return std::make_unique<S3Reader>(std::move(client), std::move(prefix), std::move(root_url),
                                    range_bytes, reads_in_flight);
}

}  // namespace feedbench
