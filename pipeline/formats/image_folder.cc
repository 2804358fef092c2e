// CLASS/.../IMAGE in torchvision's order, or a flat folder as unlabelled samples.

#include <algorithm>
#include <set>
#include <tuple>

#include "common/text.h"
#include "pipeline/formats/dataset_format.h"

namespace feedbench::pipeline {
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

// As in `images/train` and `images/val`.
Status RefuseSplitsWithin(const Survey& survey, const Index& index) {
  std::set<std::string> within;
  for (const Sample& sample : index.samples) {
    within.emplace(FolderAt(survey.objects[sample.object].key, 1));
  }
  return within.size() > 1 ? RefuseSplits({within.begin(), within.end()}) : Status();
}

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
  if (classes.size() == 1 && survey.choice.empty()) {
    RETURN_IF_ERROR(Annotate(RefuseSplitsWithin(survey, index), Printable(classes.front())));
  }
  return index;
}

StatusOr<bool> AcceptsImages(const Survey& /*survey*/, Clue clue) {
  return clue == Clue::kImageFiles;
}

}  // namespace

DatasetFormat ImageFolderFormat() {
  return {.name = "image-folder", .index = IndexImageFolder, .accepts = AcceptsImages};
}

}  // namespace feedbench::pipeline
