#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

namespace spdlog {
class logger;
namespace details {
class thread_pool;
}
}  // namespace spdlog

namespace feedbench::loader_server {

// Events as lines of JSON on standard error, written by a thread of their own. If nobody reads
// them, the oldest are dropped and the server goes on. Any number of threads may share one.
class Log {
 public:
  struct Field {
    Field(std::string_view name, std::string_view text);
    Field(std::string_view name, double number);

    std::string json;
  };

  // "info", "warning" or "off".
  explicit Log(const std::string& level);

  void Info(std::string_view event, std::initializer_list<Field> fields = {}) const;
  void Warn(std::string_view event, std::initializer_list<Field> fields = {}) const;

 private:
  std::shared_ptr<spdlog::details::thread_pool> writer_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace feedbench::loader_server
