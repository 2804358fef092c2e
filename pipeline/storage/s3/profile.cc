#include "pipeline/storage/s3/profile.h"

#include "common/file.h"
#include "common/settings.h"
#include "common/text.h"

namespace feedbench::pipeline {
namespace {

constexpr size_t kMaxFileBytes = 16 << 20;

// `[ profile  "a" ]` is `profile a`.
std::string Heading(std::string_view inside) {
  std::vector<std::string> words;
  for (const std::string_view word : Split(inside, ' ')) {
    if (!word.empty()) std::erase(words.emplace_back(word), '"');
  }
  return Join(words, " ");
}

StatusOr<std::map<std::string, IniSection>> LoadIni(const char* variable, const char* usual_path) {
  const std::string path = ExpandHome(Environment(variable).value_or(usual_path));
  const StatusOr<std::string> text = ReadFile(path, kMaxFileBytes);
  if (absl::IsNotFound(text.status())) return ParseIni("");
  RETURN_IF_ERROR(text.status());
  StatusOr<std::map<std::string, IniSection>> sections = ParseIni(*text);
  if (sections.ok()) return sections;
  return Annotate(sections.status(), Printable(path));
}

}  // namespace

StatusOr<std::map<std::string, IniSection>> ParseIni(std::string_view text) {
  std::map<std::string, IniSection> sections;
  IniSection* section = nullptr;
  std::string parent;
  size_t parent_indent = 0;
  int number = 0;
  for (const std::string_view raw : Split(WithoutByteOrderMark(text), '\n')) {
    ++number;
    const std::string_view line = Trim(raw);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    if (const size_t close = line.find(']'); line.starts_with('[') && close != std::string::npos) {
      section = &sections[Heading(line.substr(1, close - 1))];
      parent.clear();
      continue;
    }
    const size_t equals = line.find_first_of("=:");
    if (section == nullptr || equals == std::string_view::npos) {
      return Error(StatusCode::kFailedPrecondition,
                   "line {} is neither a [section] nor a `key = value` within one", number);
    }
    const std::string key = Lowercase(Trim(line.substr(0, equals)));
    const std::string_view value = Trim(line.substr(equals + 1));
    const size_t indent = line.data() - raw.data();
    if (indent <= parent_indent) parent.clear();
    if (!value.empty()) {
      (*section)[parent + key] = value;
    } else if (parent.empty()) {
      parent = key + ".";
      parent_indent = indent;
    }
  }
  return sections;
}

StatusOr<Profile> Profile::Active() {
  return Named(
      Environment("AWS_PROFILE").value_or(Environment("AWS_DEFAULT_PROFILE").value_or("default")));
}

StatusOr<Profile> Profile::Named(const std::string& name) {
  ASSIGN_OR_RETURN(auto credentials, LoadIni("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"));
  ASSIGN_OR_RETURN(auto config, LoadIni("AWS_CONFIG_FILE", "~/.aws/config"));
  if (name != "default" && !credentials.contains(name) && !config.contains("profile " + name)) {
    return Error(StatusCode::kFailedPrecondition,
                 "there is no AWS profile named '{}'\nCheck AWS_PROFILE and ~/.aws/config.",
                 Printable(name));
  }
  // Merging keeps what is there already, so the earlier ones win.
  Profile profile;
  profile.name_ = name;
  profile.values_ = credentials[name];
  profile.values_.merge(config["profile " + name]);
  if (name == "default") profile.values_.merge(config[name]);
  profile.values_.merge(config["services " + profile.Get("services").value_or("")]);
  return profile;
}

std::optional<std::string> Profile::Get(const std::string& key,
                                        std::initializer_list<const char*> variables) const {
  for (const char* variable : variables) {
    if (const std::optional<std::string> value = Environment(variable)) {
      return std::string(Trim(*value));
    }
  }
  const auto found = values_.find(key);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::string> Profile::Endpoint(const std::string& service) const {
  const std::string variable = "AWS_ENDPOINT_URL_" + Uppercase(service);
  const std::optional<std::string> own =
      Get(service + ".endpoint_url", {variable.c_str(), "AWS_ENDPOINT_URL"});
  return own ? own : Get("endpoint_url");
}

std::string Profile::Region() const {
  return Get("region", {"AWS_REGION", "AWS_DEFAULT_REGION"}).value_or("us-east-1");
}

std::string Profile::CaBundle() const {
  return ExpandHome(Get("ca_bundle", {"AWS_CA_BUNDLE"}).value_or(""));
}

std::string AmazonHost(std::string_view service, std::string_view region) {
  return fmt::format("{}.{}.amazonaws.com{}", service, region,
                     region.starts_with("cn-") ? ".cn" : "");
}

}  // namespace feedbench::pipeline
