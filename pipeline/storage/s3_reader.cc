#include "pipeline/storage/s3_reader.h"

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "pipeline/storage/readers.h"

namespace feedbench {
namespace {

// Larger reads are split, because one request carries only so much.
constexpr size_t kMaxRangeBytes = 8 << 20;

struct Group {
  Reader::Done done;
  size_t unfinished = 0;
  std::optional<Instant> began;
  Status status;
};

struct Get {
  Read read;
  std::shared_ptr<Group> group;
  int attempts = 0;
};

std::string ByteRange(const Read& read) {
  return fmt::format("{}-{}", read.offset, read.offset + read.into.size() - 1);
}

// Whether a successful reply holds exactly the bytes asked for.
Status CheckRange(const Read& read, const HttpReply& reply) {
  const bool filled = reply.filled == read.into.size();
  const std::string range = reply.Header("content-range");
  if (reply.status == 206) {
    if (filled && range.starts_with(fmt::format("bytes {}/", ByteRange(read)))) return {};
    if (range.starts_with(fmt::format("bytes {}-", read.offset))) return EndsEarly(read);
  } else if (filled && read.offset == 0 && read.into.size() == read.object->size) {
    return {};
  }
  return Error(StatusCode::kUnimplemented, "asked for bytes {}, the endpoint answered {} with {}",
               ByteRange(read), reply.status, range.empty() ? "no range" : range);
}

class S3Reader final : public Reader {
 public:
  S3Reader(S3Client client, std::string prefix, std::string root_url, size_t reads_in_flight)
      : client_(std::move(client)),
        prefix_(std::move(prefix)),
        root_url_(std::move(root_url)),
        free_slots_(reads_in_flight),
        thread_([this](const std::stop_token& stop) { Drive(stop); }) {}

  void Submit(std::vector<Read> reads, Done done) override {
    auto group = std::make_shared<Group>(Group{.done = std::move(done)});
    std::vector<Get> gets;
    for (const Read& read : reads) {
      for (size_t at = 0; at < read.into.size(); at += kMaxRangeBytes) {
        const auto part = read.into.subspan(at, std::min(kMaxRangeBytes, read.into.size() - at));
        gets.push_back({{read.object, read.offset + at, part}, group});
      }
    }
    if (gets.empty()) return group->done({}, Now());
    group->unfinished = gets.size();
    const std::scoped_lock lock(mutex_);
    std::ranges::move(gets, std::back_inserter(submitted_));
    http_.Wake();
  }

 private:
  void Drive(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "read");
    const std::stop_callback wake(stop, [this] { http_.Wake(); });
    while (!stop.stop_requested()) {
      while (!retries_.empty() && retries_.begin()->first <= Now()) {
        Start(std::move(retries_.extract(retries_.begin()).mapped()));
      }
      while (std::optional<Get> get = Admit()) Start(*std::move(get));
      http_.Poll(retries_.empty() ? std::chrono::seconds(1) : retries_.begin()->first - Now());
    }
  }

  std::optional<Get> Admit() {
    const std::scoped_lock lock(mutex_);
    if (free_slots_ == 0 || submitted_.empty()) return std::nullopt;
    --free_slots_;
    Get get = std::move(submitted_.front());
    submitted_.pop_front();
    return get;
  }

  void Start(Get get) {
    // The rest of a group that has failed would only delay the error.
    if (!get.group->status.ok()) return Finish(get, {});
    if (!get.group->began) get.group->began = Now();
    const Object& object = *get.read.object;
    S3Request request{.key = prefix_ + object.key,
                      .headers = {{"range", "bytes=" + ByteRange(get.read)}}};
    if (!object.version.empty()) request.headers["if-match"] = object.version;
    HttpRequest signed_request = client_.Sign(request);
    signed_request.into = get.read.into;
    ++get.attempts;
    http_.Start(signed_request,
                [this, get = std::move(get)](const HttpReply& reply) { OnReply(get, reply); });
  }

  void OnReply(const Get& get, const HttpReply& reply) {
    // A read keeps its slot while it waits, so that a store that throttles sees less load.
    if (const std::optional<Duration> delay = RetryDelay(reply, get.attempts)) {
      retries_.emplace(Now() + *delay, get);
      return;
    }
    const Status status = reply.status == 416 ? EndsEarly(get.read) : client_.Explain(reply);
    Finish(get, status.ok() ? CheckRange(get.read, reply) : status);
  }

  void Finish(const Get& get, const Status& status) {
    ++free_slots_;
    Group& group = *get.group;
    group.status.Update(WhileReading(status, root_url_, get.read));
    if (--group.unfinished == 0) group.done(group.status, group.began.value_or(Now()));
  }

  const S3Client client_;
  const std::string prefix_;
  const std::string root_url_;

  std::mutex mutex_;
  std::deque<Get> submitted_;

  // These belong to `thread_`.
  size_t free_slots_;
  std::multimap<Instant, Get> retries_;
  HttpClient http_;

  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Reader> NewS3Reader(S3Client client, std::string prefix, std::string root_url,
                                    size_t reads_in_flight) {
  return std::make_unique<S3Reader>(std::move(client), std::move(prefix), std::move(root_url),
                                    reads_in_flight);
}

}  // namespace feedbench
