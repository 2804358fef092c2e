#include "bench/result_file.h"

#include <algorithm>

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include "bench/non_finite.h"
#include "common/file.h"
#include "common/settings.h"
#include "common/text.h"

namespace feedbench {
namespace {

constexpr size_t kMostResultBytes = 256 << 20;

// Whether the text ends inside an object, a list or a string.
bool EndsEarly(std::string_view json) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < json.size(); ++i) {
    if (quoted && json[i] == '\\') {
      ++i;
    } else if (json[i] == '"') {
      quoted = !quoted;
    } else if (!quoted) {
      depth += (json[i] == '{' || json[i] == '[') - (json[i] == '}' || json[i] == ']');
    }
  }
  return depth > 0;
}

// Empty if it parses.
std::string ParseError(const std::string& json, google::protobuf::Message& message) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  const auto status = google::protobuf::util::JsonStringToMessage(json, &message, options);
  return status.ok() ? "" : Printable(FirstLine(std::string(status.message())).substr(0, 200));
}

}  // namespace

StatusOr<Result> ParseResult(std::string_view json, std::string_view name) {
  const std::string text(Trim(WithoutByteOrderMark(json)));
  const auto refuse = [&](std::string_view why) {
    return Error(StatusCode::kDataLoss, "{} {}", name, why);
  };
  constexpr std::string_view kRemedy =
      "\nA result is what a command that measures or plans writes with --json.";
  if (text.empty()) return refuse("is empty");
  if (!text.starts_with('{'))
    return refuse(fmt::format("is not a feedbench result: it is no JSON object{}", kRemedy));
  if (EndsEarly(text)) return refuse(fmt::format("is cut off after {} bytes", json.size()));

  // A newer format may have given a field another type.
  ResultHead head;
  if (const std::string error = ParseError(text, head); !error.empty())
    return refuse("is not a feedbench result: " + error);
  if (head.format_version() > kResultVersion) {
    return refuse(fmt::format(
        "has format version {}, and this feedbench reads up to {}\nUse a newer feedbench.",
        head.format_version(), kResultVersion));
  }
  if (head.format_version() == 0 || head.command().empty())
    return refuse(fmt::format("is not a feedbench result{}", kRemedy));
  Result result;
  if (const std::string error = ParseError(text, result); !error.empty())
    return refuse("is damaged: " + error);
  if (result.runs().empty() || result.hosts().empty())
    return refuse("is damaged: it has no runs, or no hosts");
  for (int rank = 0; rank < result.placement_size(); ++rank) {
    if (std::cmp_not_equal(result.placement(rank).rank(), rank))
      return refuse("is damaged: its placement is out of order");
  }
  DropNonFiniteFigures(result);
  return result;
}

StatusOr<Result> LoadResult(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string json, ReadFile(ExpandHome(path), kMostResultBytes));
  return ParseResult(json, Printable(path));
}

}  // namespace feedbench
