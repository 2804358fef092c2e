#include <algorithm>
#include <set>
#include <tuple>

#include "common/text.h"
#include "pipeline/formats/file_kind.h"
#include "pipeline/formats/survey.h"

namespace feedbench {
namespace {

std::string_view FolderAt(std::string_view key, size_t level) {
  for (; level > 0; --level) key.remove_prefix(key.find('/') + 1);
  return TopFolder(key);
}

// 0, unless a pattern such as `part*/train` matched folders that the classes are within.
size_t ClassLevel(const Survey& survey, const Index& index) {
  if (survey.choice.empty()) return 0;
  const auto key = [&](const Sample& sample) { return survey.objects[sample.object].key; };
  auto level = std::ranges::count(survey.choice, '/') + (survey.choice.ends_with('/') ? 0 : 1);
  for (const Sample& sample : index.samples)
    level = std::min(level, std::ranges::count(key(sample), '/') - 1);
  const auto varies = [&](size_t at) {
    return std::ranges::any_of(index.samples, [&](const Sample& sample) {
      return FolderAt(key(sample), at) != FolderAt(key(index.samples.front()), at);
    });
  };
  // As in `{cat,dog}`, where each has a folder named `images`.
  return !varies(level) && varies(0) ? 0 : level;
}

}  // namespace

StatusOr<Index> IndexImageFolder(Survey& survey) {
  Index index;
  for (const uint32_t id : survey.objects.ids()) {
    if (KindOf(survey.objects[id]) != FileKind::kImage) continue;
    ASSIGN_OR_RETURN(index.samples.emplace_back(), WholeObject(survey.objects, id));
  }
  const auto key = [&](const Sample& sample) { return survey.objects[sample.object].key; };
  const auto loose = [&](const Sample& sample) { return TopFolder(key(sample)).empty(); };
  if (std::ranges::all_of(index.samples, loose)) return index;
  std::erase_if(index.samples, loose);

  // Class, then folder, then file name: not the order of whole keys, where "a-b/x" precedes "a/x".
  const auto place = [&, level = ClassLevel(survey, index)](const Sample& sample) {
    const std::string_view own = key(sample);
    return std::tuple(FolderAt(own, level), own.substr(0, own.rfind('/')), own);
  };
  if (!std::ranges::is_sorted(index.samples, {}, place))
    std::ranges::sort(index.samples, {}, place);

  std::vector<std::string> classes;
  for (Sample& sample : index.samples) {
    const std::string_view folder = std::get<0>(place(sample));
    if (classes.empty() || classes.back() != folder) {
      index.classes.emplace(classes.size(), folder);
      classes.emplace_back(folder);
    }
    sample.label = static_cast<int32_t>(classes.size()) - 1;
  }
  RETURN_IF_ERROR(RefuseSplits(classes));
  // As in `images/train` and `images/val`.
  std::set<std::string> within;
  for (size_t i = 0; classes.size() == 1 && survey.choice.empty() && i < index.samples.size();
       ++i) {
    within.emplace(FolderAt(key(index.samples[i]), 1));
  }
  if (within.size() > 1)
    RETURN_IF_ERROR(
        Annotate(RefuseSplits({within.begin(), within.end()}), Printable(classes.front())));
  return index;
}

}  // namespace feedbench
