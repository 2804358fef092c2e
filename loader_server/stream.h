#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "loader_server/service.h"

namespace feedbench::loader_server {

// Empty once the client has closed its side or the stream has ended.
using NextRequest = StatusOr<std::optional<LoadRequest>>;

// One Load stream's part in its session, whatever carries the messages. One thread may receive
// while another sends. Only Start and the destructor take long.
class Stream {
 public:
  // `peer` is the client's IP address. If `blank_only`, it gets no data from any dataset.
  Stream(LoaderService& service, std::string peer, bool blank_only);
  ~Stream();

  // Opens or joins a session, and returns the greeting. The rest may be called only if it succeeds.
  StatusOr<LoadReply> Start(const NextRequest& first);

  const Open& open() const { return session_->open(); }

  // Each later request. False if there can be no more.
  bool Receive(const NextRequest& request);

  // As the session's.
  std::optional<NextPart> TryNext(const std::function<void()>& wake) {
    return session_->TryNext(wake);
  }
  void Sent(const OutgoingPart& outgoing);
  void Fail(const Status& reason) { session_->Fail(reason); }

 private:
  Status Enter(const NextRequest& first, LoadReply& greeting);
  void LogEnd();

  LoaderService& service_;
  const std::string peer_;
  const bool blank_only_;
  std::shared_ptr<Session> session_;
  // Set if it opened the session, whose id would let a reader of the log join it.
  std::optional<double> number_;
  const Instant began_ = Now();
};

}  // namespace feedbench::loader_server
