#include "loader_server/log.h"

#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "common/text.h"

namespace feedbench::loader_server {
namespace {

constexpr size_t kQueuedLines = 4096;

// A failure's second line is a remedy, which is for the client.
std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : Printable(FirstLine(text))) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

std::string Members(std::string_view event, std::initializer_list<Log::Field> fields) {
  std::string json = Log::Field("event", event).json;
  for (const Log::Field& field : fields) json.append(",").append(field.json);
  return json;
}

}  // namespace

Log::Field::Field(std::string_view name, std::string_view text)
    : json(fmt::format("\"{}\":{}", name, Quoted(text))) {}

Log::Field::Field(std::string_view name, double number)
    : json(fmt::format("\"{}\":{}", name, number)) {}

Log::Log(const std::string& level)
    : writer_(std::make_shared<spdlog::details::thread_pool>(kQueuedLines, 1)),
      logger_(std::make_shared<spdlog::async_logger>(
          "server", std::make_shared<spdlog::sinks::stderr_sink_mt>(), writer_,
          spdlog::async_overflow_policy::overrun_oldest)) {
  logger_->set_pattern(R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l",%v})",
                       spdlog::pattern_time_type::utc);
  logger_->set_level(spdlog::level::from_str(level));
}

void Log::Info(std::string_view event, std::initializer_list<Field> fields) const {
  logger_->info(Members(event, fields));
}

void Log::Warn(std::string_view event, std::initializer_list<Field> fields) const {
  logger_->warn(Members(event, fields));
}

}  // namespace feedbench::loader_server
