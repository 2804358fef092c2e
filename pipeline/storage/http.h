// HTTP over libcurl.

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/clock.h"

namespace feedbench {

struct HttpRequest {
  std::string method;
  std::string url;
  std::map<std::string, std::string> headers;
  std::span<const uint8_t> body;
  // If not empty, a successful reply's body goes here, and a longer one is cut off.
  std::span<uint8_t> into;
  // Authorities to trust instead of the system's.
  std::string ca_bundle;
  // For the whole exchange. Without one, only silence ends it.
  std::chrono::milliseconds timeout{};
  bool bypass_proxy = false;
  // If not empty, the HOST:PORT to connect to. The URL still names the host to TLS and the server.
  std::string connect_to;
};

struct HttpReply {
  enum class Fault { kNone, kUnreachable, kUntrusted, kInterrupted };

  std::string Header(const std::string& lower_case_name) const;

  // Whether the exchange itself failed, and libcurl's words for why.
  Fault fault = Fault::kNone;
  std::string fault_text;

  int status = 0;
  std::map<std::string, std::string> headers;
  // Whatever did not go to the request's `into`, and how much did.
  std::string body;
  size_t filled = 0;
  // Of the headers, and of what was filled.
  Instant first_byte_at;
  Instant last_byte_at;
};

// Any number of concurrent exchanges on one thread, over connections that are kept open.
class HttpClient {
 public:
  HttpClient();
  // Abandons the exchanges under way.
  ~HttpClient();

  // The memory that the request points to must outlive the exchange.
  void Start(const HttpRequest& request, std::function<void(HttpReply)> done);

  // Moves the exchanges on and calls `done` for those that ended. If none did, waits until one can
  // move, `timeout` passes, or Wake is called.
  void Poll(Duration timeout);

  // The only method that other threads may call.
  void Wake();

  // Start, then Poll until the reply is there.
  HttpReply Send(const HttpRequest& request);

 private:
  class Exchange;

  std::unique_ptr<void, void (*)(void*)> multi_;
  std::map<void*, std::unique_ptr<Exchange>> running_;
  std::vector<std::unique_ptr<Exchange>> idle_;
};

}  // namespace feedbench
