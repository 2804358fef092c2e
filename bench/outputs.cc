#include "bench/outputs.h"

#include <algorithm>
#include <filesystem>

#include "bench/analysis/delivery.h"
#include "bench/report/export.h"
#include "bench/report/json.h"
#include "bench/report/page.h"
#include "bench/report/text.h"
#include "bench/report/trace.h"
#include "common/file.h"
#include "common/program.h"

namespace feedbench {
namespace {

std::filesystem::path Canonical(const std::string& path) {
  std::error_code error;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
}

}  // namespace

StatusOr<Outputs> Outputs::Parse(const Arguments& arguments) {
  Outputs outputs;
  ASSIGN_OR_RETURN(outputs.options_, arguments.Get<OutputOptions>());
  for (const std::string& text : outputs.options_.require()) {
    StatusOr<Requirement> requirement = Requirement::Parse(text);
    RETURN_IF_ERROR(Annotate(requirement.status(), "--require"));
    outputs.requirements_.push_back(*std::move(requirement));
  }
  const std::vector<std::string> paths = outputs.Paths();
  for (const std::string& path : paths) {
    if (std::ranges::count(paths, Canonical(path), Canonical) > 1)
      return UsageError("two outputs would go to {}", path);
  }
  return outputs;
}

std::vector<std::string> Outputs::Paths() const {
  std::vector<std::string> paths = {options_.json(), options_.html(), options_.csv(),
                                    options_.markdown(), options_.trace()};
  std::erase(paths, "");
  return paths;
}

Status Outputs::CheckWritable(const std::vector<std::string>& inputs) const {
  for (const std::string& path : Paths()) {
    if (std::error_code error; path == "-" || std::filesystem::is_other(path, error)) continue;
    if (std::ranges::count(inputs, Canonical(path), Canonical) > 0)
      return UsageError("not replacing {}, which this command reads", path);
    RETURN_IF_ERROR(AtomicFile::Create(path).status());
  }
  return {};
}

Status Outputs::Publish(const Result& result, const std::vector<RankTrace>& traces) const {
  const std::vector<NamedResult> unnamed = {{"", result}};
  Status status = Publish({{options_.json(), [&] { return RenderJson(result); }},
                           {options_.html(), [&] { return RenderPage(unnamed); }},
                           {options_.csv(), [&] { return RenderCsv(unnamed); }},
                           {options_.markdown(), [&] { return RenderMarkdown(unnamed); }},
                           {options_.trace(), [&] { return RenderTrace(traces); }}},
                          RenderText(result));
  // What was not delivered counts for more than any figure.
  status.Update(CheckDelivery(result));
  status.Update(CheckRequirements(requirements_, result));
  return status;
}

Status Outputs::Publish(const std::vector<Document>& documents, const std::string& text) {
  Status status;
  for (const auto& [path, render] : documents) {
    if (!path.empty())
      status.Update(path == "-" ? Print(render()) : WriteFile(path, AsBytes(render())));
  }
  if (std::ranges::count(documents, "-", &Document::first) == 0) status.Update(Print(text));
  return status;
}

}  // namespace feedbench
